// The program around the stream: its chunks, its latency and its WAV file. tests/network tests streams themselves.
#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "command.hpp"
#include "support/catch.hpp"

namespace {

/// Gives each frame's two channels as two samples, five samples late.
struct late_copy {
  using src = kiln::spec<float, kiln::channels_last, 1, 2, 2>;
  using dst = kiln::spec<float, kiln::channels_last, 1, 1, 4>;
  using tail = kiln::spec<float, kiln::channels_last, 1, 1, 5>;
  static constexpr kiln::index_t latency = 5;

  struct arguments {
    std::span<const float> src = {};
    std::span<float> dst;
    kiln::index_t frames = 0;
  };

  kiln::status push(const arguments& a) {
    waiting.insert(waiting.end(), a.src.begin(), a.src.begin() + 2 * a.frames);
    return flush({.dst = a.dst.first(2 * a.frames)});
  }

  kiln::status flush(const arguments& a) {
    std::copy_n(waiting.begin(), a.dst.size(), a.dst.begin());
    waiting.erase(waiting.begin(), waiting.begin() + std::ssize(a.dst));
    return {};
  }

  std::vector<float> waiting = std::vector<float>(latency, 1);
};

}  // namespace

TEST_CASE("the WAV file holds the samples, and outlives a run that fails") {
  const auto path = std::filesystem::temp_directory_path() / ("kiln" + std::to_string(std::random_device()()) + ".wav");
  const std::array latents{0.F, 0.5F, -0.25F, 2.F, -3.F, 0.125F};
  const std::array samples{0, 16384, -8192, 32767, -32767, 4096};
  const auto speak = [&](std::size_t bytes) {
    late_copy voice;
    std::istringstream input(std::string(reinterpret_cast<const char*>(latents.data()), bytes));
    vocoder::wav_writer wav(path, 8000);
    vocoder::synthesize(voice, input, wav);
  };
  for (std::size_t count = 0; count <= latents.size(); count += 2) {
    speak(count * sizeof(float));
    CHECK_THROWS_WITH(speak(10), "the latents end inside a frame");
    CHECK(!std::filesystem::exists(path.string() + ".part"));

    std::ifstream file(path, std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    std::filesystem::remove(path);
    REQUIRE(bytes.size() == 44 + 2 * count);
    for (std::size_t i = 0; i < count; ++i) {
      CHECK(static_cast<unsigned char>(bytes[44 + 2 * i]) + 256 * static_cast<signed char>(bytes[45 + 2 * i]) ==
            samples[i]);
    }
    using namespace std::string_literals;
    const auto header = "RIFF\x30\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x40\x1f\0\0\x80\x3e\0\0\2\0\x10\0data\x0c\0\0\0"s;
    CHECK((count < latents.size() || bytes.starts_with(header)));
  }
}
