// An executor of the kind that users write.
#pragma once

#include <kiln/exec/executor.hpp>
#include <kiln/tensor.hpp>
#include <thread>
#include <vector>

namespace test {

/// Real threads, each taking every `count`th task from the last one down.
struct reversed_threads {
  int count;
  kiln::index_t tasks_seen = 0;

  [[nodiscard]] int threads() const { return count; }

  template <class F>
  void run(kiln::index_t tasks, F f) {
    run_erased(tasks, &f, [](void* g, kiln::index_t task, int thread) { (*static_cast<F*>(g))(task, thread); });
  }

 private:
  // Not a template, so that std::thread is compiled once and not for every case.
  [[gnu::noinline]] void run_erased(kiln::index_t tasks, void* f, void (*call)(void*, kiln::index_t, int)) {
    tasks_seen += tasks;
    std::vector<std::thread> team;
    team.reserve(count);
    for (int thread = 0; thread < count; ++thread) {
      team.emplace_back([=, step = count] {
        for (kiln::index_t task = tasks - 1 - thread; task >= 0; task -= step) call(f, task, thread);
      });
    }
    for (std::thread& member : team) member.join();
  }
};

}  // namespace test

template <>
inline constexpr double kiln::detail::least_cycles_for<test::reversed_threads> = 0;
