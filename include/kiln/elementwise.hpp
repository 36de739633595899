// Arithmetic, activations and users' own formulas, in one pass over memory. See docs/elementwise.md.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/simd/activate.hpp>
#include <kiln/simd/functions.hpp>
#include <kiln/tensor.hpp>
#include <kiln/traversal/map.hpp>
#include <tuple>
#include <utility>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET::traversal {

/// `all` holds the inputs, the output and the executor.
template <class F, class All, std::size_t... Input>
KILN_DETAIL_INLINE status map_listed(const F& f, All all, std::index_sequence<Input...> /*unused*/) {
  constexpr std::size_t out = sizeof...(Input);
  using out_type = std::tuple_element_t<out, All>;
  constexpr bool known = out > 0 && (tensor_operand<out_type> && ... && operand<std::tuple_element_t<Input, All>>);
  static_assert(known, "kiln: elementwise takes a function, tensors or numbers, an output and an optional executor");
  if constexpr (known) {
    static constexpr const char* names[] = {(Input < out ? "src" : "")..., "dst"};
    return map(names, std::get<out + 1>(all), f, static_cast<out_type>(std::get<out>(all)), std::get<Input>(all)...);
  } else {
    return {};
  }
}

inline constexpr const char* binary_names[] = {"a", "b", "dst"};

template <activation A, bool Alpha>
constexpr bool check_activation() {
  static_assert(is_valid(A), "kiln: an activation's numbers must be finite, and clamp's low at most its high");
  static_assert(takes_alpha(A) == Alpha, "kiln: prelu and snake take an alpha after src, and no other activation does");
  return is_valid(A) && takes_alpha(A) == Alpha;
}

/// The value of x and alpha, or the gradient of x, alpha and dy, where alpha is only for those that take it.
template <activation A, bool Gradient, class X, class... Rest>
KILN_DETAIL_INLINE X apply_activation(X x, [[maybe_unused]] Rest... rest) {
  if constexpr (!check_activation<A, sizeof...(Rest) == (Gradient ? 2 : 1)>()) {
    return x;
  } else if constexpr (Gradient) {
    return activation_formula<A, X>::gradient(x, rest...);
  } else {
    return activation_formula<A, X>::value(x, rest...);
  }
}

template <activation A, bool Gradient = false>
struct activating {
  template <class... X>
  KILN_DETAIL_INLINE auto operator()(X... x) const {
    return apply_activation<A, Gradient>(x...);
  }
};

}  // namespace detail::inline KILN_DETAIL_TARGET::traversal

inline namespace KILN_DETAIL_TARGET {

/// `elementwise(f, inputs..., dst, executor?)`: dst = f(inputs...), where `f` is a generic lambda of simd_values.
/// An input is a number, or a tensor whose sizes are dst's or 1. dst may be the very same tensor as an input.
template <class F, class... Arguments>
status elementwise(const F& f, Arguments&&... arguments) {
  if constexpr ((executor<Arguments> || ...)) {
    return detail::traversal::map_listed(f, std::forward_as_tuple(static_cast<Arguments&&>(arguments)...),
                                         std::make_index_sequence<sizeof...(Arguments) - 2>{});
  } else {
    return elementwise(f, static_cast<Arguments&&>(arguments)..., serial{});
  }
}

// name(a, b, dst, executor?), for tensors and numbers.
#define KILN_DETAIL_BINARY_OPERATOR(name, formula)                                                                     \
  template <detail::traversal::operand A, detail::traversal::operand B, detail::traversal::tensor_operand Dst,         \
            executor Executor = serial>                                                                                \
  status name(const A& a, const B& b, Dst&& dst, Executor&& executor = {}) {                                           \
    return detail::traversal::map(                                                                                     \
        detail::traversal::binary_names, executor, [](auto x, auto y) { return formula; }, static_cast<Dst&&>(dst), a, \
        b);                                                                                                            \
  }

KILN_DETAIL_BINARY_OPERATOR(add, x + y)
KILN_DETAIL_BINARY_OPERATOR(subtract, x - y)
KILN_DETAIL_BINARY_OPERATOR(multiply, x* y)
KILN_DETAIL_BINARY_OPERATOR(divide, x / y)
KILN_DETAIL_BINARY_OPERATOR(minimum, kiln::minimum(x, y))
KILN_DETAIL_BINARY_OPERATOR(maximum, kiln::maximum(x, y))

#undef KILN_DETAIL_BINARY_OPERATOR

/// Sets every element to a number.
template <detail::traversal::number Value, detail::traversal::tensor_operand Dst, executor Executor = serial>
status fill(Value value, Dst&& dst, Executor&& executor = {}) {
  static constexpr const char* names[] = {"value", "dst"};
  return detail::traversal::map(names, executor, detail::traversal::activating<activation{}>{}, static_cast<Dst&&>(dst),
                                value);
}

/// An activation inside a lambda.
template <activation A, detail::simd X>
KILN_DETAIL_INLINE X activate(X x) {
  return detail::traversal::activating<A>{}(x);
}

template <activation A, detail::simd X>
KILN_DETAIL_INLINE X activate(X x, detail::converted_to<X> alpha) {
  return detail::traversal::activating<A>{}(x, alpha);
}

/// dst = A(src).
template <activation A, detail::traversal::tensor_operand Src, detail::traversal::tensor_operand Dst,
          executor Executor = serial>
status activate(const Src& src, Dst&& dst, Executor&& executor = {}) {
  return detail::traversal::map(detail::traversal::src_and_dst, executor, detail::traversal::activating<A>{},
                                static_cast<Dst&&>(dst), src);
}

/// For prelu and snake.
template <activation A, detail::traversal::tensor_operand Src, detail::traversal::operand Alpha,
          detail::traversal::tensor_operand Dst, executor Executor = serial>
status activate(const Src& src, const Alpha& alpha, Dst&& dst, Executor&& executor = {}) {
  static constexpr const char* names[] = {"src", "alpha", "dst"};
  return detail::traversal::map(names, executor, detail::traversal::activating<A>{}, static_cast<Dst&&>(dst), src,
                                alpha);
}

/// diff_src = diff_dst * A'(src).
template <activation A, detail::traversal::tensor_operand Src, detail::traversal::operand DiffDst,
          detail::traversal::tensor_operand DiffSrc, executor Executor = serial>
status activate_backward(const Src& src, const DiffDst& diff_dst, DiffSrc&& diff_src, Executor&& executor = {}) {
  static constexpr const char* names[] = {"src", "diff_dst", "diff_src"};
  return detail::traversal::map(names, executor, detail::traversal::activating<A, true>{},
                                static_cast<DiffSrc&&>(diff_src), src, diff_dst);
}

/// For prelu and snake. <kiln/reduce.hpp> has the gradient of alpha.
template <activation A, detail::traversal::tensor_operand Src, detail::traversal::operand Alpha,
          detail::traversal::operand DiffDst, detail::traversal::tensor_operand DiffSrc, executor Executor = serial>
status activate_backward(const Src& src, const Alpha& alpha, const DiffDst& diff_dst, DiffSrc&& diff_src,
                         Executor&& executor = {}) {
  static constexpr const char* names[] = {"src", "alpha", "diff_dst", "diff_src"};
  return detail::traversal::map(names, executor, detail::traversal::activating<A, true>{},
                                static_cast<DiffSrc&&>(diff_src), src, alpha, diff_dst);
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln

#include <kiln/core/pop_macros.hpp>
