// The backward passes: faults that others have shipped, the adjoint identities, accuracy and refusals.
#include <convolution/gradient_harness.hpp>
#include <convolution/worked_example.hpp>
#include <numeric>
#include <support/layouts.hpp>
#include <support/status.hpp>

namespace {

using kiln::deconv;
using kiln::deconv_config;
using kiln::errc;
using kiln::spec;
using test::dims_of;
using test::refused;
using test::values;
using first = kiln::channels_first;
using last = kiln::channels_last;

struct worked_gradients {
  std::vector<double> src, weights, diff_dst, diff_src, diff_weights, diff_bias;
};

/// As `Copies` groups side by side. The numbers are small integers, so the results are exact.
template <deconv_config Config, kiln::index_t Size, kiln::index_t Copies>
void check_worked(const worked_gradients& e) {
  constexpr deconv_config config = test::side_by_side(Config, Copies);
  using Op = deconv<spec<float, last, 1, Copies, Size>, config>;
  const auto like_src = [](const auto& list) { return test::repeated(list, dims_of<typename Op::src>(), 1, Copies); };
  const auto like_weights = [](const auto& list) {
    return test::repeated(list, dims_of<typename Op::weights>(), 0, Copies);
  };
  test::gradient_harness<Op> harness(like_src(e.src), like_weights(e.weights),
                                     test::repeated(e.diff_dst, dims_of<typename Op::dst>(), 1, Copies));
  harness.run();
  test::require_no_fault(harness.diff_src.fault(like_src(e.diff_src), 0));
  test::require_no_fault(harness.diff_weights.fault(like_weights(e.diff_weights), 0));
  test::require_no_fault(
      harness.diff_bias.fault(test::repeated(e.diff_bias, dims_of<typename Op::bias>(), 1, Copies), 0));
}

double dot(const values& a, const values& b) {
  return std::inner_product(a.data.begin(), a.data.end(), b.data.begin(), 0.0);
}

/// <forward(x, w), dy> = <x, backward_data(dy, w)> = <w, backward_weights(x, dy)>.
template <class Op>
void check_adjoints() {
  for (int seed = 0; seed < 15; seed += 3) {
    const values x = test::random_values<double>(dims_of<typename Op::src>(seed + 1), seed);
    const values w = test::random_values<double>(dims_of<typename Op::weights>(), seed + 1);
    const values dy = test::random_values<double>(dims_of<typename Op::dst>(seed + 1), seed + 2);
    test::forward_harness<Op> forward(x, w, nullptr);
    test::gradient_harness<Op> backward(x, w, dy);
    forward.run();
    backward.run();
    const values y = forward.dst.read();
    const double allowed = 1e-12 * std::sqrt(dot(y, y));
    test::require_that(std::abs(dot(y, dy) - dot(x, backward.diff_src.read())) <= allowed,
                       "backward_data is the adjoint");
    test::require_that(std::abs(dot(y, dy) - dot(w, backward.diff_weights.read())) <= allowed,
                       "backward_weights is the adjoint");
  }
}

using Small =
    deconv<spec<float, last, kiln::dynamic, 2, 5>, deconv_config{.out_channels = 3, .kernel = 2, .stride = 2}>;

}  // namespace

TEST_CASE("the backward passes do not swap stride and dilation") {
  constexpr deconv_config config{.out_channels = 1, .kernel = 3, .stride = 2, .dilation = 3};
  const worked_gradients e{{1, 2}, {1, 10, 100}, {1, 2, 3, 4, 5, 6, 7, 8, 9}, {741, 963}, {7, 16, 25}, {45}};
  check_worked<config, 2, 1>(e);
  check_worked<config, 2, 19>(e);
}

TEST_CASE("the backward passes keep the stride of a pointwise kernel") {
  constexpr deconv_config config{.out_channels = 1, .kernel = 1, .stride = 2};
  const worked_gradients e{{1, 2, 3}, {2}, {1, 10, 100, 1000, 10000}, {2, 200, 20000}, {30201}, {11111}};
  check_worked<config, 3, 1>(e);
  check_worked<config, 3, 19>(e);
}

TEST_CASE("the backward passes are the adjoints of forward") {
  check_adjoints<deconv<spec<double, first, kiln::dynamic, 6, 5, 9>,
                        deconv_config{.out_channels = 10,
                                      .kernel = {3, 4},
                                      .stride = {2, 3},
                                      .pre_padding = {1, 2},
                                      .output_padding = 1,
                                      .groups = 2,
                                      .dilation = {2, 1}},
                        double, test::slice>>();
}

TEST_CASE("the gradients keep their accuracy over 10 million pixels of one sign") {
  using Op = deconv<spec<float, first, kiln::dynamic, 1, 1000>,
                    deconv_config{.out_channels = 1, .kernel = 2, .padding_mode = kiln::padding_mode::same_upper}>;
  test::check_gradients<Op>(1, 10'000, 2);
}

TEST_CASE("an empty batch has zero gradients, which add nothing") {
  test::gradient_harness<Small> harness(values(dims_of<Small::src>(0)), values(dims_of<Small::weights>(), 1),
                                        values(dims_of<Small::dst>(0)));
  harness.run();
  test::require_no_fault(harness.diff_weights.fault(values(dims_of<Small::weights>()), 0));
  test::require_no_fault(harness.diff_bias.fault(values(dims_of<Small::bias>()), 0));

  const values weights(dims_of<Small::weights>(), 3);
  const values bias(dims_of<Small::bias>(), 4);
  harness.diff_weights.assign(weights);
  harness.diff_bias.assign(bias);
  harness.backward_weights(1, true);
  test::require_no_fault(harness.diff_weights.fault(weights, 0));
  test::require_no_fault(harness.diff_bias.fault(bias, 0));
}

TEST_CASE("the backward passes check their arguments before they write") {
  const kiln::tensor<Small::src> x(2);
  const kiln::tensor<Small::dst> dy(3);
  const kiln::tensor<Small::weights> w;
  const test::buffer<Small::src> dx(2);
  const test::buffer<Small::diff_weights> dw;
  const kiln::const_view<Small::dst> two(dy.data(), 2);
  std::array<std::byte, 1> scratch{};
  REQUIRE(refused(Small::backward_data({.diff_dst = dy, .weights = w, .diff_src = dx.view()}), errc::size_mismatch,
                  "diff_src"));
  REQUIRE(refused(
      Small::backward_data({.diff_dst = two, .weights = kiln::view<Small::weights>(dx.data()), .diff_src = dx.view()}),
      errc::overlap, "diff_src"));
  REQUIRE(refused(Small::backward_weights({.src = x, .diff_dst = dy, .diff_weights = dw.view()}), errc::size_mismatch,
                  "diff_dst"));
  REQUIRE(refused(
      Small::backward_weights(
          {.src = x, .diff_dst = two, .diff_weights = dw.view(), .diff_bias = kiln::view<Small::bias>(dw.data())}),
      errc::overlap, "diff_bias"));
  REQUIRE(refused(Small::backward_weights({.src = x, .diff_dst = two, .diff_weights = dw.view(), .scratch = scratch}),
                  errc::scratch_too_small, "scratch"));
  REQUIRE((dx.untouched() && dw.untouched()));
}
