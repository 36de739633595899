// kiln::integer::mean.
#pragma once

#include <bit>
#include <kiln/integer/cells.hpp>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET {

/// m / count, rounded down as TFLite does it.
constexpr multiplier divided(multiplier m, index_t count) {
  const auto bits = static_cast<int>(min(std::bit_width(static_cast<std::size_t>(count)) - 1, 31 + m.shift));
  return {static_cast<std::int32_t>((std::int64_t{m.mantissa} << bits) / count), m.shift - bits};
}

/// The box that one output of a reduction stands for.
constexpr point reduced_box(const point& src, const point& dst) {
  const auto along = [](index_t from, index_t to) { return to == from ? 1 : from; };
  return {along(src.n, dst.n),
          along(src.c, dst.c),
          {along(src.x[0], dst.x[0]), along(src.x[1], dst.x[1]), along(src.x[2], dst.x[2])}};
}

}  // namespace detail::inline KILN_DETAIL_TARGET

namespace integer::inline KILN_DETAIL_TARGET {

/// The mean over each axis on which dst has size 1. dst may also have no spatial axes.
template <affine SrcMap, affine DstMap, detail::tensor_like Src, detail::tensor_like Dst>
status mean(const Src& src, Dst&& dst) {
  using namespace detail;
  constexpr point box = reduced_box(extent_of_tensor<Src>, extent_of_tensor<Dst>);
  constexpr index_t count = box.n * box.c * box.x[0] * box.x[1] * box.x[2];
  constexpr bool agree = spreads_over<Dst, Src>() && box.n != dynamic;
  constexpr bool fits = count >= 1 && count <= 1 << 23;
  static_assert(agree, "kiln: each size of integer::mean's dst must be 1 or src's, and a dynamic N must stay");
  static_assert(fits || !agree, "kiln: integer::mean takes from 1 to 2^23 elements into each output");
  if constexpr (agree && fits && hold_int8<Src, Dst>() && are_int8_maps<SrcMap, DstMap>()) {
    constexpr multiplier scale = divided(multiplier_of(static_cast<double>(SrcMap.scale) / DstMap.scale), count);
    constexpr step_range range = step_range_of<std::int8_t>({}, DstMap);
    const auto write = [&, x = src.data(), y = dst.data()](const point& extent) KILN_DETAIL_LAMBDA_INLINE {
      for_each_cell(extent, [&](const point& at) KILN_DETAIL_LAMBDA_INLINE {
        // On each axis, either `at` or the step is 0, so their offsets add up.
        const std::int8_t* const first = x + offset_of(strides_of_tensor<Src>, at);
        std::int32_t sum = -SrcMap.zero_point * static_cast<std::int32_t>(count);
        for_each_cell(box, [&](const point& step) KILN_DETAIL_LAMBDA_INLINE {
          sum += first[offset_of(strides_of_tensor<Src>, step) - strides_of_tensor<Src>.origin];
        });
        const std::int32_t steps = clamped(scaled(sum, scale), range.low, range.high);
        y[offset_of(strides_of_tensor<Dst>, at)] = static_cast<std::int8_t>(steps + DstMap.zero_point);
      });
    };
    return write_checked(dst, write, input("src", src), output("dst", dst));
  }
  return {};
}

}  // namespace integer::inline KILN_DETAIL_TARGET
}  // namespace kiln
