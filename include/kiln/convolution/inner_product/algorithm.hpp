// Inner products, for layers with too few outputs to fill a vector, such as a decimating filter or a picture's last
// layer.
//
// The direct algorithm puts output channels in the lanes, or pixels if the stride is 1. Where neither will do, the
// lanes can hold the terms of one sum. A *run* is the part of a window that lies together in memory: the taps of the
// last axis, with all their channels if those are adjacent.
//
//     src       | . . [ run of pixel 0 ] . . . |
//               | . . . . [ run of pixel 1 ] . |       sums[pixel][output] += run * weights[output], lane by lane
//     weights         [ run of an output ]
//
// It costs a few shuffles for each output, to add up its lanes, and the lanes that a run leaves empty. It needs no
// stage.
#pragma once

#include <kiln/convolution/inner_product/run.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct inner_product_algorithm {
  static constexpr bool estimates = false;

  /// With few outputs the direct form transposes its inputs, and takes longer than its model says.
  static constexpr double margin(const request& /*r*/) { return 1.25; }

  static constexpr ranking<inner_product::plan, 1> candidates(const request& r, const machine& target) {
    if (r.purpose == conv_job::gradient || !inner_product::suits(r.problem, target)) return {};
    const inner_product::plan best = inner_product::best_plan(r.problem, target);
    const memory_limits limits = limits_of(r, target);
    if (best.packed_size() * r.problem.element_bytes() > limits.packed) return {};
    const double packing = r.purpose == conv_job::plain ? inner_product::packing_cost * real(best.packed_size()) : 0;
    const double cost = best.cost_per_sample * real(r.problem.shape.planned_batch()) + packing;
    return {{{{best, cost, limits.judge(cost, best.scratch(r.purpose))}}}, 1};
  }

  static constexpr inner_product::plan plan(const request& /*r*/, const machine& /*target*/,
                                            const inner_product::plan& chosen) {
    return chosen;
  }

  template <inner_product::plan Plan, conv_job>
  using kernel = inner_product::convolution<planned_layer<Plan>>;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
