// Cameras store pixels as the sensor lay, and note in Exif how to turn them. The PNG that we write has no such note.
#include <algorithm>

#include "image.hpp"

namespace upscale {
namespace {

using bytes = std::span<const std::uint8_t>;

// 0 if the number does not lie wholly inside `data`.
std::size_t number_at(bytes data, std::size_t offset, std::size_t length, bool big_endian = true) {
  if (offset > data.size() || length > data.size() - offset) return 0;
  std::size_t value = 0;
  for (std::size_t i = 0; i < length; ++i) value = value * 256 + data[offset + (big_endian ? i : length - 1 - i)];
  return value;
}

int tiff_orientation(bytes tiff) {
  constexpr std::size_t orientation_tag = 0x112;
  constexpr std::size_t entry_bytes = 12;
  const bool big_endian = number_at(tiff, 0, 1) == 'M';
  const std::size_t directory = number_at(tiff, 4, 4, big_endian);
  for (std::size_t i = 0; i < number_at(tiff, directory, 2, big_endian); ++i) {
    const std::size_t entry = directory + 2 + i * entry_bytes;
    if (number_at(tiff, entry, 2, big_endian) != orientation_tag) continue;
    const std::size_t value = number_at(tiff, entry + 8, 2, big_endian);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace

int exif_orientation(bytes file) {
  constexpr std::size_t start_of_image = 0xFFD8;
  constexpr std::size_t app1 = 0xFFE1;
  constexpr std::size_t exif = 0x45786966;  // "Exif"
  constexpr std::size_t header_bytes = 10;  // Marker, length, "Exif" and two zeros.
  if (number_at(file, 0, 2) != start_of_image) return 1;
  for (std::size_t at = 2; at + header_bytes < file.size() && file[at] == 0xFF; at += 2 + number_at(file, at + 2, 2)) {
    if (number_at(file, at, 2) == app1 && number_at(file, at + 4, 4) == exif) {
      return tiff_orientation(file.subspan(at + header_bytes));
    }
  }
  return 1;
}

image turn_upright(image stored, int orientation) {
  if (orientation == 1) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  image upright(transposed ? stored.height : stored.width, transposed ? stored.width : stored.height, stored.channels);
  for (int y = 0; y < stored.height; ++y) {
    for (int x = 0; x < stored.width; ++x) {
      const int across = from_right ? stored.width - 1 - x : x;
      const int down = from_bottom ? stored.height - 1 - y : y;
      std::copy_n(stored.pixel(x, y), stored.channels,
                  transposed ? upright.pixel(down, across) : upright.pixel(across, down));
    }
  }
  return upright;
}

}  // namespace upscale
