// Uses most of kiln's interface, so that check_units.py sees what such a unit has in common with another.
#include <array>
#include <cstdint>
#include <kiln/kiln.hpp>
#include <kiln/thread_pool.hpp>
#include <span>

namespace {

using src = kiln::spec<float, kiln::channels_last, kiln::dynamic, 3, 6>;
constexpr kiln::deconv_config config{.out_channels = 2, .kernel = 3, .stride = 2};

void deconvolve(kiln::const_view<src> x, std::span<std::byte> scratch, kiln::thread_pool& pool) {
  using op = kiln::deconv<src, config>;
  kiln::tensor<op::dst> y(x.batch());
  kiln::tensor<src> dx(x.batch());
  kiln::static_tensor<op::weights> w;
  std::array<float, 2> bias{};
  kiln::check(op::forward({.src = x, .weights = w, .bias = bias, .dst = y, .scratch = scratch}, pool));
  kiln::check(op::backward_data({.diff_dst = y, .weights = w, .diff_src = dx}));
  kiln::check(op::backward_weights({.src = x, .diff_dst = y, .diff_weights = w, .diff_bias = bias}));
  kiln::tensor<op::weights> folded;
  kiln::tensor<op::bias> folded_bias;
  kiln::check(op::fold_batch_norm(
      {.weights = w, .mean = bias, .variance = bias, .folded_weights = folded, .folded_bias = folded_bias}));
}

void stream_bytes(float* data) {
  using chunk = kiln::spec<std::uint8_t, kiln::channels_last, 1, 3, 2>;
  using stream = kiln::deconv_stream<chunk, config>;
  const kiln::affine q{.scale = data[0], .zero_point = 1};
  const std::array<float, 1> scales{1};
  kiln::tensor<chunk> x;
  kiln::tensor<stream::weights> w;
  kiln::tensor<stream::dst> y;
  kiln::check(kiln::quantize(kiln::const_view<chunk::with_element<float>>(data), x, q));
  stream s;
  kiln::check(
      s.push({.src = x, .weights = w, .dst = y, .quantization = {.src = q, .weight_scales = scales, .dst = q}}));
}

void normalize_and_pool(kiln::view<src> x) {
  using half = src::with_element<kiln::float16>::with_layout<kiln::blocked<8>>;
  using norm = kiln::batch_norm<src, kiln::batch_norm_config{.activation = kiln::relu}>;
  using pool = kiln::max_pool<half, kiln::pool_config{.kernel = 2}>;
  kiln::tensor<norm::channel> mean, variance;
  kiln::tensor<norm::workspace> workspace(x.batch());
  kiln::tensor<half> h(x.batch());
  kiln::tensor<pool::dst> y(x.batch());
  kiln::tensor<src> z(x.batch());
  kiln::check(norm::forward_training(
      {.src = x, .dst = z, .batch_mean = mean, .batch_variance = variance, .workspace = workspace}));
  kiln::check(norm::backward({.src = x,
                              .mean = mean,
                              .variance = variance,
                              .scale = kiln::none,
                              .workspace = workspace,
                              .diff_dst = z,
                              .diff_src = z,
                              .epsilon = 1e-5}));
  kiln::check(kiln::reorder(z, h));
  kiln::check(pool::forward({.src = h, .dst = y}));
}

void convolve_and_finish(kiln::view<src> x) {
  using op = kiln::conv<src, kiln::conv_config{.out_channels = 3,
                                               .kernel = 3,
                                               .padding = 1,
                                               .activation = kiln::gelu,
                                               .algorithm = kiln::algorithm::winograd}>;
  using filter = kiln::conv<kiln::spec<float, kiln::channels_last, 1, 1, 512>,
                            kiln::conv_config{.out_channels = 1, .kernel = 64, .stride = 8}>;
  kiln::tensor<op::weights> w;
  kiln::tensor<op::dst> y(x.batch());
  kiln::tensor<filter::src> signal;
  kiln::tensor<filter::weights> taps;
  kiln::tensor<filter::dst> filtered;
  kiln::check(op::forward({.src = x, .weights = w, .dst = y}));
  kiln::check(filter::forward({.src = signal, .weights = taps, .dst = filtered}));
  kiln::check(kiln::add(x, y, y));
  kiln::check(kiln::softmax(y, x));
}

}  // namespace

void KERNEL(std::span<float> range, float* pointer, std::span<std::byte> scratch, kiln::thread_pool& pool) {
  deconvolve(range, scratch, pool);
  stream_bytes(pointer);
  normalize_and_pool(kiln::view<src>(pointer, 2));
  convolve_and_finish(kiln::view<src>(pointer, 2));
}
