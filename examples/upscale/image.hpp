// A picture in memory, and what the demo does with one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace upscale {

/// Rows of interleaved 8-bit samples: grey, grey and alpha, RGB, or RGBA.
struct image {
  int width = 0;
  int height = 0;
  int channels = 0;
  std::vector<std::uint8_t> samples;

  image(int columns, int rows, int depth) : width(columns), height(rows), channels(depth), samples(offset(0, rows)) {}

  [[nodiscard]] bool has_alpha() const { return channels % 2 == 0; }
  [[nodiscard]] std::uint8_t* pixel(int x, int y) { return samples.data() + offset(x, y); }
  [[nodiscard]] const std::uint8_t* pixel(int x, int y) const { return samples.data() + offset(x, y); }

 private:
  [[nodiscard]] std::size_t offset(int x, int y) const {
    return static_cast<std::size_t>((std::ptrdiff_t{y} * width + x) * channels);
  }
};

/// Decodes a PNG or JPEG, upright. Throws std::runtime_error, before decoding if the header's size is too large.
image read_image(const std::filesystem::path& path);

/// Throws std::runtime_error unless `path` is in a folder that exists, and is new or a plain file.
void check_writable(const std::filesystem::path& path);

/// Writes the whole file, or throws std::runtime_error and leaves `path` as it was.
void write_png(const std::filesystem::path& path, const image& picture);

/// The Exif orientation, 1 to 8, in the first bytes of a JPEG file. It is 1 if there is none.
int exif_orientation(std::span<const std::uint8_t> file);

image turn_upright(image stored, int orientation);

/// A small landscape, with gradients, curved edges and detail down to the pixel.
image generate_scene();

struct upscaled {
  image picture;
  double kiln_seconds = 0;  ///< The time inside the deconvolutions, without converting to and from 8 bits.
};

/// Doubles the width and height with a Lanczos-3 kernel. Beyond the picture, its edge pixels repeat.
upscaled double_size(const image& source);

}  // namespace upscale
