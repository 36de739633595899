// What each activation computes, and its gradient. The same lines serve the scalar build, the fused form and the
// standalone one. To add an activation, name it in core/activation.hpp and give it a formula here.
#pragma once

#include <kiln/core/activation.hpp>
#include <kiln/simd/series.hpp>
#include <kiln/simd/value.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// A formula has value(x), and gradient(x, dy), which is dy times the derivative. One that takes alpha has it after x,
/// and also has alpha_gradient(). A kind without a formula does not compile.
template <activation A, class X, activation_kind Kind = A.kind>
struct activation_formula;

template <activation A, class X>
struct activation_formula<A, X, activation_kind::none> {
  KILN_DETAIL_INLINE static X value(X x) { return x; }
  KILN_DETAIL_INLINE static X gradient(X /*x*/, X dy) { return dy; }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::relu> {
  KILN_DETAIL_INLINE static X value(X x) { return raised_to(x, 0); }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) { return where(x <= 0, 0, dy); }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::prelu> {
  KILN_DETAIL_INLINE static X value(X x, X alpha) { return where(x > 0, x, x * alpha); }
  KILN_DETAIL_INLINE static X gradient(X x, X alpha, X dy) { return where(x > 0, dy, dy * alpha); }
  KILN_DETAIL_INLINE static X alpha_gradient(X x, X /*alpha*/, X dy) { return where(x > 0, 0, dy * x); }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::leaky_relu> {
  KILN_DETAIL_INLINE static X value(X x) { return activation_formula<prelu, X>::value(x, A.slope); }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) { return activation_formula<prelu, X>::gradient(x, A.slope, dy); }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::clamp> {
  KILN_DETAIL_INLINE static X value(X x) { return kept_between(x, A.low, A.high); }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) { return where((x <= A.low) | (x >= A.high), 0, dy); }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::elu> {
  KILN_DETAIL_INLINE static auto power(X x) { return power_of_two(kept_between(x, vanishing<X>, 1), log2_of_e); }
  KILN_DETAIL_INLINE static X value(X x) { return where(x > 0, x, A.slope * power(x).less_one()); }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) { return where(x > 0, dy, dy * A.slope * power(x).value()); }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::sigmoid> {
  KILN_DETAIL_INLINE static X value(X x) { return logistic(x); }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) {
    const X lesser = logistic(-absolute(x));  // On the other side, 1 - sigmoid would cancel.
    return dy * lesser * (1 - lesser);
  }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::tanh> {
  KILN_DETAIL_INLINE static X value(X x) {
    const X rise = power_of_two(kept_between(x, -20, 20), 2 * log2_of_e).less_one();
    return rise / (rise + 2);
  }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) {
    return activation_formula<sigmoid, X>::gradient(2 * kept_between(x, -400, 400), 4 * dy);
  }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::silu> {
  KILN_DETAIL_INLINE static X value(X x) { return raised_to(x, vanishing<X>) * logistic(x); }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) {
    return dy * (logistic(x) + activation_formula<sigmoid, X>::gradient(x, kept_between(x, -800, 800)));
  }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::gelu> {
  KILN_DETAIL_INLINE static X value(X x) {
    const X a = lowered_to(absolute(x), bell_end<X>);
    return raised_to(x, 0) - a * normal_tail(a);
  }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) {
    const X a = lowered_to(absolute(x), bell_end<X>);
    const X at_minus_a = normal_tail(a) - a * 0.3989422804014327 * bell(a);
    return dy * where(x > 0, 1 - at_minus_a, at_minus_a);
  }
};

/// (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel below 0.
template <activation A, class X>
struct activation_formula<A, X, activation_kind::gelu_tanh> {
  static constexpr double linear = 1.5957691216057308;  // 2 sqrt(2 / pi)
  static constexpr double cubic = 0.044715 * linear;
  static constexpr double saturated = 30;

  KILN_DETAIL_INLINE static X twice_u(X x) { return x * times_plus(x * x, cubic, linear); }
  KILN_DETAIL_INLINE static X value(X x) {
    x = raised_to(x, -saturated);
    return x * logistic(twice_u(lowered_to(x, saturated)));
  }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) {
    x = kept_between(x, -saturated, saturated);
    const X inner = x * times_plus(x * x, 3 * cubic, linear);
    return dy * (logistic(twice_u(x)) + activation_formula<sigmoid, X>::gradient(twice_u(x), inner));
  }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::hard_sigmoid> {
  KILN_DETAIL_INLINE static X value(X x) { return kept_between(x * A.slope + A.offset, 0, 1); }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) {
    // The corners are found in x, so that rounding does not move them: PyTorch's are exactly -3 and 3.
    constexpr double zero = A.slope == 0 ? 0 : -A.offset / A.slope;
    constexpr double one = A.slope == 0 ? 0 : (1 - A.offset) / A.slope;
    return where((x <= (zero < one ? zero : one)) | (x >= (zero < one ? one : zero)), 0, dy * A.slope);
  }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::hard_swish> {
  KILN_DETAIL_INLINE static X value(X x) {
    x = raised_to(x, -3);
    return x * as_computed(lowered_to((x + 3) * (1.0 / 6), 1));
  }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) {
    return where(x <= -3, 0, where(x >= 3, dy, dy * times_plus(x, 1.0 / 3, 0.5)));
  }
};

template <activation A, class X>
struct activation_formula<A, X, activation_kind::softplus> {
  KILN_DETAIL_INLINE static X value(X x) { return raised_to(x, 0) + log_of_one_plus(decay(-absolute(x))); }
  KILN_DETAIL_INLINE static X gradient(X x, X dy) { return dy * logistic(x); }
};

/// Both sin(t)^2 and sin(2 t) repeat after half a turn, so the whole half turns of t = alpha * x can be dropped.
template <activation A, class X>
struct activation_formula<A, X, activation_kind::snake> {
  KILN_DETAIL_INLINE static X inverse(X alpha) { return 1 / (alpha + 1e-9); }
  KILN_DETAIL_INLINE static X half_turns(X x, X alpha) { return x * (alpha * (1 / half_turn)); }
  KILN_DETAIL_INLINE static X sine_squared(X t) {
    const X sine = sine_of_half_turns(off_whole(absolute(t)));
    return sine * sine;
  }
  KILN_DETAIL_INLINE static X sine_of_twice(X t) {
    const X r = off_whole(absolute(t));
    return times_sign(2 * sine_of_half_turns(r) * sine_of_half_turns(0.5 - absolute(r)), t);
  }

  KILN_DETAIL_INLINE static X value(X x, X alpha) {
    return times_plus(sine_squared(half_turns(x, alpha)), inverse(alpha), x);
  }
  KILN_DETAIL_INLINE static X gradient(X x, X alpha, X dy) {
    return dy * times_plus(sine_of_twice(half_turns(x, alpha)), alpha * inverse(alpha), 1);
  }
  KILN_DETAIL_INLINE static X alpha_gradient(X x, X alpha, X dy) {
    const X t = half_turns(x, alpha);
    return dy * inverse(alpha) * (x * sine_of_twice(t) - sine_squared(t) * inverse(alpha));
  }
};

template <activation A, class X>
KILN_DETAIL_INLINE X alpha_gradient_of(X x, X alpha, X dy) {
  return activation_formula<A, X>::alpha_gradient(x, alpha, dy);
}

/// For kernels. `alpha` counts only if takes_alpha(Activation).
template <activation Activation, class T, int N>
KILN_DETAIL_INLINE vec<T, N> activate(vec<T, N> x, [[maybe_unused]] vec<T, N> alpha) {
  if constexpr (Activation.kind == activation_kind::none) {
    return x;
  } else if constexpr (takes_alpha(Activation)) {
    return vec_of(activation_formula<Activation, simd_value<T, N>>::value(x, alpha));
  } else {
    return vec_of(activation_formula<Activation, simd_value<T, N>>::value(x));
  }
}

template <activation Activation, class T, int N>
KILN_DETAIL_INLINE vec<T, N> activate(vec<T, N> x) {
  static_assert(!takes_alpha(Activation), "kiln: this operator does not take prelu or snake");
  return activate<Activation>(x, x);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
