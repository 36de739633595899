#include <stb_image_write.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "image.hpp"
#include "support/catch.hpp"

namespace {

using upscale::image;
using bytes = std::vector<std::uint8_t>;

image noise(int width, int height, int channels) {
  image picture(width, height, channels);
  std::mt19937 engine(static_cast<unsigned>(width + channels));
  for (auto& sample : picture.samples) sample = static_cast<std::uint8_t>(engine());
  return picture;
}

double lanczos(double distance) {
  const auto sinc = [](double x) { return std::sin(std::numbers::pi * x) / (std::numbers::pi * x); };
  return std::abs(distance) < 3 ? sinc(distance) * sinc(distance / 3) : 0;
}

// The textbook resampler: find the output's centre in the source, and weigh the pixels around it. Colours come out
// multiplied by alpha.
double direct(const image& source, int x, int y, int channel) {
  const double centre_x = (x + 0.5) / 2 - 0.5;
  const double centre_y = (y + 0.5) / 2 - 0.5;
  const int last = source.channels - 1;
  double sum = 0;
  double total = 0;
  for (int j = y / 2 - 3; j <= y / 2 + 3; ++j) {
    const double row_weight = lanczos(j - centre_y);
    for (int i = x / 2 - 3; i <= x / 2 + 3; ++i) {
      const auto* pixel = source.pixel(std::clamp(i, 0, source.width - 1), std::clamp(j, 0, source.height - 1));
      const double weight = row_weight * lanczos(i - centre_x);
      sum += weight * pixel[channel] * (source.has_alpha() && channel < last ? pixel[last] / 255.0 : 1);
      total += weight;
    }
  }
  return sum / total;
}

void check_against_direct(const image& source) {
  const image result = upscale::double_size(source).picture;
  REQUIRE(result.width == 2 * source.width);
  REQUIRE(result.height == 2 * source.height);
  REQUIRE(result.channels == source.channels);
  const int last = source.channels - 1;
  for (int y = 0; y < result.height; ++y) {
    for (int x = 0; x < result.width; ++x) {
      const double alpha = source.has_alpha() ? direct(source, x, y, last) : 255;
      for (int c = 0; c <= last; ++c) {
        // Dividing by a small alpha magnifies float's rounding, and a pixel of alpha 0 has no colour.
        const double gain = c == last ? 1 : 255 / alpha;
        if (c < last && result.pixel(x, y)[last] == 0 && source.has_alpha()) continue;
        const double expected = std::clamp(gain * direct(source, x, y, c), 0.0, 255.0);
        if (std::abs(result.pixel(x, y)[c] - expected) > 0.5 + 1e-3 * gain) {
          FAIL("at " << x << ", " << y << ", channel " << c << ": " << +result.pixel(x, y)[c] << ", not " << expected);
        }
      }
    }
  }
}

bytes exif_segment(std::uint8_t orientation, bool big_endian) {
  bytes segment{0xFF, 0xE1, 0, 34, 'E', 'x', 'i', 'f', 0, 0};
  const bytes big{'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1, 1, 0x12, 0, 3, 0, 0, 0, 1, 0, orientation};
  const bytes little{'I', 'I', 42, 0, 8, 0, 0, 0, 1, 0, 0x12, 1, 3, 0, 1, 0, 0, 0, orientation, 0};
  for (const std::uint8_t byte : big_endian ? big : little) segment.push_back(byte);
  segment.resize(36);
  return segment;
}

bytes encode_jpeg(const image& picture, const bytes& segment) {
  bytes file;
  const auto append = [](void* target, void* data, int size) {
    std::copy_n(static_cast<std::uint8_t*>(data), size, std::back_inserter(*static_cast<bytes*>(target)));
  };
  stbi_write_jpg_to_func(append, &file, picture.width, picture.height, picture.channels, picture.samples.data(), 100);
  file.insert(file.begin() + 2, segment.begin(), segment.end());
  return file;
}

}  // namespace

TEST_CASE("tiled upscaling equals a direct resampler, for sizes around the tile's") {
  for (int channels = 1; channels <= 4; ++channels) {
    for (const auto& [width, height] : {std::pair{1, 1}, {2, 67}, {259, 2}, {128, 32}, {129, 33}}) {
      INFO(width << " x " << height << " x " << channels);
      check_against_direct(noise(width, height, channels));
    }
  }
}

TEST_CASE("the colour of transparent pixels does not bleed") {
  image picture(8, 1, 4);
  for (int x = 0; x < 8; ++x)
    std::ranges::copy(x < 4 ? bytes{200, 0, 0, 255} : bytes{0, 255, 0, 0}, picture.pixel(x, 0));
  const image result = upscale::double_size(picture).picture;
  for (int x = 0; x < 9; ++x) CHECK(bytes(result.pixel(x, 0), result.pixel(x, 0) + 3) == bytes{200, 0, 0});
}

TEST_CASE("a PNG file keeps every sample and channel") {
  for (int channels = 1; channels <= 4; ++channels) {
    const image picture = noise(13, 7, channels);
    upscale::write_png("round_trip.png", picture);
    const image read = upscale::read_image("round_trip.png");
    CHECK(read.width == 13);
    CHECK(read.samples == picture.samples);
  }
}

TEST_CASE("each Exif orientation turns the picture as the standard says") {
  image stored(3, 2, 1);
  stored.samples = {1, 2, 3, 4, 5, 6};
  const std::vector<bytes> upright{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1}, {4, 5, 6, 1, 2, 3},
                                   {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3}, {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (std::uint8_t orientation = 1; orientation <= 8; ++orientation) {
    CHECK(upscale::turn_upright(stored, orientation).samples == upright[orientation - 1U]);
    for (const bool big_endian : {false, true}) {
      CHECK(upscale::exif_orientation(encode_jpeg(stored, exif_segment(orientation, big_endian))) == orientation);
    }
  }
}

TEST_CASE("Exif that is missing, cut short or out of range counts as upright") {
  const image picture = noise(3, 2, 3);
  CHECK(upscale::exif_orientation(encode_jpeg(picture, {})) == 1);
  CHECK(upscale::exif_orientation(encode_jpeg(picture, exif_segment(9, true))) == 1);
  const bytes file = encode_jpeg(picture, exif_segment(6, true));
  for (int length = 0; length < 32; ++length) {
    CHECK(upscale::exif_orientation(bytes(file.begin(), file.begin() + length)) == 1);
  }
}

TEST_CASE("a JPEG file is read upright") {
  const bytes file = encode_jpeg(noise(24, 8, 3), exif_segment(6, false));
  std::ofstream("turned.jpg", std::ios::binary) << std::string(file.begin(), file.end());
  const image read = upscale::read_image("turned.jpg");
  CHECK(read.width == 8);
  CHECK(read.height == 24);
}
