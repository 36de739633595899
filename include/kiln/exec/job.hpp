// One call of an executor's run(), in the form that kiln's executors hand to other threads.
#pragma once

#include <atomic>
#include <cfenv>
#include <exception>
#include <kiln/core/config.hpp>

namespace kiln::detail {

struct job {
  index_t tasks;
  void (*call)(void* context, index_t task, int thread) noexcept;
  void* context;
  std::fenv_t modes;  ///< The caller's. On x86 and AArch64 it holds flush-to-zero as well as rounding.
};

inline namespace KILN_DETAIL_TARGET {

/// Keeps an exception from unwinding through a worker. After the first one, no further task starts.
template <class F>
struct guarded_tasks {
  F& body;
  std::atomic<bool> failed = false;
  std::exception_ptr first_error = nullptr;

  static void call(void* context, index_t task, int thread) noexcept {
    auto& self = *static_cast<guarded_tasks*>(context);
#if defined(__cpp_exceptions)
    try {
      if (!self.failed.load(std::memory_order_relaxed)) self.body(task, thread);
    } catch (...) {
      if (!self.failed.exchange(true, std::memory_order_relaxed)) self.first_error = std::current_exception();
    }
#else
    self.body(task, thread);
#endif
  }
};

/// Has `share(job)` run the tasks, and then throws what the first of them to fail threw.
template <class F, class Share>
void run_as_job(index_t tasks, F& body, Share share) {
  guarded_tasks<F> guarded{body};
  job work{tasks, guarded_tasks<F>::call, &guarded, {}};
  std::fegetenv(&work.modes);
  share(work);
  if (guarded.first_error) std::rethrow_exception(guarded.first_error);
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln::detail
