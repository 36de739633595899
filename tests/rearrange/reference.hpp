// Pad, resize and pixel shuffle by their definitions, one element at a time.
#pragma once

#include <cmath>
#include <kiln/rearrange.hpp>
#include <support/values.hpp>

namespace test {

inline values padded(const values& x, const coordinates& dims, const coordinates& before, kiln::pad_mode mode,
                     double value) {
  values y(dims, value);
  for_each_index(dims, [&](const coordinates& at) {
    coordinates from = at;
    for (std::size_t i = 2; i < 5; ++i) {
      const index_t last = x.dims[i] - 1;
      for (from[i] -= before[i]; from[i] < 0 || from[i] > last;) {
        if (mode == kiln::pad_mode::constant) return;
        if (mode == kiln::pad_mode::edge || last == 0) {
          from[i] = std::clamp<index_t>(from[i], 0, last);
        } else if (mode == kiln::pad_mode::reflect) {
          from[i] = from[i] < 0 ? -from[i] : 2 * last - from[i];
        } else {
          from[i] += from[i] < 0 ? x.dims[i] : -x.dims[i];
        }
      }
    }
    y[at] = x[from];
  });
  return y;
}

/// ONNX's formulas. The position is snapped to a fine grid, so that a tie that rounding missed counts as one.
inline double source_position(const kiln::resize_config& config, double x, double in, double out, double scale) {
  using enum kiln::resize_coordinates;
  double position = (x + 0.5) / scale - 0.5;
  if (config.coordinates == half_pixel_symmetric) position += in / 2 * (1 - out / (scale * in));
  if (config.coordinates == pytorch_half_pixel && out == 1) position = 0;
  if (config.coordinates == align_corners) position = out == 1 ? 0 : x * (in - 1) / (out - 1);
  if (config.coordinates == asymmetric) position = x / scale;
  if (std::abs(2 * position - std::round(2 * position)) < 1e-9) position = std::round(2 * position) / 2;
  if (config.mode == kiln::resize_mode::nearest) {
    const double rounded[] = {std::ceil(position - 0.5), std::floor(position + 0.5), std::floor(position),
                              std::ceil(position)};
    position = rounded[static_cast<int>(config.rounding)];
  }
  return std::clamp(position, 0.0, in - 1);
}

inline values resized(values x, const coordinates& dims, int axes, const kiln::resize_config& config) {
  for (int i = 5 - axes; i < 5; ++i) {
    coordinates next = x.dims;
    next[i] = dims[i];
    values y(next);
    const auto in = static_cast<double>(x.dims[i]);
    const auto out = static_cast<double>(dims[i]);
    const double given = config.scales[i - (5 - axes)];
    for_each_index(next, [&](const coordinates& at) {
      const double position =
          source_position(config, static_cast<double>(at[i]), in, out, given == 0 ? out / in : given);
      const double weight = position - std::floor(position);
      coordinates from = at;
      from[i] = static_cast<index_t>(position);
      y[at] = x[from];
      ++from[i];
      if (weight > 0) y[at] = y[at] * (1 - weight) + x[from] * weight;
    });
    x = y;
  }
  return x;
}

inline values shuffled(const values& x, const coordinates& dims, int axes, index_t factor, kiln::shuffle_order order) {
  values y(dims);
  for_each_index(dims, [&](const coordinates& at) {
    coordinates from = at;
    index_t place = 0;
    for (int i = 5 - axes; i < 5; ++i) {
      place = place * factor + at[i] % factor;
      from[i] /= factor;
    }
    from[1] = order == kiln::shuffle_order::crd ? at[1] * (x.dims[1] / dims[1]) + place : place * dims[1] + at[1];
    y[at] = x[from];
  });
  return y;
}

}  // namespace test
