// Winograd's algorithm: fewer multiplications, by transforming small tiles.
//
// A direct correlation takes m * r multiplies for m outputs of r taps. F(m, r) evaluates the taps and m + r - 1 inputs
// as polynomials at as many points, multiplies point by point, and interpolates (matrices.hpp). The transforms are
// shared by all channels, so for each point there remains one product of matrices:
//
//     src tiles --B--> [ tiles x inputs ] * [ inputs x outputs ] --A--> dst tiles        for each point
//                                             ^--G-- weights
//
// Strides are removed by treating each polyphase component of a tensor as further channels, and long or dilated kernels
// by taking outputs that lie apart (form.hpp).
//
// F(4, 3) in 2D takes a quarter of the multiplies. It costs the transforms, which only enough channels repay, weights
// that grow by the points over the taps, and rounding error, which bounds the tile (shapes.hpp). Where the kernel
// equals the stride, a tile of one point transforms nothing and leaves a *blocked product*, which counts as direct
// arithmetic.
#pragma once

#include <kiln/convolution/winograd/gradient.hpp>
#include <kiln/convolution/winograd/run.hpp>
#include <kiln/convolution/winograd/search.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct winograd_algorithm {
  static constexpr bool estimates = true;

  /// The models are rough, and the direct form is more accurate, so it takes the close calls.
  static constexpr double margin(const request& r) { return winograd::windows_abut(r.problem.shape) ? 0.98 : 0.92; }

  static constexpr winograd::ranked_shapes candidates(const request& r, const machine& target) {
    return serves(r, target) ? winograd::rank_shapes(r, target) : winograd::ranked_shapes{};
  }

  static constexpr winograd::pass_plan plan(const request& r, const machine& target,
                                            const winograd::tile_shape& shape) {
    return winograd::planner(r, target, shape).best();
  }

  template <winograd::pass_plan Plan, conv_job Job>
  using kernel = std::conditional_t<Job == conv_job::gradient, winograd::gradient<planned_layer<Plan>>,
                                    winograd::convolution<planned_layer<Plan>>>;

 private:
  static constexpr bool serves(const request& r, const machine& target) {
    const conv_problem& p = r.problem;
    if (p.quantized() || p.allowed != algorithm::automatic) return p.allowed == algorithm::winograd;
    // Without vectors, memory is often scarce. Few channels cannot repay the transforms, and the error of a sum over
    // very many would be too large.
    const conv_geometry g = p.flipped ? adjoint_of(p.shape) : p.shape;
    if (!r.may_transform || !target.has_vectors() || g.in_channels * g.out_channels < 32 ||
        g.weights() / g.groups / min(g.in_channels, g.out_channels) > 1 << 19) {
      return false;
    }
    if (winograd::can_transform(p.shape)) return true;
    // A blocked product must be large enough to repay blocking, and have no output that no tap feeds.
    for (const conv_axis& a : g.axes) {
      if (a.before < 0 || a.before + a.out > a.in * a.output_stride) return false;
    }
    return winograd::windows_abut(g) && g.in_channels >= 32 && g.out_channels >= 16;
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
