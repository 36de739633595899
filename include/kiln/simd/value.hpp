// kiln::simd_value: the numbers that a formula computes on, several at a time. It is what a user's lambda receives, and
// what the activations are written on. Unlike vec, it mixes with plain numbers.
#pragma once

#include <cstdint>
#include <kiln/simd/vec.hpp>
#include <type_traits>

namespace kiln {
inline namespace KILN_DETAIL_TARGET {

/// The result of a comparison, for where().
template <class T, int N>
struct simd_condition {
  using raw_type = decltype(detail::vec<T, N>{}.raw < detail::vec<T, N>{}.raw);
  raw_type raw;

  KILN_DETAIL_INLINE simd_condition operator&(simd_condition b) const { return {static_cast<raw_type>(raw & b.raw)}; }
  KILN_DETAIL_INLINE simd_condition operator|(simd_condition b) const { return {static_cast<raw_type>(raw | b.raw)}; }
  KILN_DETAIL_INLINE simd_condition operator!() const { return {!raw}; }
};

/// `N` numbers of type `T`, which is float or double. A plain number converts to it, in every lane.
template <class T, int N>
struct simd_value {
  using element = T;
  using condition = simd_condition<T, N>;
  using vector = detail::vec<T, N>;
  typename vector::raw_type raw;

  simd_value() = default;
  KILN_DETAIL_INLINE simd_value(vector v) : raw(v.raw) {}

  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  KILN_DETAIL_INLINE simd_value(Number x) : raw(detail::broadcast<vector>(static_cast<T>(x)).raw) {}

  KILN_DETAIL_INLINE friend simd_value operator+(simd_value a, simd_value b) { return vector{a.raw + b.raw}; }
  KILN_DETAIL_INLINE friend simd_value operator-(simd_value a, simd_value b) { return vector{a.raw - b.raw}; }
  KILN_DETAIL_INLINE friend simd_value operator*(simd_value a, simd_value b) { return vector{a.raw * b.raw}; }
  KILN_DETAIL_INLINE friend simd_value operator/(simd_value a, simd_value b) { return vector{a.raw / b.raw}; }
  KILN_DETAIL_INLINE simd_value operator-() const { return vector{-raw}; }

  KILN_DETAIL_INLINE simd_value& operator+=(simd_value b) { return *this = *this + b; }
  KILN_DETAIL_INLINE simd_value& operator-=(simd_value b) { return *this = *this - b; }
  KILN_DETAIL_INLINE simd_value& operator*=(simd_value b) { return *this = *this * b; }
  KILN_DETAIL_INLINE simd_value& operator/=(simd_value b) { return *this = *this / b; }

  KILN_DETAIL_INLINE friend condition operator<(simd_value a, simd_value b) { return {a.raw < b.raw}; }
  KILN_DETAIL_INLINE friend condition operator>(simd_value a, simd_value b) { return {a.raw > b.raw}; }
  KILN_DETAIL_INLINE friend condition operator<=(simd_value a, simd_value b) { return {a.raw <= b.raw}; }
  KILN_DETAIL_INLINE friend condition operator>=(simd_value a, simd_value b) { return {a.raw >= b.raw}; }
  KILN_DETAIL_INLINE friend condition operator==(simd_value a, simd_value b) { return {a.raw == b.raw}; }
  KILN_DETAIL_INLINE friend condition operator!=(simd_value a, simd_value b) { return {a.raw != b.raw}; }
};

}  // namespace KILN_DETAIL_TARGET

namespace detail::inline KILN_DETAIL_TARGET {

template <class X>
concept simd = std::is_same_v<X, simd_value<typename X::element, X::vector::lanes>>;

/// A parameter that takes its type from another, so that a plain number converts to it.
template <class X>
using converted_to = std::type_identity_t<X>;

template <simd X>
KILN_DETAIL_INLINE typename X::vector vec_of(X x) {
  return {x.raw};
}

/// a * b + c.
template <simd X>
KILN_DETAIL_INLINE X times_plus(X a, converted_to<X> b, converted_to<X> c) {
  return fma(vec_of(a), vec_of(b), vec_of(c));
}

/// These keep a NaN in `x`.
template <simd X>
KILN_DETAIL_INLINE X raised_to(X x, converted_to<X> low) {
  return greater_or_second(vec_of(low), vec_of(x));
}
template <simd X>
KILN_DETAIL_INLINE X lowered_to(X x, converted_to<X> high) {
  return lesser_or_second(vec_of(high), vec_of(x));
}
template <simd X>
KILN_DETAIL_INLINE X kept_between(X x, converted_to<X> low, converted_to<X> high) {
  return lowered_to(raised_to(x, low), high);
}

/// The unsigned integer as wide as a lane.
template <class X>
using bits_type = std::conditional_t<sizeof(typename X::element) == 4, std::uint32_t, std::uint64_t>;

template <simd X>
KILN_DETAIL_INLINE auto bits_of(X x) {
  return vec<bits_type<X>, X::vector::lanes>{
      __builtin_bit_cast(typename vec<bits_type<X>, X::vector::lanes>::raw_type, x.raw)};
}

template <simd X>
KILN_DETAIL_INLINE X from_bits(vec<bits_type<X>, X::vector::lanes> words) {
  return typename X::vector{__builtin_bit_cast(typename X::vector::raw_type, words.raw)};
}

/// `x`, negated where the sign bit of `sign` is set.
template <simd X>
KILN_DETAIL_INLINE X times_sign(X x, X sign) {
  return from_bits<X>({bits_of(x).raw ^ (bits_of(sign).raw & ~(~bits_type<X>{} >> 1))});
}

/// Keeps -ffast-math from regrouping the steps before `x` with those after it.
template <simd X>
KILN_DETAIL_INLINE X as_computed(X x) {
  return concealed_value(vec_of(x));
}

}  // namespace detail::inline KILN_DETAIL_TARGET

inline namespace KILN_DETAIL_TARGET {

/// `yes` in the lanes where the condition holds, and `no` in the others.
template <class T, int N>
KILN_DETAIL_INLINE simd_value<T, N> where(simd_condition<T, N> condition, detail::converted_to<simd_value<T, N>> yes,
                                          detail::converted_to<simd_value<T, N>> no) {
  return detail::vec<T, N>{condition.raw ? yes.raw : no.raw};
}

template <detail::simd X>
KILN_DETAIL_INLINE X absolute(X x) {
  return detail::from_bits<X>({detail::bits_of(x).raw & ~detail::bits_type<X>{} >> 1});
}

/// NaN if either is NaN. One of the two may be a plain number.
template <class A, class B, detail::simd X = std::common_type_t<A, B>>
KILN_DETAIL_INLINE X minimum(A a, B b) {
  return where(X(b) != X(b), b, detail::lowered_to<X>(a, b));
}

template <class A, class B, detail::simd X = std::common_type_t<A, B>>
KILN_DETAIL_INLINE X maximum(A a, B b) {
  return where(X(b) != X(b), b, detail::raised_to<X>(a, b));
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
