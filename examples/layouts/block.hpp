// A decoder block written once for any layout: deconvolution, batch norm with ReLU, and max pooling.
#pragma once

#include <kiln/kiln.hpp>
#include <utility>

template <class Layout>
class block {
 public:
  using src = kiln::spec<float, Layout, 1, 16, 4, 8, 8>;
  using up = kiln::deconv<src, kiln::deconv_config{.out_channels = 32, .kernel = 2, .stride = 2}>;
  using norm = kiln::batch_norm<typename up::dst, kiln::batch_norm_config{.activation = kiln::relu}>;
  using pool = kiln::max_pool<typename norm::dst, kiln::pool_config{.kernel = {1, 2, 2}}>;
  using dst = typename pool::dst;

  // The parameters have the same types in every layout.
  using weights = kiln::tensor<typename up::weights>;
  using channel = kiln::tensor<typename norm::channel>;

  block(const weights& w, channel mean, channel variance) : mean_(std::move(mean)), variance_(std::move(variance)) {
    kiln::check(up::pack(w, packed_));
  }

  void operator()(kiln::const_view<src> x, kiln::view<dst> y) {
    kiln::check(up::forward({.src = x, .weights = packed_, .dst = between_}));
    kiln::check(norm::forward_inference({.src = between_, .mean = mean_, .variance = variance_, .dst = between_}));
    kiln::check(pool::forward({.src = between_, .dst = y}));
  }

 private:
  kiln::tensor<typename up::packed> packed_;
  channel mean_, variance_;
  kiln::tensor<typename up::dst> between_;
};
