// Deconvolution by its definition: every input is scattered through every tap, in double.
#pragma once

#include <algorithm>
#include <array>
#include <kiln/deconv.hpp>
#include <support/values.hpp>

namespace test {

inline double activated(double x, const kiln::activation& a) {
  if (a == kiln::relu) return x < 0 ? 0 : x;
  if (a == kiln::leaky_relu(a.slope)) return x < 0 ? a.slope * x : x;
  if (a == kiln::clamp(a.low, a.high)) return x < a.low ? a.low : x > a.high ? a.high : x;
  return x;
}

/// Before the activation. `bias` may be null.
inline values reference_deconv(const values& x, const values& w, const values* bias, const kiln::deconv_config& config,
                               int rank) {
  std::array<index_t, 3> stride{1, 1, 1};
  std::array<index_t, 3> dilation{1, 1, 1};
  std::array<index_t, 3> before{};
  coordinates dims{x.dims[0], config.out_channels, 1, 1, 1};
  for (int axis = 0; axis < rank; ++axis) {
    const int i = 3 - rank + axis;
    stride[i] = config.stride[axis];
    dilation[i] = config.dilation[axis];
    const index_t extent = (config.kernel[axis] - 1) * dilation[i] + 1;
    before[i] = (config.pre_padding.count > 0 ? config.pre_padding : config.padding)[axis];
    index_t total = before[i] + (config.post_padding.count > 0 ? config.post_padding : config.padding)[axis];
    if (const auto mode = config.padding_mode;
        mode == kiln::padding_mode::same_upper || mode == kiln::padding_mode::same_lower) {
      total = std::max<index_t>(extent - stride[i], 0);
      before[i] = (total + (mode == kiln::padding_mode::same_lower ? 1 : 0)) / 2;
    }
    dims[2 + i] = (x.dims[2 + i] - 1) * stride[i] + extent - total + config.output_padding[axis];
  }

  values y(dims);
  if (bias != nullptr) for_each_index(dims, [&](const coordinates& at) { y[at] = bias->data[at[1]]; });
  const index_t group_inputs = x.dims[1] / config.groups;
  for_each_index(x.dims, [&](const coordinates& in) {
    for_each_index({1, w.dims[1], w.dims[2], w.dims[3], w.dims[4]}, [&](const coordinates& k) {
      coordinates out{in[0], in[1] / group_inputs * w.dims[1] + k[1]};
      for (int i = 0; i < 3; ++i) {
        out[2 + i] = in[2 + i] * stride[i] + k[2 + i] * dilation[i] - before[i];
        if (out[2 + i] < 0 || out[2 + i] >= dims[2 + i]) return;
      }
      y[out] += x[in] * w[{in[1], k[1], k[2], k[3], k[4]}];
    });
  });
  return y;
}

}  // namespace test
