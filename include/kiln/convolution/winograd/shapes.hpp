// Choosing the sizes of a tile: those that are accurate enough, ranked by a rough count of their work.
#pragma once

#include <kiln/convolution/common/cost.hpp>
#include <kiln/convolution/winograd/form.hpp>
#include <kiln/convolution/winograd/matrices.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {

/// A tile may raise the rounding error by at most the root of this, which keeps float within 2e-5 with room to spare.
inline constexpr double most_error_growth = 300;

/// The cost to transform one vector of a tile, whichever way.
constexpr double transform_cost(const tile_shape& shape) {
  constexpr double steps_a_point[most_points + 1] = {0, 0, 0, 0.3, 0.5, 1, 1.3, 2, 2.2};
  double steps = 2.5;
  for (int i = 0; i < 3; ++i) steps += steps_a_point[shape.points(i)];
  return steps * shape.points() + 10;
}

/// Whether runs of outputs are so short, and so few, that the products can take them as one. See plan::abutting.
constexpr bool can_abut(const request& r, const machine& target, index_t run, index_t columns) {
  const int bytes = r.problem.element_bytes();
  return r.purpose != conv_job::gradient && run < target.lanes_for(run, bytes) &&
         columns <= 2 * index_t{target.lanes(bytes)};
}

using ranked_shapes = ranking<tile_shape, 3>;

/// One size of tile along one axis, or the product of several axes.
struct axis_work {
  double growth = 1;
  double tiles = 1;
  double products = 1;  ///< Of one tile, for a pair of channels.
  double in_components = 1;
  double out_components = 1;
  double stored = 1;  ///< The transformed weights for a pair of channels.

  constexpr axis_work operator*(const axis_work& o) const {
    return {growth * o.growth,
            tiles * o.tiles,
            products * o.products,
            in_components * o.in_components,
            out_components * o.out_components,
            stored * o.stored};
  }
};

constexpr axis_work work_along(const conv_axis& a, int tile, int taps, int ways) {
  const side_axis in = input_axis(a, tile, taps, ways);
  const side_axis out = output_axis(a, tile, taps, ways);
  const index_t idle = in.components - in.long_components + out.components - out.long_components;
  return {tile > 1 ? error_growth(tile, taps) : 1,
          real(ceil_div(positions_of(a, ways), tile) * ways * dilation_of(a)),
          real(in.window * in.components * out.components - idle),
          real(in.components),
          real(out.components),
          real(in.window * in.components * out.components)};
}

/// Whether the windows abut on every axis, so that a layer and its adjoint are each one product of matrices.
constexpr bool windows_abut(const conv_geometry& g) {
  for (const conv_axis& a : g.axes) {
    if (a.kernel != a.output_stride * a.input_stride || (a.kernel > 1 && a.dilation != 1)) return false;
  }
  return true;
}

/// Whether some axis can be transformed, and all can be tiled.
constexpr bool can_transform(const conv_geometry& g) {
  bool saves = false;
  for (const conv_axis& a : g.axes) {
    if (dilation_of(a) > 1 && a.output_stride > 1) return false;
    saves = saves || interval{2, 4}.holds(ceil_div(a.phase_taps(), ways_of(a)));
  }
  return saves;
}

/// The best shapes of a layer that can_transform(). If its windows abut instead, the one shape is a single point:
/// nothing is transformed, and only the blocking of the product remains.
constexpr ranked_shapes rank_shapes(const request& r, const machine& target) {
  const conv_problem& problem = r.problem;
  const conv_geometry& g = problem.shape;
  axis_work work[3][most_points] = {};
  int taps[3] = {};
  int ways[3] = {};
  int largest[3] = {};
  for (int i = 0; i < 3; ++i) {
    ways[i] = ways_of(g.axes[i]);
    taps[i] = static_cast<int>(min(ceil_div(g.axes[i].phase_taps(), ways[i]), 4));
    largest[i] = taps[i] == 2 || taps[i] == 3 ? most_points + 1 - taps[i] : 1;
    largest[i] = static_cast<int>(min(largest[i], max(positions_of(g.axes[i], ways[i]), 2)));
    work[i][1] = work_along(g.axes[i], 1, 1, 1);
    for (int tile = 2; tile <= largest[i]; ++tile) work[i][tile] = work_along(g.axes[i], tile, taps[i], ways[i]);
  }

  const double lanes = target.lanes(problem.element_bytes());
  const double pairs = real(g.groups * g.in_channels * g.out_channels) / lanes;
  const double weight_cost = r.purpose == conv_job::packed ? 3 : 8;
  // The planner weighs memory exactly. Here the lanes that few outputs leave empty are enough to know.
  const index_t columns = g.out_channels * g.axes[0].output_stride * g.axes[1].output_stride * g.axes[2].output_stride;
  const auto padding = [&](index_t run) {
    if (can_abut(r, target, run, columns)) return 1.0;
    return real(round_up(run, target.lanes_to_multiply(run, problem.element_bytes()))) / real(run);
  };
  const double folded = padding(g.out_channels * g.axes[2].output_stride);
  const double pair_bytes =
      pairs * lanes * problem.element_bytes() * (folded < padding(g.out_channels) ? folded : padding(g.out_channels));
  const memory_limits limits = limits_of(r, target);
  ranked_shapes result;
  ranking<tile_shape, 1> shareable;  // The best whose whole copy of plain weights leaves a thread half its scratch.
  for (int d = 1; d <= largest[0]; ++d) {
    for (int h = 1; h <= largest[1]; ++h) {
      const axis_work outer = work[0][d] * work[1][h];
      for (int w = d * h == 1 && !windows_abut(g) ? 2 : 1;
           w <= largest[2] && outer.growth * work[2][w].growth <= most_error_growth; ++w) {
        const axis_work all = outer * work[2][w];
        if (all.stored * pair_bytes >= real(limits.packed)) break;
        const tile_shape shape{{d, h, w},
                               {d > 1 ? taps[0] : 1, h > 1 ? taps[1] : 1, w > 1 ? taps[2] : 1},
                               {d > 1 ? ways[0] : 1, h > 1 ? ways[1] : 1, w > 1 ? ways[2] : 1}};
        const double values = all.in_components * real(g.in_channels) + all.out_components * real(g.out_channels);
        const double tile =
            pairs * all.products + real(g.groups) * values / lanes * transform_cost(shape) * target.overhead_cost;
        const double cost = real(g.planned_batch()) * all.tiles * tile + pairs * all.products * weight_cost;
        result.offer({shape, cost, cost});  // No plan takes much less.
        if (all.stored * pair_bytes <= real(limits.total - limits.thread / 2)) shareable.offer({shape, cost, cost});
      }
    }
  }
  if (auto& last = result.entries.back();
      r.purpose == conv_job::plain && shareable.count > 0 && shareable.entries[0].score > last.score)
    last = {shareable.entries[0].choice, shareable.entries[0].cost, shareable.entries[0].score};
  return result;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
