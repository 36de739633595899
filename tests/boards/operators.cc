// The 8-bit pools and add, which have kernels of their own on Helium, against plain loops.
#include <algorithm>
#include <cmath>
#include <kiln/kiln.hpp>
#include <support/layouts.hpp>
#include <support/share.hpp>

#include "board.hpp"

namespace {

using kiln::channels_last, kiln::index_t, kiln::pool_config, kiln::spec;

test::dice dice(1);
std::array<std::byte, 1 << 14> scratch;

bool report(bool good, const char* what, index_t place) {
  if (!good) print(what), print(" is wrong at "), print(place), print("\n");
  return good;
}

/// Square windows over two axes.
template <class Src, pool_config Config, class DstLayout = channels_last>
bool pools_are_right() {
  using Max = kiln::max_pool<Src, Config, DstLayout>;
  using Average = kiln::avg_pool<Src, Config, DstLayout>;
  using E = typename Src::element;
  static kiln::static_tensor<Src> x;
  static kiln::static_tensor<typename Max::dst> largest, mean;
  constexpr auto dims = Max::dst::dims;
  constexpr int zero_point = 9;
  for (const int spread : {256, 3}) {  // The second gives ties on both sides of 0.
    for (index_t i = 0; i < x.size(); ++i) x[i] = static_cast<E>(dice.below(spread) - 1);
    if (!Max::forward({.src = x, .dst = largest, .scratch = scratch}).ok()) return false;
    if (!Average::forward({.src = x, .dst = mean, .zero_point = zero_point, .scratch = scratch}).ok()) return false;
    for (index_t i = 0; i < dims[0] * dims[1] * dims[2] * dims[3]; ++i) {
      const index_t w = i % dims[3], h = i / dims[3] % dims[2], c = i / dims[3] / dims[2] % dims[1];
      const index_t n = i / dims[3] / dims[2] / dims[1];
      int most = -128, sum = 0, count = 0;
      for (index_t tap = 0; tap < Config.kernel[0] * Config.kernel[0]; ++tap) {
        const index_t row = h * Config.stride[0] + tap / Config.kernel[0] * Config.dilation[0] - Config.padding[0];
        const index_t column = w * Config.stride[0] + tap % Config.kernel[0] * Config.dilation[0] - Config.padding[0];
        const bool exists = row >= 0 && row < Src::dims[2] && column >= 0 && column < Src::dims[3];
        if (exists) most = std::max<int>(most, x(n, c, row, column));
        if (exists || Config.count_padding) sum += exists ? x(n, c, row, column) : zero_point, ++count;
      }
      if (!report(largest(n, c, h, w) == most, "a maximum", i)) return false;
      if (!report(mean(n, c, h, w) == std::lround(static_cast<double>(sum) / count), "an average", i)) return false;
    }
  }
  return true;
}

/// A run of elements takes the vector kernel, and a broadcast the scalar one, which the host tests against TFLite
/// Micro.
template <kiln::integer::add_config Config>
bool sums_are_right() {
  static kiln::static_tensor<spec<std::int8_t, channels_last, 1, 259>> a, b, by_run, by_cell;
  for (int i = 0; i < a.size(); ++i) a[i] = static_cast<std::int8_t>(i);
  for (int value = -128; value < 128; ++value) {
    const kiln::static_tensor<spec<std::int8_t, channels_last, 1, 1>> one({static_cast<std::int8_t>(value)});
    std::fill(b.begin(), b.end(), one[0]);
    if (!kiln::integer::add<Config>(a, b, by_run).ok() || !kiln::integer::add<Config>(a, one, by_cell).ok())
      return false;
    if (!report(std::equal(by_run.begin(), by_run.end(), by_cell.begin()), "a sum", value)) return false;
  }
  return true;
}

}  // namespace

bool run_program() {
  using kiln::integer::add_config;
  using std::int8_t, std::uint8_t;
  return pools_are_right<spec<int8_t, channels_last, 2, 19, 6, 7>,
                         pool_config{.kernel = 3, .stride = 2, .padding = 1}>() &&
         pools_are_right<spec<uint8_t, test::slice, 1, 9, 7, 6>,
                         pool_config{
                             .kernel = 2, .stride = 1, .padding = 1, .dilation = 2, .count_padding = false}>() &&
         pools_are_right<spec<int8_t, channels_last, 1, 5, 45, 44>, pool_config{.kernel = 44, .stride = 1},
                         test::slice>() &&
         sums_are_right<add_config{{0.05F, -7}, {0.013F, 90}, {0.04F, 11}, kiln::relu}>() &&
         sums_are_right<add_config{{0.25F, 0}, {1, 3}, {2, -1}}>();
}
