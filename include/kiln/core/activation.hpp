// The functions that an operator can apply to its result before it stores it. All of them keep NaN.
#pragma once

#include <kiln/core/config.hpp>
#include <limits>

namespace kiln {

namespace detail {

enum class activation_kind { none, relu, leaky_relu, clamp };

/// Only a template argument's need for public members exposes these.
struct activation_fields {
  activation_kind kind = activation_kind::none;
  double slope = 0;
  double low = 0;
  double high = 0;

  constexpr bool operator==(const activation_fields&) const = default;
};

}  // namespace detail

/// None by default. Make others with relu, leaky_relu() and clamp().
struct activation : detail::activation_fields {};

/// max(x, 0).
inline constexpr activation relu{{.kind = detail::activation_kind::relu}};

/// x above 0, and slope * x elsewhere.
KILN_DETAIL_INLINE constexpr activation leaky_relu(double slope) {
  return {{.kind = detail::activation_kind::leaky_relu, .slope = slope}};
}

/// min(max(x, low), high). Either bound may be infinite.
KILN_DETAIL_INLINE constexpr activation clamp(double low, double high) {
  return {{.kind = detail::activation_kind::clamp, .low = low, .high = high}};
}

namespace detail {

/// Whether the slope is finite and the bounds are in order. NaN fails both tests.
constexpr bool is_valid(activation a) {
  constexpr double largest = std::numeric_limits<float>::max();
  return -largest <= a.slope && a.slope <= largest && a.low <= a.high;
}

}  // namespace detail
}  // namespace kiln
