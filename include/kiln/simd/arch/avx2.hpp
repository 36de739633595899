// AVX2's registers of 32 bytes, with FMA, F16C and AVX-VNNI where the flags have them.
#pragma once

#include <cstdint>
#include <kiln/simd/arch/sse2.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

using i32x8 = vec<std::int32_t, 8>;

KILN_DETAIL_INLINE f32x8 greater_or_second(f32x8 a, f32x8 b) { return {_mm256_max_ps(a.raw, b.raw)}; }
KILN_DETAIL_INLINE f32x8 lesser_or_second(f32x8 a, f32x8 b) { return {_mm256_min_ps(a.raw, b.raw)}; }
KILN_DETAIL_INLINE f64x4 greater_or_second(f64x4 a, f64x4 b) { return {_mm256_max_pd(a.raw, b.raw)}; }
KILN_DETAIL_INLINE f64x4 lesser_or_second(f64x4 a, f64x4 b) { return {_mm256_min_pd(a.raw, b.raw)}; }

KILN_DETAIL_INLINE unsigned bits_of_flags(i32x8 flags) {
  return static_cast<unsigned>(_mm256_movemask_ps(reinterpret_cast<__m256>(flags.raw)));
}
KILN_DETAIL_INLINE unsigned bits_of_flags(vec<std::int64_t, 4> flags) {
  return static_cast<unsigned>(_mm256_movemask_pd(reinterpret_cast<__m256d>(flags.raw)));
}

/// x86 masks its loads and stores by words of 4 bytes, so a lane of 8 counts as two.
template <class V>
concept masked_by_words = V::bytes >= 16 && sizeof(typename V::element) >= 4;

template <class V>
using words_of = typename register_type<float, V::bytes / 4>::type;

template <class V>
KILN_DETAIL_INLINE auto word_flags(index_t begin, index_t end) {
  constexpr index_t per_lane = sizeof(typename V::element) / 4;
  return to_register(typename mask<vec<float, V::bytes / 4>>::flags{
      mask<vec<float, V::bytes / 4>>::between(begin * per_lane, end * per_lane).raw});
}

template <masked_by_words V>
requires(!has_mask_registers<V>) KILN_DETAIL_INLINE V load_masked(const void* from, index_t begin, index_t end) {
  const auto* const words = static_cast<const float*>(from);
  if constexpr (V::bytes == 32) return from_register<V>(_mm256_maskload_ps(words, word_flags<V>(begin, end)));
  if constexpr (V::bytes == 16) return from_register<V>(_mm_maskload_ps(words, word_flags<V>(begin, end)));
}

template <masked_by_words V>
requires(!has_mask_registers<V>) KILN_DETAIL_INLINE void store_masked(void* to, V v, index_t begin, index_t end) {
  const auto words = reinterpret_cast<words_of<V>>(v.raw);
  if constexpr (V::bytes == 32) _mm256_maskstore_ps(static_cast<float*>(to), word_flags<V>(begin, end), words);
  if constexpr (V::bytes == 16) _mm_maskstore_ps(static_cast<float*>(to), word_flags<V>(begin, end), words);
}

KILN_DETAIL_INLINE void stream_bytes(void* to, vec<std::uint8_t, 32> v) {
  _mm256_stream_si256(static_cast<__m256i*>(to), to_register(v));
}

template <class To, class From, int N>
requires(widened_bytes<To, From>(N) == 32) KILN_DETAIL_INLINE vec<To, N> convert_lanes(vec<From, N> v) {
  const __m128i all = to_register(v);
  if constexpr (sizeof(To) == 2) return from_register<vec<To, N>>(_mm256_cvtepu8_epi16(all));
  return from_register<vec<To, N>>(sizeof(From) == 1 ? _mm256_cvtepu8_epi32(all) : _mm256_cvtepu16_epi32(all));
}

template <class To, class From, int N>
requires(widened_bytes<From, To>(N) == 32 && N == 8) KILN_DETAIL_INLINE vec<To, N> convert_lanes(vec<From, N> v) {
  const __m256i all = to_register(v);
  const __m128i words = _mm_packus_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
  return from_register<vec<To, N>>(sizeof(To) == 1 ? _mm_packus_epi16(words, words) : words);
}

KILN_DETAIL_INLINE vec<std::uint8_t, 8> low_bytes(i32x8 v) {
  const __m256i halves = _mm256_shuffle_epi8(to_register(v), _mm256_set1_epi32(0x0c080400));
  return from_register<vec<std::uint8_t, 8>>(
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

KILN_DETAIL_INLINE i32x8 nearest_within(f32x8 v, f32x8 low, f32x8 high) {
  const __m256 kept = _mm256_min_ps(high.raw, _mm256_max_ps(low.raw, v.raw));
  return from_register<i32x8>(_mm256_cvttps_epi32(_mm256_round_ps(kept, to_nearest)));
}

template <product Product, class V>
requires(Product == product::pairs && V::bytes == 32) KILN_DETAIL_INLINE V add_product(V input, V weight, V sum) {
  return {from_register<V>(_mm256_madd_epi16(to_register(input), to_register(weight))).raw + sum.raw};
}

#if defined(__AVXVNNI__) && KILN_DETAIL_VECTOR_BYTES == 32
template <product Product, class V>
requires(Product == product::unsigned_quads) KILN_DETAIL_INLINE V add_product(V input, V weight, V sum) {
  const auto s = to_register(sum), a = to_register(input), b = to_register(weight);
  if constexpr (V::bytes == 32) return from_register<V>(_mm256_dpbusd_avx_epi32(s, a, b));
  if constexpr (V::bytes == 16) return from_register<V>(_mm_dpbusd_avx_epi32(s, a, b));
}
#endif

#if defined(__FMA__)
KILN_DETAIL_INLINE f32x8 fma(f32x8 a, f32x8 b, f32x8 c) { return {_mm256_fmadd_ps(a.raw, b.raw, c.raw)}; }
KILN_DETAIL_INLINE f64x4 fma(f64x4 a, f64x4 b, f64x4 c) { return {_mm256_fmadd_pd(a.raw, b.raw, c.raw)}; }

#if defined(__clang__)
#define KILN_DETAIL_FMA_231(type) \
  asm volatile("vfmadd231" type " {%2, %1, %0|%0, %1, %2}" : "+v"(total) : "v"(held), "v"(other) : "memory")
#else
#define KILN_DETAIL_FMA_231(type) \
  asm("vfmadd231" type " {%2, %1, %0|%0, %1, %2}" : "+v"(total) : "v"(held), "vm"(other))
#endif

template <product Product, class V>
requires(Product == product::real && V::bytes >= 16) KILN_DETAIL_INLINE V
    add_product_in_place(V input, V weight, V sum) {
  auto total = sum.raw;
  const auto held = weight.raw, other = input.raw;
  if constexpr (sizeof(typename V::element) == 4) KILN_DETAIL_FMA_231("ps");
  if constexpr (sizeof(typename V::element) == 8) KILN_DETAIL_FMA_231("pd");
  return {total};
}
#undef KILN_DETAIL_FMA_231
#endif

#if defined(__F16C__)
KILN_DETAIL_INLINE f32x8 widen_float16(u16x8 half) { return {_mm256_cvtph_ps(to_register(half))}; }
KILN_DETAIL_INLINE u16x8 narrow_to_float16(f32x8 v) {
  return from_register<u16x8>(_mm256_cvtps_ph(v.raw, _MM_FROUND_TO_NEAREST_INT));
}
#endif

KILN_DETAIL_INLINE vec<std::uint64_t, 4> lower_products(vec<std::uint64_t, 4> a, vec<std::uint64_t, 4> b) {
  return from_register<decltype(a)>(_mm256_mul_epu32(to_register(a), to_register(b)));
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
