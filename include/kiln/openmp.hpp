// kiln::openmp: an executor on the program's OpenMP threads. docs/threads.md is its reference.
#pragma once

#include <kiln/core/push_macros.hpp>

#if !defined(_OPENMP)
#error "kiln: <kiln/openmp.hpp> needs OpenMP: compile with -fopenmp, or link CMake's OpenMP::OpenMP_CXX"
#else

#include <omp.h>

#include <cfenv>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/job.hpp>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET {

inline void run_in_parallel_region(const job& work) {
#pragma omp parallel
  {
    // The threads are the program's, so each gets its own modes back.
    const int thread = omp_get_thread_num();
    std::fenv_t own_modes;
    if (thread != 0) {
      std::fegetenv(&own_modes);
      std::fesetenv(&work.modes);
    }
    // Guided: long runs of neighbouring tasks, which share their inputs, and then short ones to even out the end.
#pragma omp for schedule(guided) nowait
    for (index_t task = 0; task < work.tasks; ++task) work.call(work.context, task, thread);
    if (thread != 0) std::fesetenv(&own_modes);
  }
}

}  // namespace detail::inline KILN_DETAIL_TARGET

/// Runs the tasks in a parallel region of its own, whose threads get the caller's rounding and flush-to-zero modes.
struct openmp {
  [[nodiscard]] KILN_DETAIL_INLINE static int threads() { return omp_get_max_threads(); }

  /// If a task throws, those not yet begun are skipped, and run() throws the same once the rest end.
  template <class F>
  KILN_DETAIL_INLINE static void run(index_t tasks, F f) {
    if (tasks <= 1 || threads() == 1) return serial::run<F&>(tasks, f);
    detail::run_as_job(tasks, f, detail::run_in_parallel_region);
  }
};

}  // namespace kiln

#endif

#include <kiln/core/pop_macros.hpp>
