// A unit built with KILN_NO_HEAP, linked beside others that are not.
#define KILN_NO_HEAP

#include <kiln/deconv.hpp>
#include <support/catch.hpp>
#include <support/status.hpp>

TEST_CASE("without a heap, a call that needs scratch must be given it") {
  using Op = kiln::deconv<kiln::spec<float, kiln::channels_last, 1, 1, 2>,
                          kiln::deconv_config{.out_channels = 1, .kernel = 2, .stride = 2}>;
  const std::array<float, 2> x{1, 2};
  const std::array<float, 2> w{1, 10};
  std::array<float, 4> y{};
  std::array<std::byte, kiln::scratch_bytes<Op, kiln::pass::forward>()> scratch{};
  REQUIRE(test::refused(Op::forward({.src = x, .weights = w, .dst = y}), kiln::errc::scratch_too_small, "scratch"));
  REQUIRE(Op::forward({.src = x, .weights = w, .dst = y, .scratch = scratch}).ok());
  REQUIRE(y == std::array<float, 4>{1, 10, 2, 20});
}
