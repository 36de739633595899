// The usual functions, on the values that a user's lambda receives. docs/elementwise.md states their errors.
#pragma once

#include <kiln/simd/bits.hpp>
#include <kiln/simd/math.hpp>
#include <kiln/simd/series.hpp>
#include <kiln/simd/value.hpp>
#include <limits>
#include <type_traits>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET {

template <class X>
using lane_limits = std::numeric_limits<typename X::element>;

/// The C library's sine or cosine, lane by lane.
template <bool Cosine, simd X>
[[gnu::cold]] KILN_DETAIL_NOINLINE X library_sine(X x) {
  typename X::element each[X::vector::lanes];
  __builtin_memcpy(each, &x.raw, sizeof each);
  for (auto& angle : each)
    angle = static_cast<typename X::element>(Cosine ? __builtin_cos(angle) : __builtin_sin(angle));
  __builtin_memcpy(&x.raw, each, sizeof each);
  return x;
}

template <bool Cosine, simd X>
KILN_DETAIL_INLINE X sine(X x) {
  // Pi in three parts, of which the first two have so few bits that their multiples are exact up to `reach`.
  constexpr double high = is_single<X> ? 0x1.92p1 : 0x1.921fb544p1;
  constexpr double middle = is_single<X> ? 0x1.fb4p-11 : 0x1.0b4611a6p-33;
  constexpr double low = is_single<X> ? 1.5099579909783765e-7 : 4.044532497591901e-21;
  constexpr double reach = is_single<X> ? 8192 : 1 << 20;
  const X a = absolute(x);
  if (bits_where_less<false>(vec_of(X(reach)), vec_of(a)) != 0) return library_sine<Cosine>(x);

  // The nearest zero of the function is at `zero` half turns.
  const auto count = whole_part(times_plus(a, 1 / half_turn, Cosine ? 1 : 0.5));
  const X zero = X(cast_lanes<typename X::element>(count)) - (Cosine ? 0.5 : 0);
  const X rest = as_computed(as_computed(a - zero * high) - zero * middle) - zero * low;
  const X odd = from_bits<X>({cast_lanes<bits_type<X>>(count).raw << (8 * sizeof(bits_type<X>) - 1)});
  const X result = times_sign(sine_of_half_turns(as_computed(rest) * (1 / half_turn)), odd);
  return Cosine ? result : times_sign(result, x);
}

}  // namespace detail::inline KILN_DETAIL_TARGET

inline namespace KILN_DETAIL_TARGET {

template <detail::simd X>
KILN_DETAIL_INLINE X sqrt(X x) {
  return detail::square_root(detail::vec_of(x));
}

template <detail::simd X>
KILN_DETAIL_INLINE X floor(X x) {
  return detail::rounded_down(x);
}

template <detail::simd X>
KILN_DETAIL_INLINE X ceil(X x) {
  return -detail::rounded_down(-x);
}

template <detail::simd X>
KILN_DETAIL_INLINE X exp(X x) {
  // Half the power is still finite where the power just overflows.
  constexpr double step = 1 / detail::log2_of_e;
  constexpr double overflowing = (detail::exponent_bias<X> + 1) * step;
  const X kept = detail::kept_between(x, detail::vanishing<X> + step, overflowing + step / 4);
  const X half = detail::as_computed(detail::power_of_two<-1>(kept, detail::log2_of_e).value());
  return where(x > overflowing + step / 4, detail::lane_limits<X>::infinity(), half + half);
}

template <detail::simd X>
KILN_DETAIL_INLINE X log(X x) {
  using limits = detail::lane_limits<X>;
  constexpr int bits = detail::fraction_bits<X>;
  const auto subnormal = x < limits::min();
  const auto words = detail::bits_of(where(subnormal, x * detail::all_whole<X>, x)).raw;
  // x = fraction * 2^exponent, with a fraction from 3/4 to 3/2.
  const auto biased = (words + (detail::bits_type<X>{1} << (bits - 1))) >> bits;
  const X fraction = detail::from_bits<X>({words - ((biased - detail::exponent_bias<X>) << bits)});
  const X above_whole = detail::from_bits<X>({biased | detail::bits_of(X(detail::all_whole<X>)).raw});
  const X exponent =
      detail::as_computed(above_whole - where(subnormal, detail::all_whole<X> + bits + detail::exponent_bias<X>,
                                              detail::all_whole<X> + detail::exponent_bias<X>));
  const X result = exponent * (1 / detail::log2_of_e) + detail::log_of_one_plus(detail::as_computed(fraction - 1));
  const X beyond = where(x == 0, -limits::infinity(), where(x < 0, limits::quiet_NaN(), x));
  return where((x > 0) & (x <= limits::max()), result, beyond);
}

template <detail::simd X>
KILN_DETAIL_INLINE X sin(X x) {
  return detail::sine<false>(x);
}

template <detail::simd X>
KILN_DETAIL_INLINE X cos(X x) {
  return detail::sine<true>(x);
}

template <detail::simd X>
KILN_DETAIL_INLINE X erf(X x) {
  const X tail = detail::normal_tail(detail::lowered_to(absolute(x), 9) * 1.4142135623730951);
  return where(absolute(x) < 0.5, detail::erf_near_zero(x), detail::times_sign(1 - 2 * tail, x));
}

/// As std::pow. One of the two may be a plain number.
template <class A, class B, detail::simd X = std::common_type_t<A, B>>
KILN_DETAIL_INLINE X pow(A base, B exponent) {
  const X x = base;
  const X y = exponent;
  if constexpr (std::is_arithmetic_v<B>) {
    if (exponent == 2) return x * x;
    if (exponent == 3) return x * x * x;
  }
  constexpr auto infinity = detail::lane_limits<X>::infinity();
  const X size = absolute(x);
  const X power = where(size == 0, where(y > 0, 0, -y * infinity), exp(y * log(size)));
  const X magnitude = where((y == 0) | ((size == 1) & ((x > 0) | (y == y))), 1, power);
  const auto whole = floor(y) == y;
  const X result = where(whole & (floor(y * 0.5) != y * 0.5), detail::times_sign(magnitude, x), magnitude);
  return where((x < 0) & (size <= detail::lane_limits<X>::max()) & !whole, detail::lane_limits<X>::quiet_NaN(), result);
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
