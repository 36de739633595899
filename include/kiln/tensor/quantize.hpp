// kiln::quantize and kiln::dequantize: copying between floating-point and 8-bit elements.
#pragma once

#include <kiln/core/affine.hpp>
#include <kiln/tensor/reorder.hpp>
#include <type_traits>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET {

/// `Real` and `Quantized` are the specs of `from` and `to`, in either order.
template <class Real, class Quantized, class From, class To, class Executor>
constexpr status reorder_affine(const From& from, To&& to, affine q, Executor& executor) {
  constexpr bool typed = !opaque<Real> && !opaque<Quantized> && floating_element<typename Real::element> &&
                         quantized_element<typename Quantized::element>;
  constexpr bool sized = dims_agree<Real, Quantized>();
  constexpr bool writable = std::is_convertible_v<To, view<spec_of<To>>>;
  static_assert(typed, "kiln: quantize goes from floating-point elements to 8-bit ones, and dequantize back");
  static_assert(!typed || sized, "kiln: quantize and dequantize need tensors of equal dims");
  static_assert(writable, "kiln: the second argument of quantize or dequantize must be writable, and not a temporary");
  if constexpr (typed && sized && writable) {
    if (!is_valid_for<typename Quantized::element>(q)) return {errc::invalid_argument, "q"};
    const const_view<spec_of<From>> source(from);
    const view<spec_of<To>> target(to);
    if constexpr (std::is_same_v<spec_of<To>, Quantized>) {
      return traversal::reorder_views(source, as_real(target, q), executor);
    } else {
      return traversal::reorder_views(as_real(source, q), target, executor);
    }
  } else {
    return {};
  }
}

}  // namespace detail::inline KILN_DETAIL_TARGET

inline namespace KILN_DETAIL_TARGET {

/// to = saturate(round(from / q.scale) + q.zero_point), across layouts. Ties go to even, and NaN to the zero point.
template <detail::tensor_like From, detail::tensor_like To, executor Executor = serial>
constexpr status quantize(const From& from, To&& to, affine q, Executor&& executor = {}) {
  return detail::reorder_affine<detail::spec_of<From>, detail::spec_of<To>>(from, static_cast<To&&>(to), q, executor);
}

/// to = (from - q.zero_point) * q.scale, across layouts.
template <detail::tensor_like From, detail::tensor_like To, executor Executor = serial>
constexpr status dequantize(const From& from, To&& to, affine q, Executor&& executor = {}) {
  return detail::reorder_affine<detail::spec_of<To>, detail::spec_of<From>>(from, static_cast<To&&>(to), q, executor);
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
