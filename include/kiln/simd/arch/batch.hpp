// Vectors of the machine's full width compute through xsimd. It has no type for one lane, and its narrower batches
// would be shared with units built for older processors.
#pragma once

#include <kiln/simd/register.hpp>
#include <xsimd/xsimd.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class T>
using batch = xsimd::batch<T, xsimd::KILN_DETAIL_XSIMD_ARCH>;

template <class T, int N>
inline constexpr bool has_batch<vec<T, N>> = vec<T, N>::bytes == KILN_DETAIL_VECTOR_BYTES;

template <class V>
concept full_width = has_batch<V>;

template <full_width V>
KILN_DETAIL_INLINE auto unwrap(V v) {
  using B = batch<typename V::element>;
  return B(reinterpret_cast<typename B::register_type>(v.raw));
}

template <full_width V, class Value>
KILN_DETAIL_INLINE V wrap(const Value& value) {
  return {reinterpret_cast<typename V::raw_type>(value.data)};
}

template <full_width V>
KILN_DETAIL_INLINE V broadcast(typename V::element x) {
  return wrap<V>(batch<typename V::element>(x));
}

template <class Mask, full_width V>
KILN_DETAIL_INLINE V select(const Mask& mask, V yes, V no) {
  return wrap<V>(xsimd::select(mask, unwrap(yes), unwrap(no)));
}

template <full_width V>
KILN_DETAIL_INLINE V square_root(V x) {
  return wrap<V>(xsimd::sqrt(unwrap(x)));
}

template <full_width V>
KILN_DETAIL_INLINE V load(const typename V::element* from) {
  return wrap<V>(batch<typename V::element>::load_unaligned(from));
}

template <class T, int N>
requires full_width<vec<T, N>> KILN_DETAIL_INLINE void store(T* to, vec<T, N> v) { unwrap(v).store_unaligned(to); }

using f32x4 = vec<float, 4>;
using f64x2 = vec<double, 2>;
using i32x4 = vec<std::int32_t, 4>;
using u16x4 = vec<std::uint16_t, 4>;

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
