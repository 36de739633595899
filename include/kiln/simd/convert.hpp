// Changing the type of a vector's lanes in registers: between integer widths, and between float and the 16-bit floats.
//
// xsimd has none of these. The x86 forms are spelled out because GCC converts generic vectors half by half, and are
// masked because the unmasked AVX-512 intrinsics make GCC 12 warn of an uninitialized value.
#pragma once

#include <cstdint>
#include <kiln/core/element.hpp>
#include <kiln/simd/vec.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The same bits, as lanes of `To`, which is as wide as `T`.
template <class To, class T, int N>
KILN_DETAIL_INLINE vec<To, N> reinterpret_lanes(vec<T, N> v) {
  return {__builtin_bit_cast(typename vec<To, N>::raw_type, v.raw)};
}

#if defined(KILN_DETAIL_X86)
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
#endif

/// Converts each lane between unsigned integer types, or to floating point. Every value must fit.
template <class To, class From, int N>
KILN_DETAIL_INLINE vec<To, N> convert_lanes(vec<From, N> v) {
  using R = vec<To, N>;
#if defined(KILN_DETAIL_X86)
  constexpr bool integers = std::is_integral_v<To> && std::is_integral_v<From> && N >= 4;
  constexpr bool widen = integers && sizeof(To) == 4 && sizeof(From) < 4;
  constexpr bool narrow = integers && sizeof(From) == 4 && sizeof(To) < 4;
  constexpr bool bytes = sizeof(To) == 1 || sizeof(From) == 1;
  constexpr bool doubled = integers && sizeof(To) == 2 && sizeof(From) == 1;
#if KILN_DETAIL_VECTOR_BYTES == 64
  if constexpr (doubled && N == 32) return from_register<R>(_mm512_maskz_cvtepu8_epi16(~0U, to_register(v)));
  if constexpr (widen && N == 16 && bytes) return from_register<R>(_mm512_maskz_cvtepu8_epi32(0xffff, to_register(v)));
  if constexpr (widen && N == 16 && !bytes)
    return from_register<R>(_mm512_maskz_cvtepu16_epi32(0xffff, to_register(v)));
  if constexpr (narrow && N == 16 && bytes) return from_register<R>(_mm512_maskz_cvtepi32_epi8(0xffff, to_register(v)));
  if constexpr (narrow && N == 16 && !bytes)
    return from_register<R>(_mm512_maskz_cvtepi32_epi16(0xffff, to_register(v)));
#endif
#if KILN_DETAIL_VECTOR_BYTES >= 32
  if constexpr (doubled && N == 16) return from_register<R>(_mm256_cvtepu8_epi16(to_register(v)));
  if constexpr (widen && N == 8 && bytes) return from_register<R>(_mm256_cvtepu8_epi32(to_register(v)));
  if constexpr (widen && N == 8 && !bytes) return from_register<R>(_mm256_cvtepu16_epi32(to_register(v)));
  if constexpr (narrow && N == 8) {
    const __m256i all = to_register(v);
    const __m128i words = _mm_packus_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
    return from_register<R>(bytes ? _mm_packus_epi16(words, words) : words);
  }
#endif
  if constexpr (doubled && N == 8) return from_register<R>(_mm_unpacklo_epi8(to_register(v), __m128i{}));
  if constexpr (widen && N == 4) {
    const __m128i words = bytes ? _mm_unpacklo_epi8(to_register(v), __m128i{}) : to_register(v);
    return from_register<R>(_mm_unpacklo_epi16(words, __m128i{}));
  }
  if constexpr (narrow && N == 4) {
    // SSE2 packs only with signed saturation, so the sign is extended first.
    const __m128i all = bytes ? to_register(v) : _mm_srai_epi32(_mm_slli_epi32(to_register(v), 16), 16);
    const __m128i words = _mm_packs_epi32(all, all);
    return from_register<R>(bytes ? _mm_packus_epi16(words, words) : words);
  }
#endif
  if constexpr (N == 1) {
    return {static_cast<To>(v.raw)};
  } else {
    return {__builtin_convertvector(v.raw, typename R::raw_type)};
  }
}

/// The values of the 16-bit floats of type `E` that have these bits.
template <half_element E, int N>
KILN_DETAIL_INLINE vec<float, N> from_half_bits(vec<std::uint16_t, N> half) {
  using words = vec<std::uint32_t, N>;
  if constexpr (N == 1) {
    return {__builtin_bit_cast(E, half.raw)};
  } else if constexpr (std::is_same_v<E, bfloat16>) {
    return reinterpret_lanes<float>(words{convert_lanes<std::uint32_t>(half).raw << 16});
  } else {
#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 64
    if constexpr (N == 16) return {_mm512_maskz_cvtph_ps(0xffff, to_register(half))};
#endif
#if defined(KILN_DETAIL_X86) && defined(__F16C__)
    if constexpr (N == 8) return {_mm256_cvtph_ps(to_register(half))};
    if constexpr (N == 4) return {_mm_cvtph_ps(to_register(half))};
#elif defined(KILN_DETAIL_NEON)
    if constexpr (N == 4) return {vcvt_f32_f16(vreinterpret_f16_u16(half.raw))};
#endif
    const auto bits = convert_lanes<std::uint32_t>(half).raw;
    const auto magnitude = reinterpret_lanes<std::int32_t>(words{bits & 0x7fff});
    const auto normal = ((bits & 0x7fff) << 13) + (112U << 23);
    const auto subnormal =
        reinterpret_lanes<std::uint32_t>(vec<float, N>{convert_lanes<float>(magnitude).raw * 0x1p-24F});
    const auto wide = magnitude.raw < 0x400 ? subnormal.raw : magnitude.raw < 0x7c00 ? normal : normal | 0x7f800000;
    return reinterpret_lanes<float>(words{wide | (bits & 0x8000) << 16});
  }
}

/// The bits of the nearest 16-bit floats of type `E`, with ties to even.
template <half_element E, int N>
KILN_DETAIL_INLINE vec<std::uint16_t, N> to_half_bits(vec<float, N> v) {
  using words = vec<std::uint32_t, N>;
  if constexpr (N == 1) {
    return {__builtin_bit_cast(std::uint16_t, E(v.raw))};
  } else {
    const auto bits = reinterpret_lanes<std::uint32_t>(v).raw;
    if constexpr (std::is_same_v<E, bfloat16>) {
      // AVX-512's own instruction is of no use: it flushes subnormals.
      const auto rounded = bits + 0x7fff + (bits >> 16 & 1);
      const vec<std::int32_t, N> nan{v.raw != v.raw};  // NOLINT(misc-redundant-expression)
      return convert_lanes<std::uint16_t>(words{(rounded | reinterpret_lanes<std::uint32_t>(nan).raw) >> 16});
    } else {
      using R [[maybe_unused]] = vec<std::uint16_t, N>;
#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 64
      if constexpr (N == 16) return from_register<R>(_mm512_maskz_cvtps_ph(0xffff, v.raw, _MM_FROUND_TO_NEAREST_INT));
#endif
#if defined(KILN_DETAIL_X86) && defined(__F16C__)
      if constexpr (N == 8) return from_register<R>(_mm256_cvtps_ph(v.raw, _MM_FROUND_TO_NEAREST_INT));
      if constexpr (N == 4) return from_register<R>(_mm_cvtps_ph(v.raw, _MM_FROUND_TO_NEAREST_INT));
#elif defined(KILN_DETAIL_NEON)
      if constexpr (N == 4) return {vreinterpret_u16_f16(vcvt_f16_f32(v.raw))};
#endif
      const auto magnitude = reinterpret_lanes<std::int32_t>(words{bits & 0x7fffffff});
      // Floats from 0.5 on are as far apart as float16's subnormals, so this sum does the rounding.
      const vec<float, N> shifted{reinterpret_lanes<float>(magnitude).raw + 0.5F};
      const auto subnormal = reinterpret_lanes<std::uint32_t>(shifted).raw - 0x3f000000;
      const auto normal = ((bits & 0x7fffffff) - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
      const auto beyond = magnitude.raw > 0x7f800000 ? words{}.raw + 0x7e00 : words{}.raw + 0x7c00;
      const auto half = magnitude.raw < 113 << 23 ? subnormal : magnitude.raw < 143 << 23 ? normal : beyond;
      return convert_lanes<std::uint16_t>(words{half | (bits >> 16 & 0x8000)});
    }
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
