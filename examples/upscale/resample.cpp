// Lanczos upscaling as two deconvolutions, one along the rows and one along the columns.
//
// kiln wants its shapes at compile time, and a picture's size is known only at run time. So the operators are built for
// one tile, and the picture goes through them tile by tile.
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <kiln/kiln.hpp>
#include <numbers>
#include <vector>

#include "image.hpp"

namespace upscale {
namespace {

constexpr int scale = 2;
constexpr int radius = 3;  // In source pixels. A tile is read with a halo this wide, so tiles meet without seams.
constexpr int taps = 2 * radius * scale;
constexpr int tile_width = 128;
constexpr int tile_height = 32;

// Padding crops a deconvolution's output: here the kernel's overhang, and then the halo.
constexpr int crop = (taps - scale) / 2 + radius * scale;

// All channels get the same kernel, so each is a sample of the batch, and one operator serves grey, RGB and RGBA.
using tile =
    kiln::spec<float, kiln::channels_first, kiln::dynamic, 1, tile_height + 2 * radius, tile_width + 2 * radius>;
using widen =
    kiln::deconv<tile, kiln::deconv_config{
                           .out_channels = 1, .kernel = {1, taps}, .stride = {1, scale}, .padding = {0, crop}}>;
using heighten =
    kiln::deconv<widen::dst, kiln::deconv_config{
                                 .out_channels = 1, .kernel = {taps, 1}, .stride = {scale, 1}, .padding = {crop, 0}}>;
static_assert(heighten::dst::dims[2] == scale * tile_height && heighten::dst::dims[3] == scale * tile_width);

std::array<float, taps> lanczos_kernel() {
  std::array<double, taps> raw{};
  std::array<double, scale> phase_sums{};
  for (int k = 0; k < taps; ++k) {
    const double x = std::numbers::pi * (k - (taps - 1) / 2.0) / scale;  // Never 0, since `taps` is even.
    raw[k] = std::sin(x) * std::sin(x / radius) / (x * x);
    phase_sums[k % scale] += raw[k];
  }
  // An output gets every `scale`-th tap. Those must sum to 1, or flat areas would come out striped.
  std::array<float, taps> kernel{};
  for (int k = 0; k < taps; ++k) kernel[k] = static_cast<float>(raw[k] / phase_sums[k % scale]);
  return kernel;
}

// Colours are multiplied by alpha, so that the colour of a transparent pixel does not bleed into its neighbours.
void load_tile(const image& source, int left, int top, kiln::tensor<tile>& to) {
  const int last = source.channels - 1;
  for (int y = 0; y < tile::dims[2]; ++y) {
    const int row = std::clamp(top + y - radius, 0, source.height - 1);
    for (int x = 0; x < tile::dims[3]; ++x) {
      const std::uint8_t* pixel = source.pixel(std::clamp(left + x - radius, 0, source.width - 1), row);
      const float opacity = source.has_alpha() ? static_cast<float>(pixel[last]) / 255 : 1;
      for (int c = 0; c < last; ++c) to(c, 0, y, x) = opacity * static_cast<float>(pixel[c]);
      to(last, 0, y, x) = pixel[last];
    }
  }
}

std::uint8_t to_byte(float value) {
  const int halves = static_cast<int>(2 * value);
  return static_cast<std::uint8_t>(std::clamp((halves + 1) / 2, 0, 255));
}

void store_tile(const kiln::tensor<heighten::dst>& from, int left, int top, image& target) {
  const int last = target.channels - 1;
  const int rows = std::min(scale * tile_height, target.height - top);
  const int columns = std::min(scale * tile_width, target.width - left);
  const bool has_alpha = target.has_alpha();
  for (int y = 0; y < rows; ++y) {
    std::uint8_t* pixel = target.pixel(left, top + y);
    for (int x = 0; x < columns; ++x, pixel += last + 1) {
      const float alpha = from(last, 0, y, x);
      const float gain = !has_alpha ? 1 : alpha < 0.5F ? 0 : 255 / alpha;
      for (int c = 0; c < last; ++c) pixel[c] = to_byte(gain * from(c, 0, y, x));
      pixel[last] = to_byte(alpha);
    }
  }
}

}  // namespace

upscaled double_size(const image& source) {
  const std::array<float, taps> kernel = lanczos_kernel();
  kiln::tensor<widen::packed> row_weights;
  kiln::tensor<heighten::packed> column_weights;
  kiln::check(widen::pack(kiln::const_view<widen::weights>(kernel), row_weights));
  kiln::check(heighten::pack(kiln::const_view<heighten::weights>(kernel), column_weights));

  kiln::tensor<tile> small(source.channels);
  kiln::tensor<widen::dst> wide(source.channels);
  kiln::tensor<heighten::dst> large(source.channels);
  std::vector<std::byte> scratch(std::max(kiln::scratch_bytes<widen, kiln::pass::forward_packed>(),
                                          kiln::scratch_bytes<heighten, kiln::pass::forward_packed>()));

  upscaled result{image(scale * source.width, scale * source.height, source.channels)};
  for (int top = 0; top < source.height; top += tile_height) {
    for (int left = 0; left < source.width; left += tile_width) {
      load_tile(source, left, top, small);
      const auto start = std::chrono::steady_clock::now();
      kiln::check(widen::forward({.src = small, .weights = row_weights, .dst = wide, .scratch = scratch}));
      kiln::check(heighten::forward({.src = wide, .weights = column_weights, .dst = large, .scratch = scratch}));
      result.kiln_seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      store_tile(large, scale * left, scale * top, result.picture);
    }
  }
  return result;
}

}  // namespace upscale
