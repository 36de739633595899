// vec<T, Lanes>: the one vector type that kernels see, and its arithmetic.
//
// A vector of the machine's full width computes through xsimd. xsimd has no type for one lane, and its narrower batches
// would be shared with units built for older processors, so those use the compiler's generic vectors.
#pragma once

#include <kiln/core/config.hpp>
#include <kiln/simd/machine.hpp>
#include <type_traits>

#if defined(KILN_DETAIL_X86) || defined(KILN_DETAIL_NEON)
#define KILN_DETAIL_XSIMD
#include <xsimd/xsimd.hpp>
#endif

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class T, int Lanes>
struct register_type {
  typedef T type __attribute__((vector_size(sizeof(T) * Lanes)));  // NOLINT(modernize-use-using): GCC needs a typedef.
};

template <class T>
struct register_type<T, 1> {
  using type = T;
};

/// `vec{}` is zero. `Lanes` is 1 or a power of two.
template <class T, int Lanes = native_lanes<T>>
struct vec {
  using element = T;
  using raw_type = typename register_type<T, Lanes>::type;
  static constexpr int lanes = Lanes;
  static constexpr int bytes = sizeof(T) * Lanes;
#if defined(KILN_DETAIL_XSIMD)
  static constexpr bool native = bytes == KILN_DETAIL_VECTOR_BYTES;
#else
  static constexpr bool native = false;
#endif

  raw_type raw;
};

#if defined(KILN_DETAIL_XSIMD)
#if defined(KILN_DETAIL_NEON)
using xsimd_arch = xsimd::neon64;
#elif KILN_DETAIL_VECTOR_BYTES == 64
using xsimd_arch = xsimd::avx512bw;
#elif KILN_DETAIL_VECTOR_BYTES == 32 && defined(__FMA__)
using xsimd_arch = xsimd::fma3<xsimd::avx2>;
#elif KILN_DETAIL_VECTOR_BYTES == 32
using xsimd_arch = xsimd::avx2;
#elif defined(__SSE4_1__)
using xsimd_arch = xsimd::sse4_1;
#else
using xsimd_arch = xsimd::sse2;
#endif

template <class T>
using batch = xsimd::batch<T, xsimd_arch>;
#endif

/// The value that operators apply to: an xsimd batch, a generic vector or a scalar.
template <class T, int N>
KILN_DETAIL_INLINE auto unwrap(vec<T, N> v) {
#if defined(KILN_DETAIL_XSIMD)
  if constexpr (vec<T, N>::native) {
    return batch<T>(reinterpret_cast<typename batch<T>::register_type>(v.raw));
  } else
#endif
  {
    return v.raw;
  }
}

template <class V, class Value>
KILN_DETAIL_INLINE V wrap(const Value& value) {
  if constexpr (V::native) {
    return {reinterpret_cast<typename V::raw_type>(value.data)};
  } else {
    return {static_cast<typename V::raw_type>(value)};
  }
}

template <class V>
KILN_DETAIL_INLINE V broadcast(typename V::element x) {
#if defined(KILN_DETAIL_XSIMD)
  if constexpr (V::native) return wrap<V>(batch<typename V::element>(x));
#endif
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
template <class Mask, class T, int N>
KILN_DETAIL_INLINE vec<T, N> select(const Mask& mask, vec<T, N> yes, vec<T, N> no) {
#if defined(KILN_DETAIL_XSIMD)
  if constexpr (vec<T, N>::native) {
    return wrap<vec<T, N>>(xsimd::select(mask, unwrap(yes), unwrap(no)));
  } else
#endif
  {
    return {mask ? yes.raw : no.raw};
  }
}

/// a * b + c, in one instruction where the machine has it.
template <class T, int N>
KILN_DETAIL_INLINE vec<T, N> fma(vec<T, N> a, vec<T, N> b, vec<T, N> c) {
  using V [[maybe_unused]] = vec<T, N>;
  [[maybe_unused]] constexpr bool single = std::is_same_v<T, float>;
#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 64 && XSIMD_VERSION_MAJOR < 11
  // These releases multiply and add, which Clang does not fuse.
  if constexpr (V::native && single) return {_mm512_fmadd_ps(a.raw, b.raw, c.raw)};
  if constexpr (V::native && !single) return {_mm512_fmadd_pd(a.raw, b.raw, c.raw)};
#endif
#if defined(KILN_DETAIL_X86) && defined(__FMA__)
  if constexpr (!V::native && V::bytes == 32 && single) return {_mm256_fmadd_ps(a.raw, b.raw, c.raw)};
  if constexpr (!V::native && V::bytes == 32 && !single) return {_mm256_fmadd_pd(a.raw, b.raw, c.raw)};
  if constexpr (V::bytes == 16 && single) return {_mm_fmadd_ps(a.raw, b.raw, c.raw)};
  if constexpr (V::bytes == 16 && !single) return {_mm_fmadd_pd(a.raw, b.raw, c.raw)};
#endif
#if defined(KILN_DETAIL_XSIMD)
  if constexpr (V::native) return wrap<V>(xsimd::fma(unwrap(a), unwrap(b), unwrap(c)));
#endif
  return {a.raw * b.raw + c.raw};
}

/// Forces a loaded value into a register. Otherwise the compiler may load it again for each of its uses.
template <class T, int N>
KILN_DETAIL_INLINE vec<T, N> in_register(vec<T, N> v) {
  typename vec<T, N>::raw_type raw = v.raw;
#if defined(KILN_DETAIL_X86)
  if constexpr (vec<T, N>::bytes >= 16) asm("" : "+v"(raw));
#endif
  return {raw};
}

/// Makes a sum complete before any later load starts. On Arm, GCC would move up so many loads that sums spill.
template <class T, int N>
KILN_DETAIL_INLINE vec<T, N> settled(vec<T, N> v) {
  typename vec<T, N>::raw_type raw = v.raw;
#if defined(KILN_DETAIL_NEON)
  if constexpr (vec<T, N>::bytes == 16) asm volatile("" : "+w"(raw) : : "memory");
#endif
  return {raw};
}

/// An index or pointer whose value the optimizer cannot follow. It then neither copies a loop for each trip count nor
/// carries loads from one trip to the next, both of which push a full tile of sums out of its registers.
template <class T>
KILN_DETAIL_INLINE T concealed(T value) {
  asm("" : "+r"(value));
  return value;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
