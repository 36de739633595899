// Both operators by their definitions, in double: a deconvolution scatters every input through every tap, and a
// convolution gathers every output.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <kiln/conv.hpp>
#include <kiln/deconv.hpp>
#include <stdexcept>
#include <support/values.hpp>

namespace test {

inline double activated(double x, const kiln::activation& a, double alpha = 0) {
  if (a == kiln::activation{}) return x;
  if (a == kiln::relu) return x < 0 ? 0 : x;
  if (a == kiln::leaky_relu(a.slope)) return x < 0 ? a.slope * x : x;
  if (a == kiln::clamp(a.low, a.high)) return x < a.low ? a.low : x > a.high ? a.high : x;
  if (a == kiln::prelu) return x < 0 ? alpha * x : x;
  if (a == kiln::elu()) return x < 0 ? std::expm1(x) : x;
  if (a == kiln::sigmoid) return 1 / (1 + std::exp(-x));
  if (a == kiln::snake) return x + std::pow(std::sin(alpha * x), 2) / (alpha + 1e-9);
  throw std::logic_error("the reference lacks this activation");
}

template <class Config>
constexpr bool is_transposed = requires(Config c) {
  c.output_padding;
};

/// Which input, weight and output every product joins.
class connections {
 public:
  template <class Config>
  connections(const coordinates& src, const coordinates& weights, const Config& config, int rank)
      : transposed_(is_transposed<Config>),
        src_(src),
        weights_(weights),
        groups_(config.groups),
        dims_{src[0], config.out_channels, 1, 1, 1} {
    for (int axis = 0; axis < rank; ++axis) {
      const int i = 3 - rank + axis;
      stride_[i] = config.stride[axis];
      dilation_[i] = config.dilation[axis];
      const index_t extent = (config.kernel[axis] - 1) * dilation_[i] + 1;
      before_[i] = (config.pre_padding.count > 0 ? config.pre_padding : config.padding)[axis];
      index_t total = before_[i] + (config.post_padding.count > 0 ? config.post_padding : config.padding)[axis];
      if (const auto mode = config.padding_mode;
          mode == kiln::padding_mode::same_upper || mode == kiln::padding_mode::same_lower) {
        const index_t rest = transposed_ ? 0 : src[2 + i] % stride_[i];
        total = std::max<index_t>(extent - (rest == 0 ? stride_[i] : rest), 0);
        before_[i] = (total + (mode == kiln::padding_mode::same_lower ? 1 : 0)) / 2;
      }
      if constexpr (is_transposed<Config>) {
        dims_[2 + i] = (src[2 + i] - 1) * stride_[i] + extent - total + config.output_padding[axis];
      } else {
        const bool up = config.padding_mode == kiln::padding_mode::explicit_round_up ||
                        config.padding_mode == kiln::padding_mode::caffe_round_up;
        const double steps = static_cast<double>(src[2 + i] + total - extent) / static_cast<double>(stride_[i]);
        dims_[2 + i] = 1 + static_cast<index_t>(up ? std::ceil(steps) : std::floor(steps));
        if (up && (dims_[2 + i] - 1) * stride_[i] >= src[2 + i] + before_[i]) --dims_[2 + i];
      }
    }
  }

  template <class F>
  void for_each(F body) const {
    // A window belongs to each input of a deconvolution, and to each output of a convolution.
    const coordinates& owners = transposed_ ? src_ : dims_;
    const coordinates& cells = transposed_ ? dims_ : src_;
    for_each_index(owners, [&](const coordinates& owner) {
      for_each_index({1, weights_[1], weights_[2], weights_[3], weights_[4]}, [&](const coordinates& k) {
        coordinates cell{owner[0], owner[1] / (owners[1] / groups_) * weights_[1] + k[1]};
        for (int i = 0; i < 3; ++i) {
          cell[2 + i] = owner[2 + i] * stride_[i] + k[2 + i] * dilation_[i] - before_[i];
          if (cell[2 + i] < 0 || cell[2 + i] >= cells[2 + i]) return;
        }
        body(transposed_ ? owner : cell, coordinates{owner[1], k[1], k[2], k[3], k[4]}, transposed_ ? cell : owner);
      });
    });
  }

  [[nodiscard]] const coordinates& dst_dims() const { return dims_; }

 private:
  bool transposed_;
  coordinates src_;
  coordinates weights_;
  index_t groups_;
  coordinates dims_;
  std::array<index_t, 3> stride_{1, 1, 1};
  std::array<index_t, 3> dilation_{1, 1, 1};
  std::array<index_t, 3> before_{};
};

/// Before the activation. `bias` may be null.
template <class Config>
values reference_forward(const values& x, const values& w, const values* bias, const Config& config, int rank) {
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

template <class Config>
gradients reference_gradients(const values& x, const values& w, const values& dy, const Config& config, int rank) {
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
