// The direct algorithm: every product of the definition, summed in a tile of registers.
//
// A convolution is a product of matrices, pixels by (tap, input channel) times (tap, input channel) by output channels,
// whose left factor is never built. Loading one value for each multiply-add would leave the processor waiting, so the
// kernel keeps MR by NR vectors of sums in registers, and each step loads only MR + NR values for MR * NR products:
//
//                      NR vectors of weights, packed in the order of their use
//                      w0    w1
//     MR inputs   x0 [ s00   s01 ]      s[i][j] += x[i] * w[j], for each tap and input channel
//     broadcast   x1 [ s10   s11 ]
//                 x2 [ s20   s21 ]
//
// A deconvolution is first split into dense phases (problem/phases.hpp). With few channels, the lanes hold pixels or
// groups in their place (tiling.hpp). Long sums run on microkernel.hpp, and short ones on row_kernel.hpp.
//
// It costs one multiply-add for each product, one packed copy of the weights, and a stage for any tensor whose layout
// or type the tile cannot use as it lies. It serves every problem, and is the most accurate algorithm.
#pragma once

#include <kiln/convolution/direct/run.hpp>
#include <kiln/convolution/direct/search.hpp>
#include <kiln/convolution/direct/tasks.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct direct_algorithm {
  static constexpr bool estimates = false;
  static constexpr double margin(const request& /*r*/) { return 1; }

  static constexpr ranked_tiles candidates(const request& r, const machine& target) {
    const bool serves = r.purpose != conv_job::gradient && r.problem.allowed != algorithm::winograd &&
                        r.problem.multiply != product::bytes;
    return serves ? rank_tiles(r, seen_by(r.problem, target)) : ranked_tiles{};
  }

  static constexpr direct_plan plan(const request& r, const machine& target, const register_tile& chosen) {
    return task_planner(r, seen_by(r.problem, target), chosen).plan();
  }

  template <direct_plan Plan, conv_job Job>
  using kernel = direct_pass<layer_for<Plan, Job>>;

 private:
  static constexpr machine seen_by(const conv_problem& p, const machine& target) {
    return p.src_kind == element_kind::f32 && p.dst_kind == element_kind::f32 ? target.for_float_tiles() : target;
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
