// What bench_threads measures: some layers, each with all its passes, on any of these executors.
#pragma once

#include <chrono>
#include <kiln/thread_pool.hpp>
#include <string>
#include <threads/passes.hpp>
#include <vector>

#if defined(_OPENMP)
#include <kiln/openmp.hpp>
#endif

namespace bench {

template <class F>
double seconds_of(F body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Claims two threads, but runs the tasks in turn, and keeps the time of each task of each stage.
struct recorder {
  std::vector<std::vector<double>> stages;

  static int threads() { return 2; }

  void run(kiln::index_t tasks, const std::function<void(kiln::index_t, int)>& f) {
    std::vector<double>& times = stages.emplace_back(tasks);
    for (kiln::index_t task = 0; task < tasks; ++task) times[task] = seconds_of([&] { f(task, 0); });
  }
};

#if defined(_OPENMP)
using pass_list = test::pass_list<kiln::serial, kiln::thread_pool, recorder, kiln::openmp>;
#else
using pass_list = test::pass_list<kiln::serial, kiln::thread_pool, recorder>;
#endif

struct layer {
  std::string name;
  void (pass_list::*add)();
  bool tiny = false;
};

std::vector<layer> all_layers();

}  // namespace bench
