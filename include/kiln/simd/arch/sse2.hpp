// What all of x86 has: SSE2's registers of 16 bytes, and SSE4.1, FMA and F16C where the flags have them.
#pragma once

#include <concepts>
#include <cstdint>
#include <kiln/simd/arch/batch.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

using f32x8 = vec<float, 8>;
using f64x4 = vec<double, 4>;
using u16x8 = vec<std::uint16_t, 8>;

/// The integer register that holds a vector. One of under 16 bytes lies at its low end.
template <class V>
KILN_DETAIL_INLINE auto to_register(V v) {
  if constexpr (V::bytes >= 16) {
    return reinterpret_cast<typename register_type<long long, V::bytes / 8>::type>(v.raw);
  } else {
    long long low = 0;
    __builtin_memcpy(&low, &v.raw, V::bytes);
    return __m128i{low, 0};
  }
}

template <class V, class Register>
KILN_DETAIL_INLINE V from_register(Register r) {
  V result;
  __builtin_memcpy(&result.raw, &r, V::bytes);
  return result;
}

// GCC compares and blends where one side is a constant.
KILN_DETAIL_INLINE f32x4 greater_or_second(f32x4 a, f32x4 b) { return {_mm_max_ps(a.raw, b.raw)}; }
KILN_DETAIL_INLINE f32x4 lesser_or_second(f32x4 a, f32x4 b) { return {_mm_min_ps(a.raw, b.raw)}; }
KILN_DETAIL_INLINE f64x2 greater_or_second(f64x2 a, f64x2 b) { return {_mm_max_pd(a.raw, b.raw)}; }
KILN_DETAIL_INLINE f64x2 lesser_or_second(f64x2 a, f64x2 b) { return {_mm_min_pd(a.raw, b.raw)}; }

template <class V>
requires(V::bytes >= 16) KILN_DETAIL_INLINE V in_register(V v) {
  auto raw = v.raw;
  asm("" : "+v"(raw));
  return {raw};
}

template <class V>
requires(V::bytes >= 16) KILN_DETAIL_INLINE V concealed_value(V v) { return in_register(v); }

template <class T, int N>
requires(sizeof(T) * N >= 16) KILN_DETAIL_INLINE vec<T, N> exact_quotient(vec<T, N> a, vec<T, N> b) {
  auto raw = a.raw;
#if defined(__AVX__)
  if constexpr (sizeof(T) == 4) asm("vdivps {%2, %1, %0|%0, %1, %2}" : "=v"(raw) : "v"(a.raw), "v"(b.raw));
  if constexpr (sizeof(T) == 8) asm("vdivpd {%2, %1, %0|%0, %1, %2}" : "=v"(raw) : "v"(a.raw), "v"(b.raw));
#else
  if constexpr (sizeof(T) == 4) asm("divps {%1, %0|%0, %1}" : "+x"(raw) : "x"(b.raw));
  if constexpr (sizeof(T) == 8) asm("divpd {%1, %0|%0, %1}" : "+x"(raw) : "x"(b.raw));
#endif
  return {raw};
}

KILN_DETAIL_INLINE unsigned bits_of_flags(i32x4 flags) {
  return static_cast<unsigned>(_mm_movemask_ps(reinterpret_cast<__m128>(flags.raw)));
}
KILN_DETAIL_INLINE unsigned bits_of_flags(vec<std::int64_t, 2> flags) {
  return static_cast<unsigned>(_mm_movemask_pd(reinterpret_cast<__m128d>(flags.raw)));
}

/// The register that a conversion between unsigned 8 or 16 bits and a wider integer of up to 32 fills, or else 0. These
/// are spelled out because GCC converts generic vectors half by half.
template <class Wide, class Narrow>
constexpr int widened_bytes(int lanes) {
  constexpr int wide = sizeof(Wide), narrow = sizeof(Narrow);
  return std::integral<Wide> && std::unsigned_integral<Narrow> && wide > narrow && wide <= 4 ? lanes * wide : 0;
}

template <class To, class From, int N>
requires(widened_bytes<To, From>(N) == 16) KILN_DETAIL_INLINE vec<To, N> convert_lanes(vec<From, N> v) {
  const __m128i words = sizeof(From) == 1 ? _mm_unpacklo_epi8(to_register(v), __m128i{}) : to_register(v);
  return from_register<vec<To, N>>(sizeof(To) == 4 ? _mm_unpacklo_epi16(words, __m128i{}) : words);
}

template <class To, class From, int N>
requires(widened_bytes<From, To>(N) == 16 && N == 4) KILN_DETAIL_INLINE vec<To, N> convert_lanes(vec<From, N> v) {
  // SSE2 packs only with signed saturation, so the sign is extended first.
  const __m128i all = sizeof(To) == 1 ? to_register(v) : _mm_srai_epi32(_mm_slli_epi32(to_register(v), 16), 16);
  const __m128i words = _mm_packs_epi32(all, all);
  return from_register<vec<To, N>>(sizeof(To) == 1 ? _mm_packus_epi16(words, words) : words);
}

template <product Product, class V>
requires(Product == product::pairs && V::bytes == 16) KILN_DETAIL_INLINE V add_product(V input, V weight, V sum) {
  return {from_register<V>(_mm_madd_epi16(to_register(input), to_register(weight))).raw + sum.raw};
}

KILN_DETAIL_INLINE void stream_bytes(void* to, vec<std::uint8_t, 16> v) {
  _mm_stream_si128(static_cast<__m128i*>(to), to_register(v));
}

KILN_DETAIL_INLINE void finish_streaming() { _mm_sfence(); }

#if defined(__SSE4_1__)
inline constexpr int to_nearest = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

KILN_DETAIL_INLINE i32x4 nearest_within(f32x4 v, f32x4 low, f32x4 high) {
  const __m128 kept = _mm_min_ps(high.raw, _mm_max_ps(low.raw, v.raw));
  return from_register<i32x4>(_mm_cvttps_epi32(_mm_round_ps(kept, to_nearest)));
}

template <class V>
requires(V::lanes > 1 && !has_mask_registers<V>) KILN_DETAIL_INLINE V blend(mask<V> where, V yes, V no) {
  return {where.raw < 0 ? yes.raw : no.raw};
}
#endif

#if defined(__FMA__)
KILN_DETAIL_INLINE f32x4 fma(f32x4 a, f32x4 b, f32x4 c) { return {_mm_fmadd_ps(a.raw, b.raw, c.raw)}; }
KILN_DETAIL_INLINE f64x2 fma(f64x2 a, f64x2 b, f64x2 c) { return {_mm_fmadd_pd(a.raw, b.raw, c.raw)}; }
#endif

#if defined(__F16C__)
KILN_DETAIL_INLINE f32x4 widen_float16(u16x4 half) { return {_mm_cvtph_ps(to_register(half))}; }
KILN_DETAIL_INLINE u16x4 narrow_to_float16(f32x4 v) {
  return from_register<u16x4>(_mm_cvtps_ph(v.raw, _MM_FROUND_TO_NEAREST_INT));
}
#endif

KILN_DETAIL_INLINE vec<std::uint64_t, 2> lower_products(vec<std::uint64_t, 2> a, vec<std::uint64_t, 2> b) {
  return from_register<decltype(a)>(_mm_mul_epu32(to_register(a), to_register(b)));
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
