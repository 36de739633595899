// Where each output of a resize lies in the input.
//
// All of ONNX's modes are a line, (step * x + start) / unit, in integers. So a position that is exactly halfway is seen
// as such, on every machine and in every rounding mode.
#pragma once

#include <array>
#include <cstdint>
#include <kiln/core/integer.hpp>
#include <numeric>

namespace kiln {

enum class resize_mode { nearest, linear };
enum class resize_coordinates { half_pixel, half_pixel_symmetric, pytorch_half_pixel, align_corners, asymmetric };
enum class resize_rounding { round_prefer_floor, round_prefer_ceil, floor, ceil };

/// The names and defaults are those of ONNX's Resize.
struct resize_config {
  resize_mode mode = resize_mode::nearest;
  resize_coordinates coordinates = resize_coordinates::half_pixel;
  resize_rounding rounding = resize_rounding::round_prefer_floor;  ///< For `nearest`.
  std::array<double, 3> scales{};  ///< One for each spatial axis. Left out, they are dst's sizes over src's.
};

namespace detail::inline KILN_DETAIL_TARGET::traversal {

struct fraction {
  std::int64_t above;
  std::int64_t below;
};

/// The first convergent of a continued fraction that is the same float as `scale`. So 0.6F means 3/5, and not a little
/// more.
constexpr fraction fraction_of(double scale) {
  fraction older{0, 1};
  fraction last{1, 0};
  for (double rest = scale;;) {
    const auto whole = static_cast<std::int64_t>(rest);
    const fraction next{whole * last.above + older.above, whole * last.below + older.below};
    if (static_cast<float>(static_cast<double>(next.above) / static_cast<double>(next.below)) ==
        static_cast<float>(scale))
      return next;
    older = last;
    last = next;
    rest = 1 / (rest - static_cast<double>(whole));
  }
}

/// The two inputs of an output, and the second's weight. An input of no weight is never named, as it might be NaN.
template <class Real>
struct taps {
  index_t first;
  index_t second;
  Real weight;
};

struct resize_axis {
  std::int64_t step = 1;
  std::int64_t start = 0;
  std::int64_t unit = 1;
  index_t inputs = 1;
  bool linear = false;

  /// As if the input had no ends.
  template <class Real>
  [[nodiscard]] KILN_DETAIL_INLINE constexpr taps<Real> unbounded(index_t x) const {
    const std::int64_t position = step * x + start;
    const std::int64_t part = (position % unit + unit) % unit;
    const auto first = static_cast<index_t>((position - part) / unit);
    if (!linear || part == 0) return {first, first, Real{0.5}};
    return {first, first + 1, static_cast<Real>(static_cast<double>(part) * (1 / static_cast<double>(unit)))};
  }

  template <class Real>
  [[nodiscard]] KILN_DETAIL_INLINE constexpr taps<Real> at(index_t x) const {
    const taps<Real> t = unbounded<Real>(x);
    if (t.first < 0) return {0, 0, Real{0.5}};
    return t.second < inputs ? t : taps<Real>{inputs - 1, inputs - 1, Real{0.5}};
  }

  /// How many outputs there are for each input, if that is a whole number, and otherwise 0.
  [[nodiscard]] constexpr index_t factor() const {
    return step > 0 && unit % step == 0 ? static_cast<index_t>(unit / step) : 0;
  }
};

/// `scale` is 0 if it was left out.
constexpr resize_axis resize_axis_for(const resize_config& config, index_t inputs, index_t outputs, double scale) {
  using enum resize_coordinates;
  const auto [p, q] = scale == 0 ? fraction{outputs, inputs} : fraction_of(scale);
  resize_axis a{2 * q, q - p, 2 * p, inputs, config.mode == resize_mode::linear && inputs > 1};
  if (config.coordinates == half_pixel_symmetric) a.start += inputs * p - outputs * q;
  if (config.coordinates == asymmetric) a.start = 0;
  if (config.coordinates == align_corners) a = {inputs - 1, 0, max(outputs - 1, 1), inputs, a.linear};
  if (config.coordinates == pytorch_half_pixel && outputs == 1) a.start = 0;

  if (config.mode == resize_mode::nearest) {
    // Each rounding becomes a rounding down.
    const bool half =
        config.rounding == resize_rounding::round_prefer_floor || config.rounding == resize_rounding::round_prefer_ceil;
    const std::int64_t nudge = config.rounding == resize_rounding::ceil ? 2 * a.unit - 1
                               : !half                                  ? 0
                                       : a.unit - (config.rounding == resize_rounding::round_prefer_floor ? 1 : 0);
    a = {2 * a.step, 2 * a.start + nudge, 2 * a.unit, inputs, false};
  }
  if (a.step % a.unit == 0 && a.start % a.unit == 0) a.linear = false;  // Every output lies on an input.
  return a;
}

}  // namespace detail::inline KILN_DETAIL_TARGET::traversal
}  // namespace kiln
