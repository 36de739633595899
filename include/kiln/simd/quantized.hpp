// Converting between vectors of float and the 8-bit values that stand for them.
#pragma once

#include <cstdint>
#include <kiln/core/affine.hpp>
#include <kiln/simd/convert.hpp>
#include <kiln/simd/vec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Flipping this bit of an element adds -lowest_value<E> to it, which makes every 8-bit type unsigned.
template <class E>
inline constexpr std::uint8_t sign_bit = std::is_signed_v<E> ? 0x80 : 0;

template <class E, int N>
KILN_DETAIL_INLINE vec<float, N> from_quantized_bits(vec<std::uint8_t, N> bits, affine q) {
  bits.raw ^= sign_bit<E>;
  const auto steps = convert_lanes<std::int32_t>(bits).raw - (q.zero_point - lowest_value<E>);
  return {convert_lanes<float>(vec<std::int32_t, N>{steps}).raw * q.scale};
}

/// The low byte of each lane.
template <int N>
KILN_DETAIL_INLINE vec<std::uint8_t, N> low_bytes(vec<std::int32_t, N> v) {
#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES >= 32
  if constexpr (N == 16) return convert_lanes<std::uint8_t>(v);  // It truncates.
  if constexpr (N == 8) {
    const __m256i halves = _mm256_shuffle_epi8(to_register(v), _mm256_set1_epi32(0x0c080400));
    return from_register<vec<std::uint8_t, N>>(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
  }
#endif
  return convert_lanes<std::uint8_t>(vec<std::int32_t, N>{v.raw & 0xff});
}

/// As quantized() does. It divides, as the reciprocal of a scale would tip exact ties to either side.
template <class E, int N>
KILN_DETAIL_INLINE vec<std::uint8_t, N> to_quantized_bits(vec<float, N> v, affine q) {
  vec<std::uint8_t, N> bits;
  if constexpr (N == 1) {
    bits.raw = static_cast<std::uint8_t>(quantized<E>(v.raw, q));
  } else {
#if defined(KILN_DETAIL_XSIMD)
    using I = vec<std::int32_t, N>;
    const I zero = broadcast<I>(q.zero_point);
    const auto low = static_cast<float>(lowest_value<E>) - convert_lanes<float>(zero).raw;
    const auto high = low + 255.F;
    const auto steps = v.raw / q.scale;
    // A NaN passes both bounds, and becomes an integer whose low byte is 0.
    I rounded;
#if defined(KILN_DETAIL_NEON)
    rounded.raw = vcvtnq_s32_f32(vminq_f32(high, vmaxq_f32(low, steps)));
#else
#if KILN_DETAIL_VECTOR_BYTES == 64
    if constexpr (N == 16) {
      const __m512 kept = _mm512_maskz_min_ps(0xffff, high, _mm512_maskz_max_ps(0xffff, low, steps));
      rounded = from_register<I>(_mm512_maskz_cvtps_epi32(0xffff, kept));
    }
#endif
#if KILN_DETAIL_VECTOR_BYTES >= 32
    if constexpr (N == 8)
      rounded = from_register<I>(_mm256_cvtps_epi32(_mm256_min_ps(high, _mm256_max_ps(low, steps))));
#endif
    if constexpr (N == 4) rounded = from_register<I>(_mm_cvtps_epi32(_mm_min_ps(high, _mm_max_ps(low, steps))));
#endif
    bits = low_bytes(I{rounded.raw + zero.raw});
#else
    for (int i = 0; i < N; ++i) bits.raw[i] = static_cast<std::uint8_t>(quantized<E>(v.raw[i], q));
#endif
  }
  return bits;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
