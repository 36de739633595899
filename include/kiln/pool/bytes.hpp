// 8-bit pooling: how its elements are read and written, and how its averages are rounded.
//
// Lanes hold the elements as unsigned numbers, so 128 is added to a signed one. Zero is then the least value as well as
// the empty sum, and a lane that lies in the padding needs no mask. Without SIMD nothing here uses floating point.
#pragma once

#include <cstdint>
#include <kiln/core/affine.hpp>
#include <kiln/simd/memory.hpp>
#include <type_traits>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The lane type for windows of `Cells` 8-bit elements.
template <bool Averages, index_t Cells>
using byte_pool_lane =
    std::conditional_t<Averages, std::conditional_t<(Cells <= 1 << 24), std::uint32_t, std::uint64_t>, std::uint8_t>;

template <int Lanes, quantized_element E>
KILN_DETAIL_INLINE vec<std::uint8_t, Lanes> load_unsigned(const E* from) {
  auto bytes = load<vec<std::uint8_t, Lanes>>(reinterpret_cast<const std::uint8_t*>(from));
  bytes.raw ^= sign_bit<E>;
  return bytes;
}

/// As load_unsigned(), where only the lanes `held` lie in the row, and the others become zero. Few machines can mask
/// bytes, so this loads the vector at that end of the row, and slides it. The row is at least a vector long.
template <int Lanes, quantized_element E>
KILN_DETAIL_INLINE vec<std::uint8_t, Lanes> load_unsigned(const E* from, interval held) {
  const index_t inwards = held.begin + held.end - Lanes;
  if (inwards == 0) return load_unsigned<Lanes>(from);

  // It slides by whole words and then by bits. With a constant distance, all of this stays in registers.
  using word = std::uint64_t;
  constexpr index_t words = ceil_div(Lanes, 8);
  const auto inside = load_unsigned<Lanes>(displaced(from, inwards));
  word all[3 * words + 1] = {};
  __builtin_memcpy(all + words, &inside, Lanes);
  const auto first = static_cast<std::size_t>(8 * words - inwards);
  const std::size_t bits = first % 8 * 8;
  const word* const low = all + first / 8;
  const auto slid = [&]<std::size_t... I>(std::index_sequence<I...>) KILN_DETAIL_LAMBDA_INLINE {
    return typename vec<word, words>::raw_type{(low[I] >> bits | low[I + 1] << 1U << (63 - bits))...};
  }
  (std::make_index_sequence<words>{});
  return load<vec<std::uint8_t, Lanes>>(reinterpret_cast<const std::uint8_t*>(&slid));
}

/// The bytes to store as `E` for these lanes.
template <quantized_element E, class V>
KILN_DETAIL_INLINE vec<std::uint8_t, V::lanes> to_stored_bytes(V v) {
  auto bytes = convert_lanes<std::uint8_t>(v);
  bytes.raw ^= sign_bit<E>;
  return bytes;
}

/// `total / divisor` to nearest, with ties away from the zero of `E`. No divisor exceeds `Cells`.
template <quantized_element E, index_t Cells, class V>
KILN_DETAIL_INLINE V rounded_mean(V total, V divisor) {
  const auto half = total.raw < divisor.raw * sign_bit<E> ? divisor.raw - 1 : divisor.raw;
  const V raised{total.raw + (half >> 1)};
  if constexpr (V::lanes > 1 && Cells <= 4096) {
    // Vectors divide only floats. The added half keeps the quotient 2^-13 from an integer, which is more than any
    // rounding mode or approximate division can err by.
    const auto real = [](V v) KILN_DETAIL_LAMBDA_INLINE {
      return convert_lanes<float>(reinterpret_lanes<std::int32_t>(v)).raw;
    };
    const vec<float, V::lanes> quotient{(real(raised) + 0.5F) / real(divisor)};
    return reinterpret_lanes<std::uint32_t>(convert_lanes<std::int32_t>(quotient));
  } else {
    return {raised.raw / divisor.raw};
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
