// The types and constants of one layer's register tile, shared by the code that sums it and the code that stores it.
#pragma once

#include <kiln/convolution/direct/cost.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/simd/vec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// A tensor, or a stage that holds a box of it: the element at `p` is data[shift + offset_of(strides, p)].
template <class Pointer>
struct window {
  Pointer data;
  index_t shift;
};

/// Where a tile is: its first sample and position, its phase, and the group, first channel and panel of its columns.
struct tile_place {
  index_t n;
  std::array<index_t, 3> x;
  std::array<index_t, 3> phase;
  index_t group;
  index_t channel;
  index_t panel;
};

struct tile_phase {
  phase d;
  phase h;
  phase w;
};

template <class Layer>
struct tile_traits {
  static constexpr const direct_plan& plan = Layer::plan;
  using T = typename Layer::compute;
  using W = typename Layer::lanes::weight;
  /// What the kernel reads.
  using operand = std::conditional_t<plan.stages_src, typename Layer::lanes::input, typename Layer::src_element>;
  using V = vec<typename Layer::lanes::sum, plan.lanes>;
  using R = vec<T, plan.lanes>;

  using D = typename Layer::dst_element;
  using dst_pointer = std::conditional_t<quantized_element<D>, affine_pointer<D>, D*>;
  using target_pointer = std::conditional_t<plan.stages_dst, T*, dst_pointer>;

  static constexpr int lanes = plan.lanes;
  static constexpr int mr = static_cast<int>(plan.mr());
  static constexpr int nr = static_cast<int>(plan.nr);
  static constexpr index_t width = plan.width();
  static constexpr index_t fold = plan.fold();
  static constexpr bool pixel_lanes = plan.pixel_lanes();
  static constexpr std::array<index_t, 3> span{plan.span(0), plan.span(1), plan.span(2)};

  /// Whether every task of a call covers all of an axis.
  template <int Axis>
  static constexpr bool spans = plan.block[Axis] >= plan.axes[Axis].positions&& Layer::problem.stream.axis != Axis;

  /// What the kernel reads and writes: a tensor or its stage.
  static constexpr strides source = plan.src_stage().layout;
  static constexpr strides target = plan.dst_stage().layout;

  /// Each point's sample and position, from the tile's first.
  static constexpr std::array<point, mr> point_at = [] {
    std::array<point, mr> result{};
    for (index_t p = 0; p < mr; ++p) {
      const index_t row = p / plan.points[2];
      const index_t plane = row / plan.points[1];
      result[p] = {plane / plan.points[0],
                   0,
                   {plane % plan.points[0], row % plan.points[1], p % plan.points[2] * plan.point_span(2)}};
    }
    return result;
  }();

  template <class Vector>
  struct tile_of {
    Vector at[mr][nr];
  };
  using sums = tile_of<V>;
  using results = tile_of<R>;  ///< What the sums stand for.

  /// Input channels are walked in segments, within which they lie `channel_stride` apart.
  static constexpr index_t segment = plan.segment(source);
  static constexpr index_t segments = ceil_div(plan.in_channels, segment);
  static constexpr index_t channel_stride = source.block > 1 ? 1 : source.channel;

  static constexpr std::array<index_t, 3> tap_stride{plan.source_step(0) * source.spatial[0],
                                                     plan.source_step(1) * source.spatial[1],
                                                     plan.source_step(2) * source.spatial[2]};

  /// Loads inputs or weights, which without vectors may be narrower than the sums.
  template <class E>
  KILN_DETAIL_INLINE static V vector_at(const E* from) {
    if constexpr (lanes == 1) {
      return {*from};
    } else {
      return load<V>(from);
    }
  }

  /// Asks for what a later tile will read from the same row of a plane.
  KILN_DETAIL_INLINE static void prefetch_plane([[maybe_unused]] const operand* from) {
    if constexpr (plan.prefetches_planes) {
      constexpr index_t line = 64 / sizeof *from;
      constexpr index_t length = span[2];
      KILN_DETAIL_UNROLL
      for (index_t x = 0; x < length; x += line) __builtin_prefetch(displaced(from, x + max(4 * line, 2 * length)));
    }
  }

  /// Column `j` of a row of a panel.
  KILN_DETAIL_INLINE static V weight(const W* row, int j) {
    if constexpr (pixel_lanes) return broadcast<V>(row[j]);
    return vector_at(row + j * lanes);
  }

  /// From the first output of a tile of pixels to that of its row `row`, which has the columns of the last axis's
  /// phases.
  KILN_DETAIL_INLINE static constexpr point row_step(int row) {
    return {0,
            row / (plan.axes[0].fold * plan.axes[1].fold),
            {row / plan.axes[1].fold % plan.axes[0].fold, row % plan.axes[1].fold, 0}};
  }

  /// Calls `body(point, column)` for every vector of the tile, unrolled.
  template <class F>
  KILN_DETAIL_INLINE static void for_each_sum(F body) {
    KILN_DETAIL_UNROLL
    for (int p = 0; p < mr; ++p) {
      KILN_DETAIL_UNROLL
      for (int j = 0; j < nr; ++j) body(p, j);
    }
  }
};

/// The distance that a displacement covers, which is an offset without the origin.
KILN_DETAIL_INLINE constexpr index_t distance_of(const strides& s, const point& p) {
  return offset_of(s, p) - s.origin;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
