// Choosing a register tile: the families of tiles that can serve a layer, and the best of each.
#pragma once

#include <array>
#include <kiln/convolution/direct/microkernel_cost.hpp>
#include <kiln/convolution/direct/row_kernel_cost.hpp>

namespace kiln::detail {

/// A family of tiles, with the axes whose bits are set in `folds` folded. Its lanes are 0 if it cannot serve the layer.
constexpr register_tile make_family(const conv_problem& p, const machine& target, lane_use use, unsigned folds) {
  const conv_geometry g = p.lane_shape();
  register_tile t{use, 0, g.groups, g.in_channels, g.out_channels};
  t.sums_weights = depth_of(p.multiply) == 4;
  for (unsigned i = 0; i < 3; ++i) {
    const bool folded = (folds >> i & 1U) != 0;
    if (folded && !suits_subpixel(g.axes[i])) return t;
    t.axes[i] = split_phases(g.axes[i], folded);
  }
  const bool scalar = !target.has_vectors();
  const bool depthwise = g.is_depthwise();
  if (use == lane_use::depthwise && depthwise && folds == 0) {
    t.groups = 1;
    t.out_channels = g.groups;
    t.lanes = target.lanes_for(g.groups, p.element_bytes());
  } else if (use == lane_use::outputs && !depthwise && (folds == 0 || (folds == 4 && !scalar))) {
    t.lanes = target.lanes_to_multiply(g.out_channels * t.fold(), p.element_bytes());
  } else if (use == lane_use::pixels && !scalar && t.axes[2].input_stride == 1 && t.axes[2].output_stride <= 16 &&
             t.fold() <= 16) {
    t.lanes = target.lanes_to_multiply(t.axes[2].positions, p.element_bytes());
  }
  return t;
}

/// The cost to pack plain weights for a tile. Those for lanes of channels are transposed, unless phases are folded in,
/// and others are picked one by one.
constexpr double packing_cost(const conv_problem& p, const register_tile& t) {
  const bool transposed = !t.pixel_lanes() && (p.flipped || t.fold() == 1);
  return real(p.shape.weights()) * (!transposed ? 5 : t.taps() == 1 && !p.flipped ? 0.5 : 1);
}

template <class Search>
constexpr costed_tile best_tile(const Search& family, tile_contest contest) {
  family.search(contest);
  if (contest.best.tile.cost == 0 || contest.judge(contest.best.tile, 0) == 0) return contest.best;
  contest = {contest.asked, contest.limits, true};
  family.search(contest);
  return contest.best;
}

/// The best tile of each family that can serve a layer. These are an operator's variants.
constexpr ranked_tiles rank_tiles(const request& r, const machine& target) {
  const conv_problem& p = r.problem;
  const bool packs = r.purpose == conv_job::plain && !p.quantized() && target.has_vectors();
  const tile_contest contest{r, direct_limits(r, target)};
  ranked_tiles result;
  for (const lane_use use : {lane_use::outputs, lane_use::depthwise, lane_use::pixels}) {
    for (unsigned folds = 0; folds < 8; ++folds) {
      const register_tile family = make_family(p, target, use, folds);
      if (family.lanes == 0) continue;
      for (const costed_tile& found : {best_tile(microkernel_search(p, target, family), contest),
                                       best_tile(row_kernel_search(p, target, family), contest)}) {
        const double packing = packs ? packing_cost(p, found.tile) : 0;
        if (found.tile.cost > 0) result.offer({found.tile, found.tile.cost + packing, found.score + packing});
      }
    }
  }
  while (result.count > 1 && result.entries[result.count - 1].score >= over_budget) --result.count;
  return result;
}

}  // namespace kiln::detail
