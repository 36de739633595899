// 8-bit pooling, which is exact, on layers chosen to reach each kind of plan.
#include <cfenv>
#include <support/layouts.hpp>
#include <support/share.hpp>
#include <support/status.hpp>

#include "check.hpp"

namespace {

using kiln::blocked, kiln::dynamic, kiln::pool_config, kiln::spec;
using std::int8_t, std::uint8_t;
using first = kiln::channels_first;
using last = kiln::channels_last;

/// The reference's padding is 0, so it works on the values less the zero point. Its means are exact where they tie.
test::values rounded_means(const test::pool_reference& reference, test::values x, int zero_point) {
  for (double& value : x.data) value -= zero_point;
  test::values means = reference.average(x);
  for (double& mean : means.data) mean = std::round(mean + zero_point);
  return means;
}

template <class Src, pool_config Config, class DstLayout = typename Src::layout>
void check_bytes(int seed) {
  using max = kiln::max_pool<Src, Config, DstLayout>;
  using avg = kiln::avg_pool<Src, Config, DstLayout>;
  using T = typename Src::element;
  constexpr int lowest = std::is_signed_v<T> ? -128 : 0;
  test::dice random(seed);
  test::values x(test::dims_of<Src>(3));
  const test::pool_reference reference(Config, x.dims, Src::axes);
  test::buffer<typename max::dst> dst(3, test::side_for(seed));

  // All values, then the lowest, which padding must not beat, the highest, and those around 0, where ties turn.
  for (const auto& [least, count] : {std::pair{lowest, 256}, {lowest, 2}, {lowest + 254, 2}, {lowest / 128, 3}}) {
    INFO("seed " << seed << ", values from " << least);
    for (double& value : x.data) value = static_cast<double>(least + random.below(count));
    const test::buffer<Src> src(x, test::side_for(seed + count));
    const int zero_point = lowest + static_cast<int>(random.below(256));
    test::check_pass("max", dst, reference.pick(reference.winners(x), x), true,
                     kiln::scratch_bytes<max, kiln::pass::forward>(), [&](test::pool_setting& s) {
                       return max::forward({src.view(), dst.view(), zero_point, s.scratch}, s.executor);
                     });
    const int rounding = random.pick({FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO});
    test::check_pass(
        "average", dst, rounded_means(reference, x, zero_point), true, kiln::scratch_bytes<avg, kiln::pass::forward>(),
        [&](test::pool_setting& s) {
          std::fesetround(rounding);
          const kiln::status done = avg::forward({src.view(), dst.view(), zero_point, s.scratch}, s.executor);
          std::fesetround(FE_TONEAREST);
          return done;
        });
  }
}

}  // namespace

TEST_CASE("8-bit pooling agrees with the reference") {
  constexpr auto round_up = kiln::padding_mode::explicit_round_up;
  test::for_share_of<11>([]<int I>() {
    // Lanes of channels: a last vector that moves back, few channels, and blocks.
    if constexpr (I == 0)
      check_bytes<spec<int8_t, last, dynamic, 83, 7, 9>, pool_config{.kernel = 3, .stride = 2, .padding = 1}>(I);
    if constexpr (I == 1)
      check_bytes<spec<uint8_t, test::slice, 1, 3, 8, 11>,
                  pool_config{.kernel = 4, .stride = 1, .padding = 2, .count_padding = false}>(I);
    if constexpr (I == 2)
      check_bytes<spec<int8_t, blocked<8>, 2, 19, 3, 4, 5>, pool_config{.kernel = 2, .padding_mode = round_up}>(I);
    // Lanes of pixels: strided, separated with rows that are cut, and short rows.
    if constexpr (I == 3)
      check_bytes<spec<int8_t, first, 2, 3, 6, 150>,
                  pool_config{.kernel = {3, 4}, .stride = 2, .padding = 1, .padding_mode = round_up}>(I);
    if constexpr (I == 4)
      check_bytes<spec<int8_t, first, 1, 1, 9, 9001>, pool_config{.kernel = {6, 9}, .stride = 1, .padding = {2, 7}}>(I);
    if constexpr (I == 5)
      check_bytes<spec<uint8_t, test::halo, 1, 5, 17>,
                  pool_config{.kernel = 2, .stride = 3, .padding = 2, .dilation = 3, .count_padding = false}>(I);
    // Spans, and one element at a time.
    if constexpr (I == 6) check_bytes<spec<int8_t, first, 2, 5, 26, 7>, pool_config{.kernel = {26, 7}}>(I);
    if constexpr (I == 7)
      check_bytes<spec<uint8_t, first, 1, 2, 4, 200>,
                  pool_config{.kernel = {2, 40}, .stride = {1, 17}, .padding = {1, 30}}, last>(I);
    if constexpr (I == 8)
      check_bytes<spec<int8_t, first, 1, 9, 5, 6>, pool_config{.kernel = 2, .padding = 1}, blocked<4>>(I);
    // A maximum that slides, in lanes of channels.
    if constexpr (I == 10)
      check_bytes<spec<int8_t, last, 1, 19, 50>, pool_config{.kernel = 11, .stride = 1, .padding = 10}>(I);
    // Too many cells to divide by in float.
    if constexpr (I == 9)
      check_bytes<spec<int8_t, last, 1, 9, 70, 70>, pool_config{.kernel = 68, .stride = 3, .padding = 1}>(I);
  });
}

TEST_CASE("an 8-bit average rounds ties away from zero, and pads with the zero point") {
  using op = kiln::avg_pool<spec<int8_t, first, 1, 1, 6>, pool_config{.kernel = 2, .padding = 1}>;
  const std::array<int8_t, 6> x{-3, 1, 2, -1, -2, 127};
  std::array<int8_t, 4> y{};
  kiln::check(op::forward({.src = x, .dst = y}));
  CHECK(y == std::array<int8_t, 4>{-2, 2, -2, 64});
  kiln::check(op::forward({.src = x, .dst = y, .zero_point = -128}));
  CHECK(y == std::array<int8_t, 4>{-66, 2, -2, -1});
  CHECK(
      test::refused(op::forward({.src = x, .dst = y, .zero_point = 128}), kiln::errc::invalid_argument, "zero_point"));
  CHECK(y == std::array<int8_t, 4>{-66, 2, -2, -1});
}

TEST_CASE("an 8-bit average's sum may pass 32 bits") {
  constexpr kiln::index_t cells = 17'000'000;
  const std::vector<uint8_t> x(cells, 255);
  std::array<uint8_t, 1> y{};
  kiln::check(
      kiln::avg_pool<spec<uint8_t, first, 1, 1, cells>, pool_config{.kernel = cells}>::forward({.src = x, .dst = y}));
  CHECK(y[0] == 255);
}
