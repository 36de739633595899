// Executors: what runs an operator's tasks.
#pragma once

#include <concepts>
#include <kiln/core/config.hpp>

namespace kiln {

namespace detail {

struct task_archetype {
  void operator()(index_t task, int thread) const;
};

}  // namespace detail

/// `run(tasks, f)` calls `f(task, thread)` once for each task, in any order, with 0 <= thread < threads(), never twice
/// at once with one `thread`, and returns when all are done.
template <class E>
concept executor = requires(E& e, index_t tasks, detail::task_archetype f) {
  { e.threads() } -> std::convertible_to<int>;
  e.run(tasks, f);
};

/// Runs every task on the calling thread. The default.
struct serial {
  [[nodiscard]] KILN_DETAIL_INLINE static constexpr int threads() { return 1; }

  template <class F>
  KILN_DETAIL_INLINE static constexpr void run(index_t tasks, F f) {
    for (index_t task = 0; task < tasks; ++task) f(task, 0);
  }
};

namespace detail {

/// Work of fewer cycles than this does not repay waking another thread.
inline constexpr double least_shared_cycles = 40'000;

/// The tests' executors ask for all work, however little.
template <class Executor>
inline constexpr double least_cycles_for = least_shared_cycles;

/// Runs the tasks on `executor`, or on the calling thread, as thread 0, if they are too little work to share.
/// `cycles` estimates all of them together. It decides only who runs the tasks, so it cannot change a result.
template <class Executor, class F>
KILN_DETAIL_INLINE void run_tasks(Executor& executor, index_t tasks, double cycles, F f) {
  if (std::same_as<const Executor, const serial> || tasks <= 1 || cycles < least_cycles_for<Executor>) {
    serial::run(tasks, f);
  } else {
    executor.run(tasks, f);
  }
}

}  // namespace detail
}  // namespace kiln
