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
#include <span>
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

/// A tile's batch as the channels of one picture.
template <int Channels, class Tile>
auto as_picture(kiln::tensor<Tile>& t) {
  return kiln::view<kiln::spec<float, kiln::channels_first, 1, Channels, Tile::dims[2], Tile::dims[3]>>(t.data());
}

/// The bytes from a pixel to the end of the picture.
template <class Image>
auto from_pixel(Image& picture, int x, int y) {
  return std::span(picture.pixel(x, y), picture.pixel(0, picture.height));
}

/// A window that overhangs the picture, whose edge pixels repeat.
image overhanging(const image& source, int left, int top, int width, int height) {
  image window(width, height, source.channels);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      std::copy_n(source.pixel(std::clamp(left + x, 0, source.width - 1), std::clamp(top + y, 0, source.height - 1)),
                  source.channels, window.pixel(x, y));
    }
  }
  return window;
}

// Colours are multiplied by alpha, so that the colour of a transparent pixel does not bleed into its neighbours.
template <int Channels>
void load_tile(const image& source, int left, int top, kiln::tensor<tile>& to) {
  constexpr int height = tile::dims[2];
  constexpr int width = tile::dims[3];
  if (left < 0 || top < 0 || left + width > source.width || top + height > source.height) {
    return load_tile<Channels>(overhanging(source, left, top, width, height), 0, 0, to);
  }
  const auto picture = as_picture<Channels>(to);
  kiln::check(kiln::from_pixels(from_pixel(source, left, top), source.width * Channels, 1, 0, picture));
  if constexpr (Channels % 2 == 0) {
    const auto colour = kiln::slice<1, 0, Channels - 1>(picture);
    const auto weigh = [](auto value, auto alpha) { return value * (alpha / 255); };
    kiln::check(kiln::elementwise(weigh, colour, kiln::slice<1, Channels - 1, 1>(picture), colour));
  }
}

template <int Channels>
void store_tile(kiln::tensor<heighten::dst>& from, int left, int top, image& target) {
  constexpr int height = scale * tile_height;
  constexpr int width = scale * tile_width;
  if (left + width > target.width || top + height > target.height) {
    image whole(width, height, Channels);
    store_tile<Channels>(from, 0, 0, whole);
    for (int y = 0; y < std::min(height, target.height - top); ++y) {
      std::copy_n(whole.pixel(0, y), std::min(width, target.width - left) * Channels, target.pixel(left, top + y));
    }
    return;
  }
  const auto picture = as_picture<Channels>(from);
  if constexpr (Channels % 2 == 0) {
    const auto colour = kiln::slice<1, 0, Channels - 1>(picture);
    const auto unweigh = [](auto value, auto alpha) { return kiln::where(alpha < 0.5, 0, value * (255 / alpha)); };
    kiln::check(kiln::elementwise(unweigh, colour, kiln::slice<1, Channels - 1, 1>(picture), colour));
  }
  kiln::check(kiln::to_pixels(picture, 1, 0, from_pixel(target, left, top), target.width * Channels));
}

}  // namespace

upscaled double_size(const image& source) {
  const auto load = std::array{&load_tile<1>, &load_tile<2>, &load_tile<3>, &load_tile<4>}.at(source.channels - 1);
  const auto store = std::array{&store_tile<1>, &store_tile<2>, &store_tile<3>, &store_tile<4>}.at(source.channels - 1);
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
      load(source, left - radius, top - radius, small);
      const auto start = std::chrono::steady_clock::now();
      kiln::check(widen::forward({.src = small, .weights = row_weights, .dst = wide, .scratch = scratch}));
      kiln::check(heighten::forward({.src = wide, .weights = column_weights, .dst = large, .scratch = scratch}));
      result.kiln_seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      store(large, scale * left, scale * top, result.picture);
    }
  }
  return result;
}

}  // namespace upscale
