// The operators of kiln::integer: near the real result, the same in every layout, and their errors.
// tests/export/test_integer_operators.py compares their bits with TFLite Micro's.
#include <kiln/integer.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/layouts.hpp>
#include <support/status.hpp>

namespace {

using namespace kiln::integer;
using kiln::affine, kiln::channels_last, kiln::dynamic, kiln::errc;
using test::buffer, test::coordinates, test::values;

template <class Layout, kiln::index_t... Dims>
using int8 = kiln::spec<std::int8_t, Layout, Dims...>;

values bytes(const coordinates& dims, std::uint64_t seed) { return test::random_values<std::int8_t>(dims, seed, 128); }

template <class F>
values expected(const coordinates& dims, affine map, F real) {
  values result(dims);
  test::for_each_index(dims, [&](const coordinates& at) {
    result[at] = std::clamp(real(at) / map.scale + map.zero_point, -128.0, 127.0);
  });
  return result;
}

constexpr affine first{0.05F, -7}, second{0.013F, 90}, third{0.04F, 11}, probability{1.F / 256, -128};
constexpr double real(double q, affine map) { return (q - map.zero_point) * map.scale; }
constexpr double half_a_step = 0.51;

template <class From, class To>
void check_operators() {
  using Src = int8<From, dynamic, 5, 4, 6>;
  const coordinates dims = test::dims_of<Src>(2);
  const values x = bytes(dims, 1);
  const buffer<Src> src(x);
  buffer<int8<To, dynamic, 5, 4, 6>> dst(2);

  const values column = bytes({1, 5, 1, 4, 1}, 2);
  const buffer<int8<From, 1, 5, 4, 1>> other(column);
  REQUIRE(add<add_config{first, second, third, kiln::clamp(-2, 3)}>(src.view(), other.view(), dst.view()).ok());
  const auto sum = [&](const coordinates& at) {
    return std::clamp(real(x[at], first) + real(column[{0, at[1], 0, at[3], 0}], second), -2.0, 3.0);
  };
  CHECK(dst.fault(expected(dims, third, sum), half_a_step).empty());

  dst.poison();
  REQUIRE(logistic<first>(src.view(), dst.view()).ok());
  const auto sigmoid = [&](const coordinates& at) { return 1 / (1 + std::exp(-real(x[at], first))); };
  CHECK(dst.fault(expected(dims, probability, sigmoid), half_a_step).empty());

  dst.poison();
  REQUIRE(softmax<softmax_config{.scale = first.scale, .beta = 0.5F, .axis = 2}>(src.view(), dst.view()).ok());
  const auto share = [&](const coordinates& at) {
    double total = 0;
    for (int h = 0; h < 4; ++h) total += std::exp(0.5 * first.scale * (x[{at[0], at[1], 0, h, at[4]}] - x[at]));
    return 1 / total;
  };
  CHECK(dst.fault(expected(dims, probability, share), half_a_step).empty());

  const buffer<int8<To, dynamic, 5>> means(2);
  REQUIRE(mean<first, second>(src.view(), means.view()).ok());
  const auto average = [&](const coordinates& at) {
    double total = 0;
    for (int i = 0; i < 24; ++i) total += real(x[{at[0], at[1], 0, i / 6, i % 6}], first);
    return total / 24;
  };
  CHECK(means.fault(expected(means.dims(), second, average), 0.57).empty());  // It rounds to eighths first.

  const buffer<int8<To, dynamic, 5, 7, 6>> taller(2);
  REQUIRE(resize<resize_config{.bilinear = true, .align_corners = true}>(src.view(), taller.view()).ok());
  const auto midway = [&](const coordinates& at) {
    return std::round((x[{at[0], at[1], 0, at[3] / 2, at[4]}] + x[{at[0], at[1], 0, (at[3] + 1) / 2, at[4]}]) / 2);
  };
  CHECK(taller.fault(expected(taller.dims(), {}, midway), 0).empty());
}

}  // namespace

TEST_CASE("integer operators are near the real result in any layout") {
  check_operators<channels_last, channels_last>();
  check_operators<test::halo, kiln::blocked<4>>();
  check_operators<kiln::blocked<4>, test::slice>();
}

TEST_CASE("integer operators work in place, and refuse other overlaps and batches") {
  using Spec = int8<channels_last, dynamic, 7, 3>;
  constexpr add_config config{first, second, third};
  const values x = bytes(test::dims_of<Spec>(2), 3);
  const buffer<Spec> src(x), same(x), dst(2), longer(3);
  REQUIRE(add<config>(src.view(), src.view(), dst.view()).ok());
  REQUIRE(add<config>(same.view(), same.view(), same.view()).ok());
  CHECK(same.bits() == dst.bits());

  CHECK(test::refused(add<config>(src.view(), src.view(), longer.view()), errc::size_mismatch, "a"));
  CHECK(test::refused(logistic<first>(kiln::view<Spec>(longer.data() + 1, 2), kiln::view<Spec>(longer.data(), 2)),
                      errc::overlap, "dst"));
  CHECK(longer.untouched());
}

TEST_CASE("a softmax over very many equal inputs gives zeros") {
  const buffer<int8<channels_last, 1, 9000>> x(values({1, 9000, 1, 1, 1}, 5));
  REQUIRE(softmax<softmax_config{.scale = 0.1F}>(x.view(), x.view()).ok());
  CHECK(x.fault(values(x.dims(), -128), 0).empty());
}

TEST_CASE("multipliers and both roundings") {
  using namespace kiln::detail;
  const std::array<std::array<std::int32_t, 5>, 6> rows{{{5, 1 << 30, -1, 2, 1},
                                                         {-6, 1 << 30, -1, -2, -1},
                                                         {-3, 1 << 30, 0, -1, -1},
                                                         {10, 1 << 30, -1, 3, 3},
                                                         {3801, 1518500250, -8, 11, 10},
                                                         {70, 1518500250, 1, 99, 99}}};
  for (const auto& [sum, mantissa, shift, twice, once] : rows) {
    CHECK(scaled(sum, {mantissa, shift}, kiln::rounding::twice) == twice);
    CHECK(scaled(sum, {mantissa, shift}, kiln::rounding::once) == once);
  }
  const auto is = [](double x, std::int32_t mantissa, std::int32_t shift) {
    return multiplier_of(x).mantissa == mantissa && multiplier_of(x).shift == shift;
  };
  CHECK(is(0.75, 3 << 29, 0));
  CHECK(is(0.5 + 0x1p-32, (1 << 30) + 1, 0));  // A tie.
  CHECK(is(1 - 0x1p-32, 1 << 30, 1));          // A tie that carries.
  CHECK(is(0x1p-32, 1 << 30, -31));
  CHECK(is(0x1.fp-33, 0, 0));
}
