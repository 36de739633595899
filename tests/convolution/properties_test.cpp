// What must hold of any result: its accuracy, how far a NaN spreads, and that all variants and ways to pack agree.
#include <convolution/harness.hpp>
#include <limits>

namespace {

using kiln::deconv;
using kiln::deconv_config;
using kiln::spec;
using test::coordinates;
using test::values;
using first = kiln::channels_first;
using last = kiln::channels_last;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

template <class Op>
values result_of(const values& x, const values& w) {
  test::forward_harness<Op> harness(x, w, nullptr);
  harness.run();
  return harness.dst.read();
}

/// Puts a NaN at `at`, in a layer with two spatial axes and no padding or dilation.
template <class Op>
void check_nan(const coordinates& at) {
  values x = test::random_values<float>(test::dims_of<typename Op::src>(), 1);
  const values w = test::random_values<float>(test::dims_of<typename Op::weights>(), 2);
  x[at] = not_a_number;
  const values exact = test::reference_forward(x, w, nullptr, Op::config, 2);
  const values got = result_of<Op>(x, w);
  int fed = 0;
  test::for_each_index(got.dims, [&](const coordinates& out) {
    bool near = out[0] == at[0];
    for (int i = 0; i < 2; ++i) {
      const kiln::index_t tap = out[3 + i] - at[3 + i] * Op::config.stride[i];
      near = near && -Op::config.kernel[i] <= tap && tap < 2 * Op::config.kernel[i];
    }
    fed += std::isnan(exact[out]) ? 1 : 0;
    if (std::isnan(exact[out])) test::require_that(std::isnan(got[out]), "a NaN reaches what it feeds");
    if (!near) test::require_that(!std::isnan(got[out]), "a NaN stays within a kernel, and in its sample");
  });
  REQUIRE(fed > 0);
}

}  // namespace

TEST_CASE("every variant matches the reference") {
  using Op = deconv<spec<float, first, 2, 5, 6, 35>,
                    deconv_config{.out_channels = 3, .kernel = {3, 4}, .stride = 2, .padding = 1}>;
  [&]<int... K>(std::integer_sequence<int, K...>) { (test::check_against_reference<Op::with_variant<K>>(K), ...); }
  (std::make_integer_sequence<int, Op::variants>{});
  STATIC_REQUIRE(Op::with_variant<99>::packed::size() == Op::packed::size());
}

TEST_CASE("a NaN reaches its outputs through every activation, and spreads no further than a kernel") {
  check_nan<deconv<spec<float, first, 4, 3, 6, 20>,
                   deconv_config{.out_channels = 2, .kernel = 3, .stride = 2, .activation = kiln::relu}>>(
      {1, 2, 0, 5, 19});
  check_nan<deconv<spec<float, last, 4, 3, 2, 2>,
                   deconv_config{.out_channels = 5, .kernel = 3, .stride = 2, .activation = kiln::clamp(0, 6)}>>(
      {2, 0, 0, 0, 0});
  check_nan<deconv<spec<float, last, 2, 3, 3, 9>,
                   deconv_config{.out_channels = 4, .kernel = 1, .stride = 4, .activation = kiln::leaky_relu(0.5)}>>(
      {0, 1, 0, 1, 4});
}

TEST_CASE("a long sum of positive terms keeps its accuracy") {
  test::check_against_reference<
      deconv<spec<float, last, 1, 1'500'000, 1>, deconv_config{.out_channels = 2, .kernel = 1}>>(1, 1, 2);
  using Filter = deconv<spec<float, first, 1, 1, 1'000'020>,
                        deconv_config{.out_channels = 1, .kernel = 1'000'000, .padding = 999'999}>;
  const values x(test::dims_of<Filter::src>(), 0.3F);
  const values w(test::dims_of<Filter::weights>(), 0.7F);
  const double sum = 1e6 * x.data[0] * w.data[0];
  for (const double y : result_of<Filter>(x, w).data) REQUIRE(std::abs(y - sum) <= test::accuracy<float> * sum);
}

TEST_CASE("a sample's bits do not depend on the rest of a dynamic batch") {
  using Op =
      deconv<spec<float, first, kiln::dynamic, 7, 1, 2>, deconv_config{.out_channels = 20, .kernel = 3, .stride = 2}>;
  const values w = test::random_values<float>(test::dims_of<Op::weights>(), 2);
  const values many = result_of<Op>(test::random_values<float>(test::dims_of<Op::src>(37), 1), w);
  const values one = result_of<Op>(test::random_values<float>(test::dims_of<Op::src>(1), 1), w);
  REQUIRE(std::equal(one.data.begin(), one.data.end(), many.data.begin()));
}

TEST_CASE("weights pack the same from every layout, and at compile time") {
  using Op = deconv<spec<float, last, 1, 6, 4, 5>,
                    deconv_config{.out_channels = 10, .kernel = {2, 3}, .stride = 2, .groups = 2}>;
  static constexpr auto table = [] {
    std::array<float, Op::weights::size()> result{};
    test::dice random(3);
    for (float& w : result) w = static_cast<float>(random.uniform());
    return result;
  }();
  static constexpr kiln::static_tensor<Op::weights> plain(table);
  static constexpr auto from_array = Op::pack(table);
  static constexpr auto from_tensor = Op::pack(plain);
  STATIC_REQUIRE(std::equal(from_array.begin(), from_array.end(), from_tensor.begin()));

  const auto packs_the_same = [&]<class Layout>(Layout) {
    kiln::tensor<typename Op::weights::with_layout<Layout>> w;
    kiln::tensor<Op::packed> p;
    return kiln::reorder(plain, w).ok() && Op::pack(w, p).ok() && std::equal(p.begin(), p.end(), from_array.begin());
  };
  REQUIRE(packs_the_same(first{}));
  REQUIRE(packs_the_same(kiln::hwoi{}));
  REQUIRE(packs_the_same(kiln::ohwi{}));
  REQUIRE(packs_the_same(kiln::blocked<4>{}));
}

TEST_CASE("a folded batch norm gives what the two layers give in turn") {
  using Op =
      deconv<spec<double, last, 2, 4, 5>, deconv_config{.out_channels = 6, .kernel = 3, .stride = 2, .groups = 2}>;
  const auto channels = [](int seed, double mean) {
    return test::random_values<double>(test::dims_of<Op::bias>(), seed, 1, mean);
  };
  const values x = test::random_values<double>(test::dims_of<Op::src>(), 1);
  const values w = test::random_values<double>(test::dims_of<Op::weights>(), 2);
  const std::array<values, 5> given{channels(3, 0), channels(4, 0), channels(5, 2), channels(6, 0), channels(7, 0)};
  const std::array<values, 5> absent{values(given[0].dims), given[1], given[2], values(given[0].dims, 1),
                                     values(given[0].dims)};

  for (const bool all : {true, false}) {
    const auto& [bias, mean, variance, scale, shift] = all ? given : absent;
    const test::buffer<Op::weights> folded_weights;
    const test::buffer<Op::bias> folded_bias;
    test::require_ok(all ? Op::fold_batch_norm({.weights = w.data,
                                                .bias = bias.data,
                                                .mean = mean.data,
                                                .variance = variance.data,
                                                .scale = scale.data,
                                                .shift = shift.data,
                                                .folded_weights = folded_weights.view(),
                                                .folded_bias = folded_bias.view(),
                                                .epsilon = 0.25})
                         : Op::fold_batch_norm({.weights = w.data,
                                                .mean = mean.data,
                                                .variance = variance.data,
                                                .folded_weights = folded_weights.view(),
                                                .folded_bias = folded_bias.view()}));
    values wanted = test::reference_forward(x, w, &bias, Op::config, 1);
    for (std::size_t i = 0; i < wanted.data.size(); ++i) {
      const std::size_t c = i / wanted.dims[4] % 6;
      wanted.data[i] =
          scale.data[c] * (wanted.data[i] - mean.data[c]) / std::sqrt(variance.data[c] + (all ? 0.25 : 1e-5)) +
          shift.data[c];
    }
    const values new_bias = folded_bias.read();
    test::forward_harness<Op> harness(x, folded_weights.read(), &new_bias);
    harness.run();
    test::require_no_fault(harness.dst.fault(wanted, test::accuracy<double> * wanted.largest()));
  }
}
