// Division, square roots, and sums across the lanes of a vector.
#pragma once

#include <kiln/core/floating.hpp>
#include <kiln/simd/vec.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// a / b, correctly rounded. -ffast-math would multiply by a rounded or an estimated reciprocal.
template <class T, int N>
KILN_DETAIL_INLINE vec<T, N> exact_quotient(vec<T, N> a, vec<T, N> b) {
  if constexpr (N > 1) {
    for (int i = 0; i < N; ++i) a.raw[i] = exact_quotient(a.raw[i], b.raw[i]);
    return a;
  } else {
    return {exact_quotient(a.raw, b.raw)};
  }
}

template <class V>
KILN_DETAIL_INLINE V square_root(V x) {
  if constexpr (V::lanes > 1) {
    for (int i = 0; i < V::lanes; ++i) x.raw[i] = square_root(vec<typename V::element, 1>{x.raw[i]}).raw;
    return x;
  } else if constexpr (sizeof x == sizeof(float)) {
    return {__builtin_sqrtf(x.raw)};
  } else {
    return {__builtin_sqrt(x.raw)};
  }
}

/// 1 / sqrt(x), with both steps correctly rounded.
KILN_DETAIL_INLINE vec<double> inverse_root(vec<double> x) { return {1.0 / square_root(x).raw}; }

/// Adds the lanes pairwise, in a fixed order.
template <class T, int N>
KILN_DETAIL_INLINE T sum_of_lanes(vec<T, N> v) {
  if constexpr (N == 1) {
    return v.raw;
  } else {
    constexpr std::make_integer_sequence<int, N / 2> lanes;
    return sum_of_lanes(vec<T, N / 2>{half_of<0>(v, lanes).raw + half_of<N / 2>(v, lanes).raw});
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
