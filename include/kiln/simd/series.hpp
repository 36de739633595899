// The approximations under exp, log, sin, erf and the activations.
//
// Each takes its argument to a short interval, and evaluates a polynomial there. The polynomials are least-squares fits
// of the relative error at Chebyshev nodes, and each states its function, interval and error. Whole numbers come from
// truncation, which no rounding mode changes, and no step makes an infinity from a finite number, as -ffast-math needs.
#pragma once

#include <cstdint>
#include <kiln/simd/value.hpp>
#include <limits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

inline constexpr double log2_of_e = 1.4426950408889634;
inline constexpr double half_turn = 3.141592653589793;

template <class X>
inline constexpr bool is_single = sizeof(typename X::element) == 4;
template <class X>
inline constexpr int fraction_bits = is_single<X> ? 23 : 52;
template <class X>
inline constexpr int exponent_bias = is_single<X> ? 127 : 1023;

/// From here on every number is whole.
template <class X>
inline constexpr double all_whole = is_single<X> ? 0x1p23 : 0x1p52;

/// At and below this, the exponential is too small for a normal number, and power_of_two() gives 0.
template <class X>
inline constexpr double vanishing = -exponent_bias<X> / log2_of_e;

/// first + second * x + ..., two terms at a step. These functions wait on latency, and that halves the chain.
template <simd X, class... Rest>
KILN_DETAIL_INLINE X polynomial(X x, double first, double second, Rest... rest) {
  const X pair = times_plus(x, second, first);
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(rest) == 1) {
    return times_plus(x * x, rest..., pair);
  } else {
    return times_plus(polynomial(x, rest...), x * x, pair);
  }
}

template <class To, class From, int N>
KILN_DETAIL_INLINE vec<To, N> cast_lanes(vec<From, N> v) {
  if constexpr (N == 1) {
    return {static_cast<To>(v.raw)};
  } else {
    return {__builtin_convertvector(v.raw, typename vec<To, N>::raw_type)};
  }
}

/// The whole part of 0 <= x < 2^31. A NaN gives any number.
template <simd X>
KILN_DETAIL_INLINE auto whole_part(X x) {
  if constexpr (X::vector::lanes == 1) x = where(x > 0, x, 0);  // To convert a scalar NaN is undefined.
  return cast_lanes<std::int32_t>(vec_of(x));
}

template <simd X>
KILN_DETAIL_INLINE X rounded_down(X x) {
  // The sum has no fraction bits left. It rounds up or down, as the mode has it.
  const X near = times_sign(absolute(as_computed(absolute(x) + all_whole<X>) - all_whole<X>), x);
  return where(absolute(x) < all_whole<X>, where(near > x, near - 1, near), x);
}

/// A power, as scale + step * slope. Kept apart, they also give the power less 1 without cancellation.
template <class X>
struct split_power {
  X scale;
  X step;
  X slope;

  [[nodiscard]] KILN_DETAIL_INLINE X value() const { return times_plus(step, slope, scale); }
  [[nodiscard]] KILN_DETAIL_INLINE X less_one() const { return times_plus(step, slope, as_computed(scale - 1)); }
};

/// 2^(x * factor + Shift), for an exponent of at most exponent_bias in size. At -exponent_bias it is exactly 0.
template <int Shift = 0, simd X>
KILN_DETAIL_INLINE split_power<X> power_of_two(X x, converted_to<X> factor) {
  using words = vec<std::uint32_t, X::vector::lanes>;
  constexpr int bias = exponent_bias<X> + Shift;
  const words biased = cast_lanes<std::uint32_t>(whole_part(times_plus(x, factor, bias + 0.5)));
  const X minus_whole = cast_lanes<typename X::element>(cast_lanes<std::int32_t>(words{bias - biased.raw}));
  const X scale = from_bits<X>({cast_lanes<bits_type<X>>(biased).raw << fraction_bits<X>});
  const X r = times_plus(x, factor, minus_whole);
  // (2^r - 1) / r for |r| <= 1/2, within 1.1e-8 and 1.8e-17.
  if constexpr (is_single<X>) {
    return {scale, scale * r,
            polynomial(r, 0.693147188, 0.240226498, 0.055503574, 9.61823873e-3, 1.33907521e-3, 1.5403192e-4)};
  } else {
    return {scale, scale * r,
            polynomial(r, 0.6931471805599453, 0.24022650695910097, 0.05550410866482121, 9.618129107607065e-3,
                       1.3333558146541554e-3, 1.540353044148818e-4, 1.5252733690214937e-5, 1.3215442716671174e-6,
                       1.0178126272152596e-7, 7.0725636779711486e-9, 4.444750850784282e-10)};
  }
}

/// e^x for x <= 0.
template <simd X>
KILN_DETAIL_INLINE X decay(X x) {
  return power_of_two(raised_to(x, vanishing<X>), log2_of_e).value();
}

/// 1 / (1 + e^-x).
template <simd X>
KILN_DETAIL_INLINE X logistic(X x) {
  const X power = power_of_two(kept_between(x, vanishing<X>, 40), log2_of_e).value();
  return power / (power + 1);
}

/// log(1 + x) for -1/2 <= x <= 1.
template <simd X>
KILN_DETAIL_INLINE X log_of_one_plus(X x) {
  const X z = x / (x + 2);
  // 2 atanh(z) / z for |z| <= 1/3, within 4e-9 and 4.7e-17.
  if constexpr (is_single<X>) {
    return z * polynomial(z * z, 2.0, 0.666663151, 0.400248928, 0.27960857, 0.281771832);
  } else {
    return z * polynomial(z * z, 2.0, 0.6666666666668267, 0.39999999995264024, 0.28571429113847385, 0.22222190759518493,
                          0.1818286245800217, 0.1536363552941922, 0.1359166895529297, 0.09879040084442703,
                          0.1778426938890089);
  }
}

/// sin(pi r) for |r| <= 1/2, within 5.6e-9 and 1.5e-16.
template <simd X>
KILN_DETAIL_INLINE X sine_of_half_turns(X r) {
  if constexpr (is_single<X>) {
    return r * polynomial(r * r, 3.14159264, -5.16770956, 2.5500668, -0.598221313, 0.0775145278);
  } else {
    return r * polynomial(r * r, 3.1415926535897927, -5.167712780049736, 2.5501640398586556, -0.5992645287470216,
                          0.08214587790814969, -7.370358907191485e-3, 4.6597097058068745e-4, -2.1114959106974117e-5);
  }
}

/// t less the nearest whole number, for t >= 0. Infinity gives 0.
template <simd X>
KILN_DETAIL_INLINE X off_whole(X t) {
  t = lowered_to(t, all_whole<X> / 2);
  if constexpr (is_single<X>) {
    return t - X(cast_lanes<float>(whole_part(t + 0.5)));
  } else {
    return t - rounded_down(t + 0.5);
  }
}

/// Where the bell curve vanishes.
template <class X>
inline constexpr double bell_end = is_single<X> ? 13.27 : 37.66;

/// e^(-a^2 / 2) for 0 <= a <= bell_end.
template <simd X>
KILN_DETAIL_INLINE X bell(X a) {
  return power_of_two(a * a, -log2_of_e / 2).value();
}

/// The chance that a standard normal variable exceeds 0 <= a <= bell_end.
template <simd X>
KILN_DETAIL_INLINE X normal_tail(X a) {
  constexpr double centre = is_single<X> ? 3 : 5;
  const X u = 1 / (a + centre);
  const X t = times_plus(u, -2 * centre, 1);
  // The tail over u * bell(a), within (1 + a^2 / 2) times 1.1e-7 and 1.2e-17.
  if constexpr (is_single<X>) {
    return bell(a) * as_computed(u * polynomial(t, 0.729083323, -0.509330666, 0.230043333, -0.0472449208, -0.010667644,
                                                6.66924747e-3, 1.32485291e-3, -3.09953484e-4));
  } else {
    return bell(a) * as_computed(u * polynomial(t, 0.7691930497500631, -0.6653825028900576, 0.4953056159699376,
                                                -0.31353315667127574, 0.16502036617237725, -0.06911863870494186,
                                                0.02079506676247263, -2.9933768203151212e-3, -7.978690670800547e-4,
                                                5.448996600690485e-4, -5.93772333896826e-5, -4.976633704963171e-5,
                                                1.6684503077863318e-5, 3.992360652216284e-6, -2.770723493541577e-6,
                                                -3.572026162359155e-7, 4.2560832191802835e-7, 6.070973003976477e-8,
                                                -5.19437354556646e-8, -1.4305643484949017e-8));
  }
}

/// erf(x) for |x| <= 1/2, within 1.4e-9 and 3.9e-18.
template <simd X>
KILN_DETAIL_INLINE X erf_near_zero(X x) {
  if constexpr (is_single<X>) {
    return x * polynomial(x * x, 1.12837917, -0.376126086, 0.112828226, -0.02675717, 4.71796229e-3);
  } else {
    return x * polynomial(x * x, 1.1283791670955126, -0.37612638903183465, 0.11283791670924707, -0.026866170632682117,
                          5.223977369799816e-3, -8.548297479645846e-4, 1.2053322205509779e-4, -1.4845531998644718e-5,
                          1.4722699274400109e-6);
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
