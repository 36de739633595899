// The scales and zero points of an 8-bit deconvolution, and how its integers are multiplied.
#pragma once

#include <cstdint>
#include <kiln/convolution/front/config.hpp>
#include <kiln/core/affine.hpp>
#include <kiln/simd/machine.hpp>
#include <kiln/tensor/validate.hpp>
#include <numeric>
#include <span>
#include <type_traits>

namespace kiln::detail {

/// Any contiguous range of floats. Unlike a span, it cannot be left out.
struct scale_range {
  template <class From>
  requires std::is_convertible_v<From, std::span<const float>> KILN_DETAIL_INLINE constexpr scale_range(
      From&& from)  // NOLINT(*-forwarding-reference-overload)
      : data(std::data(from)), size(static_cast<index_t>(std::size(from))) {}

  const float* data;
  index_t size;
};

template <class DstElement>
struct quantization_arguments {
  required_affine src;
  scale_range weight_scales;  ///< One for all, or one for each output channel.
  required_affine dst;
};

template <>
struct quantization_arguments<float> {
  required_affine src;
  scale_range weight_scales;
};

/// The same, as the kernels take it.
struct requantization {
  affine src;
  scale_range weight_scales;
  affine dst;
};

/// The largest product of an input, less its zero point, and a weight.
inline constexpr index_t largest_product = index_t{255} * 128;

/// The most products that go into one output.
constexpr index_t longest_sum_of(const conv_geometry& g) {
  index_t terms = g.in_channels;
  for (const conv_axis& a : g.axes) {
    const index_t taps = ceil_div(a.kernel, a.output_stride / std::gcd(a.output_stride, a.dilation));
    terms = saturating_mul(terms, min(taps, a.in));
  }
  return terms;
}

constexpr bool sums_fit(const conv_geometry& g, index_t largest) {
  return longest_sum_of(g) <= largest / largest_product;
}

/// With one input channel there is nothing to pair, and float is both faster than integers and, up to 2^24, exact.
constexpr product integer_product(const conv_geometry& g, const machine& target) {
  return target.has_vectors() && g.in_channels == 1 && sums_fit(g, 1 << 24) ? product::real : target.integers;
}

inline namespace KILN_DETAIL_TARGET {

template <class DstElement>
KILN_DETAIL_INLINE requantization requantization_of(const quantization_arguments<DstElement>& q) {
  requantization result{{q.src.scale, q.src.zero_point}, q.weight_scales, {1, 0}};
  if constexpr (quantized_element<DstElement>) result.dst = {q.dst.scale, q.dst.zero_point};
  return result;
}

/// The argument for validate().
template <class SrcElement, class DstElement, index_t Channels>
KILN_DETAIL_INLINE argument<false> describe_quantization(const requantization& q) {
  constexpr const char* name = "quantization";
  const auto& [scales, count] = q.weight_scales;
  if (count != 1 && count != Channels) return {name, errc::size_mismatch};
  if (scales == nullptr) return {name, errc::null_pointer};
  unsigned bad = is_valid_for<SrcElement>(q.src) && is_valid_for<DstElement>(q.dst) && is_valid_scale(*scales) ? 0 : 1;
  if (count == Channels) {
    for (index_t o = 0; o < Channels; ++o) bad |= is_valid_scale(scales[o]) ? 0 : 1;
  }
  const auto begin = reinterpret_cast<std::uintptr_t>(scales);
  return {name, bad != 0 ? errc::invalid_argument : errc::ok, dynamic, {begin, begin + count * sizeof(float)}};
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln::detail
