// Small resizes with known results, and what a call refuses.
#include <kiln/rearrange.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/status.hpp>
#include <vector>

namespace {

template <kiln::index_t Width>
using row = kiln::spec<float, kiln::channels_first, 1, 1, Width>;

template <kiln::resize_config Config, kiln::index_t Width>
std::vector<float> resized() {
  std::vector<float> y(Width);
  kiln::check(
      kiln::resize<Config>(kiln::static_tensor<row<4>>(std::array{1.F, 2.F, 3.F, 4.F}), kiln::view<row<Width>>(y)));
  return y;
}

}  // namespace

TEST_CASE("a nearest resize heeds its coordinate and rounding modes") {
  using config = kiln::resize_config;
  using enum kiln::resize_rounding;
  CHECK(resized<config{.coordinates = kiln::resize_coordinates::asymmetric, .rounding = floor}, 6>() ==
        std::vector<float>{1, 1, 2, 3, 3, 4});
  CHECK(resized<config{.rounding = round_prefer_ceil}, 6>() == std::vector<float>{1, 2, 2, 3, 4, 4});
  CHECK(resized<config{.rounding = round_prefer_floor}, 6>() == std::vector<float>{1, 1, 2, 3, 3, 4});
  CHECK(resized<config{.scales = {0.6F}}, 2>() == std::vector<float>{1, 3});
}

TEST_CASE("pad, crop and resize check their arguments before they write") {
  using kiln::errc;
  const test::buffer<row<8>> y;
  const kiln::view<row<4>> inside(y.data() + 2);
  CHECK(test::refused(kiln::pad<kiln::pad_config{.before = 2, .after = 2}>(inside, y.view()), errc::overlap, "dst"));
  CHECK(test::refused(kiln::crop<0, 0, 2>(y.view(), inside), errc::overlap, "dst"));
  CHECK(test::refused(kiln::resize(kiln::view<row<4>>(nullptr), y.view()), errc::null_pointer, "src"));
  const test::buffer<kiln::spec<float, kiln::channels_first, kiln::dynamic, 1, 4>> two(2);
  CHECK(test::refused(kiln::resize(two.view(), y.view()), errc::size_mismatch, "dst"));
  CHECK(y.untouched());
}
