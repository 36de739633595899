// Fetching a box of a tensor into the cache a few lines at a time, so that memory works while arithmetic does.
#pragma once

#include <array>
#include <kiln/simd/memory.hpp>
#include <kiln/tensor/placement.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// A box as runs of adjacent cache lines.
struct box_lines {
  index_t run = 1;                     ///< The lines of one run.
  std::array<memory_axis, 6> outer{};  ///< Where the runs start, innermost axis first.
  int axes = 0;
  index_t total = 0;
};

constexpr box_lines lines_of(const strides& s, const point& extent, index_t per_line) {
  const auto inner = sample_axes(s, extent);
  std::array<memory_axis, 6> left{inner[0], inner[1], inner[2], inner[3], inner[4], {s.sample, extent.n}};
  box_lines result;
  index_t reach = 1;
  index_t runs = 1;
  for (std::size_t round = 0; round < left.size(); ++round) {
    memory_axis* next = nullptr;
    for (memory_axis& axis : left) {
      if (axis.count > 1 && (next == nullptr || axis.stride < next->stride)) next = &axis;
    }
    if (next == nullptr) break;
    if (result.axes == 0 && next->stride < reach + per_line) {
      reach += next->stride * (next->count - 1);
    } else {
      result.outer[result.axes++] = *next;
      runs *= next->count;
    }
    next->count = 1;
  }
  result.run = ceil_div(reach, per_line);
  result.total = result.run * runs;
  return result;
}

/// Fetches a box of size `Extent` in `Steps` calls, or nothing if that is 0. The box may overhang the tensor: a
/// prefetch never faults.
template <class T, strides Strides, point Extent, index_t Steps>
class box_prefetcher {
  static constexpr index_t per_line = 64 / sizeof(T);
  static constexpr box_lines box = lines_of(Strides, Extent, per_line);
  static constexpr index_t runs = box.total / box.run;

  // A run is fetched in equal bursts, so that a call is little but its prefetches.
  static constexpr index_t burst = ceil_div(box.run, max(Steps / runs, 1));
  static constexpr index_t run_bursts = ceil_div(box.run, burst);
  static constexpr index_t step_bursts = Steps == 0 ? 0 : ceil_div(runs * run_bursts, Steps);

 public:
  /// Starts as though it had been called `step` times.
  KILN_DETAIL_INLINE box_prefetcher(const T* data, const point& first, index_t step)
      : first_(displaced(data, offset_of(Strides, first))), run_(step * step_bursts / run_bursts) {
    const index_t done = step * step_bursts % run_bursts;
    find_run();
    next_ = displaced(next_, done * burst * per_line);
    left_ -= done;
  }

  KILN_DETAIL_INLINE void operator()() {
    for (index_t i = 0; i < step_bursts && run_ < runs; ++i) {
      if constexpr (burst <= 16) {
        KILN_DETAIL_UNROLL
        for (index_t line = 0; line < burst; ++line) __builtin_prefetch(displaced(next_, line * per_line), 0, 2);
      } else {
        for (index_t line = 0; line < burst; ++line) __builtin_prefetch(displaced(next_, line * per_line), 0, 2);
      }
      next_ = displaced(next_, burst * per_line);
      if (run_bursts > 1 && --left_ > 0) continue;
      ++run_;
      find_run();
    }
  }

 private:
  KILN_DETAIL_INLINE void find_run() {
    std::size_t offset = 0;
    auto rest = static_cast<std::size_t>(run_);
    KILN_DETAIL_UNROLL
    for (int i = 0; i < box.axes; ++i) {
      const auto count = static_cast<std::size_t>(box.outer[i].count);
      offset += (i + 1 < box.axes ? rest % count : rest) * static_cast<std::size_t>(box.outer[i].stride);
      rest /= count;
    }
    next_ = displaced(first_, static_cast<index_t>(offset));
    left_ = run_bursts;
  }

  const T* first_;
  const T* next_ = nullptr;
  index_t run_;
  index_t left_ = 0;
};

/// Each call takes a step of two prefetchers.
template <class First, class Second>
struct paced_prefetch {
  First first;
  Second second;

  KILN_DETAIL_INLINE void operator()() {
    first();
    second();
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
