// kiln::float16 and kiln::bfloat16: storage types that compute as float.
#pragma once

#include <concepts>
#include <cstdint>
#include <kiln/core/config.hpp>
#include <limits>

namespace kiln {
namespace detail {

/// A sign bit, 15 - `Fraction` bits of exponent and `Fraction` bits of fraction, with the rules of IEEE 754.
template <int Fraction>
class short_float {
 public:
  /// Like a float, it is zero only if value-initialized.
  constexpr short_float() = default;

  /// These round once, to nearest with ties to even, whatever the rounding mode.
  KILN_DETAIL_INLINE constexpr explicit short_float(float x) : bits_(round<std::uint32_t>(x)) {}
  KILN_DETAIL_INLINE constexpr explicit short_float(double x) : bits_(round<std::uint64_t>(x)) {}

  template <std::integral Integer>
  KILN_DETAIL_INLINE constexpr explicit short_float(Integer x) : short_float(static_cast<double>(x)) {}

  /// Exact.
  KILN_DETAIL_INLINE constexpr operator float() const {
    const std::uint32_t bits = bits_;
    if constexpr (bias == 127) {
      return __builtin_bit_cast(float, bits << 16);
    } else {
      const std::uint32_t magnitude = bits & 0x7fff;
      std::uint32_t wide = (magnitude << (23 - Fraction)) + ((127 - bias) << 23);
      if (magnitude >= infinity) wide |= 0x7f800000;
      if (magnitude < (1U << Fraction)) {
        wide = __builtin_bit_cast(std::uint32_t, static_cast<float>(magnitude) / (1 << (bias + Fraction - 1)));
      }
      return __builtin_bit_cast(float, wide | (bits & 0x8000) << 16);
    }
  }

 private:
  static constexpr int bias = (1 << (14 - Fraction)) - 1;
  static constexpr std::uint32_t infinity = (2 * bias + 1) << Fraction;

  template <class Bits, class Real>
  KILN_DETAIL_INLINE static constexpr std::uint16_t round(Real x) {
    constexpr int width = 8 * sizeof(Real);
    constexpr int wide_fraction = std::numeric_limits<Real>::digits - 1;
    constexpr int wide_bias = std::numeric_limits<Real>::max_exponent - 1;
    constexpr Bits one = 1;
    const auto bits = __builtin_bit_cast(Bits, x);
    const Bits sign = bits >> (width - 16) & 0x8000;
    const Bits magnitude = bits << 1 >> 1;
    if (magnitude > Bits{2 * wide_bias + 1} << wide_fraction) {
      return static_cast<std::uint16_t>(sign | infinity | 1U << (Fraction - 1));
    }

    // A carry out of the fraction raises the exponent, which is right from the subnormals up to infinity.
    Bits scaled = magnitude - (Bits{wide_bias - bias} << wide_fraction);
    int dropped = wide_fraction - Fraction;
    const int exponent = static_cast<int>(magnitude >> wide_fraction) - (wide_bias - bias);
    if (bias != wide_bias && exponent < 1) {
      if (exponent < -Fraction) return static_cast<std::uint16_t>(sign);
      scaled = (magnitude & ((one << wide_fraction) - 1)) | one << wide_fraction;
      dropped += 1 - exponent;
    }
    const Bits rounded = (scaled + (one << (dropped - 1)) - 1 + (scaled >> dropped & 1)) >> dropped;
    return static_cast<std::uint16_t>(sign | (rounded < infinity ? rounded : infinity));
  }

  std::uint16_t bits_;
};

}  // namespace detail

/// IEEE 754 binary16: 11 significant bits, up to 65504. Converts explicitly from float and implicitly to it.
using float16 = detail::short_float<10>;

/// The upper half of a float: 8 significant bits, with float's range. Converts as float16 does.
using bfloat16 = detail::short_float<7>;

}  // namespace kiln
