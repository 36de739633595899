// A problem's types, and the arguments of its calls, for kernels.
#pragma once

#include <kiln/convolution/problem/problem.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Takes the place of a member that a layer has no use for.
struct unused {
  constexpr unused() = default;
  template <class T>
  KILN_DETAIL_INLINE constexpr unused(const T& /*value*/) {}
};

template <bool Used, class T>
using only_if = std::conditional_t<Used, T, unused>;

template <conv_problem Problem>
struct conv_layer {
  static constexpr conv_problem problem = Problem;
  static constexpr strides src_strides = Problem.src;
  static constexpr strides dst_strides = Problem.dst;
  static constexpr post_ops post = Problem.post;
  static constexpr bool quantized = Problem.quantized();
  static constexpr bool integer_only = false;
  static constexpr bool has_alpha = takes_alpha(post.activation);

  using src_element = element_of<Problem.src_kind>;
  using dst_element = element_of<Problem.dst_kind>;
  using weights_element = element_of<Problem.weights_kind>;
  using compute = compute_t<weights_element>;
  using lanes = arithmetic<Problem.multiply, compute>;

  /// Those of forward or backward_data, known to be good. The batch is not empty.
  struct arguments {
    const src_element* src;
    const compute* bias;  ///< May be null.
    dst_element* dst;
    index_t batch;
    only_if<has_alpha, const compute*> alpha{};
    only_if<post.addend_apart, index_t> addend{};  ///< How many elements after dst it lies.
    only_if<quantized, requantization> quantization{};
    only_if<(Problem.stream.axis >= 0), index_t> wanted{};  ///< Later outputs along the streamed axis may be left out.
    only_if<(Problem.stream.axis >= 0), index_t> seam{};    ///< From where the history would lie to where it does.

    /// The tensor that `post` adds.
    [[nodiscard]] KILN_DETAIL_INLINE index_t addend_offset() const {
      if constexpr (post.addend_apart) return addend;
      return 0;
    }
  };

  /// Those of backward_weights, whose problem is never flipped. The batch may be empty.
  struct gradient_arguments {
    const src_element* src;
    const dst_element* diff_dst;
    compute* diff_weights;
    index_t batch;
    bool accumulate;
  };
};

/// What a kernel is instantiated for. Equal plans share their code, whatever operator they serve.
template <auto Plan>
struct planned_layer : conv_layer<Plan.problem> {
  static constexpr auto plan = Plan;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
