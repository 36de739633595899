// kiln::integer::resize.
#pragma once

#include <array>
#include <kiln/integer/cells.hpp>

namespace kiln {
namespace integer {

/// The options of TFLite's RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR.
struct resize_config {
  bool bilinear = false;
  bool align_corners = false;
  bool half_pixel_centers = false;
};

}  // namespace integer

namespace detail::inline KILN_DETAIL_TARGET {

/// The input of each output. TFLite finds it in float, which sometimes gives another than exact arithmetic would.
template <integer::resize_config Config, index_t In, index_t Out>
inline constexpr auto nearest_inputs = [] {
  constexpr index_t corner = Config.align_corners && Out > 1 ? 1 : 0;
  constexpr float ratio = static_cast<float>(In - corner) / static_cast<float>(Out - corner);
  std::array<std::uint16_t, Out> inputs{};
  for (index_t i = 0; i < Out; ++i) {
    const float place = (static_cast<float>(i) + (Config.half_pixel_centers ? 0.5F : 0.F)) * ratio;
    const auto input =
        static_cast<index_t>(Config.align_corners ? nearest_integer(place) : static_cast<index_t>(place));
    inputs[i] = static_cast<std::uint16_t>(min(input, In - 1));
  }
  return inputs;
}();

/// The two inputs around an output, and the weight of the second in 1024ths.
struct input_pair {
  index_t first;
  index_t second;
  std::int32_t weight;
};

template <integer::resize_config Config, index_t In, index_t Out>
KILN_DETAIL_INLINE input_pair bilinear_inputs(index_t output) {
  constexpr index_t corner = Config.align_corners && Out > 1 ? 1 : 0;
  constexpr index_t ratio = (1024 * (In - corner) + (Out - corner) / 2) / (Out - corner);
  const index_t place =
      clamped<index_t>(output * ratio + (Config.half_pixel_centers ? ratio / 2 - 512 : 0), 0, 1024 * (In - 1));
  return {place >> 10, (place + 1023) >> 10, static_cast<std::int32_t>(place & 1023)};
}

}  // namespace detail::inline KILN_DETAIL_TARGET

namespace integer::inline KILN_DETAIL_TARGET {

/// Resamples two spatial axes to the sizes of dst, which has src's scale and zero point.
template <resize_config Config, detail::tensor_like Src, detail::tensor_like Dst>
status resize(const Src& src, Dst&& dst) {
  using namespace detail;
  constexpr point in = extent_of_tensor<Src>;
  constexpr point out = extent_of_tensor<Dst>;
  constexpr bool agree = spec_of<Src>::axes == 2 && spec_of<Dst>::axes == 2 && in.n == out.n && in.c == out.c;
  constexpr bool fits = min(min(in.x[1], in.x[2]), min(out.x[1], out.x[2])) >= 1 &&
                        max(max(in.x[1], in.x[2]), max(out.x[1], out.x[2])) <= 32768;
  static_assert(agree, "kiln: integer::resize's src and dst must have two spatial axes, and the same N and C");
  static_assert(fits, "kiln: integer::resize's spatial sizes must be from 1 to 32768");
  static_assert(!(Config.align_corners && Config.half_pixel_centers),
                "kiln: integer::resize takes either .align_corners or .half_pixel_centers");
  if constexpr (agree && fits && hold_int8<Src, Dst>()) {
    const auto write = [&, x = src.data(), y = dst.data()](const point& extent) KILN_DETAIL_LAMBDA_INLINE {
      for_each_cell(extent, [&](const point& at) KILN_DETAIL_LAMBDA_INLINE {
        const auto input = [&](index_t h, index_t w) KILN_DETAIL_LAMBDA_INLINE {
          return x[offset_of(strides_of_tensor<Src>, {at.n, at.c, {0, h, w}})];
        };
        std::int8_t& result = y[offset_of(strides_of_tensor<Dst>, at)];
        if constexpr (Config.bilinear) {
          const input_pair h = bilinear_inputs<Config, in.x[1], out.x[1]>(at.x[1]);
          const input_pair w = bilinear_inputs<Config, in.x[2], out.x[2]>(at.x[2]);
          const auto row = [&](index_t i) KILN_DETAIL_LAMBDA_INLINE {
            return input(i, w.first) * (1024 - w.weight) + input(i, w.second) * w.weight;
          };
          result =
              static_cast<std::int8_t>(shifted_right(row(h.first) * (1024 - h.weight) + row(h.second) * h.weight, 20));
        } else {
          result = input(nearest_inputs<Config, in.x[1], out.x[1]>[at.x[1]],
                         nearest_inputs<Config, in.x[2], out.x[2]>[at.x[2]]);
        }
      });
    };
    return write_checked(dst, write, input("src", src), output("dst", dst));
  }
  return {};
}

}  // namespace integer::inline KILN_DETAIL_TARGET
}  // namespace kiln
