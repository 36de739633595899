// The direct algorithm for backward_weights: every product of the definition, summed over the pixels.
//
// Each pixel of src fed a window of diff_dst, and the gradient is the sum of their outer products. So it is a product
// of matrices whose long, summed side is the pixels. A *column* is one cell of a window: an output channel and a tap.
//
//                       columns of a window
//     channels of src [ MR by NR tile of sums ]  +=  src[pixel] x window[pixel], for each pixel of a block
//
// The result is small and the sum long, so tasks split the weights into slices, and if those are too few they also
// split the pixels into *partitions* (split-K), whose sums are added in a fixed order.
//
// It costs one multiply-add for each product, a stage for a tensor that it cannot read as it lies, and one copy of the
// gradient for each partition. For a convolution, src and diff_dst change places.
#pragma once

#include <kiln/convolution/direct_weights/run.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct direct_weights_algorithm {
  static constexpr bool estimates = false;
  static constexpr double margin(const request& /*r*/) { return 1; }

  static constexpr ranking<gradient_plan, 1> candidates(const request& r, const machine& target) {
    if (r.purpose != conv_job::gradient || r.problem.allowed == algorithm::winograd) return {};
    const gradient_plan best = gradient_planner(r, target).best();
    const double cost = best.cost_per_sample * real(r.problem.shape.planned_batch());
    return {{{{best, cost, cost}}}, 1};
  }

  static constexpr gradient_plan plan(const request& /*r*/, const machine& /*target*/, const gradient_plan& chosen) {
    return chosen;
  }

  template <gradient_plan Plan, conv_job>
  using kernel = weight_gradient<planned_layer<Plan>>;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
