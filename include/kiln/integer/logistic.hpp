// kiln::integer::logistic, by a table that the compiler fills.
#pragma once

#include <kiln/integer/cells.hpp>
#include <kiln/integer/exponential.hpp>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET {

/// By the input's byte.
template <affine Map>
inline constexpr std::array<std::int8_t, 256> logistic_table = [] {
  const multiplier to_q4 = multiplier_of(static_cast<double>(Map.scale) * (1 << 27));
  const std::int32_t radius = fixed_radius(4, to_q4.shift);
  const auto in_q0 = [&](std::int32_t steps) {
    if (steps <= -radius) return 0;
    if (steps >= radius) return INT32_MAX;
    const std::int32_t x = scaled(steps, to_q4);
    const std::int32_t upper = fixed_reciprocal(fixed_exponential(x > 0 ? -x : x, 4));
    return x == 0 ? 1 << 30 : x > 0 ? upper : INT32_MAX - upper;
  };
  std::array<std::int8_t, 256> table{};
  for (int q = -128; q < 128; ++q) {
    const std::int32_t value = clamped<std::int32_t>(shifted_right(in_q0(q - Map.zero_point), 23), 0, 255);
    table[static_cast<std::uint8_t>(q)] = static_cast<std::int8_t>(value - 128);
  }
  return table;
}();

}  // namespace detail::inline KILN_DETAIL_TARGET

namespace integer::inline KILN_DETAIL_TARGET {

/// 1 / (1 + exp(-src)). `Map` is src's, and dst has the scale 1/256 and the zero point -128. They may be one tensor.
template <affine Map, detail::tensor_like Src, detail::tensor_like Dst>
status logistic(const Src& src, Dst&& dst) {
  using namespace detail;
  constexpr bool agree = dims_agree<spec_of<Src>, spec_of<Dst>>();
  static_assert(agree, "kiln: integer::logistic's src and dst must have the same dims");
  if constexpr (agree && hold_int8<Src, Dst>() && are_int8_maps<Map>()) {
    const auto write = [&, x = src.data(), y = dst.data()](const point& extent) KILN_DETAIL_LAMBDA_INLINE {
      const auto one = [&](index_t from, index_t to) KILN_DETAIL_LAMBDA_INLINE {
        y[to] = logistic_table<Map>[static_cast<std::uint8_t>(x[from])];
      };
      if constexpr (are_one_run<Dst, Src>) {
        for (index_t i = 0, count = dst.size(); i < count; ++i) one(i, i);
      } else {
        for_each_cell(extent, [&](const point& at) KILN_DETAIL_LAMBDA_INLINE {
          one(offset_of(strides_of_tensor<Src>, at), offset_of(strides_of_tensor<Dst>, at));
        });
      }
    };
    return write_checked(dst, write, output("dst", dst), input_or_same<Dst>("src", src));
  }
  return {};
}

}  // namespace integer::inline KILN_DETAIL_TARGET
}  // namespace kiln
