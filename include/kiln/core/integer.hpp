// Arithmetic on indices.
#pragma once

#include <kiln/core/config.hpp>
#include <limits>

namespace kiln::detail {

inline constexpr index_t index_max = std::numeric_limits<index_t>::max();

KILN_DETAIL_INLINE constexpr index_t min(index_t a, index_t b) { return a < b ? a : b; }
KILN_DETAIL_INLINE constexpr index_t max(index_t a, index_t b) { return a < b ? b : a; }

/// For a >= 0 and b > 0.
KILN_DETAIL_INLINE constexpr index_t ceil_div(index_t a, index_t b) { return (a + b - 1) / b; }
KILN_DETAIL_INLINE constexpr index_t round_up(index_t a, index_t b) { return ceil_div(a, b) * b; }

/// For any a, and b > 0.
KILN_DETAIL_INLINE constexpr index_t floor_div(index_t a, index_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// For operands >= 0. These stick at index_max, so a size that is too large is refused by name and does not wrap.
KILN_DETAIL_INLINE constexpr index_t saturating_add(index_t a, index_t b) {
  return a > index_max - b ? index_max : a + b;
}
KILN_DETAIL_INLINE constexpr index_t saturating_mul(index_t a, index_t b) {
  return b != 0 && a > index_max / b ? index_max : a * b;
}

/// The indices from `begin` up to, but not including, `end`.
struct interval {
  index_t begin;
  index_t end;

  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t size() const { return end - begin; }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool empty() const { return end <= begin; }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool holds(index_t i) const { return begin <= i && i < end; }
};

KILN_DETAIL_INLINE constexpr interval intersect(interval a, interval b) {
  return {max(a.begin, b.begin), min(a.end, b.end)};
}

}  // namespace kiln::detail
