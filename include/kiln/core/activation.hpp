// The names of the activations. simd/activate.hpp has their formulas. All of them keep NaN.
#pragma once

#include <kiln/core/config.hpp>
#include <limits>

namespace kiln {

namespace detail {

enum class activation_kind {
  none,
  relu,
  leaky_relu,
  clamp,
  prelu,
  elu,
  gelu,
  gelu_tanh,
  silu,
  sigmoid,
  tanh,
  hard_sigmoid,
  hard_swish,
  softplus,
  snake,
};

/// Only a template argument's need for public members exposes these.
struct activation_fields {
  activation_kind kind = activation_kind::none;
  double slope = 0;
  double low = 0;
  double high = 0;
  double offset = 0;

  constexpr bool operator==(const activation_fields&) const = default;
};

}  // namespace detail

/// None by default. The others follow.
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

/// x above 0, and alpha * x elsewhere, with alpha from a tensor.
inline constexpr activation prelu{{.kind = detail::activation_kind::prelu}};

/// x above 0, and alpha * (e^x - 1) elsewhere.
KILN_DETAIL_INLINE constexpr activation elu(double alpha = 1) {
  return {{.kind = detail::activation_kind::elu, .slope = alpha}};
}

/// x * (1 + erf(x / sqrt(2))) / 2.
inline constexpr activation gelu{{.kind = detail::activation_kind::gelu}};

/// x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2.
inline constexpr activation gelu_tanh{{.kind = detail::activation_kind::gelu_tanh}};

/// x * sigmoid(x).
inline constexpr activation silu{{.kind = detail::activation_kind::silu}};

/// 1 / (1 + e^-x).
inline constexpr activation sigmoid{{.kind = detail::activation_kind::sigmoid}};

inline constexpr activation tanh{{.kind = detail::activation_kind::tanh}};

/// slope * x + offset, kept from 0 to 1. The defaults are PyTorch's. ONNX's default slope is 0.2.
KILN_DETAIL_INLINE constexpr activation hard_sigmoid(double slope = 1.0 / 6, double offset = 0.5) {
  return {{.kind = detail::activation_kind::hard_sigmoid, .slope = slope, .offset = offset}};
}

/// x * hard_sigmoid(x).
inline constexpr activation hard_swish{{.kind = detail::activation_kind::hard_swish}};

/// log(1 + e^x).
inline constexpr activation softplus{{.kind = detail::activation_kind::softplus}};

/// x + sin(alpha * x)^2 / (alpha + 1e-9), with alpha from a tensor.
inline constexpr activation snake{{.kind = detail::activation_kind::snake}};

namespace detail {

/// Whether the slope and the offset are finite and the bounds are in order. NaN fails each test.
constexpr bool is_valid(activation a) {
  constexpr double largest = std::numeric_limits<float>::max();
  return -largest <= a.slope && a.slope <= largest && -largest <= a.offset && a.offset <= largest && a.low <= a.high;
}

constexpr bool takes_alpha(activation a) { return a == prelu || a == snake; }

}  // namespace detail
}  // namespace kiln
