// What the kernels know of an operator, for each pass. A plan is searched for only when one of these is instantiated.
#pragma once

#include <kiln/convolution/direct/pack.hpp>
#include <kiln/convolution/direct/plan.hpp>
#include <kiln/convolution/direct_weights/plan.hpp>
#include <kiln/convolution/problem/algorithm.hpp>
#include <kiln/core/element.hpp>
#include <kiln/tensor/spec.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct deconv_access {
  template <class Op>
  static constexpr conv_geometry geometry = Op::geometry;
};

constexpr conv_geometry in_lanes_of(product arithmetic, conv_geometry g) {
  g.in_channels = ceil_div(g.in_channels, depth_of(arithmetic));
  return g;
}

/// Where the input lies in two pieces: the first `cells` along `axis` are apart from the rest. See stream_seam.hpp.
struct seam_place {
  int axis = -1;
  index_t cells = 0;
};

/// The tensor that a pass reads, and the one that it writes or, for the weights' gradient, reads beside it.
template <class Op, class Src, class Dst, bool Adjoint>
struct layer_tensors {
  using src_element = typename Src::element;
  using dst_element = typename Dst::element;
  using compute = compute_t<typename Op::src::element>;

  static constexpr bool is_adjoint = Adjoint;
  static constexpr seam_place seam{};
  static constexpr conv_geometry forward = deconv_access::geometry<Op>;
  static constexpr bool quantized = quantized_element<src_element>;
  static constexpr product arithmetic = quantized ? integer_product(forward, this_machine) : product::real;
  static constexpr conv_problem problem = with_unit_axes_first({
      .geometry = Adjoint ? adjoint_of(forward) : in_lanes_of(arithmetic, forward),
      .src = placement_of<Src>.strides,
      .dst = placement_of<Dst>.strides,
      .element_bytes = sizeof(compute),
      .converts_src = !std::is_same_v<src_element, compute>,
      .widens_src = half_element<src_element> && std::is_same_v<compute, float> && this_machine.widens_on_load,
      .converts_dst = !std::is_same_v<compute_t<dst_element>, compute>,
      .narrow_dst = !std::is_same_v<dst_element, compute>,
      .quantized = quantized,
      .arithmetic = arithmetic,
  });
  static constexpr strides src_strides = problem.src;
  static constexpr strides dst_strides = problem.dst;
  static constexpr kiln::activation activation = Adjoint ? kiln::activation{} : Op::config.activation;
  static constexpr bool accumulates = !Adjoint && Op::config.accumulate;

  /// What the lanes of a sum, a staged input and a packed weight are. Without vectors, memory is scarce.
  using sum = std::conditional_t<arithmetic == product::real, compute, std::int32_t>;
  using operand = std::conditional_t<quantized && !this_machine.has_vectors(), std::int16_t, sum>;
  using weight = std::conditional_t<quantized && !this_machine.has_vectors(), std::int8_t, sum>;

  using arguments = std::conditional_t<quantized, quantized_pass_arguments<src_element, dst_element>,
                                       pass_arguments<src_element, dst_element, compute>>;
  using plain_weights = typename Op::weights;

  /// Where weights of the spec `Weights` lie. An adjoint takes only plain ones.
  template <class Weights>
  static constexpr weight_map map_of = Adjoint ? adjoint_weights(forward, problem)
                                               : weight_map{problem.reordered(placement_of<Weights>.strides),
                                                            forward.in_channels* placement_of<Weights>.strides.sample};
};

template <class Op>
using forward_tensors = layer_tensors<Op, typename Op::src, typename Op::dst, false>;
template <class Op>
using adjoint_tensors = layer_tensors<Op, typename Op::dst, typename Op::src, true>;

template <class Tensors>
inline constexpr ranked_tilings direct_tilings = rank_tilings(Tensors::problem, this_machine);

/// The direct form of forward or, on adjoint tensors, of backward_data: a strided convolution on the same kernels.
template <class Tensors, int Rank>
struct direct_layer : Tensors {
  static constexpr direct_plan plan = make_plan(Tensors::problem, this_machine, direct_tilings<Tensors>, Rank);
  using operand = std::conditional_t<plan.stages_src, typename Tensors::operand, typename Tensors::src_element>;
};

/// backward_weights, which reads diff_dst through the same windows as backward_data.
template <class Op>
struct gradient_layer : adjoint_tensors<Op> {
  static constexpr gradient_plan plan = plan_gradient(adjoint_tensors<Op>::problem, this_machine);
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
