// The plan of a pass by inner products. A *strip* is some pixels of a row, for the columns of one register tile.
#pragma once

#include <kiln/convolution/common/cost.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::inner_product {

inline constexpr index_t strip_pixels = 16;
inline constexpr double packing_cost = 3;  ///< Of one weight.

/// A deconvolution's phases are folded, so a *column* is one phase of an output channel.
constexpr phased_axis axis_of(const conv_geometry& g, int i) {
  return split_phases(g.axes[i], g.axes[i].output_stride > 1);
}
constexpr index_t columns_of(const conv_geometry& g) {
  return g.out_channels * g.axes[0].output_stride * g.axes[1].output_stride * g.axes[2].output_stride;
}
constexpr index_t terms_of(const conv_geometry& g) {
  return g.in_channels * g.taps() / (columns_of(g) / g.out_channels);
}

/// The channels in a run, or 0 if the layout has no runs.
constexpr index_t run_channels(const conv_problem& p) {
  const phased_axis last = axis_of(p.shape, 2);
  const index_t channels = p.shape.in_channels;
  if (p.src.block > 1 || (last.taps > 1 && last.dilation > 1)) return 0;
  if (p.src.channel == 1 && (p.src.spatial[2] == channels || last.taps == 1)) return channels;
  return p.src.spatial[2] == 1 ? 1 : 0;
}

constexpr index_t run_of(const conv_problem& p) { return run_channels(p) * axis_of(p.shape, 2).taps; }

constexpr bool suits(const conv_problem& p, const machine& target) {
  const index_t lanes = target.lanes(p.element_bytes());
  constexpr index_t longest_sum = 4096;  // In one lane. That bounds its error.
  for (const conv_axis& a : p.shape.axes) {
    if (a.output_stride > 1 && !suits_subpixel(a)) return false;
  }
  return target.has_vectors() && p.allowed == algorithm::automatic && p.src_kind == p.weights_kind &&
         !p.converts_dst() && p.dst.block == 1 && columns_of(p.shape) < 2 * lanes && run_of(p) >= 4 &&
         terms_of(p.shape) <= longest_sum * min(lanes, run_of(p));
}

struct plan {
  conv_problem problem;
  int lanes = 1;
  int mr = 1;  ///< The pixels of a register tile,
  int nr = 1;  ///< and its columns.
  double cost_per_sample = 1e300;

  [[nodiscard]] constexpr index_t run() const { return run_of(problem); }
  [[nodiscard]] constexpr index_t run_vectors() const { return ceil_div(run(), lanes); }
  [[nodiscard]] constexpr index_t runs() const { return terms_of(problem.shape) / run(); }
  [[nodiscard]] constexpr index_t panels() const { return ceil_div(columns_of(problem.shape), nr); }  ///< Of a group.

  /// A panel lies by run, vector, column and lane.
  [[nodiscard]] constexpr index_t panel_size() const { return runs() * run_vectors() * nr * lanes; }
  [[nodiscard]] constexpr index_t packed_size() const { return problem.shape.groups * panels() * panel_size(); }

  [[nodiscard]] constexpr scratch_need scratch(conv_job purpose) const {
    return {purpose == conv_job::plain ? packed_size() * problem.element_bytes() : 0, 0};
  }
  [[nodiscard]] constexpr variant_summary summary() const {
    return {
        algorithm::direct, "the terms of a sum", mr,    nr,   columns_of(problem.shape) / problem.shape.out_channels,
        {1, 1, 1},         strip_pixels,         false, false};
  }
};

constexpr double cost_of(const plan& p, const machine& target) {
  const conv_geometry& g = p.problem.shape;
  const phased_axis last = axis_of(g, 2);
  const index_t bytes = p.lanes * p.problem.element_bytes();
  const bool aligned = last.input_stride * p.problem.src.spatial[2] % p.lanes == 0;
  const double load = aligned ? 1 : 1 + real(bytes) / 64;                    // Others cross cache lines.
  const bool far = p.packed_size() * p.problem.element_bytes() > 32 * 1024;  // Beyond the first cache.
  const auto tile = [&](index_t mr) {
    const double loads = real(mr) * load + p.nr * (far ? 4 : 1);
    const double step = larger(larger(real(mr * p.nr), loads), 8) + 0.1 * loads + 0.3;
    const double ragged = p.run() % p.lanes != 0 ? real(mr) * target.masked_load_cost : 0;
    return real(p.runs()) * (real(p.run_vectors()) * step + ragged + 4) + real(mr * p.nr) + 10;
  };
  const index_t inner = last.inner_positions().size() >= p.mr ? last.inner_positions().size() : 0;
  const double sums = real(ceil_div(inner, p.mr)) * tile(p.mr) + real(last.positions - inner) * 2 * tile(1);
  const double scattering = p.problem.dst.spatial[2] * last.fold == 1 ? 0 : 3 * real(last.positions * p.nr);
  const double strips = real(ceil_div(last.positions, strip_pixels)) * (6 * real(strip_pixels * p.nr) + 80);
  return real(g.groups * p.panels() * axis_of(g, 0).positions * axis_of(g, 1).positions) * (sums + strips + scattering);
}

constexpr plan best_plan(const conv_problem& problem, const machine& target) {
  plan p{problem};
  p.lanes = target.lanes_for(p.run(), problem.element_bytes());
  plan best = p;
  for (p.mr = 8; p.mr >= 1; p.mr /= 2) {
    for (p.nr = 1; p.nr <= columns_of(problem.shape); ++p.nr) {
      if (p.mr * p.nr + min(p.mr, p.nr) > target.tile_registers() - target.hoisted_loads) break;
      p.cost_per_sample = cost_of(p, target);
      if (p.cost_per_sample < best.cost_per_sample) best = p;
    }
  }
  return best;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::inner_product
