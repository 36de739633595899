// The exponential and the reciprocal in fixed point.
//
// TFLite takes these from gemmlowp, and its last bits depend on every rounding, so the polynomial, the constants and
// the order of the steps are gemmlowp's. Qn is a 32-bit number with n bits before the point, besides the sign.
#pragma once

#include <array>
#include <kiln/core/fixed_point.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// exp(x) in Q0, for x <= 0 in Q4 or Q5. It splits x into a part from -1/4 to 0 and whole quarters. The first goes into
/// a Taylor series about -1/8, and each bit of the second is a factor.
constexpr std::int32_t fixed_exponential(std::int32_t x, int integer_bits) {
  if (x == 0) return INT32_MAX;
  constexpr std::int32_t third = 715827883;
  constexpr std::int32_t at_centre = 1895147668;
  constexpr std::array<std::int32_t, 7> factors{1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};

  const std::int32_t quarter = 1 << (29 - integer_bits);
  const std::int32_t part = (x & (quarter - 1)) - quarter;
  const std::int32_t u = shifted_left(part, integer_bits) + (1 << 28);
  const std::int32_t square = high_product(u, u);
  const std::int32_t higher = shifted_right(high_product(square, square), 2) + high_product(square, u);
  const std::int32_t series = u + shifted_right(high_product(higher, third) + square, 1);
  std::int32_t result = at_centre + high_product(at_centre, series);

  const std::int32_t quarters = (part - x) / quarter;
  for (int bit = 0; bit < integer_bits + 2; ++bit) {
    if ((quarters >> bit & 1) != 0) result = high_product(result, factors[bit]);
  }
  return result;
}

/// 1 / (1 + x) in Q0, for x >= 0 in Q0: three of Newton's steps in Q2, from the line 48/17 - 32/17 (1 + x) / 2.
constexpr std::int32_t fixed_reciprocal(std::int32_t x) {
  const std::int32_t half = x / 2 + (1 << 30);
  std::int32_t guess = 1515870810 + high_product(half, -1010580540);
  for (int step = 0; step < 3; ++step)
    guess += shifted_left(high_product(guess, (1 << 29) - high_product(half, guess)), 2);
  return shifted_left(guess, 1);
}

/// The largest whole number that a multiplier with this shift keeps within a Qn of `integer_bits` bits.
constexpr std::int32_t fixed_radius(int integer_bits, int shift) {
  return (((1 << integer_bits) - 1) << (31 - integer_bits)) >> (shift > 0 ? shift : 0);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
