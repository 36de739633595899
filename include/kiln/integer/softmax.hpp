// kiln::integer::softmax, by a table of exponentials that the compiler fills.
#pragma once

#include <kiln/integer/cells.hpp>
#include <kiln/integer/exponential.hpp>

namespace kiln {
namespace integer {

struct softmax_config {
  float scale = 0;  ///< Of src. Required.
  float beta = 1;   ///< Multiplies src.
  int axis = 1;     ///< An index into dims, other than 0.
};

}  // namespace integer

namespace detail::inline KILN_DETAIL_TARGET {

/// In Q0, by how far an input is below the largest. It ends with a zero, which stands for all further ones.
template <integer::softmax_config Config>
inline constexpr auto softmax_table = [] {
  constexpr double real = static_cast<double>(Config.beta) * Config.scale * (1 << 26);
  constexpr multiplier to_q5 = multiplier_of(real < INT32_MAX ? real : INT32_MAX);
  std::array<std::int32_t, min(fixed_radius(5, to_q5.shift), 255) + 2> table{};
  for (std::size_t i = 0; i + 1 < table.size(); ++i)
    table[i] = fixed_exponential(scaled(-static_cast<int>(i), to_q5), 5);
  return table;
}();

/// `from(i)` and `to(i)` are the elements of one row.
template <integer::softmax_config Config, index_t Length, class From, class To>
KILN_DETAIL_INLINE void softmax_row(From from, To to) {
  constexpr auto& table = softmax_table<Config>;
  index_t largest = -128;
  for (index_t i = 0; i < Length; ++i) largest = max(largest, from(i));
  const auto exponential = [&](index_t i)
                               KILN_DETAIL_LAMBDA_INLINE { return table[min(largest - from(i), table.size() - 1)]; };

  // In Q12. From 512 on, every share rounds to 0.
  constexpr std::uint32_t too_large = 1 << 28;
  std::uint32_t sum = 0;
  for (index_t i = 0; i < Length && sum < too_large; ++i) sum += shifted_right(exponential(i), 12);
  const int zeros = __builtin_clz(sum);
  const std::int32_t reciprocal =
      sum < too_large ? fixed_reciprocal(static_cast<std::int32_t>(sum << zeros) & INT32_MAX) : 0;
  for (index_t i = 0; i < Length; ++i) {
    const std::int32_t share = shifted_right(high_product(reciprocal, exponential(i)), min(35 - zeros, 31));
    to(i) = static_cast<std::int8_t>(min(share, 255) - 128);
  }
}

/// The entry of a point for one of a spec's dims, other than N.
template <int Axes, int Axis>
KILN_DETAIL_INLINE constexpr point with_entry(point p, index_t value) {
  if constexpr (Axis == 1) {
    p.c = value;
  } else {
    p.x[Axis + 1 - Axes] = value;
  }
  return p;
}

}  // namespace detail::inline KILN_DETAIL_TARGET

namespace integer::inline KILN_DETAIL_TARGET {

/// exp(beta src) over its sum along an axis. dst has the scale 1/256 and the zero point -128, and may be src itself.
template <softmax_config Config, detail::tensor_like Src, detail::tensor_like Dst>
status softmax(const Src& src, Dst&& dst) {
  using namespace detail;
  constexpr int rank = spec_of<Src>::axes;
  constexpr bool agree = dims_agree<spec_of<Src>, spec_of<Dst>>();
  constexpr bool has_axis = Config.axis >= 1 && Config.axis < rank + 2;
  constexpr bool has_scale = is_valid_scale(Config.scale) && is_valid_scale(Config.beta) &&
                             static_cast<double>(Config.beta) * Config.scale > 0x1p-26;
  static_assert(agree, "kiln: integer::softmax's src and dst must have the same dims");
  static_assert(has_axis, "kiln: integer::softmax's .axis must be the channels' or a spatial one");
  static_assert(has_scale, "kiln: integer::softmax needs a finite .scale and .beta whose product is above 2^-26");
  if constexpr (agree && has_axis && has_scale && hold_int8<Src, Dst>()) {
    constexpr index_t length = spec_of<Src>::dims[Config.axis];
    const auto write = [x = src.data(), y = dst.data()](const point& extent) KILN_DETAIL_LAMBDA_INLINE {
      for_each_cell(
          with_entry<rank, Config.axis>(extent, min(length, 1)), [&](const point& at) KILN_DETAIL_LAMBDA_INLINE {
            const auto along = [&](const strides& s, index_t i) KILN_DETAIL_LAMBDA_INLINE {
              return offset_of(s, with_entry<rank, Config.axis>(at, i));
            };
            softmax_row<Config, length>(
                [&](index_t i) KILN_DETAIL_LAMBDA_INLINE { return x[along(strides_of_tensor<Src>, i)]; },
                [&](index_t i)
                    KILN_DETAIL_LAMBDA_INLINE -> std::int8_t& { return y[along(strides_of_tensor<Dst>, i)]; });
          });
    };
    return write_checked(dst, write, output("dst", dst), input_or_same<Dst>("src", src));
  }
  return {};
}

}  // namespace integer::inline KILN_DETAIL_TARGET
}  // namespace kiln
