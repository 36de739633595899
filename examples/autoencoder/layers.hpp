// kiln's operators as layers. Each reads the signal of the layer before it, and owns its output and its parameters.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <kiln/batch_norm.hpp>
#include <kiln/conv.hpp>
#include <kiln/deconv.hpp>
#include <kiln/elementwise.hpp>
#include <kiln/thread_pool.hpp>
#include <type_traits>
#include <vector>

#include "parameters.hpp"
#include "ranks.hpp"

namespace autoencoder {

using kiln::pass;

/// What all layers share.
struct context {
  const ranks& team;
  kiln::thread_pool threads;
  kiln::index_t batch;  ///< This rank's share. It may be 0.
  bool frozen = false;  ///< Whether batch norm uses its running statistics.
  parameters learned = {};
  std::vector<std::byte> scratch = {};  ///< Layers run one at a time, so one buffer serves them all.

  template <class Op, pass... Passes>
  void reserve_scratch() {
    scratch.resize(std::max({scratch.size(), kiln::scratch_bytes<Op, Passes>(threads.threads())...}));
  }
};

template <class Spec>
struct signal {
  explicit signal(const context& shared) : value(shared.batch), gradient(shared.batch) {}

  kiln::tensor<Spec> value;
  kiln::tensor<Spec> gradient;  ///< Of the loss, with respect to `value`.
};

template <class Op>
struct layer {
  using dst = typename Op::dst;

  layer(context& all, signal<typename Op::src>& input) : shared(all), in(input), out(all) {}

  context& shared;
  signal<typename Op::src>& in;
  signal<dst> out;
};

/// A conv or a deconv. With `Biased` false for one that batch norm follows, which would only subtract a bias again.
template <class Op, bool Biased>
class weighted_layer : public layer<Op> {
  using op = Op;
  using layer<op>::shared, layer<op>::in;

 public:
  using layer<op>::out;

  /// `terms` is how many products an output sums.
  weighted_layer(context& all, signal<typename op::src>& input, double terms)
      : layer<op>(all, input), weights_(all.learned, 0, 1 / std::sqrt(terms)) {
    shared.template reserve_scratch<op, pass::forward, pass::backward_data, pass::backward_weights>();
  }

  // The weights change at every step, so packing them beforehand would gain nothing.
  void forward() {
    kiln::check(op::forward({.src = in.value,
                             .weights = weights_.value(),
                             .bias = bias_.value(),
                             .dst = out.value,
                             .scratch = shared.scratch},
                            shared.threads));
  }

  void backward_weights() {
    kiln::check(op::backward_weights({.src = in.value,
                                      .diff_dst = out.gradient,
                                      .diff_weights = weights_.gradient(),
                                      .diff_bias = bias_.gradient(),
                                      .scratch = shared.scratch},
                                     shared.threads));
  }

  void backward() {
    backward_weights();
    kiln::check(op::backward_data(
        {.diff_dst = out.gradient, .weights = weights_.value(), .diff_src = in.gradient, .scratch = shared.scratch},
        shared.threads));
  }

 private:
  parameter<typename op::weights> weights_;
  std::conditional_t<Biased, parameter<typename op::bias>, no_parameter> bias_{shared.learned, 0};
};

template <class Src, kiln::conv_config Config, bool Biased>
struct conv_layer : weighted_layer<kiln::conv<Src, Config>, Biased> {
  conv_layer(context& all, signal<Src>& input)
      : conv_layer::weighted_layer(all, input, Src::dims[1] * std::pow(Config.kernel[0], 2)) {}
};

template <class Src, kiln::deconv_config Config, bool Biased>
struct deconv_layer : weighted_layer<kiln::deconv<Src, Config>, Biased> {
  deconv_layer(context& all, signal<Src>& input)
      : deconv_layer::weighted_layer(all, input,
                                     Src::dims[1] * std::pow(Config.kernel[0], 2) / std::pow(Config.stride[0], 2)) {}
};

inline constexpr kiln::batch_norm_config leaky{.activation = kiln::leaky_relu(0.2)};

/// Batch normalization over the batches of all ranks, and then a leaky ReLU.
template <class Src>
class norm_layer : public layer<kiln::batch_norm<Src, leaky>> {
  using op = kiln::batch_norm<Src, leaky>;
  using channel = typename op::channel;
  using layer<op>::shared, layer<op>::in;

 public:
  using layer<op>::out;

  norm_layer(context& all, signal<Src>& input) : layer<op>(all, input) {
    shared.template reserve_scratch<op, pass::forward_training, pass::forward_inference, pass::backward,
                                    pass::backward_frozen>();
    kiln::check(kiln::fill(1, running_variance_));
  }

  void forward() {
    if (shared.frozen) {
      kiln::check(op::forward_inference({.src = in.value,
                                         .mean = running_mean_,
                                         .variance = running_variance_,
                                         .scale = scale_.value(),
                                         .shift = shift_.value(),
                                         .dst = out.value,
                                         .workspace = workspace_,
                                         .scratch = shared.scratch},
                                        shared.threads));
    } else {
      kiln::check(op::forward_training({.src = in.value,
                                        .scale = scale_.value(),
                                        .shift = shift_.value(),
                                        .dst = out.value,
                                        .batch_mean = mean_,
                                        .batch_variance = variance_,
                                        .running_mean = running_mean_,
                                        .running_variance = running_variance_,
                                        .workspace = workspace_,
                                        .scratch = shared.scratch},
                                       shared.threads, shared.team.group));
    }
  }

  void backward() {
    if (shared.frozen) {
      kiln::check(op::backward_frozen({.src = in.value,
                                       .mean = running_mean_,
                                       .variance = running_variance_,
                                       .scale = scale_.value(),
                                       .workspace = workspace_,
                                       .diff_dst = out.gradient,
                                       .diff_src = in.gradient,
                                       .diff_scale = scale_.gradient(),
                                       .diff_shift = shift_.gradient(),
                                       .epsilon = 1e-5,
                                       .scratch = shared.scratch},
                                      shared.threads));
    } else {
      kiln::check(op::backward({.src = in.value,
                                .mean = mean_,
                                .variance = variance_,
                                .scale = scale_.value(),
                                .workspace = workspace_,
                                .diff_dst = out.gradient,
                                .diff_src = in.gradient,
                                .diff_scale = scale_.gradient(),
                                .diff_shift = shift_.gradient(),
                                .epsilon = 1e-5,
                                .scratch = shared.scratch},
                               shared.threads, shared.team.group));
    }
  }

 private:
  parameter<channel> scale_{shared.learned, 1};
  parameter<channel> shift_{shared.learned, 0};
  kiln::tensor<channel> mean_;
  kiln::tensor<channel> variance_;
  kiln::tensor<channel> running_mean_;
  kiln::tensor<channel> running_variance_;
  kiln::tensor<typename op::workspace> workspace_{shared.batch};
};

}  // namespace autoencoder
