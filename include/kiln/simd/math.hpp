// Division, square roots, and sums across the lanes of a vector.
#pragma once

#include <kiln/simd/vec.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// 1 / sqrt(x), with both steps correctly rounded.
KILN_DETAIL_INLINE vec<double> inverse_root(vec<double> x) {
#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 64
  // The unmasked form makes GCC 12 warn of an uninitialized value.
  x.raw = _mm512_maskz_sqrt_pd(0xff, x.raw);
#elif defined(KILN_DETAIL_XSIMD)
  x = wrap<vec<double>>(xsimd::sqrt(unwrap(x)));
#elif KILN_DETAIL_VECTOR_BYTES == 0
  x.raw = __builtin_sqrt(x.raw);
#else
  for (int i = 0; i < vec<double>::lanes; ++i) x.raw[i] = __builtin_sqrt(x.raw[i]);
#endif
  return {1.0 / x.raw};
}

template <class T, int N, int... Lane>
KILN_DETAIL_INLINE vec<T, N / 2> add_halves(vec<T, N> v, std::integer_sequence<int, Lane...> /*unused*/) {
  return {__builtin_shufflevector(v.raw, v.raw, Lane...) + __builtin_shufflevector(v.raw, v.raw, (N / 2 + Lane)...)};
}

/// Adds the lanes pairwise, in a fixed order.
template <class T, int N>
KILN_DETAIL_INLINE T sum_of_lanes(vec<T, N> v) {
  if constexpr (N == 1) {
    return v.raw;
  } else if constexpr (N == 2) {
    return v.raw[0] + v.raw[1];
  } else {
    return sum_of_lanes(add_halves(v, std::make_integer_sequence<int, N / 2>{}));
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
