// The named operators, 8-bit operands, slices, and what a call refuses.
#include <kiln/elementwise.hpp>
#include <support/catch.hpp>
#include <support/drawn.hpp>
#include <support/executors.hpp>
#include <support/status.hpp>
#include <vector>

namespace {

using kiln::errc;
using small = kiln::spec<float, kiln::channels_last, 2, 12, 3, 5>;
using batched = kiln::spec<float, kiln::channels_last, kiln::dynamic, 12, 3, 5>;

template <class F>
test::values combined(test::values a, const test::values& b, F f) {
  for (std::size_t i = 0; i < a.data.size(); ++i) a.data[i] = f(a.data[i], b.data[i]);
  return a;
}

}  // namespace

TEST_CASE("arithmetic is correctly rounded, and takes numbers on either side") {
  const test::buffer<small> a(test::random_for<small>(1));
  const test::buffer<small> b(test::random_for<small>(2));
  const test::buffer<small> y;
  const auto gives = [&](kiln::status s, auto f) {
    return s.ok() ? test::copied_fault(y, combined(a.read(), b.read(), f)) : "refused";
  };
  CHECK(gives(kiln::add(a.view(), b.view(), y.view()), std::plus{}) == test::no_fault);
  CHECK(gives(kiln::multiply(a.view(), b.view(), y.view()), std::multiplies{}) == test::no_fault);
  CHECK(gives(kiln::subtract(a.view(), 2, y.view()), [](double x, double) { return x - 2; }) == test::no_fault);
  CHECK(gives(kiln::divide(3.0, b.view(), y.view()), [](double, double x) { return 3 / x; }) == test::no_fault);
  CHECK(gives(kiln::fill(7, y.view()), [](double, double) { return 7; }) == test::no_fault);
  const auto choose = [](auto p, auto q) { return kiln::where((p < q) & !(q >= 0.5), -p, kiln::absolute(q)); };
  CHECK(gives(kiln::elementwise(choose, a.view(), b.view(), y.view()),
              [](double p, double q) { return p < q && q < 0.5 ? -p : std::abs(q); }) == test::no_fault);
}

TEST_CASE("8-bit operands are read and written as the numbers that they stand for") {
  using bytes = small::with_element<std::int8_t>;
  const test::buffer<bytes> a(test::random_for<bytes>(1));
  const test::buffer<bytes> b(test::random_for<bytes>(2));
  const test::buffer<small::with_element<std::uint8_t>::with_layout<kiln::blocked<8>>> y;
  REQUIRE(kiln::add(kiln::as_real(a.view(), {0.75F, 30}), b.view(), kiln::as_real(y.view(), {0.5F, 9})).ok());
  const auto sum = [](double p, double q) {
    return std::clamp(std::nearbyint(((p - 30) * 0.75 + q) * 2) + 9, 0.0, 255.0);
  };
  CHECK(y.fault(combined(a.read(), b.read(), sum), 0) == test::no_fault);
  CHECK(test::refused(kiln::add(kiln::as_real(a.view(), {0, 0}), 1, b.view()), errc::invalid_argument, "a"));
  CHECK(test::refused(kiln::fill(1, kiln::as_real(b.view(), {1, 128})), errc::invalid_argument, "dst"));
}

TEST_CASE("slices of one tensor concatenate and split") {
  const auto check = []<class Spec>(Spec) {
    const test::values x = test::random_for<Spec>(1);
    const test::buffer<Spec> whole(x);
    const auto head = kiln::slice<1, 0, 4>(whole.view());
    REQUIRE(kiln::multiply(head, 2, kiln::slice<1, 4, 4>(whole.view())).ok());
    REQUIRE(kiln::fill(5, kiln::slice<3, 1, 2, 3>(kiln::slice<1, 8, 4>(whole.view()))).ok());
    test::values wanted = x;
    test::for_each_index(x.dims, [&](const test::coordinates& at) {
      if (at[1] / 4 == 1) wanted[at] = 2 * x[{at[0], at[1] - 4, 0, at[3], at[4]}];
      if (at[1] / 4 == 2 && at[4] % 3 == 1) wanted[at] = 5;
    });
    CHECK(whole.fault(wanted, 0) == test::no_fault);
  };
  check(batched{});
  check(small::with_layout<kiln::channels_first>{});
  check(small::with_layout<kiln::blocked<4>>{});
}

TEST_CASE("permute renames axes, and const stays const") {
  const test::values x = test::random_for<small>(1);
  const test::buffer<small> from(x);
  const test::buffer<kiln::spec<float, kiln::channels_first, 3, 5, 2, 12>> to;
  REQUIRE(kiln::reorder(kiln::permute<2, 3, 0, 1>(from.view()), to.view()).ok());
  test::values wanted(to.dims());
  test::for_each_index(x.dims, [&](const test::coordinates& at) { wanted[{at[3], at[4], 0, at[0], at[1]}] = x[at]; });
  CHECK(to.fault(wanted, 0) == test::no_fault);

  const kiln::tensor<small> fixed;
  STATIC_REQUIRE(
      std::is_same_v<decltype(kiln::slice<0, 1, 1>(fixed)), kiln::const_view<kiln::slice_spec<small, 0, 1, 1>>>);
  CHECK(&kiln::slice<0, 1, 1>(fixed)(0, 2, 1, 1) == &fixed(1, 2, 1, 1));
}

TEST_CASE("an elementwise call checks its arguments before it writes") {
  const test::buffer<batched> two(2);
  const test::buffer<batched> three(3);
  const test::buffer<small> y;
  std::vector<float> too_short(7);
  CHECK(test::refused(kiln::add(two.view(), three.view(), y.view()), errc::size_mismatch, "dst"));
  CHECK(test::refused(kiln::add(y.view(), two.view(), three.view()), errc::size_mismatch, "dst"));
  CHECK(test::refused(kiln::add(y.view(), kiln::view<small>(nullptr), y.view()), errc::null_pointer, "b"));
  CHECK(test::refused(kiln::fill(1, kiln::view<small>(too_short)), errc::size_mismatch, "dst"));
  CHECK(test::refused(kiln::fill(1, kiln::slice<1, 0, 4>(kiln::view<small>(too_short))), errc::size_mismatch, "dst"));
  CHECK(test::refused(kiln::fill(1, y.view(), test::reversed_threads{0}), errc::invalid_argument, "executor"));
  // In place needs the very same elements: not another layout, a shifted start or a broadcast.
  const kiln::view<small::with_layout<kiln::channels_first>> turned(y.data());
  CHECK(test::refused(kiln::add(turned, 1, y.view()), errc::overlap, "dst"));
  CHECK(test::refused(kiln::add(kiln::view<small>(three.data() + 1), 1, kiln::view<small>(three.data())), errc::overlap,
                      "dst"));
  CHECK(test::refused(kiln::add(kiln::slice<0, 0, 1>(y.view()), 1, y.view()), errc::overlap, "dst"));
  CHECK(kiln::fill(1, kiln::view<batched>(nullptr, 0)).ok());
  CHECK((y.untouched() && three.untouched()));
}
