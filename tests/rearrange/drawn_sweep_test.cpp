// Pad, crop, resize and pixel shuffle on drawn shapes, layouts and types.
#include <kiln/rearrange.hpp>
#include <rearrange/reference.hpp>
#include <support/catch.hpp>
#include <support/drawn.hpp>
#include <support/executors.hpp>

namespace {

using kiln::index_t;

struct drawn_case {
  test::drawn_tensor src;
  test::drawn_tensor dst;
  kiln::pad_config pad{};
  kiln::resize_config resize{};
  test::coordinates first{};
  index_t factor = 1;
  kiln::shuffle_order order{};
};

constexpr drawn_case draw_pair(test::dice& random) {
  test::drawn_tensor src = test::draw_tensor(random, 1);
  if (random.below(6) == 0) src.type = random.pick({4, 5});
  return {src, test::draw_like(random, src)};
}

constexpr drawn_case draw_pad(int index) {
  test::dice random(3000 + index);
  drawn_case c = draw_pair(random);
  c.pad = {.mode = static_cast<kiln::pad_mode>(index % 4), .value = 3};
  c.pad.before.count = c.pad.after.count = c.src.axes;
  for (int i = 0; i < c.src.axes; ++i) {
    c.first[5 - c.src.axes + i] = c.pad.before.values[i] = random.pick({0, 1, 2, 11});
    c.pad.after.values[i] = random.pick({0, 1, 3, 9});
    c.dst.extent.x[3 - c.src.axes + i] += c.pad.before.values[i] + c.pad.after.values[i];
  }
  return c;
}

constexpr drawn_case draw_resize(int index) {
  test::dice random(4000 + index);
  drawn_case c = draw_pair(random);
  c.resize = {static_cast<kiln::resize_mode>(index % 2), static_cast<kiln::resize_coordinates>(index % 5),
              static_cast<kiln::resize_rounding>(index / 2 % 4)};
  const bool by_scales = random.below(2) == 0;
  for (int i = 0; i < c.src.axes; ++i) {
    index_t& size = c.dst.extent.x[3 - c.src.axes + i];
    const double scale = size < 2 ? 2 : random.pick({0.5, 0.6, 1.0, 1.5, 2.0, 2.0, 2.0, 3.0, 4.0});
    size = static_cast<index_t>(static_cast<double>(size) * scale);
    if (by_scales) c.resize.scales[i] = scale;
  }
  return c;
}

constexpr drawn_case draw_shuffle(int index) {
  test::dice random(5000 + index);
  drawn_case c = draw_pair(random);
  c.factor = random.pick({2, 2, 3});
  c.order = static_cast<kiln::shuffle_order>(index % 2);
  for (int i = 3 - c.src.axes; i < 3; ++i) {
    c.src.extent.c *= c.factor;
    c.dst.extent.x[i] *= c.factor;
  }
  return c;
}

constexpr drawn_case draw_crop(int index) {
  test::dice random(6000 + index);
  drawn_case c = draw_pair(random);
  c.first = {c.src.extent.n == kiln::dynamic ? 0 : random.below(2), random.pick({0, 3, 16}), 0, 0, 0};
  c.src.extent.n += c.first[0];
  c.src.extent.c += c.first[1] + random.below(3);
  for (int i = 3 - c.src.axes; i < 3; ++i) {
    c.first[2 + i] = random.below(4);
    c.src.extent.x[i] += c.first[2 + i] + random.below(3);
  }
  return c;
}

template <kiln::pad_config Config, class Src, class Dst>
void check_pad(int seed, const test::coordinates& before) {
  INFO("seed " << seed);
  const test::buffer<Src> src(test::random_for<Src>(seed));
  const test::buffer<Dst> dst(test::drawn_batch);
  REQUIRE(kiln::pad<Config>(src.view(), dst.view(), test::reversed_threads{3}).ok());
  CHECK(test::copied_fault(dst, test::padded(src.read(), dst.dims(), before, Config.mode, Config.value)) ==
        test::no_fault);
}

template <kiln::resize_config Config, class Src, class Dst>
void check_resize(int seed) {
  INFO("seed " << seed);
  constexpr bool bytes = sizeof(typename Src::element) == 1;
  test::values x = test::random_for<Src>(seed);
  if (!bytes) x.data[x.data.size() / 2] = NAN;  // It must reach only the outputs that it feeds.
  const test::buffer<Src> src(x);
  const test::buffer<Dst> dst(test::drawn_batch);
  REQUIRE(kiln::resize<Config>(src.view(), dst.view(), test::reversed_threads{3}).ok());
  const test::values wanted = test::resized(x, dst.dims(), Src::axes, Config);
  if constexpr (Config.mode == kiln::resize_mode::nearest) {
    CHECK(test::copied_fault(dst, wanted) == test::no_fault);
  } else {
    CHECK((bytes ? dst.fault(wanted, 0.5001) : test::rounded_fault(dst, wanted)) == test::no_fault);
  }
}

template <class Layout, index_t... Dims>
using floats = kiln::spec<float, Layout, Dims...>;
using first = kiln::channels_first;
using last = kiln::channels_last;

}  // namespace

TEST_CASE("pad fills the border in each mode, even one wider than the tensor") {
  test::for_share_of<test::drawn_cases(12)>([]<int I>() {
    constexpr drawn_case c = draw_pad(I);
    check_pad<c.pad, test::drawn_spec<c.src>, test::drawn_spec<c.dst>>(I, c.first);
  });
}

TEST_CASE("resize follows each of ONNX's coordinate modes") {
  test::for_share_of<test::drawn_cases(20)>([]<int I>() {
    constexpr drawn_case c = draw_resize(I);
    check_resize<c.resize, test::drawn_spec<c.src>, test::drawn_spec<c.dst>>(I);
  });
}

TEST_CASE("pixel shuffle and its inverse move every element") {
  test::for_share_of<test::drawn_cases(8)>([]<int I>() {
    INFO("seed " << I);
    constexpr drawn_case c = draw_shuffle(I);
    using src = test::drawn_spec<c.src>;
    const test::buffer<src> deep(test::random_for<src>(I));
    const test::buffer<test::drawn_spec<c.dst>> wide(test::drawn_batch);
    REQUIRE(kiln::pixel_shuffle<c.factor, c.order>(deep.view(), wide.view()).ok());
    CHECK(test::copied_fault(wide, test::shuffled(deep.read(), wide.dims(), src::axes, c.factor, c.order)) ==
          test::no_fault);

    const test::buffer<src> back(test::drawn_batch);
    REQUIRE(kiln::pixel_unshuffle<c.factor, c.order>(wide.view(), back.view()).ok());
    test::values wanted = deep.read();
    for (double& x : wanted.data) x = static_cast<double>(static_cast<typename test::drawn_spec<c.dst>::element>(x));
    CHECK(test::copied_fault(back, wanted) == test::no_fault);
  });
}

TEST_CASE("crop copies a box from anywhere, blocks or not") {
  test::for_share_of<test::drawn_cases(8)>([]<int I>() {
    INFO("seed " << I);
    constexpr drawn_case c = draw_crop(I);
    constexpr test::coordinates f = c.first;
    using src = test::drawn_spec<c.src>;
    const test::values x = test::random_for<src>(I);
    const test::buffer<src> from(x);
    const test::buffer<test::drawn_spec<c.dst>> to(test::drawn_batch);
    if constexpr (src::axes == 1) REQUIRE(kiln::crop<f[0], f[1], f[4]>(from.view(), to.view()).ok());
    if constexpr (src::axes == 2) REQUIRE(kiln::crop<f[0], f[1], f[3], f[4]>(from.view(), to.view()).ok());
    if constexpr (src::axes == 3) REQUIRE(kiln::crop<f[0], f[1], f[2], f[3], f[4]>(from.view(), to.view()).ok());
    test::values wanted(to.dims());
    test::for_each_index(wanted.dims, [&](const test::coordinates& at) {
      wanted[at] = x[{at[0] + f[0], at[1] + f[1], at[2] + f[2], at[3] + f[3], at[4] + f[4]}];
    });
    CHECK(test::copied_fault(to, wanted) == test::no_fault);
  });
}

TEST_CASE("large tensors go in strips, on threads, and past the caches") {
  static constexpr kiln::resize_config linear{.mode = kiln::resize_mode::linear};
  test::for_share_of<7>([]<int I>() {
    if constexpr (I == 0) check_resize<linear, floats<first, 1, 5, 301, 701>, floats<first, 1, 5, 602, 1402>>(I);
    if constexpr (I == 1) check_resize<linear, floats<first, 2, 3, 4, 20, 301>, floats<first, 2, 3, 7, 33, 700>>(I);
    if constexpr (I == 2) check_resize<linear, floats<last, 1, 300, 9, 21>, floats<last, 1, 300, 18, 42>>(I);
    if constexpr (I == 3)
      check_resize<kiln::resize_config{}, floats<first, 1, 2, 70, 700>, floats<first, 1, 2, 210, 2100>>(I);
    if constexpr (I == 4)
      check_resize<kiln::resize_config{}, floats<last, 1, 3, 200, 900>, floats<last, 1, 3, 130, 601>>(I);
    constexpr kiln::pad_config border{.before = 1, .after = 2};
    if constexpr (I == 5)
      check_pad<border, floats<last, 1, 19, 470, 470>, floats<last, 1, 19, 473, 473>>(I, {0, 0, 0, 1, 1});
    if constexpr (I == 6) check_pad<border, floats<first, 2, 3, 0, 5>, floats<first, 2, 3, 3, 8>>(I, {0, 0, 0, 1, 1});
  });
}
