// Reductions of masked, huge and empty input, alpha's gradient, and what a call refuses.
#include <kiln/reduce.hpp>
#include <reduce/reference.hpp>
#include <support/catch.hpp>
#include <support/status.hpp>

namespace {

using kiln::errc;
using small = kiln::spec<float, kiln::channels_last, 2, 6, 11>;
using channel = kiln::spec<float, kiln::channels_first, 1, 6>;

}  // namespace

TEST_CASE("softmax gives a masked input no weight, and keeps NaN to its own pixel") {
  test::values x = test::random_for<small>(1, 3e38);
  x[{0, 1, 0, 0, 2}] = -HUGE_VAL;
  x[{1, 5, 0, 0, 3}] = NAN;
  const test::buffer<small> src(x);
  const test::buffer<small> dst;
  REQUIRE(kiln::softmax(src.view(), dst.view()).ok());
  CHECK(dst.fault(test::softmax(x, 1, false), 0) == test::no_fault);
}

TEST_CASE("log_softmax keeps the tiny logarithm of a sure class, and counts ties") {
  using pairs = kiln::spec<float, kiln::channels_first, 3, 2>;
  kiln::static_tensor<pairs> y(std::array{5.F, -35.F, 7.F, 7.F, -INFINITY, -INFINITY});
  REQUIRE(kiln::log_softmax(y, y).ok());
  CHECK(std::abs(y[0] / -std::exp(-40.0) - 1) < 2e-5);
  CHECK(y[1] == -40);
  CHECK(std::abs(y[2] + std::log(2.0)) < 1e-6);
  CHECK((std::isnan(y[4]) && std::isnan(y[5])));
}

TEST_CASE("a norm is right where squares overflow or all values are equal, and keeps NaN to its own group") {
  test::values x = test::random_for<small>(1);
  test::for_each_index(x.dims, [&](const test::coordinates& at) {
    if (at[0] == 0 && at[1] < 2) x[at] *= 0x1p125;
    if (at[0] == 1 && at[1] < 2) x[at] = 12345.678F;
  });
  x[{1, 5, 0, 0, 3}] = NAN;
  const test::values one({1, 1, 1, 1, 1}, 1);
  const test::buffer<small> y(x);
  REQUIRE(kiln::group_norm<3>(y.view(), 1, 1, y.view()).ok());
  CHECK(test::rounded_fault(y, test::normalized(x, {2, 3, 1, 1, 1}, one, one, 1e-5)) == test::no_fault);
}

TEST_CASE("instance and layer norm take scales of any shape that broadcasts") {
  using sample = kiln::spec<float, kiln::channels_first, 1, 6, 11>;
  const test::buffer<small> x(test::random_for<small>(1));
  const test::buffer<sample> scale(test::random_for<sample>(2));
  const test::buffer<channel> shift(test::random_for<channel>(3));
  const test::buffer<small> y;
  REQUIRE(kiln::layer_norm<1, 2>(x.view(), scale.view(), shift.view(), y.view()).ok());
  CHECK(test::rounded_fault(y, test::normalized(x.read(), {2, 1, 1, 1, 1}, scale.read(), shift.read(), 1e-5)) ==
        test::no_fault);
  REQUIRE(kiln::instance_norm(x.view(), shift.view(), shift.view(), y.view()).ok());
  CHECK(test::rounded_fault(y, test::normalized(x.read(), {2, 6, 1, 1, 1}, shift.read(), shift.read(), 1e-5)) ==
        test::no_fault);
}

TEST_CASE("alpha's gradient is the slope of the loss") {
  const test::buffer<small> x(test::random_for<small>(1, 4));
  const test::buffer<small> dy(test::random_for<small>(2));
  const test::buffer<channel> alpha(test::random_for<channel>(3, 0.5, 1));
  const test::buffer<channel> got;
  const auto slopes = [&](double (*f)(double, double)) {
    test::values terms = x.read();
    const test::values a = alpha.read();
    const test::values weights = dy.read();
    test::for_each_index(terms.dims, [&](const test::coordinates& at) {
      terms[at] = weights[at] * (f(terms[at], a.data[at[1]] + 1e-6) - f(terms[at], a.data[at[1]] - 1e-6)) / 2e-6;
    });
    return test::summed(terms, got.dims());
  };
  REQUIRE(kiln::alpha_backward<kiln::prelu>(x.view(), alpha.view(), dy.view(), got.view()).ok());
  CHECK(test::rounded_fault(got, slopes([](double v, double a) { return v > 0 ? v : a * v; })) == test::no_fault);
  REQUIRE(kiln::alpha_backward<kiln::snake>(x.view(), alpha.view(), dy.view(), got.view()).ok());
  CHECK(test::rounded_fault(got, slopes([](double v, double a) { return v + std::pow(std::sin(a * v), 2) / a; })) ==
        test::no_fault);
}

TEST_CASE("the sum of nothing is 0, and its mean NaN") {
  const test::buffer<kiln::spec<float, kiln::channels_last, kiln::dynamic, 6, 11>> nothing(0);
  const test::buffer<channel> y;
  REQUIRE(kiln::sum(nothing.view(), y.view()).ok());
  CHECK(y.fault(test::values(y.dims()), 0) == test::no_fault);
  REQUIRE(kiln::mean(nothing.view(), y.view()).ok());
  CHECK(y.fault(test::values(y.dims(), NAN), 0) == test::no_fault);
}

TEST_CASE("a reduction checks its arguments before it writes") {
  const test::buffer<small> y;
  CHECK(test::refused(kiln::group_norm<3>(y.view(), 1, 1, y.view(), -1), errc::invalid_argument, "epsilon"));
  CHECK(test::refused(kiln::group_norm<3>(y.view(), 1, 1, y.view(), NAN), errc::invalid_argument, "epsilon"));
  CHECK(test::refused(kiln::mean(y.view(), kiln::view<channel>(y.data())), errc::overlap, "dst"));
  const test::buffer<kiln::spec<float, kiln::channels_last, kiln::dynamic, 6, 11>> three(3);
  CHECK(test::refused(kiln::softmax(three.view(), y.view()), errc::size_mismatch, "dst"));
  const test::buffer<channel> alpha;
  CHECK(test::refused(kiln::alpha_backward<kiln::prelu>(y.view(), 1, three.view(), alpha.view()), errc::size_mismatch,
                      "diff_dst"));
  CHECK((y.untouched() && alpha.untouched()));
}
