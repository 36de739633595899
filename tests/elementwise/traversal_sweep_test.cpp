// A formula of three inputs, on drawn shapes, broadcasts, layouts and types.
#include <kiln/elementwise.hpp>
#include <support/catch.hpp>
#include <support/drawn.hpp>
#include <support/executors.hpp>

namespace {

using kiln::index_t;

constexpr auto formula = [](auto a, auto b, auto c) { return a * b - c * 0.5 + 1; };

test::values expected(const test::values& a, const test::values& b, const test::values& c) {
  test::values result = a;
  test::for_each_index(a.dims, [&](const test::coordinates& at) {
    result[at] = a[at] * b[test::within(b, at)] - c[test::within(c, at)] / 2 + 1;
  });
  return result;
}

template <class Dst, class A, class B, class C, class Executor = kiln::serial>
void check_formula(int seed, Executor executor = {}) {
  INFO("seed " << seed);
  const auto side = seed % 2 == 0 ? test::guarded_bytes::guard::after : test::guarded_bytes::guard::before;
  const test::buffer<A> a(test::random_for<A>(seed), side);
  const test::buffer<B> b(test::random_for<B>(seed + 1), side);
  const test::buffer<C> c(test::random_for<C>(seed + 2), side);
  const test::buffer<Dst> dst(test::drawn_batch, side);
  const test::values wanted = expected(a.read(), b.read(), c.read());
  REQUIRE(kiln::elementwise(formula, a.view(), b.view(), c.view(), dst.view(), executor).ok());
  CHECK(test::rounded_fault(dst, wanted) == test::no_fault);
  if constexpr (std::is_same_v<A, Dst>) {
    REQUIRE(kiln::elementwise(formula, a.view(), b.view(), c.view(), a.view(), executor).ok());
    CHECK(a.fault(dst.read(), 0) == test::no_fault);
  }
}

constexpr test::drawn_tensor draw_broadcast(test::dice& random, test::drawn_tensor t) {
  t = test::draw_like(random, t);
  const int kept = random.pick({0b111, 0b111, 0b010, 0b010, 0b110, 0b100, 0b001, 0b101, 0b000});
  if ((kept & 4) == 0) t.extent.n = 1;
  if ((kept & 2) == 0) t.extent.c = 1;
  if ((kept & 1) == 0) t.extent.x = {1, 1, 1};
  if ((kept & 1) == 0 && random.below(2) == 0) t.axes = 0;
  if (random.below(6) == 0) t.extent.x[1] = 1;
  return t;
}

constexpr std::array<test::drawn_tensor, 4> draw(int index) {
  test::dice random(2000 + index);
  const test::drawn_tensor dst = test::draw_tensor(random);
  return {dst, test::draw_like(random, dst), draw_broadcast(random, dst), draw_broadcast(random, dst)};
}

template <class Layout, index_t... Dims>
using floats = kiln::spec<float, Layout, Dims...>;

}  // namespace

TEST_CASE("elementwise computes every element and writes nothing else") {
  test::for_share_of<test::drawn_cases(28)>([]<int I>() {
    constexpr auto c = draw(I);
    check_formula<test::drawn_spec<c[0]>, test::drawn_spec<c[1]>, test::drawn_spec<c[2]>, test::drawn_spec<c[3]>>(I);
  });
}

TEST_CASE("elementwise cuts large tensors into tiles, which threads share") {
  using first = kiln::channels_first;
  using last = kiln::channels_last;
  using rows = floats<first, 2, 70, 2, 1101>;
  check_formula<rows::with_layout<last>, rows, rows, floats<first, 1, 70>>(1, test::reversed_threads{3});
  using picture = floats<last, kiln::dynamic, 3, 101, 103>;
  check_formula<picture, picture, floats<last, 1, 3>, floats<last, 1, 1, 101, 103>>(2, test::reversed_threads{2});
}

TEST_CASE("a large output bypasses the caches, wherever its rows start") {
  using large = floats<test::halo, kiln::dynamic, 3, 500, 1001>;
  check_formula<large, large, floats<kiln::channels_first, 1, 3>, floats<kiln::channels_first, 1, 1>>(3);
}
