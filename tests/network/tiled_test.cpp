// kiln::tiled on every size up to a few tiles, against plain loops over the whole picture.
#include <algorithm>
#include <cmath>
#include <kiln/kiln.hpp>
#include <kiln/network.hpp>
#include <limits>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace {

using kiln::index_t;
using tile = kiln::spec<float, kiln::channels_last, 1, 1, 7, 9>;

std::vector<float> drawn(index_t count) {
  std::minstd_rand random(static_cast<unsigned>(count));
  std::vector<float> values(static_cast<std::size_t>(count));
  for (float& value : values) value = static_cast<float>(random() % 17) - 12;  // Mostly negative, for the maxima.
  return values;
}

/// `output(size, axis)` is the output's size. `fold(y, x, tap)` takes in one input that `reads(j, i, k, axis)`.
template <class Op, class Output, class Reads, class Fold, class Run>
void check_all_sizes(float start, Output output, Reads reads, Fold fold, Run run) {
  using any = kiln::tiled<Op>;
  std::vector<std::byte> scratch(kiln::scratch_bytes<any, kiln::pass::forward>(), std::byte{0xff});
  for (index_t height = 1; height < 16; ++height) {
    for (index_t width = 1; width < 22; width += 1 + height % 2) {
      CAPTURE(height, width);
      const typename any::sizes out{output(height, 0), output(width, 1)};
      REQUIRE(any::takes({height, width}) == (out[0] > 0 && out[1] > 0));
      if (!any::takes({height, width})) continue;
      REQUIRE(any::output_size({height, width}) == out);

      const std::vector<float> x = drawn(height * width);
      std::vector<float> expected(static_cast<std::size_t>(out[0] * out[1]), start);
      for (index_t j = 0; j < std::ssize(expected); ++j) {
        for (index_t i = 0; i < height * 3; ++i) {
          for (index_t m = 0; reads(j / out[1], i / 3, i % 3, 0) && m < width * 3; ++m) {
            if (reads(j % out[1], m / 3, m % 3, 1)) fold(expected[j], x[i / 3 * width + m / 3], i % 3 * 3 + m % 3);
          }
        }
      }
      std::vector<float> y(expected.size(), std::numeric_limits<float>::quiet_NaN());
      kiln::check(any::forward({.src = x, .size = {height, width}, .dst = y, .scratch = scratch}, run));
      REQUIRE(y == expected);
    }
  }
}

template <class Op, class Output, class Reads>
void check_weighted(Output output, Reads reads) {
  const std::vector<float> weights = drawn(9);
  check_all_sizes<Op>(
      0, output, reads, [&](float& y, float x, index_t tap) { y += x * weights[tap]; },
      [&](auto x, auto y, auto scratch) {
        return Op::forward({.src = x, .weights = weights, .dst = y, .scratch = scratch});
      });
}

}  // namespace

TEST_CASE("a tiled convolution equals the whole one") {
  using op = kiln::conv<tile, kiln::conv_config{.out_channels = 1,
                                                .kernel = 3,
                                                .stride = {1, 2},
                                                .pre_padding = {0, 1},
                                                .post_padding = {2, 0},
                                                .dilation = {2, 1}}>;
  check_weighted<op>(
      [](index_t n, int axis) { return axis == 0 ? n - 2 : n / 2; },
      [](index_t j, index_t i, index_t k, int axis) { return i == (axis == 0 ? j + 2 * k : 2 * j + k - 1); });
}

TEST_CASE("a tiled deconvolution equals the whole one") {
  using op = kiln::deconv<tile, kiln::deconv_config{.out_channels = 1,
                                                    .kernel = 3,
                                                    .stride = {2, 1},
                                                    .padding = {0, 2},
                                                    .output_padding = {1, 0},
                                                    .algorithm = kiln::algorithm::direct}>;
  check_weighted<op>(
      [](index_t n, int axis) { return axis == 0 ? 2 * n + 2 : n - 2; },
      [](index_t j, index_t i, index_t k, int axis) { return j == (axis == 0 ? 2 * i + k : i + k - 2); });
}

TEST_CASE("a tiled max pool equals the whole one, whose padding never wins") {
  using op = kiln::max_pool<tile, kiln::pool_config{.kernel = 3, .stride = 2, .padding = 1}>;
  check_all_sizes<op>(
      -100, [](index_t n, int /*axis*/) { return (n + 1) / 2; },
      [](index_t j, index_t i, index_t k, int /*axis*/) { return i == 2 * j + k - 1; },
      [](float& y, float x, index_t /*tap*/) { y = std::max(y, x); },
      [](auto x, auto y, auto scratch) { return op::forward({.src = x, .dst = y, .scratch = scratch}); });
}
