// Layers chosen to reach what small random ones do not: many tasks, tiles, streaming, and very large windows.
#include <support/layouts.hpp>
#include <support/share.hpp>

#include "check.hpp"

namespace {

using kiln::channels_first;
using kiln::channels_last;
using kiln::dynamic;
using kiln::pool_config;
using kiln::spec;

/// With distinct values the winners are spread over the whole window; with awkward ones a large window's is a NaN.
template <class Src, pool_config Config, class... Layouts>
void check_max(int seed) {
  const test::coordinates dims = test::dims_of<Src>();
  test::check_max_pool<Src, Config, Layouts...>(test::awkward_values(dims, seed), seed);
  test::check_max_pool<Src, Config, Layouts...>(test::random_values<typename Src::element>(dims, seed), seed + 1);
}

template <int I>
void check_max_route() {
  if constexpr (I == 0) {  // Separated, in lanes of pixels, with rows that are cut.
    check_max<spec<float, channels_first, 1, 1, 14, 5001>,
              pool_config{.kernel = {5, 3}, .stride = {1, 2}, .padding = {2, 1}, .dilation = {1, 3}}>(I);
  } else if constexpr (I == 1) {  // Separated, with a last vector of channels that moves back.
    check_max<spec<float, channels_last, 2, 37, 30, 41>, pool_config{.kernel = 5, .stride = 1, .padding = 2}>(I);
  } else if constexpr (I == 2) {  // More than 256 cells.
    check_max<spec<double, channels_first, 1, 2, 24, 40>, pool_config{.kernel = {19, 18}, .stride = 1, .padding = 4}>(
        I);
  } else if constexpr (I == 3) {  // More than 65,536 cells, in lanes of channels,
    check_max<spec<float, channels_last, 1, 5, 140'000>, pool_config{.kernel = 131'000, .stride = 3000}>(I);
  } else if constexpr (I == 4) {  // and too many for a tile.
    check_max<spec<float, channels_first, 1, 2, 330, 310>, pool_config{.kernel = 300, .stride = 10}>(I);
  } else if constexpr (I == 5) {  // Through tiles, with inputs that no window reads.
    check_max<spec<float, channels_first, 1, 21, 70, 90>, pool_config{.kernel = {3, 2}, .stride = {2, 7}},
              kiln::blocked<8>>(I);
  } else if constexpr (I == 6) {  // Streamed.
    check_max<spec<float, channels_last, dynamic, 32, 96, 130>, pool_config{.kernel = 2}>(I);
  } else if constexpr (I == 7) {
    check_max<spec<kiln::float16, kiln::ndc1hwc0, 1, 19, 12, 20, 22>,
              pool_config{.kernel = 3, .stride = 2, .padding_mode = kiln::padding_mode::same_upper}>(I);
  } else if constexpr (I == 12) {  // Global, in spans of joined rows.
    check_max<spec<float, channels_first, 2, 5, 3, 7, 7>, pool_config{.kernel = {3, 7, 7}}>(I);
  } else if constexpr (I == 13) {  // Spans that overlap and are cut by the padding, with gradients through tiles.
    check_max<spec<float, channels_first, 1, 3, 9, 150>,
              pool_config{.kernel = {3, 37}, .stride = {1, 20}, .padding = {1, 34}}, channels_first, channels_last,
              kiln::blocked<4>>(I);
  } else if constexpr (I == 17) {  // Several vectors of channels at once, and gradients scattered with a stride.
    check_max<spec<float, channels_last, 1, 64, 3, 14, 9>,
              pool_config{.kernel = {3, 12, 3}, .stride = {1, 2, 1}, .padding = {1, 5, 2}, .dilation = {1, 1, 2}}>(I);
  } else if constexpr (I == 16) {  // Sliding along three axes, through tiles.
    check_max<spec<kiln::bfloat16, channels_first, 1, 11, 7, 23, 3>,
              pool_config{.kernel = {3, 10, 2}, .stride = 1, .padding = {2, 9, 0}}>(I);
  }
}

template <int I>
void check_avg_route() {
  if constexpr (I == 8) {  // A sum of a million terms of one sign.
    test::check_avg_pool<spec<float, channels_first, 1, 1, 1'200'000>,
                         pool_config{.kernel = 1'000'000, .stride = 200'000}>(I, 1000);
  } else if constexpr (I == 9) {  // Edges of many vectors, and gradients of many terms.
    test::check_avg_pool<spec<float, channels_first, 1, 2, 900>,
                         pool_config{.kernel = 301, .stride = 1, .padding = 150, .count_padding = false}>(I, 1000);
  } else if constexpr (I == 10) {  // Streamed, in lanes of pixels.
    test::check_avg_pool<spec<float, channels_first, dynamic, 7, 512, 112>,
                         pool_config{.kernel = 3, .stride = 2, .padding = 1}>(I);
  } else if constexpr (I == 11) {  // Separated and through tiles, with divisors that vary along every axis.
    test::check_avg_pool<spec<kiln::bfloat16, test::scattered, 1, 18, 9, 21, 23>,
                         pool_config{.kernel = 3, .stride = 1, .padding = 1, .count_padding = false}>(I);
  } else if constexpr (I == 14) {  // Spans of joined rows that overlap, with gaps in the gradient.
    test::check_avg_pool<spec<float, channels_first, 2, 6, 11, 9>,
                         pool_config{.kernel = {4, 9}, .stride = {3, 1}, .padding = {2, 0}, .count_padding = false},
                         channels_first, channels_last, test::halo>(I);
  } else if constexpr (I == 18) {  // Global, with several vectors of channels at once.
    test::check_avg_pool<spec<float, channels_last, 2, 64, 17, 17>, pool_config{.kernel = 17}>(I);
  } else if constexpr (I == 15) {  // Spans with inputs between them.
    test::check_avg_pool<spec<kiln::float16, test::halo, 1, 2, 5, 131>,
                         pool_config{.kernel = {2, 19}, .stride = {2, 23}, .padding = {0, 15}}>(I);
  }
}

}  // namespace

TEST_CASE("pooling agrees with the reference on every route") {
  test::for_share_of<19>([]<int I>() {
    check_max_route<I>();
    check_avg_route<I>();
  });
}
