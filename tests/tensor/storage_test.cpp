// The four tensor types, and what converts to a view.
#include <algorithm>
#include <cstdint>
#include <kiln/tensor.hpp>
#include <numeric>
#include <support/catch.hpp>
#include <support/layouts.hpp>
#include <vector>

namespace {

using Fixed = kiln::spec<float, kiln::channels_last, 2, 3, 4>;
using Dynamic = kiln::spec<float, kiln::channels_last, kiln::dynamic, 3, 4>;

template <class T>
concept iterable = requires(T t) {
  t.begin();
};

}  // namespace

TEST_CASE("a tensor is zeroed and aligned, and copies and moves") {
  kiln::tensor<Fixed> a;
  REQUIRE(reinterpret_cast<std::uintptr_t>(a.data()) % 64 == 0);
  REQUIRE(std::count(a.begin(), a.end(), 0.F) == 24);
  REQUIRE(a.batch() == 2);
  a(1, 2, 3) = 7;
  REQUIRE(a[23] == 7);

  kiln::tensor<Fixed> b = a;
  a[23] = 8;
  REQUIRE(b[23] == 7);
  const float* const kept = b.data();
  b = a;
  REQUIRE((b[23] == 8 && b.data() == kept));

  const kiln::tensor<Fixed> c = std::move(b);
  REQUIRE(c.data() == kept);
  b = c;
  REQUIRE((b.size() == 24 && b[23] == 8 && b.data() != kept));
}

TEST_CASE("a dynamic tensor takes its batch") {
  kiln::tensor<Dynamic> a(5);
  REQUIRE((a.batch() == 5 && a.size() == 60));
  a = kiln::tensor<Dynamic>(0);
  REQUIRE((a.batch() == 0 && a.begin() == a.end()));
  REQUIRE_THROWS_AS(kiln::tensor<Dynamic>(-1), kiln::error);
  REQUIRE_THROWS_AS(kiln::tensor<Dynamic>(std::numeric_limits<kiln::index_t>::max() / 4), kiln::error);
  STATIC_REQUIRE(!std::is_default_constructible_v<kiln::tensor<Dynamic>>);
}

TEST_CASE("a static tensor and reorder work in constant expressions") {
  using First = kiln::spec<float, kiln::channels_first, 1, 2, 3>;
  constexpr auto blocked = [] {
    const kiln::static_tensor<First> from(std::array<float, 6>{1, 2, 3, 4, 5, 6});
    kiln::static_tensor<kiln::spec<double, kiln::blocked<4>, 1, 2, 3>> to;
    to[2] = 9;
    kiln::check(kiln::reorder(from, to));
    return to;
  }();
  constexpr std::array<double, 12> expected{1, 4, 0, 0, 2, 5, 0, 0, 3, 6, 0, 0};
  STATIC_REQUIRE(std::equal(expected.begin(), expected.end(), blocked.data()));
  STATIC_REQUIRE(blocked(0, 1, 2) == 6);
}

TEST_CASE("a view is made from tensors, views, ranges and pointers") {
  std::vector<float> memory(24);
  std::iota(memory.begin(), memory.end(), 0.F);
  const kiln::view<Fixed> v = memory;
  const kiln::const_view<Fixed> c = v;
  REQUIRE((c(1, 0, 1) == 15 && c.data() == memory.data() && c.size() == 24));
  v(0, 1, 0) = -1;
  REQUIRE(memory[1] == -1);

  float plain[36] = {};
  REQUIRE(kiln::view<Dynamic>(plain).batch() == 3);
  REQUIRE(kiln::const_view<Dynamic>(memory).batch() == 2);
  REQUIRE(kiln::view<Dynamic>(memory.data(), 1).size() == 12);
  REQUIRE(kiln::view<Fixed>(std::span(plain).first<24>()).data() == plain);
}

TEST_CASE("nothing converts that could hide a mistake") {
  using Other = Fixed::with_layout<kiln::channels_first>;
  STATIC_REQUIRE(std::is_convertible_v<kiln::tensor<Fixed>&, kiln::view<Fixed>>);
  STATIC_REQUIRE(std::is_convertible_v<kiln::tensor<Fixed>, kiln::const_view<Fixed>>);
  STATIC_REQUIRE(!std::is_constructible_v<kiln::const_view<Fixed>, kiln::tensor<Other>&>);
  STATIC_REQUIRE(!std::is_constructible_v<kiln::const_view<Fixed>, kiln::view<Other>>);
  STATIC_REQUIRE(!std::is_constructible_v<kiln::view<Fixed>, const kiln::tensor<Fixed>&>);
  STATIC_REQUIRE(!std::is_constructible_v<kiln::view<Fixed>, kiln::const_view<Fixed>>);
  STATIC_REQUIRE(!std::is_constructible_v<kiln::view<Fixed>, kiln::tensor<Fixed>>);
  STATIC_REQUIRE(!std::is_constructible_v<kiln::view<Fixed>, std::vector<float>>);
  STATIC_REQUIRE(!std::is_constructible_v<kiln::view<Fixed>, std::vector<double>&>);
  STATIC_REQUIRE(!std::is_convertible_v<float*, kiln::view<Fixed>>);
  STATIC_REQUIRE(!std::is_constructible_v<kiln::view<Dynamic>, float*>);
  STATIC_REQUIRE(!std::is_default_constructible_v<kiln::view<Fixed>>);
}

TEST_CASE("only a layout without gaps can be iterated") {
  STATIC_REQUIRE(iterable<kiln::view<Dynamic>>);
  STATIC_REQUIRE(!iterable<kiln::view<Fixed::with_layout<test::halo>>>);
  STATIC_REQUIRE(!iterable<kiln::tensor<Dynamic::with_layout<test::slice>>>);
}
