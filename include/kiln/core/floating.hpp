// Scalar arithmetic that holds under the program's own floating-point flags and modes.
#pragma once

#include <cfenv>
#include <concepts>
#include <cstdint>
#include <kiln/core/config.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// `x`, by a way that the optimizer cannot follow.
template <class T>
KILN_DETAIL_INLINE T through_memory(T x) {
  const volatile T copy = x;
  return copy;
}

/// By its bits, since -ffinite-math-only lets a comparison with NaN come out either way.
template <std::floating_point Real>
KILN_DETAIL_INLINE constexpr bool is_finite(Real x) {
  using word = std::conditional_t<sizeof x == 8, std::uint64_t, std::uint32_t>;
  constexpr auto exponent = static_cast<word>(sizeof x == 8 ? 0x7ff0000000000000 : 0x7f800000);
  const auto bits = __builtin_bit_cast(word, x);
  return ((std::is_constant_evaluated() ? bits : through_memory(bits)) & exponent) != exponent;
}

/// a / b, which -ffast-math would turn into a product with a rounded reciprocal.
template <std::floating_point Real>
KILN_DETAIL_INLINE constexpr Real exact_quotient(Real a, Real b) {
  return std::is_constant_evaluated() ? a / b : through_memory(a / through_memory(b));
}

/// The nearest integer between `low` and `high`, with ties to even in every rounding mode. NaN becomes 0.
template <std::floating_point Real>
KILN_DETAIL_INLINE constexpr int nearest_within(Real x, Real low, Real high) {
  const Real kept = x > high ? high : x >= low ? x : x < low ? low : 0;
  const int whole = static_cast<int>(kept);
  const Real twice = 2 * (kept - static_cast<Real>(whole));
  const bool odd = whole % 2 != 0;
  return whole + (twice > 1 || (twice == 1 && odd) ? 1 : twice < -1 || (twice == -1 && odd) ? -1 : 0);
}

/// Rounds to nearest on this thread while it lives. A call that writes 8-bit values holds one: the last bit of a
/// quotient, which the mode decides, can move such a value by a whole step.
class nearest_rounding {
#if defined(FE_UPWARD)  // Otherwise the C library has no other mode.
 public:
  KILN_DETAIL_INLINE constexpr nearest_rounding()
      : callers_(std::is_constant_evaluated() ? FE_TONEAREST : fegetround()) {
    if (callers_ != FE_TONEAREST) fesetround(FE_TONEAREST);
  }
  KILN_DETAIL_INLINE constexpr ~nearest_rounding() {
    if (callers_ != FE_TONEAREST) fesetround(callers_);
  }
  nearest_rounding(const nearest_rounding&) = delete;
  nearest_rounding& operator=(const nearest_rounding&) = delete;

 private:
  int callers_;
#endif
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
