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

/// Which input, weight and output every product joins.
class connections {
 public:
  connections(const coordinates& src, const coordinates& weights, const kiln::deconv_config& config, int rank)
      : src_(src), weights_(weights), groups_(config.groups), dims_{src[0], config.out_channels, 1, 1, 1} {
    for (int axis = 0; axis < rank; ++axis) {
      const int i = 3 - rank + axis;
      stride_[i] = config.stride[axis];
      dilation_[i] = config.dilation[axis];
      const index_t extent = (config.kernel[axis] - 1) * dilation_[i] + 1;
      before_[i] = (config.pre_padding.count > 0 ? config.pre_padding : config.padding)[axis];
      index_t total = before_[i] + (config.post_padding.count > 0 ? config.post_padding : config.padding)[axis];
      if (const auto mode = config.padding_mode;
          mode == kiln::padding_mode::same_upper || mode == kiln::padding_mode::same_lower) {
        total = std::max<index_t>(extent - stride_[i], 0);
        before_[i] = (total + (mode == kiln::padding_mode::same_lower ? 1 : 0)) / 2;
      }
      dims_[2 + i] = (src[2 + i] - 1) * stride_[i] + extent - total + config.output_padding[axis];
    }
  }

  template <class F>
  void for_each(F body) const {
    const index_t group_inputs = src_[1] / groups_;
    for_each_index(src_, [&](const coordinates& in) {
      for_each_index({1, weights_[1], weights_[2], weights_[3], weights_[4]}, [&](const coordinates& k) {
        coordinates out{in[0], in[1] / group_inputs * weights_[1] + k[1]};
        for (int i = 0; i < 3; ++i) {
          out[2 + i] = in[2 + i] * stride_[i] + k[2 + i] * dilation_[i] - before_[i];
          if (out[2 + i] < 0 || out[2 + i] >= dims_[2 + i]) return;
        }
        body(in, coordinates{in[1], k[1], k[2], k[3], k[4]}, out);
      });
    });
  }

  [[nodiscard]] const coordinates& dst_dims() const { return dims_; }

 private:
  coordinates src_;
  coordinates weights_;
  index_t groups_;
  coordinates dims_;
  std::array<index_t, 3> stride_{1, 1, 1};
  std::array<index_t, 3> dilation_{1, 1, 1};
  std::array<index_t, 3> before_{};
};

/// Before the activation. `bias` may be null.
inline values reference_deconv(const values& x, const values& w, const values* bias, const kiln::deconv_config& config,
                               int rank) {
  const connections all(x.dims, w.dims, config, rank);
  values y(all.dst_dims());
  if (bias != nullptr) for_each_index(y.dims, [&](const coordinates& at) { y[at] = bias->data[at[1]]; });
  all.for_each([&](const coordinates& in, const coordinates& k, const coordinates& out) { y[out] += x[in] * w[k]; });
  return y;
}

struct gradients {
  values src;
  values weights;
  values bias;
};

inline gradients reference_gradients(const values& x, const values& w, const values& dy,
                                     const kiln::deconv_config& config, int rank) {
  gradients result{values(x.dims), values(w.dims), values({1, dy.dims[1], 1, 1, 1})};
  for_each_index(dy.dims, [&](const coordinates& at) { result.bias.data[at[1]] += dy[at]; });
  connections(x.dims, w.dims, config, rank)
      .for_each([&](const coordinates& in, const coordinates& k, const coordinates& out) {
        result.src[in] += dy[out] * w[k];
        result.weights[k] += dy[out] * x[in];
      });
  return result;
}

}  // namespace test
