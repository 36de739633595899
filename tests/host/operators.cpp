// One call of each kind of operator, on input that tempts a compiler or a rounding mode to change the result.
#include <cstdint>
#include <kiln/kiln.hpp>

#include "operators.hpp"

namespace {

using kiln::channels_first, kiln::channels_last, kiln::check, kiln::index_t, kiln::spec, kiln::tensor;

/// `mean` plus whole multiples of `step`, up to `steps` of them. Each is exact.
template <class Spec>
tensor<Spec> drawn(float steps, float step, float mean = 0) {
  tensor<Spec> result;
  for (auto& x : result) {
    x = static_cast<typename Spec::element>(mean + static_cast<float>(static_cast<int>(test::draw() * steps)) * step);
  }
  return result;
}

template <class Spec>
void record(const char* name, double tolerance, const tensor<Spec>& values) {
  for (const auto x : values) test::record(name, tolerance, static_cast<double>(x));
}

void conversions() {
  using real = spec<float, channels_first, 1, 1, 4099>;
  tensor<real::with_element<std::int8_t>> bytes;
  check(kiln::quantize(drawn<real>(300, 3.5F), bytes, {.scale = 7}));
  record("quantize at ties", 0, bytes);
  check(kiln::quantize(drawn<real>(60, 0.25F), bytes, {.scale = 0.1F}));
  record("quantize beside ties", 0, bytes);
  tensor<real::with_element<kiln::float16>> halves;
  for (const float step : {0x1p-26F, 0x1p-12F, 4.F}) {
    check(kiln::reorder(drawn<real>(16000, step), halves));
    record("float16", 0, halves);
  }
}

void deconvolutions() {
  using up = kiln::deconv<
      spec<float, channels_last, 1, 16, 6, 6>,
      kiln::deconv_config{
          .out_channels = 16, .kernel = 3, .activation = kiln::relu, .algorithm = kiln::algorithm::winograd}>;
  tensor<up::dst> y;
  check(up::forward({.src = drawn<up::src>(4096, 0x1p-12F), .weights = drawn<up::weights>(4096, 0x1p-12F), .dst = y}));
  record("deconv", 2e-5, y);

  using bytes = kiln::deconv<spec<std::int8_t, channels_last, 1, 4, 40>,
                             kiln::deconv_config{.out_channels = 19, .kernel = 2, .stride = 2}, std::int8_t>;
  const float scales[] = {0.5F};
  tensor<bytes::dst> q;
  check(bytes::forward({.src = drawn<bytes::src>(9, 1),
                        .weights = drawn<bytes::weights>(9, 1),
                        .dst = q,
                        .quantization = {.src = {.scale = 7}, .weight_scales = scales, .dst = {.scale = 7}}}));
  record("8-bit deconv", 0, q);
  check(bytes::forward({.src = drawn<bytes::src>(3, 1),
                        .weights = drawn<bytes::weights>(3, 1),
                        .dst = q,
                        .quantization = {.src = {.scale = 0.5F}, .weight_scales = scales, .dst = {.scale = 0.1F}}}));
  record("8-bit deconv beside ties", 0, q);

  const tensor<up::weights> w;
  const tensor<up::bias> zeros;
  tensor<up::weights> folded;
  tensor<up::bias> bias;
  test::record("bad epsilon", 0,
               up::fold_batch_norm({.weights = w,
                                    .mean = zeros,
                                    .variance = zeros,
                                    .folded_weights = folded,
                                    .folded_bias = bias,
                                    .epsilon = test::not_finite(true)})
                   .ok());
}

void pools() {
  using most = kiln::max_pool<spec<float, channels_first, 1, 2, 5, 21>,
                              kiln::pool_config{.kernel = 3, .stride = 2, .padding = 1}>;
  tensor<most::dst> y;
  tensor<most::workspace> winners;
  const auto x = drawn<most::src>(9, 1, -20);
  check(most::forward({.src = x, .dst = y}));
  record("max pool", 0, y);
  check(most::forward({.src = x, .dst = y, .workspace = winners}));
  tensor<most::src> dx;
  check(most::backward({.workspace = winners, .diff_dst = y, .diff_src = dx}));
  record("max pool's gradient", 0, dx);

  using mean = kiln::avg_pool<spec<float, channels_last, 1, 8, 40000>, kiln::pool_config{.kernel = 40000}>;
  tensor<mean::dst> average;
  check(mean::forward({.src = drawn<mean::src>(9, 0x1p-13F, 1000.0625F), .dst = average}));
  record("long average", 2e-5, average);
}

void normalization() {
  using norm = kiln::batch_norm<spec<float, channels_last, 4, 9, 50>>;
  const auto x = drawn<norm::src>(8, 0x1p-4F, 100000);
  tensor<norm::src> y;
  tensor<norm::channel> mean, variance;
  check(norm::forward_training({.src = x, .dst = y, .batch_mean = mean, .batch_variance = variance}));
  record("batch norm", 2e-5, y);
  record("batch variance", 2e-5, variance);
  check(
      norm::forward_inference({.src = x, .mean = drawn<norm::channel>(1, 1, 100000), .variance = variance, .dst = y}));
  record("inference", 2e-5, y);
  check(kiln::instance_norm(x, 1.F, 0.F, y));
  record("instance norm", 2e-5, y);
  check(kiln::softmax(x, y));
  record("softmax", 2e-5, y);

  tensor<norm::src::with_element<std::int8_t>> bytes;
  for (const bool nan : {false, true}) {
    const double bad = test::not_finite(nan);
    test::record("bad epsilon", 0, norm::forward_training({.src = x, .dst = y, .epsilon = bad}).ok());
    test::record("bad momentum", 0, norm::forward_training({.src = x, .dst = y, .momentum = bad}).ok());
    test::record("bad scale", 0, kiln::quantize(x, bytes, {.scale = static_cast<float>(bad)}).ok());
  }
}

template <kiln::activation... Activation>
void activations(const tensor<spec<float, channels_first, 1, 1, 203>>& x) {
  auto y = x;
  ((check(kiln::activate<Activation>(x, y)), record("activation", 2e-5, y)), ...);
}

void functions() {
  using row = spec<float, channels_first, 1, 1, 203>;
  activations<kiln::elu(), kiln::gelu, kiln::gelu_tanh, kiln::silu, kiln::sigmoid, kiln::tanh, kiln::softplus>(
      drawn<row>(1024, 0x1p-8F));
  const auto x = drawn<row>(4096, 0.25F, 1024.25F);
  tensor<row> y;
  const auto call = [&](const char* name, double tolerance, auto f) {
    check(kiln::elementwise(f, x, y));
    record(name, tolerance, y);
  };
  call("sin", 2e-5, [](auto v) { return kiln::sin(v); });
  call("exp", 2e-5, [](auto v) { return kiln::exp(v * 0x1p-5F); });
  call("log", 2e-5, [](auto v) { return kiln::log(v); });
  call("pow", 2e-5, [](auto v) { return kiln::pow(v, 1.5F); });
  call("floor", 0, [](auto v) { return kiln::floor(v); });

  tensor<row::with_element<std::int8_t>> bytes;
  check(kiln::add(drawn<row>(30, 0.25F), 0.5F, kiln::as_real(bytes, {.scale = 0.1F})));
  record("8-bit sum", 0, bytes);
}

}  // namespace

#if __FINITE_MATH_ONLY__
void test::run_with_fast_math() {
#else
void test::run_plain() {
#endif
  conversions();
  deconvolutions();
  pools();
  normalization();
  functions();
}
