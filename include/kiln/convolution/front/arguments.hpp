// The members of forward's arguments that only some configs have: `.alpha`, `.residual` and `.quantization`.
#pragma once

#include <cstdint>
#include <kiln/convolution/problem/arithmetic.hpp>
#include <kiln/tensor/validate.hpp>
#include <span>
#include <type_traits>

namespace kiln::detail {

/// Stands for a member that the config does not call for.
struct not_taken {
  constexpr not_taken() = default;
  KILN_DETAIL_INLINE constexpr not_taken(none_t /*unused*/) {}
  template <class From>
  KILN_DETAIL_INLINE constexpr not_taken(const From& /*given*/) {
    static_assert(sizeof(From) == 0,
                  "kiln: only prelu and snake take .alpha, only a config with .residual takes one, and only 8-bit "
                  "inputs take .quantization. Prepared weights hold that and the .bias");
  }
};

template <bool Taken, class T>
using taken_if = std::conditional_t<Taken, T, not_taken>;

/// The default of such a member.
template <class Member>
KILN_DETAIL_INLINE constexpr Member left_out() {
  static_assert(
      std::is_same_v<Member, not_taken>,
      "kiln: prelu and snake need .alpha, a config with .residual needs one, and 8-bit inputs need .quantization");
  if constexpr (std::is_same_v<Member, not_taken>) return {};
  __builtin_unreachable();
}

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

inline namespace KILN_DETAIL_TARGET {

KILN_DETAIL_INLINE argument<false> input(const char* name, const not_taken& /*absent*/) { return {name}; }

template <class DstElement>
KILN_DETAIL_INLINE constexpr requantization requantization_of(const quantization_arguments<DstElement>& q) {
  requantization result{{q.src.scale, q.src.zero_point}, q.weight_scales.data, q.weight_scales.size > 1, {1, 0}};
  if constexpr (quantized_element<DstElement>) result.dst = {q.dst.scale, q.dst.zero_point};
  return result;
}

template <class SrcElement, index_t Channels, class DstElement>
KILN_DETAIL_INLINE constexpr errc quantization_fault(const quantization_arguments<DstElement>& given) {
  const requantization q = requantization_of(given);
  const auto& [scales, count] = given.weight_scales;
  if (count != 1 && count != Channels) return errc::size_mismatch;
  if (!std::is_constant_evaluated() && scales == nullptr) return errc::null_pointer;
  unsigned bad = is_valid_for<SrcElement>(q.src) && is_valid_for<DstElement>(q.dst) && is_valid_scale(*scales) ? 0 : 1;
  if (count == Channels) {
    for (index_t o = 0; o < Channels; ++o) bad |= is_valid_scale(scales[o]) ? 0 : 1;
  }
  return bad != 0 ? errc::invalid_argument : errc::ok;
}

/// The argument for validate().
template <class SrcElement, index_t Channels, class DstElement>
KILN_DETAIL_INLINE argument<false> describe_quantization(const quantization_arguments<DstElement>& given) {
  const auto begin = reinterpret_cast<std::uintptr_t>(given.weight_scales.data);
  const footprint memory{begin, begin + given.weight_scales.size * sizeof(float)};
  return {"quantization", quantization_fault<SrcElement, Channels>(given), dynamic, memory};
}

template <class SrcElement, index_t Channels>
KILN_DETAIL_INLINE argument<false> describe_quantization(const not_taken& /*absent*/) {
  return {"quantization"};
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln::detail
