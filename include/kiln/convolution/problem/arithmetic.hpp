// How a pass multiplies: the types of its elements, and those of the lanes that they are packed into.
#pragma once

#include <cstdint>
#include <kiln/convolution/problem/geometry.hpp>
#include <kiln/core/affine.hpp>
#include <kiln/simd/machine.hpp>
#include <numeric>
#include <tuple>
#include <type_traits>

namespace kiln::detail {

/// An element type, as a value.
enum class element_kind { f64, f32, f16, bf16, i8, u8 };

template <element_kind Kind>
using element_of = std::tuple_element_t<static_cast<std::size_t>(Kind),
                                        std::tuple<double, float, float16, bfloat16, std::int8_t, std::uint8_t>>;

template <class T, int Kind = 0>
constexpr element_kind kind_of() {
  if constexpr (Kind < 5 && !std::is_same_v<T, element_of<element_kind{Kind}>>) return kind_of<T, Kind + 1>();
  return element_kind{Kind};
}

constexpr int bytes_of(element_kind k) {
  return k == element_kind::f64 ? 8 : k == element_kind::f32 ? 4 : k < element_kind::i8 ? 2 : 1;
}

/// What the lanes of a staged input, a packed weight and a sum hold.
template <product Product, class Real>
struct arithmetic {
  using input = std::conditional_t<Product == product::real, Real, std::int32_t>;
  using weight = input;
  using sum = input;
};

/// What the integers of an 8-bit pass stand for.
struct requantization {
  affine src{1, 0};
  const float* weight_scales = nullptr;
  bool per_channel = false;  ///< Otherwise there is one scale for all.
  affine dst{1, 0};
};

/// Whether no sum of 8-bit inputs, less their zero point, times 8-bit weights can exceed `largest`.
constexpr bool sums_fit(const conv_geometry& g, index_t largest) {
  index_t terms = g.in_channels;
  for (const conv_axis& a : g.axes) {
    const index_t taps = ceil_div(a.kernel, a.output_stride / std::gcd(a.output_stride, a.dilation));
    terms = saturating_mul(terms, min(taps, a.in));
  }
  return terms <= largest / (index_t{255} * 128);
}

/// With one input channel there is nothing to pair, and float is both faster than integers and, up to 2^24, exact.
constexpr product integer_product(const conv_geometry& g, const machine& target) {
  return target.integers != product::bytes && g.in_channels == 1 && sums_fit(g, 1 << 24) ? product::real
                                                                                         : target.integers;
}

}  // namespace kiln::detail
