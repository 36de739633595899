// How well each pass uses two threads, as Markdown tables. docs/threads.md gives the method.
//   bench_threads [TEXT]   only the layers whose name holds TEXT
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <thread>

#include "layers.hpp"

namespace bench {
namespace {

constexpr int repetitions = 7;
constexpr double round_seconds = 0.008;

/// One pass with scratch of its own.
class runner {
 public:
  explicit runner(const pass_list::entry& pass) : pass_(pass), scratch_(pass.scratch_bytes(2) + 1) {}

  void operator()(auto&& executor) { pass_.run(&executor, scratch_); }

  /// Seconds a call, after an untimed one that fills the caches and wakes the workers.
  double time(auto&& executor, int calls) {
    (*this)(executor);
    return seconds_of([&] {
             for (int i = 0; i < calls; ++i) (*this)(executor);
           }) /
           calls;
  }

 private:
  const pass_list::entry& pass_;
  std::vector<std::byte> scratch_;
};

/// Seconds a call, of two serial copies that run at once: the best that two threads could hope for.
double time_copies(runner& one, runner& other, int calls) {
  std::atomic<int> ready = 0;
  std::atomic<int> done = 0;
  const auto rate = [&](runner& copy) {
    for (++ready; ready < 2;) std::this_thread::yield();
    const double seconds = copy.time(kiln::serial{}, calls);
    for (++done; done < 2;) copy(kiln::serial{});  // The slower one must not get the machine to itself.
    return 1 / seconds;
  };
  double other_rate = 0;
  std::thread second([&] { other_rate = rate(other); });
  const double own_rate = rate(one);
  second.join();
  return 1 / (own_rate + other_rate);
}

struct timings {
  double serial = INFINITY;
  double copies = INFINITY;
  double pool = INFINITY;
  double openmp = INFINITY;
};

timings time_all(runner& one, runner* other, kiln::thread_pool& pool) {
  const int calls = static_cast<int>(std::ceil(round_seconds / one.time(kiln::serial{}, 1)));
  timings best;
  for (int i = 0; i < repetitions; ++i) {
    best.serial = std::min(best.serial, one.time(kiln::serial{}, calls));
    if (other != nullptr) best.copies = std::min(best.copies, time_copies(one, *other, calls));
    best.pool = std::min(best.pool, one.time(pool, calls));
  }
#if defined(_OPENMP)
  // Apart from the rest, because OpenMP's idle threads spin for milliseconds.
  omp_set_num_threads(2);
  for (int i = 0; i < repetitions; ++i) best.openmp = std::min(best.openmp, one.time(kiln::openmp{}, calls));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
#else
  best.openmp = NAN;
#endif
  return best;
}

/// The best time of each task of the longest stage.
std::vector<double> time_tasks(runner& one) {
  recorder best;
  one(best);
  for (int i = 0; i < 3; ++i) {
    recorder again;
    one(again);
    for (std::size_t stage = 0; stage < best.stages.size(); ++stage) {
      std::vector<double>& times = best.stages[stage];
      for (std::size_t task = 0; task < times.size(); ++task)
        times[task] = std::min(times[task], again.stages[stage][task]);
    }
  }
  if (best.stages.empty()) return {1};
  return *std::max_element(best.stages.begin(), best.stages.end(), [](const auto& a, const auto& b) {
    return std::reduce(a.begin(), a.end()) < std::reduce(b.begin(), b.end());
  });
}

void measure(const layer& chosen, kiln::thread_pool& pool) {
  pass_list list;
  pass_list copy;
  (list.*chosen.add)();
  (copy.*chosen.add)();
  for (std::size_t i = 0; i < list.passes.size(); ++i) {
    const pass_list::entry& pass = list.passes[i];
    runner one(pass);
    runner other(copy.passes[i]);
    const timings t = time_all(one, chosen.tiny ? nullptr : &other, pool);
    std::printf("| %s | `%s` | ", i == 0 ? chosen.name.c_str() : "", pass.name.c_str());
    if (chosen.tiny) {
      std::printf("%.2f | %+.0f%% | %+.0f%% |\n", 1e6 * t.serial, 100 * (t.pool / t.serial - 1),
                  100 * (t.openmp / t.serial - 1));
      continue;
    }
    const std::vector<double> tasks = time_tasks(one);
    const double mean = std::reduce(tasks.begin(), tasks.end()) / static_cast<double>(tasks.size());
    const auto per_thread = static_cast<double>(pass.scratch_bytes(2) - pass.scratch_bytes(1));
    std::printf("%.2f | %.2f | %.0f%% | %.0f%% | %zu | %.1f | %.0f + %.0f |\n", 1e3 * t.serial, t.serial / t.copies,
                100 * t.copies / t.pool, 100 * t.copies / t.openmp, tasks.size(),
                *std::max_element(tasks.begin(), tasks.end()) / mean,
                (static_cast<double>(pass.scratch_bytes(1)) - per_thread) / 1024, per_thread / 1024);
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  std::vector<bench::layer> layers = bench::all_layers();
  if (argc == 2)
    std::erase_if(layers, [&](const bench::layer& l) { return l.name.find(argv[1]) == std::string::npos; });
  if (argc > 2 || layers.empty()) {
    std::fputs("usage: bench_threads [part of a layer's name]\n", stderr);
    return 2;
  }
  kiln::thread_pool pool(2);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (i == 0 || layers[i].tiny != layers[i - 1].tiny) {
      std::puts(layers[i].tiny ? "\n| Layer | Pass | µs | Pool | OpenMP |\n|---|---|--:|--:|--:|"
                               : "| Layer | Pass | ms | Copies | Pool | OpenMP | Tasks | Longest | Scratch, KiB |\n"
                                 "|---|---|--:|--:|--:|--:|--:|--:|--:|");
    }
    bench::measure(layers[i], pool);
  }
}
