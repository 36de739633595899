// kiln::thread_pool: an executor with threads of its own. docs/threads.md is its reference.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/core/status.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/job.hpp>
#include <kiln/exec/team.hpp>

namespace kiln {

/// Runs tasks on the calling thread, as thread 0, and on `threads - 1` workers that get the caller's rounding and
/// flush-to-zero modes. Only the constructor allocates. Idle workers spin for 100 microseconds, and then sleep.
class thread_pool {
 public:
  /// Fails as check() does unless `threads` is 1 to 4096. Throws std::system_error if a thread cannot be started.
  KILN_DETAIL_INLINE explicit thread_pool(int threads) : threads_(threads) {
    if (threads < 1 || threads > 4096) check({errc::invalid_argument, "threads"});
    if (threads > 1) team_ = new detail::team(threads);
  }
  thread_pool(const thread_pool&) = delete;
  thread_pool& operator=(const thread_pool&) = delete;

  KILN_DETAIL_INLINE ~thread_pool() {
    if (team_ != nullptr) team_->destroy();
  }

  [[nodiscard]] KILN_DETAIL_INLINE int threads() const { return threads_; }

  /// If the pool is busy, with another thread's call or with the task that makes this one, the caller runs all the
  /// tasks itself. If a task throws, those not yet begun are skipped, and run() throws the same once the rest end.
  template <class F>
  KILN_DETAIL_INLINE void run(index_t tasks, F f) const {
    if (team_ == nullptr || tasks <= 1) return serial::run<F&>(tasks, f);
    detail::run_as_job(tasks, f, [this](const detail::job& work) KILN_DETAIL_LAMBDA_INLINE { team_->run(work); });
  }

 private:
  int threads_;
  detail::any_team* team_ = nullptr;
};

}  // namespace kiln

#include <kiln/core/pop_macros.hpp>
