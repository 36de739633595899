// The promises of kiln::thread_pool and kiln::openmp, apart from any operator.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <climits>
#include <ctime>
#include <kiln/thread_pool.hpp>
#include <limits>
#include <support/allocations.hpp>
#include <support/catch.hpp>
#include <support/share.hpp>
#include <thread>
#include <vector>

#include "other_isa.hpp"

#if defined(_OPENMP)
#include <kiln/openmp.hpp>
#endif

namespace {

using kiln::index_t;
using test::task_function;
using namespace std::chrono_literals;

struct any_executor {
  int threads;
  std::function<void(index_t, const task_function&)> run;
};

template <class Executor>
any_executor erase(Executor& executor) {
  static_assert(kiln::executor<Executor>);
  return {executor.threads(), [&executor](index_t tasks, const task_function& f) { executor.run(tasks, f); }};
}

void for_each_executor(int threads, const std::function<void(const any_executor&)>& body) {
  INFO(threads << " threads");
  const kiln::thread_pool pool(threads);
  REQUIRE(pool.threads() == threads);
  body(erase(pool));
#if defined(_OPENMP)
  INFO("OpenMP");
  omp_set_num_threads(threads);
  const kiln::openmp openmp;
  REQUIRE(openmp.threads() == threads);
  body(erase(openmp));
#endif
}

/// Whether each task ran once, and no two at once with one thread number. The counters are plain, so that
/// ThreadSanitizer checks the ordering too.
bool keeps_contract(
    const any_executor& executor, index_t tasks, const std::function<void()>& inside = [] {}) {
  std::vector<int> runs(tasks);
  std::vector<int> depth(executor.threads);
  std::atomic<bool> clash = false;
  executor.run(tasks, [&](index_t task, int thread) {
    if (++depth.at(thread) != 1) clash = true;
    ++runs.at(task);
    inside();
    --depth.at(thread);
  });
  return !clash && std::count(runs.begin(), runs.end(), 1) == tasks;
}

template <class Condition>
void await(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("a thread never came");
    std::this_thread::yield();
  }
}

/// Calls `f(thread)` once on each thread, by making each task wait for the others to begin.
void on_every_thread(const any_executor& executor, const std::function<void(int)>& f) {
  std::atomic<int> begun = 0;
  executor.run(executor.threads, [&](index_t /*task*/, int thread) {
    ++begun;
    await([&] { return begun == executor.threads; });
    f(thread);
  });
}

void set_flush_to_zero(bool on) {
#if defined(__x86_64__)
  constexpr unsigned bits = 0x8040;
  __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~bits) | (on ? bits : 0));
#else
  constexpr std::uint64_t bit = 1U << 24U;
  std::uint64_t control = 0;
  __asm__ __volatile__("mrs %0, fpcr" : "=r"(control));
  __asm__ __volatile__("msr fpcr, %0" : : "r"((control & ~bit) | (on ? bit : 0)));
#endif
}

/// What the arithmetic does on this thread: 1 if it rounds up, plus 2 if it flushes to zero.
[[gnu::noinline]] int observed_modes() {
  const volatile float one = 1;
  const volatile float least = std::numeric_limits<float>::min();
  return (one + least > 1 ? 1 : 0) + (least / 4 == 0 ? 2 : 0);
}

}  // namespace

TEST_CASE("each task runs once") {
  for (const int threads : {1, 2, 3, 7}) {
    for_each_executor(threads, [](const any_executor& executor) {
      for (const index_t tasks : {0, 1, 2, 3, 6, 7, 8, 64, 1000, 100'003}) CHECK(keeps_contract(executor, tasks));
      executor.run(-1, [](index_t, int) { FAIL("a task ran"); });
    });
  }
}

TEST_CASE("no call is lost while workers spin, fall asleep and wake") {
  for (const int threads : {2, 4}) {
    const kiln::thread_pool pool(threads);
    test::dice random(threads);
    for (int call = 0; call < 3000; ++call) {
      if (call % 8 == 0) std::this_thread::sleep_for(random.below(150) * 1us);
      if (call % 200 == 0) on_every_thread(erase(pool), [](int thread) { std::this_thread::sleep_for(thread * 1ms); });
      REQUIRE(keeps_contract(erase(pool), random.below(200)));
    }
  }
}

TEST_CASE("a pool can end at any moment after it starts or runs") {
  for (int i = 0; i < 200; ++i) {
    const kiln::thread_pool pool(3);
    if (i % 2 == 0) REQUIRE(keeps_contract(erase(pool), i));
  }
}

TEST_CASE("a pool deals contiguous ranges, and steals from their far ends") {
  const kiln::thread_pool pool(2);
  std::vector<index_t> taken[2];
  std::atomic<int> begun = 0;
  pool.run(16, [&](index_t task, int thread) {
    taken[thread].push_back(task);
    ++begun;
    await([&] { return begun >= (thread == 0 ? 2 : 16); });  // The worker is stuck in its first task.
  });
  CHECK(taken[0] == std::vector<index_t>{0, 1, 2, 3, 4, 5, 6, 7, 12, 13, 14, 15, 10, 11, 9});
  CHECK(taken[1] == std::vector<index_t>{8});
}

TEST_CASE("an executor can be called from inside its own task") {
  for_each_executor(3, [](const any_executor& executor) {
    std::atomic<int> good = 0;
    CHECK(keeps_contract(executor, 50, [&] { good += keeps_contract(executor, 20) ? 1 : 0; }));
    on_every_thread(executor, [&](int /*thread*/) { good += keeps_contract(executor, 20) ? 1 : 0; });
    CHECK(good == 53);
  });
}

TEST_CASE("a pool can be called from several threads at once") {
  const kiln::thread_pool pool(2);
  std::atomic<int> good = 0;
  const auto call = [&] {
    for (int i = 0; i < 2000; ++i) good += keeps_contract(erase(pool), 2 + i % 90) ? 1 : 0;
  };
  std::thread second(call);
  std::thread third(call);
  call();
  second.join();
  third.join();
  CHECK(good == 6000);
}

TEST_CASE("workers take the caller's rounding and flush-to-zero modes, call by call") {
  for_each_executor(3, [](const any_executor& executor) {
    for (const int modes : {0, 1, 2, 0, 3}) {
      std::vector<int> seen(3, -1);
      std::fesetround(modes % 2 == 1 ? FE_UPWARD : FE_TONEAREST);
      set_flush_to_zero(modes >= 2);
      on_every_thread(executor, [&](int thread) { seen[thread] = observed_modes(); });
      const int kept = observed_modes();
      std::fesetenv(FE_DFL_ENV);
      CHECK(seen == std::vector<int>(3, modes));
      CHECK(kept == modes);
    }
  });
#if defined(_OPENMP)
  int left_behind = 0;
#pragma omp parallel reduction(+ : left_behind)
  left_behind += observed_modes();
  CHECK(left_behind == 0);
#endif
}

TEST_CASE("an exception from a task reaches the caller, after the running tasks end") {
  for_each_executor(3, [](const any_executor& executor) {
    for (int thrower = 0; thrower <= 3; ++thrower) {  // 3 stands for all of them.
      std::atomic<int> ended = 0;
      const auto task = [&](int thread) {
        if (thread == thrower || thrower == 3) throw std::domain_error("from a task");
        std::this_thread::sleep_for(2ms);
        ++ended;
      };
      CHECK_THROWS_AS(on_every_thread(executor, task), std::domain_error);
      CHECK(ended == (thrower == 3 ? 0 : 2));
    }
    std::atomic<int> begun = 0;
    CHECK_THROWS_AS(executor.run(1000, [&](index_t, int) { throw std::domain_error(std::to_string(++begun)); }),
                    std::domain_error);
    CHECK(begun <= 3);
    on_every_thread(executor, [](int /*thread*/) {});
  });
}

TEST_CASE("a pool refuses a bad thread count") {
  for (const int threads : {0, -1, INT_MIN, 4097, INT_MAX}) {
    CHECK_THROWS_AS(kiln::thread_pool(threads), kiln::error);
  }
}

TEST_CASE("a pool does not allocate in a call") {
  const kiln::thread_pool pool(3);
  std::atomic<index_t> total = 0;
  const long before = test::allocations;
  for (int call = 0; call < 100; ++call) {
    if (call % 10 == 0) std::this_thread::sleep_for(1ms);
    pool.run(100, [&](index_t task, int /*thread*/) { total += task; });
  }
  const long after = test::allocations;
  CHECK(after == before);
  CHECK(total == 100 * 4950);
}

TEST_CASE("an idle pool sleeps") {
  const kiln::thread_pool pool(3);
  on_every_thread(erase(pool), [](int /*thread*/) {});
  // Processor time, which a busy machine can only lower. Spinning would take up to 400 ms.
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  CHECK(std::clock() - before < CLOCKS_PER_SEC / 50);
}

TEST_CASE("a forked child can use its parent's pool, and destroy it") {
  auto pool = std::make_unique<kiln::thread_pool>(3);
  for (const auto pause : {0ms, 20ms}) {  // With the workers spinning, and asleep.
    on_every_thread(erase(*pool), [](int /*thread*/) {});
    std::this_thread::sleep_for(pause);
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      alarm(20);
      index_t total = 0;
      for (int call = 0; call < 10; ++call) pool->run(100, [&](index_t task, int /*thread*/) { total += task; });
      pool.reset();
      _exit(total == 10 * 4950 ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
}

TEST_CASE("a short call leaves most of a large pool asleep") {
  const kiln::thread_pool pool(200);
  std::this_thread::sleep_for(200ms);
  rusage before{};
  rusage after{};
  getrusage(RUSAGE_SELF, &before);
  for (int call = 0; call < 20; ++call) {
    pool.run(2, [](index_t, int) {});
    std::this_thread::sleep_for(5ms);
  }
  getrusage(RUSAGE_SELF, &after);
  CHECK(after.ru_nvcsw - before.ru_nvcsw < 20 * 100);  // Each worker that wakes goes back to sleep, which is counted.
}

TEST_CASE("a pool passes between units of different instruction sets") {
  const std::unique_ptr<kiln::thread_pool> foreign = test::make_pool_elsewhere(3);
  CHECK(keeps_contract(erase(*foreign), 1000));
  kiln::thread_pool own(3);
  CHECK(keeps_contract({3, [&](index_t tasks, const task_function& f) { test::run_elsewhere(own, tasks, f); }}, 1000));
}
