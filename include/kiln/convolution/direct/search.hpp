// Choosing a register tile: the families of tiles that can serve a layer, and the best of each.
#pragma once

#include <array>
#include <kiln/convolution/direct/microkernel_cost.hpp>
#include <kiln/convolution/direct/row_kernel_cost.hpp>

namespace kiln::detail {

/// A family of tiles, with the axes whose bits are set in `folds` folded. Its lanes are 0 if it cannot serve the layer.
constexpr tiling make_family(const conv_problem& p, const machine& target, lane_use use, unsigned folds) {
  const conv_geometry& g = p.geometry;
  tiling t{use, 0, g.groups, g.in_channels, g.out_channels};
  t.sums_weights = depth_of(p.arithmetic) == 4;
  for (unsigned i = 0; i < 3; ++i) {
    const bool folded = (folds >> i & 1U) != 0;
    if (folded && !suits_subpixel(g.axes[i])) return t;
    t.axes[i] = split_phases(g.axes[i], folded);
  }
  const bool scalar = !target.has_vectors();
  const bool depthwise = is_depthwise(g);
  if (use == lane_use::depthwise && depthwise && folds == 0) {
    t.groups = 1;
    t.out_channels = g.groups;
    t.lanes = target.lanes_for(g.groups, p.element_bytes);
  } else if (use == lane_use::outputs && !depthwise && (folds == 0 || (folds == 4 && !scalar))) {
    t.lanes = target.lanes_for(g.out_channels * t.fold(), p.element_bytes);
  } else if (use == lane_use::pixels && !scalar && t.axes[2].input_stride == 1 && t.axes[2].output_stride <= 16 &&
             t.fold() <= 16) {
    t.lanes = target.lanes_for(t.axes[2].positions, p.element_bytes);
  }
  return t;
}

/// The best tile of each family that can serve a layer, cheapest first. These are an operator's variants.
struct ranked_tilings {
  /// Two families of channels and eight of pixels, and by rows only those whose last axis is not folded.
  std::array<costed_tiling, 2 + 8 + 1 + 4> entries{};
  int count = 0;
};

constexpr ranked_tilings rank_tilings(const conv_problem& p, const machine& target) {
  ranked_tilings result;
  for (const lane_use use : {lane_use::outputs, lane_use::depthwise, lane_use::pixels}) {
    for (unsigned folds = 0; folds < 8; ++folds) {
      const tiling family = make_family(p, target, use, folds);
      if (family.lanes == 0) continue;
      for (const costed_tiling& found :
           {microkernel_search(p, target, family).best(), row_kernel_search(p, target, family).best()}) {
        if (found.cost == 0) continue;
        int at = result.count++;
        for (; at > 0 && found.score < result.entries[at - 1].score; --at) result.entries[at] = result.entries[at - 1];
        result.entries[at] = found;
      }
    }
  }
  return result;
}

}  // namespace kiln::detail
