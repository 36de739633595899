// Integer-only layers, as algorithms see them.
//
// The plan for packed weights also serves conv_job::prepared, whose kernel rescales in fixed point. Its weights are a
// *prepared* layer: 32-bit words that start with a header, and go on as the algorithm likes.
#pragma once

#include <cstdint>
#include <kiln/convolution/problem/algorithm.hpp>
#include <kiln/core/fixed_point.hpp>
#include <kiln/tensor/optional.hpp>
#include <span>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Words lie among packed weights, which may be floats. They are never read as such, which could change their bits.
template <class T>
KILN_DETAIL_INLINE constexpr void put_word(T* to, std::int32_t word) {
  if (std::is_constant_evaluated()) {
    *to = __builtin_bit_cast(T, word);
  } else {
    __builtin_memcpy(to, &word, sizeof word);
  }
}

template <class T>
KILN_DETAIL_INLINE std::int32_t word_at(const T* from) {
  std::int32_t word = 0;
  __builtin_memcpy(&word, from, sizeof word);
  return word;
}

/// The header: what all output channels share.
struct integer_constants {
  /// Vectors of weights that follow it stay aligned.
  static constexpr index_t words = native_lanes<float> > 4 ? 16 : 8;

  std::int32_t src_zero_point;
  std::int32_t dst_zero_point;
  step_range range;
  rounding mode;

  template <class T>
  constexpr void write(T* to) const {
    const std::int32_t all[words]{mark,      src_zero_point, dst_zero_point,
                                  range.low, range.high,     static_cast<std::int32_t>(mode)};
    for (index_t i = 0; i < words; ++i) put_word(to + i, all[i]);
  }

  template <class T>
  KILN_DETAIL_INLINE static integer_constants read(const T* from) {
    return {word_at(from + 1),
            word_at(from + 2),
            {word_at(from + 3), word_at(from + 4)},
            static_cast<rounding>(word_at(from + 5))};
  }

  /// Whether write() has been here.
  template <class T>
  KILN_DETAIL_INLINE static bool is_at(const T* from) {
    return word_at(from) == mark;
  }

 private:
  static constexpr std::int32_t mark = 0x6b696c6e;
};

/// Any contiguous range of std::int32_t or of float, or none.
struct bias_range {
  enum kinds { absent, whole, real };

  KILN_DETAIL_INLINE constexpr bias_range(none_t /*unused*/) {}

  template <class From>
  requires std::is_convertible_v<const From&, std::span<const std::int32_t>> KILN_DETAIL_INLINE constexpr bias_range(
      const From& from)
      : kind(whole), wholes(std::data(from)), size(static_cast<index_t>(std::size(from))) {}

  template <class From>
  requires std::is_convertible_v<const From&, std::span<const float>> KILN_DETAIL_INLINE constexpr bias_range(
      const From& from)
      : kind(real), reals(std::data(from)), size(static_cast<index_t>(std::size(from))) {}

  kinds kind = absent;
  const std::int32_t* wholes = nullptr;
  const float* reals = nullptr;
  index_t size = 0;
};

/// The arguments of prepare(), less the weights.
struct integer_parameters {
  integer_constants constants;
  requantization scales;
  bias_range given_bias;

  /// What 1 in a sum stands for.
  [[nodiscard]] constexpr double unit(index_t channel) const {
    return static_cast<double>(scales.src.scale) * scales.weight_scales[scales.per_channel ? channel : 0];
  }
  [[nodiscard]] constexpr multiplier scale(index_t channel) const {
    return multiplier_of(exact_quotient<double>(unit(channel), scales.dst.scale));
  }
  [[nodiscard]] constexpr double real_bias_in_units(index_t channel) const {
    return exact_quotient<double>(given_bias.reals[channel], unit(channel));
  }
  [[nodiscard]] constexpr std::int32_t bias(index_t channel) const {
    if (given_bias.kind == bias_range::real)
      return static_cast<std::int32_t>(nearest_integer(real_bias_in_units(channel)));
    return given_bias.kind == bias_range::whole ? given_bias.wholes[channel] : 0;
  }
};

/// What the kernel of conv_job::prepared is instantiated for. The header's range stands for the activation.
template <auto Plan>
struct integer_only_layer : planned_layer<Plan> {
  static constexpr bool integer_only = true;
  static constexpr post_ops post{};
};

template <auto Plan, conv_job Job>
using layer_for = std::conditional_t<Job == conv_job::prepared, integer_only_layer<Plan>, planned_layer<Plan>>;

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
