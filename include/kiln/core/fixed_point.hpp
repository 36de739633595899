// Requantization without floating point: scaling a 32-bit sum to an 8-bit value, with the roundings of TFLite.
#pragma once

#include <cstdint>
#include <kiln/core/activation.hpp>
#include <kiln/core/affine.hpp>
#include <kiln/core/floating.hpp>

namespace kiln {

/// How an integer-only layer rounds a sum times its multiplier.
enum class rounding {
  twice,  ///< To 31 bits with ties upward, and then to a whole number with ties away from zero, as TFLite Micro does.
  once,   ///< To a whole number, with ties upward.
};

namespace detail::inline KILN_DETAIL_TARGET {

/// The number mantissa * 2^(shift - 31). The shift is from -31 to 31.
struct multiplier {
  std::int32_t mantissa;
  std::int32_t shift;
};

/// The nearest multiplier whose mantissa is at least 2^30, for a positive, finite and normal `real`. It is zero below
/// 2^-32, and stops short of 2^31.
constexpr multiplier multiplier_of(double real) {
  const auto bits = __builtin_bit_cast(std::uint64_t, real);
  constexpr std::uint64_t leading_one = std::uint64_t{1} << 52;
  const std::uint64_t rounded = (leading_one + bits % leading_one + (1 << 21)) >> 22;
  const auto carry = static_cast<int>(rounded >> 31);
  const int shift = static_cast<int>(bits >> 52) - 1022 + carry;
  if (shift < -31) return {0, 0};
  if (shift > 31) return {INT32_MAX, 31};
  return {static_cast<std::int32_t>(rounded >> carry), shift};
}

/// To nearest, with ties away from zero. |x| is below 2^52.
constexpr std::int64_t nearest_integer(double x) {
  const auto whole = static_cast<std::int64_t>(x);
  const double rest = x - static_cast<double>(whole);
  return whole + (rest >= 0.5 ? 1 : 0) - (rest <= -0.5 ? 1 : 0);
}

template <class T>
KILN_DETAIL_INLINE constexpr T clamped(T x, T low, T high) {
  return x < low ? low : x > high ? high : x;
}

KILN_DETAIL_INLINE constexpr std::int32_t wrapping_add(std::int32_t a, std::int32_t b) {
  return static_cast<std::int32_t>(static_cast<std::uint32_t>(a) + static_cast<std::uint32_t>(b));
}

/// a * b / 2^31, with ties upward. They are not both -2^31.
KILN_DETAIL_INLINE constexpr std::int32_t high_product(std::int32_t a, std::int32_t b) {
  return static_cast<std::int32_t>((std::int64_t{a} * b + (1 << 30)) >> 31);
}

/// x / 2^bits, with ties away from zero. `bits` is from 0 to 31.
KILN_DETAIL_INLINE constexpr std::int32_t shifted_right(std::int32_t x, int bits) {
  const auto mask = static_cast<std::int32_t>((std::uint32_t{1} << bits) - 1);
  return (x >> bits) + ((x & mask) > (mask >> 1) - (x >> 31) ? 1 : 0);
}

/// x * 2^bits, saturated. `bits` is from 0 to 31.
KILN_DETAIL_INLINE constexpr std::int32_t shifted_left(std::int32_t x, int bits) {
  const std::int32_t shifted = x << bits;
  return shifted >> bits == x ? shifted : x < 0 ? INT32_MIN : INT32_MAX;
}

/// x times `m`, rounded. A product beyond 2^30 in size may come out as another such number of the same sign.
KILN_DETAIL_INLINE constexpr std::int32_t scaled(std::int32_t x, multiplier m, rounding mode = rounding::twice) {
  if (m.shift >= 0) return high_product(shifted_left(x, m.shift), m.mantissa);  // Here the two roundings agree.
  if (mode == rounding::twice) return shifted_right(high_product(x, m.mantissa), -m.shift);
  const auto halves = static_cast<std::int32_t>((std::int64_t{x} * m.mantissa) >> 31) >> (-m.shift - 1);
  return (halves >> 1) + (halves & 1);
}

/// The values that an output may take, less its zero point.
struct step_range {
  std::int32_t low;
  std::int32_t high;
};

/// Whether an activation only bounds its argument, so that it can act on integers.
constexpr bool is_bound(activation a) {
  return a.kind == activation_kind::none || a.kind == activation_kind::relu || a.kind == activation_kind::clamp;
}

/// The range of `E` within the bounds of an activation, which are divided by the scale in float, as in TFLite.
template <class E>
constexpr step_range step_range_of(activation a, affine q) {
  const step_range whole{lowest_value<E> - q.zero_point, lowest_value<E> + 255 - q.zero_point};
  const auto steps = [&](double bound) {
    const double limit = clamped(512.0 * q.scale, 0.0, 3.4e38);  // So that neither it nor its quotient overflows.
    const auto near = nearest_integer(exact_quotient(static_cast<float>(clamped(bound, -limit, limit)), q.scale));
    const std::int64_t count = bound > 3.4e38 ? 512 : bound < -3.4e38 ? -512 : near;
    return clamped(static_cast<std::int32_t>(count), whole.low, whole.high);
  };
  if (a.kind == activation_kind::clamp) return {steps(a.low), steps(a.high)};
  return {a.kind == activation_kind::relu ? 0 : whole.low, whole.high};
}

}  // namespace detail::inline KILN_DETAIL_TARGET
}  // namespace kiln
