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

/// As quantized() does. It divides, as the reciprocal of a scale would tip exact ties to either side.
template <class E, int N>
KILN_DETAIL_INLINE vec<std::uint8_t, N> to_quantized_bits(vec<float, N> v, affine q) {
  vec<std::uint8_t, N> bits;
  if constexpr (N == 1) {
    bits.raw = static_cast<std::uint8_t>(quantized<E>(v.raw, q));
  } else {
#if defined(KILN_DETAIL_XSIMD)
    using V = vec<float, N>;
    using I = vec<std::int32_t, N>;
    const int zero = q.zero_point - lowest_value<E>;
    const auto low = broadcast<V>(static_cast<float>(-zero)).raw;
    const auto high = broadcast<V>(static_cast<float>(255 - zero)).raw;
    auto steps = v.raw / q.scale;
    steps = steps == steps ? steps : V{}.raw;  // NOLINT(misc-redundant-expression): false for NaN.
    I rounded;
#if defined(KILN_DETAIL_NEON)
    rounded.raw = vcvtnq_s32_f32(vminq_f32(vmaxq_f32(steps, low), high));
#else
#if KILN_DETAIL_VECTOR_BYTES == 64
    if constexpr (N == 16) {
      const __m512 kept = _mm512_maskz_min_ps(0xffff, _mm512_maskz_max_ps(0xffff, steps, low), high);
      rounded = from_register<I>(_mm512_maskz_cvtps_epi32(0xffff, kept));
    }
#endif
#if KILN_DETAIL_VECTOR_BYTES >= 32
    if constexpr (N == 8)
      rounded = from_register<I>(_mm256_cvtps_epi32(_mm256_min_ps(_mm256_max_ps(steps, low), high)));
#endif
    if constexpr (N == 4) rounded = from_register<I>(_mm_cvtps_epi32(_mm_min_ps(_mm_max_ps(steps, low), high)));
#endif
    bits = convert_lanes<std::uint8_t>(I{rounded.raw + zero});
    bits.raw ^= sign_bit<E>;
#else
    for (int i = 0; i < N; ++i) bits.raw[i] = static_cast<std::uint8_t>(quantized<E>(v.raw[i], q));
#endif
  }
  return bits;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
