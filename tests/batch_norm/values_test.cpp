// Worked examples that other libraries have got wrong, and the edges of the definition.
#include <batch_norm/check.hpp>
#include <limits>
#include <support/layouts.hpp>

namespace {

using kiln::dynamic, kiln::index_t;
using test::buffer, test::values;
using test::norm::expect;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Each example is repeated over 19 channels, so that it meets both whole vectors and a tail.
constexpr index_t channels = 19;

/// The examples lie along the batch, which is dynamic, or along the one spatial axis.
template <class Src, kiln::activation Activation = kiln::activation{}>
struct example {
  using op = kiln::batch_norm<Src, kiln::batch_norm_config{Activation}>;
  using channel = buffer<typename op::channel>;

  static values each(double value) { return values({1, channels, 1, 1, 1}, value); }
  static values line(const std::vector<double>& along) {
    values result(test::dims_of<Src>(static_cast<index_t>(along.size())));
    test::for_each_index(result.dims, [&](const test::coordinates& at) { result[at] = along.at(at[0] + at[4]); });
    return result;
  }

  explicit example(const std::vector<double>& input) : x(line(input)), y(x.dims()[0]), workspace(x.dims()[0]) {}

  void train(double epsilon, double scale = 1, double shift = 0, bool in_place = false) const {
    const channel scales(each(scale)), shifts(each(shift));
    kiln::check(op::forward_training({.src = x.view(),
                                      .scale = scales.view(),
                                      .shift = shifts.view(),
                                      .dst = (in_place ? x : y).view(),
                                      .batch_mean = mean.view(),
                                      .batch_variance = variance.view(),
                                      .workspace = workspace.view(),
                                      .epsilon = epsilon}));
  }

  void infer(double given_mean, double given_variance, double epsilon) {
    mean.assign(each(given_mean));
    variance.assign(each(given_variance));
    kiln::check(op::forward_inference({.src = x.view(),
                                       .mean = mean.view(),
                                       .variance = variance.view(),
                                       .dst = y.view(),
                                       .workspace = workspace.view(),
                                       .epsilon = epsilon}));
  }

  /// The slopes that the workspace recorded, after infer() with a deviation of 1.
  void expect_slopes(const std::vector<double>& slopes) const {
    const buffer<Src> d(values(x.dims(), 1));
    kiln::check(op::backward_frozen({.src = x.view(),
                                     .mean = mean.view(),
                                     .variance = variance.view(),
                                     .scale = kiln::none,
                                     .workspace = workspace.view(),
                                     .diff_dst = d.view(),
                                     .diff_src = d.view(),
                                     .epsilon = 0}));
    expect("slopes", d, line(slopes), 0);
  }

  buffer<Src> x, y;
  buffer<typename op::workspace> workspace;
  channel mean, variance;
};

using rows = kiln::spec<float, kiln::channels_last, dynamic, channels>;
template <index_t Length>
using planes = kiln::spec<float, test::halo, 1, channels, Length>;

}  // namespace

TEMPLATE_TEST_CASE("a large mean does not cancel the variance", "", rows, planes<4>) {
  const example<TestType> e({10000, 10001, 10002, 10003});
  e.train(1e-5);
  expect("mean", e.mean, e.each(10001.5), 0);
  expect("variance", e.variance, e.each(1.25), 0);
  expect("dst", e.y, e.line({-1.341635, -0.447212, 0.447212, 1.341635}), 1e-6);
}

TEST_CASE("the batch's variance is the biased one") {
  const example<rows> two({1, 3});
  two.train(1e-5);
  expect("variance", two.variance, two.each(1), 0);
  expect("dst", two.y, two.line({-0.999995, 0.999995}), 1e-6);

  const example<rows> one({7});
  one.train(1e-5, 1, 0.5);
  expect("variance of one value", one.variance, one.each(0), 0);
  expect("dst of one value", one.y, one.line({0.5}), 0);
}

TEST_CASE("epsilon is under the root") {
  example<rows> e({1, 2});
  e.infer(1, 0, 1e-4);
  expect("dst", e.y, e.line({0, 100}), 1e-5);
}

TEMPLATE_TEST_CASE("a fused ReLU keeps NaN", "", rows, planes<3>) {
  example<TestType, kiln::relu> e({not_a_number, -1, 2});
  e.infer(0, 0.75, 0.25);
  expect("dst", e.y, e.line({not_a_number, 0, 2}), 0);
}

TEMPLATE_TEST_CASE("a scale may be negative", "", rows, planes<3>) {
  using fused = example<TestType, kiln::relu>;
  const fused e({-1, 0, 1});
  e.train(1. / 3, -2);
  expect("dst", e.y, e.line({2, 0, 0}), 1e-6);

  const buffer<TestType> dy(e.line({3, 6, 9})), dx(3);
  const typename fused::channel scale(e.each(-2)), diff_scale, diff_shift;
  kiln::check(fused::op::backward({.src = e.x.view(),
                                   .mean = e.mean.view(),
                                   .variance = e.variance.view(),
                                   .scale = scale.view(),
                                   .workspace = e.workspace.view(),
                                   .diff_dst = dy.view(),
                                   .diff_src = dx.view(),
                                   .diff_scale = diff_scale.view(),
                                   .diff_shift = diff_shift.view(),
                                   .epsilon = 1. / 3}));
  expect("diff_src", dx, e.line({-2, 2, 0}), 1e-6);
  expect("diff_scale", diff_scale, e.each(-3), 1e-6);
  expect("diff_shift", diff_shift, e.each(3), 0);

  e.train(1. / 3, -2, 0, true);
  expect("in place", e.x, e.line({2, 0, 0}), 1e-6);
}

TEST_CASE("the slope at a corner or a NaN is PyTorch's") {
  const auto check = []<kiln::activation Activation>(const std::vector<double>& slopes) {
    example<rows, Activation> e({-1, 0, 1, 2, not_a_number});
    e.infer(0, 1, 0);
    e.expect_slopes(slopes);
  };
  check.operator()<kiln::relu>({0, 0, 1, 1, 1});
  check.operator()<kiln::leaky_relu(0.25)>({0.25, 0.25, 1, 1, 0.25});
  check.operator()<kiln::clamp(-1, 2)>({0, 1, 1, 0, 1});
}

TEST_CASE("a constant channel normalizes to exactly its shift") {
  for (const double value : {0., 0.1, -7.3, 12345.678, 3e38, 1e-40}) {
    for (const double epsilon : {1e-5, 1e-300}) {
      INFO("value " << value << ", epsilon " << epsilon);
      const example<rows> along_batch(std::vector<double>(1001, value));
      along_batch.train(epsilon, 1.7, 0.3F);
      expect("along the batch", along_batch.y, values(along_batch.y.dims(), 0.3F), 0);
      expect("variance", along_batch.variance, along_batch.each(0), 0);
      const example<planes<4>> along_plane(std::vector<double>(4, value));
      along_plane.train(epsilon, 1.7, 0.3F);
      expect("along a plane", along_plane.y, values(along_plane.y.dims(), 0.3F), 0);
    }
  }
}

TEST_CASE("a NaN or an infinity spoils its own channel and no other") {
  for (const double bad : {not_a_number, std::numeric_limits<double>::infinity()}) {
    for (index_t n = 0; n < 4; ++n) {
      example<rows> e({1, 3, 1, 3});
      e.x.view()(n, 17) = static_cast<float>(bad);
      e.train(0);
      values wanted = e.line({-1, 1, -1, 1});
      for (index_t i = 0; i < 4; ++i) wanted[{i, 17, 0, 0, 0}] = not_a_number;
      expect("dst", e.y, wanted, 0);
    }
  }
}
