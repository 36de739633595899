// Writes a 16-bit mono WAV file, a few samples at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace vocoder {

/// The file gets its name in finish(), so a run that fails leaves an older one whole.
class wav_writer {
 public:
  wav_writer(std::filesystem::path path, std::uint32_t rate)
      : path_(std::move(path)), partial_(path_.string() + ".part"), rate_(rate) {
    if (std::filesystem::exists(path_) && !std::filesystem::is_regular_file(path_)) fail();
    file_.open(partial_, std::ios::binary);
    put_header();
    if (!file_) fail();
  }

  ~wav_writer() {
    file_.close();
    std::error_code absent;
    std::filesystem::remove(partial_, absent);
  }

  void write(std::span<const float> samples) {
    if (samples.size() > (UINT32_MAX - header_bytes - bytes_) / 2) throw std::runtime_error("too long for a WAV file");
    for (const float sample : samples) {
      if (std::isnan(sample)) throw std::runtime_error("a sample is NaN: the latents or the weights are damaged");
      put(static_cast<std::uint32_t>(std::lround(std::clamp(sample, -1.F, 1.F) * 32767)), 2);
    }
    bytes_ += static_cast<std::uint32_t>(2 * samples.size());
    if (!file_) fail();
  }

  void finish() {
    file_.seekp(0);
    put_header();
    file_.close();
    if (!file_) fail();
    std::filesystem::rename(partial_, path_);
  }

 private:
  static constexpr std::uint32_t header_bytes = 44;

  [[noreturn]] void fail() const { throw std::runtime_error("cannot write '" + path_.string() + "'"); }

  void put(std::uint32_t value, int bytes) {
    for (int i = 0; i < bytes; ++i) file_.put(static_cast<char>(value >> 8 * i));
  }

  void put_header() {
    file_ << "RIFF";
    put(header_bytes - 8 + bytes_, 4);
    file_ << "WAVEfmt ";
    put(16, 4);  // The length of the next six fields.
    put(1, 2);   // Integer samples.
    put(1, 2);   // Channels.
    put(rate_, 4);
    put(2 * rate_, 4);  // Bytes a second.
    put(2, 2);          // Bytes a frame.
    put(16, 2);         // Bits a sample.
    file_ << "data";
    put(bytes_, 4);
  }

  std::filesystem::path path_;
  std::filesystem::path partial_;
  std::uint32_t rate_;
  std::uint32_t bytes_ = 0;
  std::ofstream file_;
};

}  // namespace vocoder
