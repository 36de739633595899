// Changing the type of a vector's lanes in registers: between integer widths, and between float and the 16-bit floats.
#pragma once

#include <cstdint>
#include <kiln/core/element.hpp>
#include <kiln/core/floating.hpp>
#include <kiln/simd/vec.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Converts each lane between integer types, or to floating point. Every value must fit.
template <class To, class From, int N>
KILN_DETAIL_INLINE vec<To, N> convert_lanes(vec<From, N> v) {
  if constexpr (N == 1) {
    return {static_cast<To>(v.raw)};
  } else {
    return {__builtin_convertvector(v.raw, typename vec<To, N>::raw_type)};
  }
}

/// The nearest integers between `low` and `high`, with ties to even in every rounding mode. The bounds are at most 2^22
/// in size. A NaN gives an integer whose low byte is 0.
template <int N>
KILN_DETAIL_INLINE vec<std::int32_t, N> nearest_within(vec<float, N> v, vec<float, N> low, vec<float, N> high) {
  if constexpr (N == 1) {
    return {nearest_within(v.raw, low.raw, high.raw)};
  } else {
    const auto raised = v.raw < low.raw ? low.raw : v.raw;
    const auto kept = raised > high.raw ? high.raw : raised >= low.raw ? raised : vec<float, N>{}.raw;
    const auto whole = convert_lanes<std::int32_t>(vec<float, N>{kept});
    const vec<float, N> rest{kept - convert_lanes<float>(whole).raw};  // Exact, and of the sign of `kept`.
    const auto bits = reinterpret_lanes<std::int32_t>(rest).raw;
    const auto away = (bits & 0x7fffffff) + (whole.raw & 1) > 0x3f000000;  // Over a half, or a half and odd.
    return {whole.raw + (away & (bits >> 31 | 1))};
  }
}

template <int N>
KILN_DETAIL_INLINE vec<float, N> widen_float16(vec<std::uint16_t, N> half) {
  using words = vec<std::uint32_t, N>;
  const auto bits = convert_lanes<std::uint32_t>(half).raw;
  const auto magnitude = reinterpret_lanes<std::int32_t>(words{bits & 0x7fff});
  const auto normal = ((bits & 0x7fff) << 13) + (112U << 23);
  const auto subnormal =
      reinterpret_lanes<std::uint32_t>(vec<float, N>{convert_lanes<float>(magnitude).raw * 0x1p-24F});
  const auto wide = magnitude.raw < 0x400 ? subnormal.raw : magnitude.raw < 0x7c00 ? normal : normal | 0x7f800000;
  return reinterpret_lanes<float>(words{wide | (bits & 0x8000) << 16});
}

template <int N>
KILN_DETAIL_INLINE vec<std::uint16_t, N> narrow_to_float16(vec<float, N> v) {
  using words = vec<std::uint32_t, N>;
  const auto bits = reinterpret_lanes<std::uint32_t>(v).raw;
  const auto magnitude = reinterpret_lanes<std::int32_t>(words{bits & 0x7fffffff});
  const vec<std::int32_t, N> tiny{magnitude.raw & (magnitude.raw < 113 << 23)};
  const vec<float, N> steps{reinterpret_lanes<float>(tiny).raw * 0x1p24F};  // Of the least subnormal.
  const auto subnormal =
      reinterpret_lanes<std::uint32_t>(nearest_within(steps, vec<float, N>{}, broadcast<vec<float, N>>(1024))).raw;
  const auto normal = ((bits & 0x7fffffff) - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  const auto beyond = magnitude.raw > 0x7f800000 ? words{}.raw + 0x7e00 : words{}.raw + 0x7c00;
  const auto half = magnitude.raw < 113 << 23 ? subnormal : magnitude.raw < 143 << 23 ? normal : beyond;
  return convert_lanes<std::uint16_t>(words{half | (bits >> 16 & 0x8000)});
}

/// The values of the 16-bit floats of type `E` that have these bits.
template <half_element E, int N>
KILN_DETAIL_INLINE vec<float, N> from_half_bits(vec<std::uint16_t, N> half) {
  if constexpr (N == 1) {
    return {__builtin_bit_cast(E, half.raw)};
  } else if constexpr (std::is_same_v<E, bfloat16>) {
    return reinterpret_lanes<float>(vec<std::uint32_t, N>{convert_lanes<std::uint32_t>(half).raw << 16});
  } else {
    return widen_float16(half);
  }
}

/// The bits of the nearest 16-bit floats of type `E`, with ties to even.
template <half_element E, int N>
KILN_DETAIL_INLINE vec<std::uint16_t, N> to_half_bits(vec<float, N> v) {
  if constexpr (N == 1) {
    return {__builtin_bit_cast(std::uint16_t, E(v.raw))};
  } else if constexpr (std::is_same_v<E, bfloat16>) {
    const auto bits = reinterpret_lanes<std::uint32_t>(v).raw;
    const auto rounded = bits + 0x7fff + (bits >> 16 & 1);
    const vec<std::int32_t, N> nan{v.raw != v.raw};
    return convert_lanes<std::uint16_t>(
        vec<std::uint32_t, N>{(rounded | reinterpret_lanes<std::uint32_t>(nan).raw) >> 16});
  } else {
    return narrow_to_float16(v);
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
