// AVX-512's registers of 64 bytes and its masks, with VNNI where the flags have it. Intrinsics with a mask of all ones
// stand for the unmasked ones, which make GCC 12 warn of an uninitialized value.
#pragma once

#include <cstdint>
#include <kiln/simd/arch/avx2.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

using f32x16 = vec<float, 16>;
using f64x8 = vec<double, 8>;
using i32x16 = vec<std::int32_t, 16>;
using u16x16 = vec<std::uint16_t, 16>;

template <class T, int N>
inline constexpr bool has_mask_registers<vec<T, N>> = N > 1;

template <class V>
concept in_mask_registers = has_mask_registers<V>;

// Returns the result of the intrinsic `_mm<width>_<head><tail32 or tail64>` that suits V.
#define KILN_DETAIL_RETURN_INTRINSIC(head, tail32, tail64, ...)                         \
  constexpr bool single = sizeof(typename V::element) == 4;                             \
  if constexpr (V::bytes == 64 && single) return {_mm512_##head##tail32(__VA_ARGS__)};  \
  if constexpr (V::bytes == 32 && single) return {_mm256_##head##tail32(__VA_ARGS__)};  \
  if constexpr (V::bytes == 16 && single) return {_mm_##head##tail32(__VA_ARGS__)};     \
  if constexpr (V::bytes == 64 && !single) return {_mm512_##head##tail64(__VA_ARGS__)}; \
  if constexpr (V::bytes == 32 && !single) return {_mm256_##head##tail64(__VA_ARGS__)}; \
  if constexpr (V::bytes == 16 && !single) return {_mm_##head##tail64(__VA_ARGS__)};

KILN_DETAIL_INLINE f32x16 fma(f32x16 a, f32x16 b, f32x16 c) { return {_mm512_fmadd_ps(a.raw, b.raw, c.raw)}; }
KILN_DETAIL_INLINE f64x8 fma(f64x8 a, f64x8 b, f64x8 c) { return {_mm512_fmadd_pd(a.raw, b.raw, c.raw)}; }
KILN_DETAIL_INLINE f32x16 greater_or_second(f32x16 a, f32x16 b) { return {_mm512_maskz_max_ps(0xffff, a.raw, b.raw)}; }
KILN_DETAIL_INLINE f32x16 lesser_or_second(f32x16 a, f32x16 b) { return {_mm512_maskz_min_ps(0xffff, a.raw, b.raw)}; }
KILN_DETAIL_INLINE f64x8 greater_or_second(f64x8 a, f64x8 b) { return {_mm512_maskz_max_pd(0xff, a.raw, b.raw)}; }
KILN_DETAIL_INLINE f64x8 lesser_or_second(f64x8 a, f64x8 b) { return {_mm512_maskz_min_pd(0xff, a.raw, b.raw)}; }
KILN_DETAIL_INLINE f32x16 square_root(f32x16 x) { return {_mm512_maskz_sqrt_ps(0xffff, x.raw)}; }
KILN_DETAIL_INLINE f64x8 square_root(f64x8 x) { return {_mm512_maskz_sqrt_pd(0xff, x.raw)}; }

template <relation Relation, in_mask_registers V>
KILN_DETAIL_INLINE mask<V> compare(mask<V> within, V a, V b) {
  KILN_DETAIL_RETURN_INTRINSIC(mask_cmp, _ps_mask, _pd_mask, within.raw, a.raw, b.raw, static_cast<int>(Relation))
}

template <in_mask_registers V>
KILN_DETAIL_INLINE V blend(mask<V> where, V yes, V no) {
  if constexpr (std::is_integral_v<typename V::element>) {
    using F = std::conditional_t<sizeof(typename V::element) == 4, float, double>;
    return reinterpret_lanes<typename V::element>(
        blend(mask<vec<F, V::lanes>>{where.raw}, reinterpret_lanes<F>(yes), reinterpret_lanes<F>(no)));
  } else {
    KILN_DETAIL_RETURN_INTRINSIC(mask_mov, _ps, _pd, no.raw, where.raw, yes.raw)
  }
}

template <in_mask_registers V>
KILN_DETAIL_INLINE V raise_where(mask<V> where, V best, V x) {
  KILN_DETAIL_RETURN_INTRINSIC(mask_max, _ps, _pd, best.raw, where.raw, best.raw, x.raw)
}

template <in_mask_registers V>
KILN_DETAIL_INLINE V add_where(mask<V> where, V sum, V x) {
  KILN_DETAIL_RETURN_INTRINSIC(mask_add, _ps, _pd, sum.raw, where.raw, sum.raw, x.raw)
}

template <in_mask_registers V>
KILN_DETAIL_INLINE mask<V> where_tag_below(V tags, index_t bound) {
  KILN_DETAIL_RETURN_INTRINSIC(cmplt, _epu32_mask, _epu64_mask, to_register(tags), to_register(broadcast_tag<V>(bound)))
}
#undef KILN_DETAIL_RETURN_INTRINSIC

template <in_mask_registers V, class Tag>
KILN_DETAIL_INLINE mask<V> where_tag_is(const Tag* from, index_t tag) {
  vec<Tag, V::lanes> tags;
  __builtin_memcpy(&tags.raw, from, sizeof tags.raw);
  if constexpr (sizeof(Tag) == 1) {
    return mask<V>::of(_mm_cmpeq_epi8_mask(to_register(tags), _mm_set1_epi8(static_cast<char>(tag))));
  } else {
    const auto words = to_register(convert_lanes<std::uint32_t>(tags));
    const auto word = static_cast<int>(tag);
    if constexpr (V::lanes == 16) return mask<V>::of(_mm512_cmpeq_epi32_mask(words, _mm512_set1_epi32(word)));
    if constexpr (V::lanes == 8) return mask<V>::of(_mm256_cmpeq_epi32_mask(words, _mm256_set1_epi32(word)));
    if constexpr (V::lanes <= 4) return mask<V>::of(_mm_cmpeq_epi32_mask(words, _mm_set1_epi32(word)));
  }
}

template <bool OrEqual, full_width V>
KILN_DETAIL_INLINE unsigned bits_where_less(V a, V b) {
  constexpr int predicate = OrEqual ? _CMP_LE_OQ : _CMP_LT_OQ;
  if constexpr (V::lanes == 16) return _mm512_cmp_ps_mask(a.raw, b.raw, predicate);
  if constexpr (V::lanes == 8) return _mm512_cmp_pd_mask(a.raw, b.raw, predicate);
}

template <full_width V>
KILN_DETAIL_INLINE V select_by_bits(unsigned bits, V yes, V no) {
  return blend(mask<V>::of(bits), yes, no);
}

/// AVX-512 also masks by bytes, which serves the vectors that narrow elements are widened from.
template <class V>
concept maskable = masked_by_words<V> ||(V::lanes > 1 && V::bytes <= 32 && sizeof(typename V::element) < 4);

/// A bit for each word or byte of lanes `begin` to `end`.
template <class V>
KILN_DETAIL_INLINE auto access_mask(index_t begin, index_t end) {
  constexpr index_t per_lane = sizeof(typename V::element) / (masked_by_words<V> ? 4 : 1);
  constexpr index_t count = masked_by_words<V> || V::bytes == 32 ? V::lanes * per_lane : 16;
  constexpr std::conditional_t<masked_by_words<V>, unsigned, std::uint64_t> one = 1;
  using bits = std::conditional_t<count == 32, __mmask32, std::conditional_t<count == 16, __mmask16, __mmask8>>;
  return static_cast<bits>((one << (end * per_lane)) - (one << (begin * per_lane)));
}

template <maskable V>
KILN_DETAIL_INLINE V load_masked(const void* from, index_t begin, index_t end) {
  const auto kept = access_mask<V>(begin, end);
  if constexpr (masked_by_words<V>) {
    if constexpr (V::bytes == 64) return from_register<V>(_mm512_maskz_loadu_ps(kept, from));
    if constexpr (V::bytes == 32) return from_register<V>(_mm256_maskz_loadu_ps(kept, from));
    if constexpr (V::bytes == 16) return from_register<V>(_mm_maskz_loadu_ps(kept, from));
  } else {
    if constexpr (V::bytes == 32) return from_register<V>(_mm256_maskz_loadu_epi8(kept, from));
    if constexpr (V::bytes <= 16) return from_register<V>(_mm_maskz_loadu_epi8(kept, from));
  }
}

template <maskable V>
KILN_DETAIL_INLINE void store_masked(void* to, V v, index_t begin, index_t end) {
  const auto kept = access_mask<V>(begin, end);
  if constexpr (masked_by_words<V>) {
    auto words = reinterpret_cast<words_of<V>>(v.raw);
    // GCC would store part of a wider register with a masked vextract, which faults on the lanes that it leaves out.
    if constexpr (V::bytes < 64) asm("" : "+v"(words));
    if constexpr (V::bytes == 64) _mm512_mask_storeu_ps(to, kept, words);
    if constexpr (V::bytes == 32) _mm256_mask_storeu_ps(to, kept, words);
    if constexpr (V::bytes == 16) _mm_mask_storeu_ps(to, kept, words);
  } else {
    if constexpr (V::bytes == 32) _mm256_mask_storeu_epi8(to, kept, to_register(v));
    if constexpr (V::bytes <= 16) _mm_mask_storeu_epi8(to, kept, to_register(v));
  }
}

KILN_DETAIL_INLINE void stream_bytes(void* to, vec<std::uint8_t, 64> v) {
  _mm512_stream_si512(static_cast<__m512i*>(to), to_register(v));
}

template <class To, class From, int N>
requires(widened_bytes<To, From>(N) == 64) KILN_DETAIL_INLINE vec<To, N> convert_lanes(vec<From, N> v) {
  using R = vec<To, N>;
  if constexpr (sizeof(To) == 2) return from_register<R>(_mm512_maskz_cvtepu8_epi16(~0U, to_register(v)));
  if constexpr (sizeof(From) == 2) return from_register<R>(_mm512_maskz_cvtepu16_epi32(0xffff, to_register(v)));
  if constexpr (sizeof v == 16) return from_register<R>(_mm512_maskz_cvtepu8_epi32(0xffff, to_register(v)));
}

template <class To, class From, int N>
requires(widened_bytes<From, To>(N) == 64 && N == 16) KILN_DETAIL_INLINE vec<To, N> convert_lanes(vec<From, N> v) {
  if constexpr (sizeof(To) == 1) return from_register<vec<To, N>>(_mm512_maskz_cvtepi32_epi8(0xffff, to_register(v)));
  if constexpr (sizeof(To) == 2) return from_register<vec<To, N>>(_mm512_maskz_cvtepi32_epi16(0xffff, to_register(v)));
}

KILN_DETAIL_INLINE vec<std::uint8_t, 16> low_bytes(i32x16 v) {
  return convert_lanes<std::uint8_t>(v);
}  // It truncates.

// There is no overload for bfloat16: AVX-512's own instruction flushes subnormals.
KILN_DETAIL_INLINE f32x16 widen_float16(u16x16 half) { return {_mm512_maskz_cvtph_ps(0xffff, to_register(half))}; }
KILN_DETAIL_INLINE u16x16 narrow_to_float16(f32x16 v) {
  return from_register<u16x16>(_mm512_maskz_cvtps_ph(0xffff, v.raw, _MM_FROUND_TO_NEAREST_INT));
}

KILN_DETAIL_INLINE i32x16 nearest_within(f32x16 v, f32x16 low, f32x16 high) {
  const __m512 kept = _mm512_maskz_min_ps(0xffff, high.raw, _mm512_maskz_max_ps(0xffff, low.raw, v.raw));
  return from_register<i32x16>(_mm512_maskz_cvt_roundps_epi32(-1, kept, to_nearest));  // GCC's takes a short.
}

template <product Product, class V>
requires(Product == product::pairs && V::bytes == 64) KILN_DETAIL_INLINE V add_product(V input, V weight, V sum) {
  return {from_register<V>(_mm512_madd_epi16(to_register(input), to_register(weight))).raw + sum.raw};
}

#if defined(__AVX512VNNI__)
template <product Product, class V>
requires(Product == product::unsigned_quads) KILN_DETAIL_INLINE V add_product(V input, V weight, V sum) {
  const auto s = to_register(sum), a = to_register(input), b = to_register(weight);
  if constexpr (V::bytes == 64) return from_register<V>(_mm512_dpbusd_epi32(s, a, b));
  if constexpr (V::bytes == 32) return from_register<V>(_mm256_dpbusd_epi32(s, a, b));
  if constexpr (V::bytes == 16) return from_register<V>(_mm_dpbusd_epi32(s, a, b));
}
#endif

KILN_DETAIL_INLINE vec<std::uint64_t, 8> lower_products(vec<std::uint64_t, 8> a, vec<std::uint64_t, 8> b) {
  return from_register<decltype(a)>(_mm512_maskz_mul_epu32(0xff, to_register(a), to_register(b)));
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
