// 8-bit deconvolution: worked examples, extremes, rounding, and bad quantization.
#include <array>
#include <convolution/quantized_harness.hpp>
#include <support/status.hpp>

namespace {

using config = kiln::deconv_config;
using kiln::channels_first;
using kiln::channels_last;
using test::values;

values listed(test::coordinates dims, std::vector<double> data) {
  values result(dims);
  result.data = std::move(data);
  return result;
}

using Gaps =
    kiln::deconv<kiln::spec<std::int8_t, channels_first, 1, 1, 2>, config{.out_channels = 1, .kernel = 3, .stride = 2}>;
using Pointwise =
    kiln::deconv<kiln::spec<std::int8_t, channels_first, 1, 2, 1>, config{.out_channels = 2, .kernel = 1}>;

}  // namespace

TEST_CASE("the gaps between 8-bit inputs count as zero, not as the stored 0") {
  test::require_quantized<Gaps>({listed({1, 1, 1, 1, 2}, {-3, 7}),
                                 listed({1, 1, 1, 1, 3}, {1, 2, 3}),
                                 values({1, 1, 1, 1, 1}, 10),
                                 {1, -5},
                                 {1},
                                 {2, -20}},
                                listed({1, 1, 1, 1, 5}, {-14, -13, -6, -3, 3}));
}

TEST_CASE("weight scales follow the output channels") {
  test::require_quantized<Pointwise>({listed({1, 2, 1, 1, 1}, {4, 8}),
                                      listed({2, 2, 1, 1, 1}, {1, 2, 3, 4}),
                                      values({1, 2, 1, 1, 1}),
                                      {1, 0},
                                      {0.5F, 0.25F},
                                      {1, 0}},
                                     listed({1, 2, 1, 1, 1}, {14, 10}));
}

TEST_CASE("inputs of 255 against weights of -128 are exact") {
  const auto check = []<class Op>() {
    for (const int zero_point : {0, 255}) {
      const test::quantized_case c{values(test::dims_of<typename Op::src>(), 255 - zero_point),
                                   values(test::dims_of<typename Op::weights>(), -128),
                                   values(test::dims_of<typename Op::bias>()),
                                   {1, zero_point},
                                   {1},
                                   {}};
      test::require_quantized<Op>(c, test::reference_quantized(c, Op::config, 1));
    }
  };
  // The longest sum that is allowed, and a depthwise one that is too long for float.
  check.operator()<kiln::deconv<kiln::spec<std::uint8_t, channels_last, 1, 21931, 4>,
                                config{.out_channels = 5, .kernel = 3}, float>>();
  check.operator()<kiln::deconv<kiln::spec<std::uint8_t, channels_first, 1, 2, 600>,
                                config{.out_channels = 2, .kernel = 600, .groups = 2}, float>>();
}

TEST_CASE("8-bit outputs round ties to even, saturate, and turn NaN into the zero point") {
  using Op = kiln::deconv<kiln::spec<std::uint8_t, channels_last, 1, 1, 256>, config{.out_channels = 20, .kernel = 1},
                          std::int8_t>;
  test::quantized_case c{
      values({1, 1, 1, 1, 256}), values({1, 20, 1, 1, 1}), values({1, 20, 1, 1, 1}), {0.5F, 128}, {1}, {}};
  for (int i = 0; i < 256; ++i) c.src.data[i] = i;
  for (int o = 0; o < 20; ++o) c.weights.data[o] = 2 * o - 7;
  c.bias.data[1] = std::numeric_limits<double>::quiet_NaN();
  c.bias.data[2] = std::numeric_limits<double>::infinity();
  c.bias.data[3] = -1e30;
  // Scales whose reciprocals are not exact.
  for (const float scale : {1.0F, 3.0F, 7.0F, 11.0F, 13.0F, 23.0F, 29.0F}) {
    c.dst_map = {scale, -9};
    values wanted = test::reference_quantized(c, Op::config, 1);
    for (double& y : wanted.data) y = test::stored_value<std::int8_t>(y, c.dst_map);
    test::require_quantized<Op>(c, wanted);
  }
}

TEST_CASE("a bad scale or zero point is refused before anything is written") {
  const test::buffer<Pointwise::src> x;
  const test::buffer<Pointwise::weights> w;
  const test::buffer<Pointwise::dst> y;
  const auto run = [&](kiln::affine src, const std::vector<float>& scales, kiln::affine dst) {
    return Pointwise::forward({.src = x.view(),
                               .weights = w.view(),
                               .dst = y.view(),
                               .quantization = {.src = src, .weight_scales = scales, .dst = dst}});
  };
  const auto invalid = [](kiln::status s) { return test::refused(s, kiln::errc::invalid_argument, "quantization"); };
  for (const float bad :
       {0.0F, -0.0F, -1.0F, std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN()}) {
    CHECK(invalid(run({bad, 0}, {1}, {})));
    CHECK(invalid(run({}, {bad}, {})));
    CHECK(invalid(run({}, {1, bad}, {})));
    CHECK(invalid(run({}, {1}, {bad, 0})));
  }
  for (const int bad : {-129, 128}) {
    CHECK(invalid(run({1, bad}, {1}, {})));
    CHECK(invalid(run({}, {1}, {1, bad})));
  }
  CHECK(test::refused(run({}, {}, {}), kiln::errc::size_mismatch, "quantization"));
  CHECK(test::refused(run({}, {1, 1, 1}, {}), kiln::errc::size_mismatch, "quantization"));
  CHECK(y.untouched());
  CHECK(run({std::numeric_limits<float>::max(), -128}, {1, std::numeric_limits<float>::min()}, {1, 127}).ok());
}

TEST_CASE("the compiler packs 8-bit weights as the program does") {
  static constexpr std::array<std::int8_t, 4> weights{1, -2, 3, -128};
  static constexpr auto packed = Pointwise::pack(weights);
  kiln::tensor<Pointwise::packed> late;
  REQUIRE(Pointwise::pack(weights, late).ok());
  CHECK(std::equal(late.data(), late.data() + late.size(), packed.data()));
}
