// Choosing the sizes of a tile: those that are accurate enough, ranked by a rough count of their work.
#pragma once

#include <kiln/convolution/direct/cost.hpp>
#include <kiln/convolution/winograd/form.hpp>
#include <kiln/convolution/winograd/matrices.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
/// Which pass a plan is for. backward_data is `plain`, on the adjoint.
enum class job { packed, plain, gradient };

/// A tile may raise the rounding error by at most the root of this, which keeps float within 2e-5 with room to spare.
inline constexpr double most_error_growth = 300;

constexpr index_t batch_to_plan_for(const conv_geometry& g) { return g.batch == dynamic ? typical_batch : g.batch; }

/// The cost to transform one vector of a tile, whichever way.
constexpr double transform_cost(const tile_shape& shape) {
  constexpr double steps_a_point[most_points + 1] = {0, 0, 0, 0.3, 0.5, 1, 1.3, 2, 2.2};
  double steps = 2.5;
  for (int i = 0; i < 3; ++i) steps += steps_a_point[shape.points(i)];
  return steps * shape.points() + 10;
}

struct ranked_shapes {
  static constexpr int most = 3;
  tile_shape entries[most] = {};
  double cost[most] = {};  ///< For a batch. No plan takes much less.
  int count = 0;

  constexpr void offer(const tile_shape& shape, double score) {
    if (count == most && score >= cost[most - 1]) return;
    int at = count < most ? count++ : most - 1;
    for (; at > 0 && score < cost[at - 1]; --at) {
      entries[at] = entries[at - 1];
      cost[at] = cost[at - 1];
    }
    entries[at] = shape;
    cost[at] = score;
  }
};

/// One size of tile along one axis, or the product of several axes.
struct axis_work {
  double growth = 1;
  double tiles = 1;
  double products = 1;  ///< Of one tile, for a pair of channels.
  double in_components = 1;
  double out_components = 1;

  constexpr axis_work operator*(const axis_work& o) const {
    return {growth * o.growth, tiles * o.tiles, products * o.products, in_components * o.in_components,
            out_components * o.out_components};
  }
};

constexpr axis_work work_along(const conv_axis& a, int tile, int taps) {
  const side_axis in = input_axis(a, tile, taps);
  const side_axis out = output_axis(a, tile, taps);
  const index_t idle = in.components - in.long_components + out.components - out.long_components;
  return {tile > 1 ? error_growth(tile, taps) : 1, real(ceil_div(positions_of(a), tile)),
          real(in.window * in.components * out.components - idle), real(in.components), real(out.components)};
}

/// Whether the windows abut on every axis, so that a layer and its adjoint are each one product of matrices.
constexpr bool windows_abut(const conv_geometry& g) {
  for (const conv_axis& a : g.axes) {
    if (a.kernel != a.output_stride * a.input_stride || (a.kernel > 1 && a.dilation != 1)) return false;
  }
  return true;
}

/// At least one, if allows_winograd() holds for the layer or for the one that it is the adjoint of. If its windows
/// abut, the one shape is a single point: nothing is transformed, and only the blocking of the product remains.
constexpr ranked_shapes rank_shapes(const conv_problem& problem, const machine& target, job purpose) {
  const conv_geometry& g = problem.geometry;
  axis_work work[3][most_points] = {};
  int taps[3] = {};
  int largest[3] = {};
  for (int i = 0; i < 3; ++i) {
    taps[i] = static_cast<int>(min(phase_taps(g.axes[i]), 4));
    largest[i] = taps[i] == 2 || taps[i] == 3 ? most_points + 1 - taps[i] : 1;
    largest[i] = static_cast<int>(min(largest[i], max(positions_of(g.axes[i]), 2)));
    for (int tile = 1; tile <= largest[i]; ++tile) work[i][tile] = work_along(g.axes[i], tile, tile > 1 ? taps[i] : 1);
  }

  const double lanes = target.lanes(problem.element_bytes);
  const double pairs = real(g.groups * g.in_channels * g.out_channels) / lanes;
  const double weight_cost = purpose == job::packed ? 3 : 8;
  ranked_shapes result;
  for (int d = 1; d <= largest[0]; ++d) {
    for (int h = 1; h <= largest[1]; ++h) {
      const axis_work outer = work[0][d] * work[1][h];
      for (int w = d * h == 1 && !windows_abut(g) ? 2 : 1;
           w <= largest[2] && outer.growth * work[2][w].growth <= most_error_growth; ++w) {
        const axis_work all = outer * work[2][w];
        const tile_shape shape{{d, h, w}, {d > 1 ? taps[0] : 1, h > 1 ? taps[1] : 1, w > 1 ? taps[2] : 1}};
        const double values = all.in_components * real(g.in_channels) + all.out_components * real(g.out_channels);
        const double tile = pairs * all.products + real(g.groups) * values / lanes * transform_cost(shape);
        result.offer(shape, real(batch_to_plan_for(g)) * all.tiles * tile + pairs * all.products * weight_cost);
      }
    }
  }
  return result;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
