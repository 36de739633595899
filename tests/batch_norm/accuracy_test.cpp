// Gradients against finite differences, and statistics on the data that ruins naive sums.
#include <batch_norm/check.hpp>
#include <numeric>

namespace {

using kiln::dynamic, kiln::index_t, kiln::spec;

struct exact_moments {
  double mean;
  double variance;
};

/// Trains on `x` in place, and checks each channel's statistics and every 101st result.
/// A channel's values are every `channels`th element, and `centre` is near enough to them to sum about in double.
template <class Src>
void check_statistics(std::vector<float>& x, double centre) {
  using op = kiln::batch_norm<Src>;
  constexpr std::size_t channels = Src::dims[1];
  const double count = static_cast<double>(x.size()) / channels;
  std::array<double, channels> sums{}, squares{};
  for (std::size_t i = 0; i < x.size(); i += channels) {
    for (std::size_t c = 0; c < channels; ++c) {
      sums[c] += x[i + c] - centre;
      squares[c] += (x[i + c] - centre) * (x[i + c] - centre);
    }
  }
  std::vector<float> kept;
  for (std::size_t i = 0; i < x.size(); i += 101) kept.push_back(x[i]);

  std::array<float, channels> mean{}, variance{};
  kiln::check(op::forward_training({.src = x, .dst = x, .batch_mean = mean, .batch_variance = variance, .epsilon = 0}));

  std::array<exact_moments, channels> exact{};
  for (std::size_t c = 0; c < channels; ++c) {
    exact[c] = {centre + sums[c] / count, squares[c] / count - std::pow(sums[c] / count, 2)};
    CHECK(std::abs(mean[c] - exact[c].mean) <= 2e-5 * std::max(std::abs(exact[c].mean), std::sqrt(exact[c].variance)));
    CHECK(std::abs(variance[c] - exact[c].variance) <= 2e-5 * exact[c].variance);
  }
  double error = 0;
  double largest = 0;
  for (std::size_t i = 0; i < x.size(); i += 101) {
    const double wanted = (kept[i / 101] - exact[i % channels].mean) / std::sqrt(exact[i % channels].variance);
    error = std::isnan(x[i]) ? HUGE_VAL : std::max(error, std::abs(x[i] - wanted));
    largest = std::max(largest, std::abs(wanted));
  }
  CHECK(error <= 2e-5 * largest);
}

std::vector<float> noise(std::size_t size, double centre) {
  std::vector<float> x(size);
  test::dice random(size);
  for (float& value : x) value = static_cast<float>(centre + random.uniform());
  return x;
}

using one_channel = spec<float, kiln::channels_first, dynamic, 1>;
using five_channels = spec<float, kiln::channels_last, dynamic, 5>;

}  // namespace

TEST_CASE("statistics stay accurate over 100 million values whose mean is 10,000 times their spread") {
  std::vector<float> x = noise(100'000'007, 1e4);
  check_statistics<one_channel>(x, 1e4);
  x = noise(5 * 4'000'001, -1e4);
  check_statistics<five_channels>(x, -1e4);
}

TEST_CASE("statistics stay accurate when the values that seed the sums are outliers") {
  constexpr std::size_t count = 1'000'000;
  std::vector<float> x = noise(5 * count, 1e4);
  // Each whole percent of the way through one channel, which takes in the places that are sampled.
  for (std::size_t i = 0; i < count; i += count / 100) x[5 * i + 2] = 0;
  check_statistics<five_channels>(x, 1e4);
}

TEST_CASE("statistics stay accurate when every term rounds the same way") {
  for (const std::size_t every : {2, 3, 4, 5, 6, 16}) {
    INFO("every " << every);
    std::vector<float> x(2'400'000, 0.1F);
    for (std::size_t i = 0; i < x.size(); i += every) x[i] = 0.7F;
    check_statistics<one_channel>(x, 0);
  }
}

TEST_CASE("a tensor that outgrows the caches is right too, on any threads") {
  // Its outputs are streamed when they are aligned, and it has enough chunks for each to be a task.
  test::norm::check_layer<spec<float, kiln::channels_first, 1, 64, 40'000>>(1);
}

TEST_CASE("gradients agree with finite differences") {
  using src = spec<double, kiln::channels_last, 2, 3, 5>;
  using op = kiln::batch_norm<src, kiln::batch_norm_config{kiln::leaky_relu(0.25)}>;
  constexpr double epsilon = 1e-3;
  constexpr double step = 1e-6;
  const auto draw = [](index_t size, int seed, double mean = 0) {
    return test::random_values<double>({1, size, 1, 1, 1}, seed, 1, mean).data;
  };

  for (const bool frozen : {false, true}) {
    INFO((frozen ? "frozen" : "training"));
    std::vector<double> x = draw(30, 1), dy = draw(30, 2), y(30), dx(30);
    std::vector<double> scale = draw(3, 3), shift = draw(3, 4), mean = draw(3, 5), variance = draw(3, 6, 2);
    std::vector<double> diff_scale(3), diff_shift(3);
    kiln::tensor<op::workspace> workspace;
    const auto loss = [&] {
      kiln::check(frozen ? op::forward_inference({x, mean, variance, scale, shift, y, workspace, epsilon})
                         : op::forward_training(
                               {x, scale, shift, y, mean, variance, kiln::none, kiln::none, workspace, epsilon}));
      return std::inner_product(y.begin(), y.end(), dy.begin(), 0.);
    };
    loss();
    const auto backward = frozen ? op::backward_frozen<> : op::backward<>;
    kiln::check(backward({x, mean, variance, scale, workspace, dy, dx, diff_scale, diff_shift, epsilon}, {}));

    for (const auto& [input, gradient] : {std::pair{&x, &dx}, {&scale, &diff_scale}, {&shift, &diff_shift}}) {
      for (std::size_t i = 0; i < input->size(); ++i) {
        const double kept = (*input)[i];
        (*input)[i] = kept + step;
        const double above = loss();
        (*input)[i] = kept - step;
        const double below = loss();
        (*input)[i] = kept;
        CHECK(std::abs((above - below) / (2 * step) - (*gradient)[i]) <= 1e-8);
      }
    }
  }
}
