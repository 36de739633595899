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

/// Walks the lines of a box of size `Extent`, which may overhang the tensor: a prefetch never faults.
template <class T, strides Strides, point Extent>
class box_prefetcher {
  static constexpr index_t per_line = 64 / sizeof(T);
  static constexpr box_lines box = lines_of(Strides, Extent, per_line);

 public:
  static constexpr index_t lines = box.total;

  /// Takes the lines from number `line` on.
  KILN_DETAIL_INLINE box_prefetcher(const T* data, const point& first, index_t line)
      : first_(displaced(data, offset_of(Strides, first))), run_(line / box.run), line_(line % box.run) {
    find_run();
  }

  KILN_DETAIL_INLINE void fetch(index_t count) {
    for (; count > 0 && run_ < box.total / box.run; --count) {
      __builtin_prefetch(displaced(start_, line_ * per_line), 0, 2);
      if (++line_ < box.run) continue;
      line_ = 0;
      ++run_;
      find_run();
    }
  }

 private:
  KILN_DETAIL_INLINE void find_run() {
    index_t offset = 0;
    index_t rest = run_;
    KILN_DETAIL_UNROLL
    for (int i = 0; i < box.axes; ++i) {
      offset += rest % box.outer[i].count * box.outer[i].stride;
      rest /= box.outer[i].count;
    }
    start_ = displaced(first_, offset);
  }

  const T* first_;
  const T* start_ = nullptr;
  index_t run_;
  index_t line_;
};

/// Each call fetches a fixed number of lines, which may be 0, from each of two boxes.
template <class First, index_t FirstRate, class Second, index_t SecondRate>
struct paced_prefetch {
  First first;
  Second second;

  KILN_DETAIL_INLINE void operator()() {
    first.fetch(FirstRate);
    second.fetch(SecondRate);
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
