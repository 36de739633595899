// Identities between the passes, which need no reference. Whole numbers keep the inner products exact.
#include <numeric>
#include <support/layouts.hpp>

#include "check.hpp"

namespace {

using test::buffer;
using test::values;

constexpr kiln::pool_config config{.kernel = {3, 2}, .stride = {2, 1}, .padding = 1, .dilation = {1, 2}};

template <class Layout>
using src = kiln::spec<double, Layout, 2, 11, 7, 21>;
template <class Layout>
using max_pool = kiln::max_pool<src<Layout>, config>;

template <class Spec>
values whole_numbers(int seed, double spread) {
  values result = test::random_values<double>(test::dims_of<Spec>(), seed, spread);
  for (double& x : result.data) x = std::round(x);
  return result;
}

double dot(const values& a, const values& b) {
  return std::inner_product(a.data.begin(), a.data.end(), b.data.begin(), 0.0);
}

template <class Op>
values forward(const values& x) {
  const buffer<typename Op::src> in(x);
  const buffer<typename Op::dst> out;
  REQUIRE(Op::forward({.src = in.view(), .dst = out.view()}).ok());
  return out.read();
}

template <class Op>
values backward(const values& x, const values& dy) {
  const buffer<typename Op::src> in(x);
  const buffer<typename Op::dst> diff_dst(dy);
  const buffer<typename Op::src> out;
  REQUIRE(Op::backward({.src = in.view(), .diff_dst = diff_dst.view(), .diff_src = out.view()}).ok());
  return out.read();
}

template <class Op>
values grad_grad(const values& x, const values& ddx) {
  const buffer<typename Op::src> in(x);
  const buffer<typename Op::src> carried(ddx);
  const buffer<typename Op::dst> out;
  REQUIRE(Op::grad_grad({.src = in.view(), .diff_diff_src = carried.view(), .diff_diff_dst = out.view()}).ok());
  return out.read();
}

}  // namespace

TEMPLATE_TEST_CASE("max pooling's passes are each other's adjoints", "", kiln::channels_first, kiln::channels_last) {
  using op = max_pool<TestType>;
  for (int seed = 0; seed < 20; ++seed) {
    INFO("seed " << seed);
    const values v = whole_numbers<typename op::src>(seed + 100, 9);
    const values dy = whole_numbers<typename op::dst>(seed + 200, 9);

    // The inputs differ by more than the step, so no winner changes and the difference is the derivative.
    values x(v.dims);
    test::dice random(seed);
    for (std::size_t i = 0; i < x.data.size(); ++i)
      x.data[i] = 32.0 * (random.below(999) * 4096 + static_cast<double>(i));
    values moved = x;
    for (std::size_t i = 0; i < x.data.size(); ++i) moved.data[i] += v.data[i];
    CHECK(dot(forward<op>(moved), dy) - dot(forward<op>(x), dy) == dot(v, backward<op>(x, dy)));

    const values tied = test::awkward_values(v.dims, seed);
    CHECK(dot(grad_grad<op>(tied, v), dy) == dot(v, backward<op>(tied, dy)));
  }
}

TEMPLATE_TEST_CASE("average pooling's passes are each other's adjoints", "", kiln::channels_first,
                   kiln::channels_last) {
  using op = kiln::avg_pool<src<TestType>,
                            kiln::pool_config{.kernel = 4, .stride = {1, 3}, .padding = 2, .count_padding = false}>;
  for (int seed = 0; seed < 20; ++seed) {
    INFO("seed " << seed);
    const values v = whole_numbers<typename op::src>(seed, 9);
    const values dy = whole_numbers<typename op::dst>(seed + 100, 9);
    const buffer<typename op::dst> diff_dst(dy);
    const buffer<typename op::src> diff_src;
    REQUIRE(op::backward({.diff_dst = diff_dst.view(), .diff_src = diff_src.view()}).ok());
    CHECK(std::abs(dot(forward<op>(v), dy) - dot(v, diff_src.read())) < 1e-10);
  }
}

TEMPLATE_TEST_CASE("every layout picks the same winners among ties and NaNs", "", kiln::channels_last, kiln::blocked<4>,
                   test::halo, test::scattered) {
  values positions(test::dims_of<src<TestType>>());
  std::iota(positions.data.begin(), positions.data.end(), 1.0);
  for (int seed = 0; seed < 20; ++seed) {
    INFO("seed " << seed);
    const values x = test::awkward_values(positions.dims, seed);
    CHECK(grad_grad<max_pool<TestType>>(x, positions).data ==
          grad_grad<max_pool<kiln::channels_first>>(x, positions).data);
  }
}

TEMPLATE_TEST_CASE("of two zeros, the first is the maximum", "", kiln::channels_first, kiln::channels_last) {
  for (const double first : {0.0, -0.0}) {
    values x(test::dims_of<src<TestType>>(), -first);
    x[{0, 0, 0, 1, 0}] = first;
    CHECK(std::signbit(forward<max_pool<TestType>>(x)[{0, 0, 0, 1, 1}]) == std::signbit(first));
  }
}

TEST_CASE("a long average keeps an infinity") {
  using op = kiln::avg_pool<kiln::spec<float, kiln::channels_first, 1, 1, 1000>, kiln::pool_config{.kernel = 1000}>;
  values x(test::dims_of<op::src>(), 1);
  x.data[700] = HUGE_VAL;
  CHECK(forward<op>(x).data[0] == HUGE_VAL);
}
