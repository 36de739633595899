// Arithmetic on vectors. Like the rest of this folder it is portable, and arch/ overloads what a machine does better.
#pragma once

#include <kiln/simd/arch/native.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The value that operators apply to: a generic vector, a scalar, or an xsimd batch.
template <class V>
KILN_DETAIL_INLINE auto unwrap(V v) {
  return v.raw;
}

template <class V, class Value>
KILN_DETAIL_INLINE V wrap(const Value& value) {
  return {static_cast<typename V::raw_type>(value)};
}

template <class V>
requires(!has_batch<V>) KILN_DETAIL_INLINE V broadcast(typename V::element x) {
  // Subtracting zero is exact for every x, -0 included, so the compiler drops it.
  return {static_cast<typename V::raw_type>(x - typename V::raw_type{})};
}

template <class T, int N>
KILN_DETAIL_INLINE vec<T, N> operator+(vec<T, N> a, vec<T, N> b) {
  return wrap<vec<T, N>>(unwrap(a) + unwrap(b));
}

template <class T, int N>
KILN_DETAIL_INLINE vec<T, N> operator-(vec<T, N> a, vec<T, N> b) {
  return wrap<vec<T, N>>(unwrap(a) - unwrap(b));
}

template <class T, int N>
KILN_DETAIL_INLINE vec<T, N> operator*(vec<T, N> a, vec<T, N> b) {
  return wrap<vec<T, N>>(unwrap(a) * unwrap(b));
}

/// A comparison gives a mask for select(), and is false wherever either side is NaN.
template <class T, int N>
KILN_DETAIL_INLINE auto operator<(vec<T, N> a, vec<T, N> b) {
  return unwrap(a) < unwrap(b);
}

template <class T, int N>
KILN_DETAIL_INLINE auto operator>(vec<T, N> a, vec<T, N> b) {
  return b < a;
}

/// `yes` where the mask holds, and `no` elsewhere.
template <class Mask, class V>
KILN_DETAIL_INLINE V select(const Mask& mask, V yes, V no) {
  return {mask ? yes.raw : no.raw};
}

/// These give `b` if either is NaN, or if both are zeros.
template <class V>
KILN_DETAIL_INLINE V greater_or_second(V a, V b) {
  return {a.raw > b.raw ? a.raw : b.raw};
}
template <class V>
KILN_DETAIL_INLINE V lesser_or_second(V a, V b) {
  return {a.raw < b.raw ? a.raw : b.raw};
}

/// a * b + c, in one instruction where the machine has it.
template <class T, int N>
KILN_DETAIL_INLINE vec<T, N> fma(vec<T, N> a, vec<T, N> b, vec<T, N> c) {
  return {a.raw * b.raw + c.raw};
}

/// Half of the lanes, from `First` on.
template <int First, class T, int N, int... Lane>
KILN_DETAIL_INLINE vec<T, N / 2> half_of(vec<T, N> v, std::integer_sequence<int, Lane...> /*unused*/) {
  if constexpr (N == 2) {
    return {v.raw[First]};
  } else {
    return {__builtin_shufflevector(v.raw, v.raw, (First + Lane)...)};
  }
}

/// Forces a loaded value into a register. Otherwise the compiler may load it again for each of its uses.
template <class V>
KILN_DETAIL_INLINE V in_register(V v) {
  return {v.raw};
}

/// Makes a sum complete before any later load starts, where the compiler needs that.
template <class V>
KILN_DETAIL_INLINE V settled(V v) {
  return {v.raw};
}

/// Keeps -ffast-math from regrouping arithmetic across this value.
template <class V>
KILN_DETAIL_INLINE V concealed_value(V v) {
  if constexpr (KILN_DETAIL_REGROUPS != 0) asm("" : "+m"(v.raw));
  return v;
}

/// An index or pointer whose value the optimizer cannot follow. It then neither copies a loop for each trip count nor
/// carries loads from one trip to the next, both of which push a full tile of sums out of its registers.
template <class T>
KILN_DETAIL_INLINE T concealed(T value) {
  asm("" : "+r"(value));
  return value;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
