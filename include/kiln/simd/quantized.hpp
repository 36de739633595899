// Converting between vectors of float and the 8-bit values that stand for them.
#pragma once

#include <cstdint>
#include <kiln/core/affine.hpp>
#include <kiln/simd/convert.hpp>
#include <kiln/simd/math.hpp>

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
  return convert_lanes<std::uint8_t>(vec<std::int32_t, N>{v.raw & 0xff});
}

/// As quantized() does. It divides, as the reciprocal of a scale would tip exact ties to either side.
template <class E, int N>
KILN_DETAIL_INLINE vec<std::uint8_t, N> to_quantized_bits(vec<float, N> v, affine q) {
  if constexpr (N == 1) {
    return {static_cast<std::uint8_t>(quantized<E>(v.raw, q))};
  } else {
    using V = vec<float, N>;
    const auto zero = broadcast<vec<std::int32_t, N>>(q.zero_point);
    const V low{static_cast<float>(lowest_value<E>) - convert_lanes<float>(zero).raw};
    const auto rounded = nearest_within(exact_quotient(v, broadcast<V>(q.scale)), low, V{low.raw + 255.F});
    return low_bytes(vec<std::int32_t, N>{rounded.raw + zero.raw});
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
