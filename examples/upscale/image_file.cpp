// Reading PNG and JPEG files and writing PNG files, through stb.
#include <stb_image.h>
#include <stb_image_write.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>

#include "image.hpp"

namespace upscale {
namespace {

namespace fs = std::filesystem;

// stb's PNG writer counts bytes in an int. These keep the doubled picture within that.
constexpr std::int64_t max_pixels = 50'000'000;
constexpr int max_side = 1'000'000;
constexpr const char* limits = "50 million pixels, and 1 million on a side";

struct file_closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using file_handle = std::unique_ptr<std::FILE, file_closer>;

[[noreturn]] void fail(const char* action, const fs::path& path, const std::string& reason) {
  throw std::runtime_error(std::string("cannot ") + action + " '" + path.string() + "': " + reason);
}

int read_orientation(std::FILE* file) {
  std::vector<std::uint8_t> head(std::size_t{1} << 17U);  // Exif comes first or second, and segments are under 64 KiB.
  head.resize(std::fread(head.data(), 1, head.size(), file));
  std::rewind(file);
  return exif_orientation(head);
}

// False on any failure, with errno set.
bool encode_and_close(file_handle file, const image& picture) {
  const auto append = [](void* target, void* data, int size) {
    std::fwrite(data, 1, static_cast<std::size_t>(size), static_cast<std::FILE*>(target));
  };
  return stbi_write_png_to_func(append, file.get(), picture.width, picture.height, picture.channels,
                                picture.samples.data(), 0) != 0 &&
         std::ferror(file.get()) == 0 && std::fclose(file.release()) == 0;
}

}  // namespace

image read_image(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) fail("read", path, error ? error.message() : "it is not a plain file");
  const file_handle file(std::fopen(path.string().c_str(), "rb"));
  if (!file) fail("read", path, std::strerror(errno));
  const int orientation = read_orientation(file.get());

  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info_from_file(file.get(), &width, &height, &channels) == 0) {
    fail("read", path, std::string("it is not a PNG or JPEG of at most ") + limits);
  }
  if (std::int64_t{width} * height > max_pixels || std::max(width, height) > max_side) {
    fail("read", path, std::to_string(width) + " x " + std::to_string(height) + " is over the limit of " + limits);
  }

  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> samples(
      stbi_load_from_file(file.get(), &width, &height, &channels, 0), stbi_image_free);
  if (!samples) fail("read", path, "it is damaged, or of a kind that stb_image cannot decode");
  image stored(width, height, channels);
  std::copy_n(samples.get(), stored.samples.size(), stored.samples.begin());
  return turn_upright(std::move(stored), orientation);
}

void check_writable(const fs::path& path) {
  std::error_code error;
  if (!path.has_filename() || (fs::exists(path, error) && !fs::is_regular_file(path, error))) {
    fail("write", path, "it is not a plain file");
  }
  if (!fs::is_directory(fs::absolute(path).parent_path(), error)) fail("write", path, "there is no such folder");
}

void write_png(const fs::path& path, const image& picture) {
  check_writable(path);
  const fs::path target = fs::weakly_canonical(fs::absolute(path));  // Write through a symbolic link, not over it.
  const fs::path partial = target.parent_path() / (".upscale-" + std::to_string(std::random_device{}()));
  file_handle file(std::fopen(partial.string().c_str(), "wbx"));
  if (!file) fail("write", path, std::strerror(errno));

  std::error_code error;
  if (encode_and_close(std::move(file), picture)) {
    fs::rename(partial, target, error);
  } else {
    error.assign(errno != 0 ? errno : EIO, std::generic_category());
  }
  if (error) {
    std::remove(partial.string().c_str());
    fail("write", path, error.message());
  }
}

}  // namespace upscale
