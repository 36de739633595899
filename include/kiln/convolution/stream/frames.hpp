// Copying frames, which are the slices of a tensor along its first spatial axis.
#pragma once

#include <cstddef>
#include <kiln/tensor/copy_box.hpp>
#include <kiln/tensor/spec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The elements of a frame, if the frames of a sample are one run without gaps in both layouts. Otherwise 0.
constexpr index_t shared_frame_run(const strides& a, const strides& b, point extent, int axis) {
  if (a.block != 1 || b.block != 1 || a.channel != b.channel || a.spatial != b.spatial) return 0;
  extent.x[axis] = 1;
  index_t cells = 1;
  index_t reach = 1;
  for (const memory_axis& inner : sample_axes(a, extent)) {
    cells *= inner.count;
    reach += inner.stride * (inner.count - 1);
  }
  return reach == cells && a.spatial[axis] == cells ? cells : 0;
}

/// Copies `count` frames between two specs that differ only in layout and number of frames. The buffers are disjoint.
template <class From, class To, class T>
void copy_frames(const T* from, index_t from_frame, T* to, index_t to_frame, index_t count) {
  constexpr int axis = 3 - static_cast<int>(max(To::axes, 1));
  constexpr strides f = placement_of<From>.strides;
  constexpr strides t = placement_of<To>.strides;
  constexpr point all = placement_of<To>.extent;
  constexpr index_t run = shared_frame_run(f, t, all, axis);
  if (count <= 0) return;

  point from_at{};
  point to_at{};
  from_at.x[axis] = from_frame;
  to_at.x[axis] = to_frame;
  if constexpr (run > 0) {
    for (index_t n = 0; n < all.n; ++n) {
      __builtin_memcpy(static_cast<void*>(to + offset_of(t, to_at) + n * t.sample),
                       from + offset_of(f, from_at) + n * f.sample, static_cast<std::size_t>(count * run) * sizeof(T));
    }
  } else {
    point extent = all;
    extent.x[axis] = count;
    store_box<f, t, all.c, all.c>(from, from_at, to, to_at, extent);
  }
}

/// Fills `count` elements with an 8-bit value, or with zeros of any type.
template <class T>
KILN_DETAIL_INLINE void fill_bytes(T* to, int value, index_t count) {
  __builtin_memset(static_cast<void*>(to), value, static_cast<std::size_t>(count) * sizeof(T));
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
