// Where the elements of a tensor lie, and the rules that a layout must keep.
#pragma once

#include <array>
#include <kiln/core/integer.hpp>
#include <kiln/tensor/layout.hpp>
#include <type_traits>

namespace kiln {

/// As a spec's N: the batch is given at run time.
inline constexpr index_t dynamic = -1;

namespace detail {

/// A position or an extent: n, c, and three spatial entries.
/// Kernels treat every tensor as 3D, with leading spatial axes of size 1.
struct point {
  index_t n;
  index_t c;
  std::array<index_t, 3> x;
};

KILN_DETAIL_INLINE constexpr index_t offset_of(const strides& s, const point& p) {
  return s.origin + p.n * s.sample + p.c / s.block * s.channel + p.c % s.block + p.x[0] * s.spatial[0] +
         p.x[1] * s.spatial[1] + p.x[2] * s.spatial[2];
}

/// One axis in memory: `count` steps of `stride` elements.
struct memory_axis {
  index_t stride;
  index_t count;
};

/// The axes of one sample: blocks of channels, a block's lanes, and the three spatial ones.
KILN_DETAIL_INLINE constexpr std::array<memory_axis, 5> sample_axes(const strides& s, const point& extent) {
  return {{{s.channel, ceil_div(extent.c, s.block)},
           {1, s.block},
           {s.spatial[0], extent.x[0]},
           {s.spatial[1], extent.x[1]},
           {s.spatial[2], extent.x[2]}}};
}

enum class layout_fault {
  none,
  too_many_axes,
  bad_size,
  too_large,
  not_a_layout,
  not_constant,
  needs_three_axes,
  negative_stride,
  self_overlap,
  samples_interleave,
};

/// A spec's layout, worked out. After a fault it describes one element, so that no further error follows.
struct placement {
  layout_fault fault = layout_fault::none;
  point extent{1, 1, {1, 1, 1}};  ///< n may be `dynamic`.
  kiln::strides strides{.sample = 1};
  index_t reach = 1;  ///< From a sample's first element to just past its last; 0 if it has none.
  index_t cells = 1;  ///< The elements of one sample, with the unused lanes of a last block.

  /// How many elements a buffer for `batch` samples holds.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t size(index_t batch) const {
    if (batch <= 0 || reach == 0) return 0;
    return max(batch * strides.sample, strides.origin + (batch - 1) * strides.sample + reach);
  }

  /// The largest batch whose size in bytes is still an index.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t largest_batch(index_t element_bytes) const {
    return (index_max / element_bytes - strides.origin - reach) / max(strides.sample, 1);
  }
};

/// Whether each axis longer than 1 steps past all that the axes with smaller strides reach.
constexpr bool axes_nest(const std::array<memory_axis, 5>& inner, memory_axis samples) {
  const std::array<memory_axis, 6> all{inner[0], inner[1], inner[2], inner[3], inner[4], samples};
  for (const memory_axis& axis : all) {
    index_t reached = 0;
    for (const memory_axis& other : all) {
      if (&other != &axis && other.stride <= axis.stride) reached += other.stride * (other.count - 1);
    }
    if (axis.count > 1 && axis.stride <= reached) return false;
  }
  return true;
}

/// Checks the strides that a layout gave for `s`, and moves the spatial axes to the end.
constexpr placement place(const shape& s, const strides& given, index_t element_bytes) {
  placement result{.extent = {s.batch, s.channels, {1, 1, 1}}, .strides = given};
  result.strides.spatial = {};
  const auto rank = static_cast<std::size_t>(s.axes);
  for (std::size_t i = 0; i < rank; ++i) {
    result.extent.x[3 - rank + i] = s.spatial[i];
    result.strides.spatial[3 - rank + i] = given.spatial[i];
  }
  if (given.block < 1 || given.origin < 0 || given.sample < 0) return {.fault = layout_fault::negative_stride};

  const auto inner = sample_axes(result.strides, result.extent);
  for (const memory_axis& axis : inner) {
    if (axis.stride < 0) return {.fault = layout_fault::negative_stride};
    result.reach = saturating_add(result.reach, saturating_mul(axis.stride, max(axis.count - 1, 0)));
    result.cells = saturating_mul(result.cells, axis.count);
  }
  const index_t bound =
      saturating_add(saturating_mul(s.batch, given.sample), saturating_add(given.origin, result.reach));
  if (bound > index_max / element_bytes) return {.fault = layout_fault::too_large};

  if (result.cells == 0) {
    result.reach = 0;
  } else if (!axes_nest(inner, {given.sample, s.batch})) {
    return {.fault = layout_fault::self_overlap};
  }
  return result;
}

template <class Layout>
concept has_strides = std::is_same_v<decltype(Layout::strides(shape{})), strides>;

template <class Layout, shape Shape>
concept has_constant_strides = requires {
  typename std::integral_constant<index_t, Layout::strides(Shape).sample>;
};

/// What can be said against a spec's sizes before its layout is asked.
template <index_t N, index_t C, index_t... Spatial>
constexpr layout_fault size_fault(index_t element_bytes) {
  if (sizeof...(Spatial) > 3) return layout_fault::too_many_axes;
  if ((N < 1 && N != dynamic) || C < 1 || ((Spatial < 0) || ...)) return layout_fault::bad_size;
  index_t bytes = saturating_mul(saturating_mul(max(N, 1), C), element_bytes);
  ((bytes = saturating_mul(bytes, max(Spatial, 1))), ...);
  return bytes == index_max ? layout_fault::too_large : layout_fault::none;
}

template <class Layout, index_t ElementBytes, index_t N, index_t C, index_t... Spatial>
constexpr placement place() {
  if constexpr (constexpr auto fault = size_fault<N, C, Spatial...>(ElementBytes); fault != layout_fault::none) {
    return {.fault = fault};
  } else if constexpr (!has_strides<Layout>) {
    return {.fault = layout_fault::not_a_layout};
  } else if constexpr (std::is_same_v<Layout, ndc1hwc0> && sizeof...(Spatial) != 3) {
    return {.fault = layout_fault::needs_three_axes};
  } else {
    constexpr shape s{N == dynamic ? 1 : N, C, sizeof...(Spatial), {Spatial...}};
    if constexpr (!has_constant_strides<Layout, s>) {
      return {.fault = layout_fault::not_constant};
    } else {
      placement result = place(s, Layout::strides(s), ElementBytes);
      if (N == dynamic && result.fault == layout_fault::none) {
        const bool fixed = Layout::strides({2, C, s.axes, s.spatial}) == Layout::strides(s);
        if (!fixed || result.strides.sample < result.reach) return {.fault = layout_fault::samples_interleave};
        result.extent.n = dynamic;
      }
      return result;
    }
  }
}

}  // namespace detail
}  // namespace kiln
