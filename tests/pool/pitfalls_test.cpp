// Faults that other libraries have shipped, each as a small input and its right value.
// Every input is repeated over 19 channels, which meets both a whole vector and a tail.
#include <cmath>
#include <kiln/pool.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <vector>

namespace {

using kiln::index_t;
using kiln::pool_config;
using list = std::vector<double>;

constexpr auto round_up = kiln::padding_mode::explicit_round_up;
constexpr double inf = HUGE_VAL;
constexpr double not_a_number = NAN;

template <class Layout, index_t... Sizes>
using src = kiln::spec<float, Layout, 1, 19, Sizes...>;

template <class Spec>
test::values in_every_channel(const list& plane) {
  test::values result(test::dims_of<Spec>());
  REQUIRE(result.data.size() == 19 * plane.size());
  for (std::size_t i = 0; i < result.data.size(); ++i) result.data[i] = plane[i % plane.size()];
  return result;
}

template <class Spec>
struct given : test::buffer<Spec> {
  explicit given(const list& plane) : test::buffer<Spec>(in_every_channel<Spec>(plane)) {}
};

/// Checks what `pass(view)` writes.
template <class Spec, class F>
void expect(const list& plane, F pass) {
  const test::buffer<Spec> out;
  REQUIRE(pass(out.view()).ok());
  CHECK(out.fault(in_every_channel<Spec>(plane), 1e-6) == "");
}

template <class Op>
void expect_forward(const list& x, const list& y) {
  const given<typename Op::src> in(x);
  expect<typename Op::dst>(y, [&](auto out) { return Op::forward({.src = in.view(), .dst = out}); });
}

template <class Op>
void expect_max(const list& x, const list& y, const list& dy, const list& dx) {
  const given<typename Op::src> in(x);
  const given<typename Op::dst> diff_dst(dy);
  kiln::tensor<typename Op::workspace> winners;
  expect<typename Op::dst>(y,
                           [&](auto out) { return Op::forward({.src = in.view(), .dst = out, .workspace = winners}); });
  expect<typename Op::src>(
      dx, [&](auto out) { return Op::backward({.workspace = winners, .diff_dst = diff_dst.view(), .diff_src = out}); });
}

template <class Op>
void expect_avg(const list& x, const list& y, const list& dy, const list& dx) {
  const given<typename Op::dst> diff_dst(dy);
  expect_forward<Op>(x, y);
  expect<typename Op::src>(dx, [&](auto out) { return Op::backward({.diff_dst = diff_dst.view(), .diff_src = out}); });
}

}  // namespace

#define PITFALL(name) TEMPLATE_TEST_CASE(name, "", kiln::channels_first, kiln::channels_last)

PITFALL("max_nan_lanes: a NaN wins wherever it lies") {
  expect_max<kiln::max_pool<src<TestType, 6>, pool_config{.kernel = 2}>>(
      {not_a_number, 1, 1, not_a_number, not_a_number, not_a_number}, {not_a_number, not_a_number, not_a_number},
      {1, 2, 3}, {1, 0, 0, 2, 0, 3});
}

PITFALL("max_all_minus_inf: padding loses even to negative infinity") {
  expect_max<kiln::max_pool<src<TestType, 3>, pool_config{.kernel = 2, .padding = 1}>>({-inf, -inf, -inf}, {-inf, -inf},
                                                                                       {1, 2}, {1, 2, 0});
}

PITFALL("max_ties_overlap: the first of equal maxima takes all, in both gradients") {
  using op = kiln::max_pool<src<TestType, 4>, pool_config{.kernel = 2, .stride = 1}>;
  expect_max<op>({1, 5, 5, 2}, {5, 5, 5}, {1, 10, 100}, {0, 11, 100, 0});
  const given<typename op::src> x({1, 5, 5, 2});
  const given<typename op::src> ddx({10, 20, 30, 40});
  expect<typename op::dst>({20, 20, 30}, [&](auto out) {
    return op::grad_grad({.src = x.view(), .diff_diff_src = ddx.view(), .diff_diff_dst = out});
  });
}

PITFALL("max_dilated_border: a window that starts in the padding stays on its grid") {
  expect_forward<kiln::max_pool<src<TestType, 4>, pool_config{.kernel = 2, .stride = 1, .padding = 1, .dilation = 2}>>(
      {9, 1, 8, 2}, {1, 9, 2, 8});
}

PITFALL("max_ceil_drop: rounding up adds no window that starts past the input") {
  const list x{1, 2, 3, 4, 5};
  expect_forward<kiln::max_pool<src<TestType, 5>, pool_config{.kernel = 2, .padding = 1, .padding_mode = round_up}>>(
      x, {1, 3, 5});
  expect_forward<kiln::max_pool<src<TestType, 5>, pool_config{.kernel = 2, .padding_mode = round_up}>>(x, {2, 4, 5});
}

PITFALL("avg_ceil_overhang: what rounding up adds never enters the divisor") {
  constexpr pool_config counting{.kernel = 3, .stride = 2, .padding = 1, .padding_mode = round_up};
  constexpr pool_config bare{.kernel = 3, .stride = 2, .padding = 1, .padding_mode = round_up, .count_padding = false};
  expect_avg<kiln::avg_pool<src<TestType, 4>, counting>>({3, 6, 9, 12}, {3, 9, 6}, {6, 6, 6}, {2, 4, 2, 5});
  expect_avg<kiln::avg_pool<src<TestType, 4>, bare>>({3, 6, 9, 12}, {4.5, 9, 12}, {6, 6, 6}, {3, 5, 2, 8});
}

PITFALL("avg_pad_axis: the divisor takes each axis's own padding") {
  constexpr pool_config counting{.kernel = 2, .stride = 1, .post_padding = {1, 0}};
  constexpr pool_config bare{.kernel = 2, .stride = 1, .post_padding = {1, 0}, .count_padding = false};
  expect_forward<kiln::avg_pool<src<TestType, 2, 2>, counting>>({4, 8, 12, 16}, {10, 7});
  expect_forward<kiln::avg_pool<src<TestType, 2, 2>, bare>>({4, 8, 12, 16}, {10, 14});
}
