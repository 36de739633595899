// Softmax, means and norms on drawn shapes, layouts and types.
#include <kiln/reduce.hpp>
#include <reduce/reference.hpp>
#include <support/catch.hpp>
#include <support/drawn.hpp>
#include <support/executors.hpp>

namespace {

using kiln::index_t;

struct drawn_case {
  test::drawn_tensor src;
  test::drawn_tensor dst;
  test::drawn_tensor reduced;
  int axis;
  index_t groups;
};

constexpr drawn_case draw(int seed, int least_axes = 0) {
  test::dice random(seed);
  drawn_case c{};
  c.src = test::draw_tensor(random, least_axes);
  c.dst = test::draw_like(random, c.src);
  c.reduced = c.dst;
  if (random.below(3) == 0) c.reduced.extent.n = 1;
  if (random.below(3) == 0) c.reduced.extent.c = 1;
  for (index_t& size : c.reduced.extent.x) size = random.below(3) == 0 ? size : 1;
  c.axis = random.below(2) == 0 ? 1 : static_cast<int>(random.below(2 + c.src.axes));
  if (c.axis == 0 && c.src.extent.n == kiln::dynamic) c.axis = 1;
  c.groups = random.pick({1, 2, 4, 40});
  if (c.src.extent.c % c.groups != 0) c.groups = c.src.extent.c;
  return c;
}

template <class Src, class Dst, int Axis, bool Logarithm>
void check_softmax(int seed) {
  INFO("seed " << seed);
  const test::values x = test::random_for<Src>(seed, 8, 100);
  const test::buffer<Src> src(x);
  const test::buffer<Dst> dst(test::drawn_batch);
  const auto run = [](auto from, auto to) {
    if constexpr (Logarithm) {
      return kiln::log_softmax<Axis>(from, to, test::reversed_threads{3});
    } else {
      return kiln::softmax<Axis>(from, to, test::reversed_threads{3});
    }
  };
  REQUIRE(run(src.view(), dst.view()).ok());
  CHECK(test::rounded_fault(dst, test::softmax(x, Axis < 2 ? Axis : Axis + 3 - Src::axes, Logarithm)) ==
        test::no_fault);
  if constexpr (std::is_same_v<Src, Dst>) {
    REQUIRE(run(src.view(), src.view()).ok());
    CHECK(src.fault(dst.read(), 0) == test::no_fault);
  }
}

template <class Src, class Dst>
void check_mean(int seed) {
  INFO("seed " << seed);
  const test::values x = test::random_for<Src>(seed, 1, 0.5);
  const test::buffer<Src> src(x);
  const test::buffer<Dst> dst(test::drawn_batch);
  REQUIRE(kiln::mean(src.view(), dst.view(), test::reversed_threads{3}).ok());
  CHECK(test::rounded_fault(dst, test::averaged(x, dst.dims())) == test::no_fault);
}

/// A group norm, or with no groups a layer norm over `Axis`.
template <class Src, class Dst, index_t Groups, int Axis = 1>
void check_norm(int seed) {
  INFO("seed " << seed);
  using channel = kiln::spec<float, kiln::channels_first, 1, Src::dims[1]>;
  const test::buffer<channel> scale(test::random_for<channel>(seed + 1, 0.5, 1));
  const test::buffer<channel> shift(test::random_for<channel>(seed + 2));
  // The second mean dwarfs the spread.
  for (const double mean : {0.5, std::is_same_v<typename Src::element, float> ? 3000.0 : 30.0}) {
    const test::values x = test::random_for<Src>(seed, 1, mean);
    const test::buffer<Src> src(x);
    const test::buffer<Dst> dst(test::drawn_batch);
    test::coordinates kept{x.dims[0], Groups, 1, 1, 1};
    if constexpr (Groups > 0) {
      REQUIRE(
          kiln::group_norm<Groups>(src.view(), scale.view(), shift.view(), dst.view(), 0.125, test::reversed_threads{3})
              .ok());
    } else {
      kept = x.dims;
      kept[Axis < 2 ? Axis : Axis + 3 - Src::axes] = 1;
      REQUIRE(
          kiln::layer_norm<Axis>(src.view(), scale.view(), shift.view(), dst.view(), 0.125, test::reversed_threads{3})
              .ok());
    }
    CHECK(test::rounded_fault(dst, test::normalized(x, kept, scale.read(), shift.read(), 0.125)) == test::no_fault);
  }
}

template <class Layout, index_t... Dims>
using floats = kiln::spec<float, Layout, Dims...>;
using first = kiln::channels_first;
using last = kiln::channels_last;

}  // namespace

TEST_CASE("softmax and its logarithm along any axis") {
  test::for_share_of<test::drawn_cases(9)>([]<int I>() {
    constexpr drawn_case c = draw(7000 + I);
    check_softmax<test::drawn_spec<c.src>, test::drawn_spec<c.dst>, c.axis, I % 3 == 0>(I);
  });
}

TEST_CASE("means over any axes") {
  test::for_share_of<test::drawn_cases(14)>([]<int I>() {
    constexpr drawn_case c = draw(8000 + I);
    check_mean<test::drawn_spec<c.src>, test::drawn_spec<c.reduced>>(I);
  });
}

TEST_CASE("group and layer norm") {
  test::for_share_of<test::drawn_cases(8)>([]<int I>() {
    constexpr drawn_case c = draw(9000 + I, I % 2);
    check_norm<test::drawn_spec<c.src>, test::drawn_spec<c.dst>, I % 2 * c.groups, c.axis>(I);
  });
}

TEST_CASE("large reductions go in slabs, on threads, and keep their accuracy") {
  test::for_share_of<7>([]<int I>() {
    using scores = floats<first, 2, 21, 61, 67>;
    using wide = floats<last, 2, 600, 9, 11>;
    if constexpr (I == 0) check_softmax<scores, scores, 1, false>(I);
    if constexpr (I == 1) check_softmax<floats<first, 7, 30001>, floats<first, 7, 30001>, 1, false>(I);
    if constexpr (I == 2) check_mean<floats<first, 1, 2, 1500, 1501>, floats<first, 1, 2>>(I);
    if constexpr (I == 3) check_mean<floats<last, kiln::dynamic, 3, 700, 701>, floats<first, 1, 3>>(I);
    if constexpr (I == 4) check_norm<wide, wide, 2>(I);
    if constexpr (I == 5) check_norm<wide, wide, 100>(I);
    if constexpr (I == 6) check_mean<floats<kiln::blocked<8>, 3, 301, 5, 50>, floats<last, 3, 301, 1, 50>>(I);
  });
}
