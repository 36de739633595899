// Softmax, instance, group and layer norm, sums and means. See docs/reducing.md.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/reduce/norm.hpp>
#include <kiln/reduce/softmax.hpp>
#include <kiln/reduce/sum.hpp>
#include <kiln/simd/activate.hpp>
#include <kiln/tensor.hpp>

namespace kiln::inline KILN_DETAIL_TARGET {

/// e^src over its sum along dims[Axis].
template <int Axis = 1, detail::traversal::tensor_operand Src, detail::traversal::tensor_operand Dst,
          executor Executor = serial>
status softmax(const Src& src, Dst&& dst, Executor&& executor = {}) {
  return detail::traversal::softmax_of<false, Axis>(src, static_cast<Dst&&>(dst), executor);
}

template <int Axis = 1, detail::traversal::tensor_operand Src, detail::traversal::tensor_operand Dst,
          executor Executor = serial>
status log_softmax(const Src& src, Dst&& dst, Executor&& executor = {}) {
  return detail::traversal::softmax_of<true, Axis>(src, static_cast<Dst&&>(dst), executor);
}

/// Over each axis on which dst has size 1, or which it lacks.
template <detail::traversal::tensor_operand Src, detail::traversal::tensor_operand Dst, executor Executor = serial>
status sum(const Src& src, Dst&& dst, Executor&& executor = {}) {
  using namespace detail::traversal;
  return sum_of<false>(src_and_dst, executor, unchanged{}, static_cast<Dst&&>(dst), src);
}

template <detail::traversal::tensor_operand Src, detail::traversal::tensor_operand Dst, executor Executor = serial>
status mean(const Src& src, Dst&& dst, Executor&& executor = {}) {
  using namespace detail::traversal;
  return sum_of<true>(src_and_dst, executor, unchanged{}, static_cast<Dst&&>(dst), src);
}

/// The gradient of the alpha of prelu or snake, summed over each axis on which diff_alpha has size 1.
template <activation A, detail::traversal::tensor_operand Src, detail::traversal::operand Alpha,
          detail::traversal::operand DiffDst, detail::traversal::tensor_operand DiffAlpha, executor Executor = serial>
status alpha_backward(const Src& src, const Alpha& alpha, const DiffDst& diff_dst, DiffAlpha&& diff_alpha,
                      Executor&& executor = {}) {
  static_assert(detail::takes_alpha(A), "kiln: only prelu and snake have an alpha");
  static constexpr const char* names[] = {"src", "alpha", "diff_dst", "diff_alpha"};
  const auto term = [](auto x, auto a, auto dy) {
    if constexpr (detail::takes_alpha(A)) x = detail::alpha_gradient_of<A>(x, a, dy);
    return x;
  };
  return detail::traversal::sum_of<false>(names, executor, term, static_cast<DiffAlpha&&>(diff_alpha), src, alpha,
                                          diff_dst);
}

/// (src - mean) / sqrt(variance + epsilon) * scale + shift, with a mean and variance over dims[Axes]...
template <int... Axes, detail::traversal::tensor_operand Src, detail::traversal::operand Scale,
          detail::traversal::operand Shift, detail::traversal::tensor_operand Dst, executor Executor = serial>
status layer_norm(const Src& src, const Scale& scale, const Shift& shift, Dst&& dst, double epsilon = 1e-5,
                  Executor&& executor = {}) {
  using namespace detail::traversal;
  static_assert(sizeof...(Axes) > 0, "kiln: layer_norm needs its axes, as in layer_norm<1> for the channels");
  if constexpr (check_normalized<Src, Dst, Axes...>()) {
    return norm_of<axes_named<Src, Axes...>, 1>(src, scale, shift, dst, epsilon, executor);
  }
  return {};
}

/// The same, over the pixels and the channels of each of a sample's `Groups` groups.
template <index_t Groups, detail::traversal::tensor_operand Src, detail::traversal::operand Scale,
          detail::traversal::operand Shift, detail::traversal::tensor_operand Dst, executor Executor = serial>
status group_norm(const Src& src, const Scale& scale, const Shift& shift, Dst&& dst, double epsilon = 1e-5,
                  Executor&& executor = {}) {
  using namespace detail::traversal;
  constexpr index_t channels = detail::spec_of<Src>::dims[1];
  constexpr bool divides = Groups > 0 && channels % detail::max(Groups, 1) == 0;
  static_assert(divides, "kiln: group_norm's channels must be a multiple of its groups");
  if constexpr (divides && check_normalized<Src, Dst>()) {
    return norm_of<axis_set{0b11100}, channels / Groups>(src, scale, shift, dst, epsilon, executor);
  }
  return {};
}

/// The same, over the pixels of each channel of each sample.
template <detail::traversal::tensor_operand Src, detail::traversal::operand Scale, detail::traversal::operand Shift,
          detail::traversal::tensor_operand Dst, executor Executor = serial>
status instance_norm(const Src& src, const Scale& scale, const Shift& shift, Dst&& dst, double epsilon = 1e-5,
                     Executor&& executor = {}) {
  return group_norm<detail::spec_of<Src>::dims[1]>(src, scale, shift, static_cast<Dst&&>(dst), epsilon, executor);
}

}  // namespace kiln::inline KILN_DETAIL_TARGET

#include <kiln/core/pop_macros.hpp>
