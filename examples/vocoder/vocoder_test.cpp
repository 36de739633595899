// A small generator, streamed, against the same formulas on the whole signal.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <sstream>
#include <string>
#include <support/allocations.hpp>
#include <support/catch.hpp>
#include <support/share.hpp>
#include <vector>

#include "command.hpp"
#include "generator.hpp"

namespace {

using kiln::index_t;

/// What the exporter would write, with seeded weights.
template <index_t In, index_t Frames, index_t Out, index_t Kernel, index_t Stride, index_t Dilation>
struct layer {
  static constexpr index_t padding = ((Kernel - 1) * Dilation + 1 - Stride) / 2;
  using src = kiln::spec<float, kiln::channels_last, 1, In, Frames>;
  static constexpr kiln::deconv_config config{
      .out_channels = Out, .kernel = Kernel, .stride = Stride, .padding = padding, .dilation = Dilation};

  kiln::tensor<kiln::spec<float, kiln::channels_first, In, Out, Kernel>> weights;
  kiln::tensor<kiln::spec<float, kiln::channels_first, 1, Out>> bias;

  kiln::status load(const std::filesystem::path& /*folder*/) {
    test::dice random(In + 10 * Out + 100 * Kernel + 1000 * Dilation);
    for (float& w : weights) w = static_cast<float>(0.4 * random.uniform());
    for (float& b : bias) b = static_cast<float>(0.4 * random.uniform());
    return {};
  }
};

using pre = layer<3, 4, 2, 3, 1, 1>;
using up_0 = layer<2, 2, 2, 4, 2, 1>;
using narrow = layer<2, 4, 2, 3, 1, 1>;
using wide = layer<2, 4, 2, 3, 1, 6>;  // Its latency is longer than a chunk.
using up_1 = layer<2, 1, 2, 8, 4, 1>;
using post = layer<2, 2, 1, 5, 1, 1>;
using vocoder::block, vocoder::stage;
using generator = vocoder::generator<pre, post, stage<up_0, block<narrow, narrow>, block<narrow, wide>>,
                                     stage<up_1, block<wide, narrow>>>;

using frames = std::vector<double>;  // Channels-last.

/// The layer, on leaky_relu(x).
template <class Layer>
frames through(const frames& x, double slope = 0.1) {
  Layer l;
  kiln::check(l.load({}));
  constexpr kiln::deconv_config c = Layer::config;
  constexpr index_t in = Layer::src::dims[1];
  const index_t length = std::ssize(x) / in * c.stride[0];
  frames y(length * c.out_channels);
  for (index_t j = 0; j < std::ssize(y); ++j) {
    y[j] = l.bias[j % c.out_channels];
    for (index_t i = 0; i < std::ssize(x); ++i) {
      for (index_t k = 0; k < c.kernel[0]; ++k) {
        if (i / in * c.stride[0] + k * c.dilation[0] - Layer::padding != j / c.out_channels) continue;
        y[j] += (x[i] > 0 ? x[i] : slope * x[i]) * l.weights(i % in, j % c.out_channels, k);
      }
    }
  }
  return y;
}

frames sum(frames a, const frames& b, double gain = 1) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] = (a[i] + b[i]) * gain;
  return a;
}

template <class First, class Second>
frames residual(const frames& x) {
  const frames y = sum(x, through<First>(x));
  return sum(y, through<Second>(y));
}

frames reference(const std::vector<float>& latents) {
  frames x = through<up_0>(through<pre>({latents.begin(), latents.end()}, 1));
  x = through<up_1>(sum(residual<narrow, narrow>(x), residual<narrow, wide>(x), 0.5));
  x = through<post>(residual<wide, narrow>(x), 0.01);
  for (double& sample : x) sample = std::tanh(sample);
  return x;
}

std::vector<float> random_latents(index_t length) {
  test::dice random(length);
  std::vector<float> result(length * generator::channels);
  for (float& x : result) x = static_cast<float>(random.uniform());
  return result;
}

}  // namespace

TEST_CASE("a stream of any length gives the whole signal's samples, and allocates nothing") {
  for (index_t length = 0; length < 30; ++length) {
    const std::vector<float> latents = random_latents(length);
    const frames expected = reference(latents);
    generator voice("");
    std::vector<float> actual;
    actual.reserve(expected.size());

    const long before = test::allocations;
    for (std::span<const float> rest = latents; !voice.ended();) {
      const std::size_t count = std::min<std::size_t>(rest.size(), generator::chunk_frames * generator::channels);
      voice.push(rest.first(count), [&](auto samples) { actual.insert(actual.end(), samples.begin(), samples.end()); });
      rest = rest.subspan(count);
    }
    const long allocated = test::allocations - before;

    CAPTURE(length);
    REQUIRE(allocated == 0);
    REQUIRE(actual.size() == expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      CAPTURE(i);
      REQUIRE(std::abs(actual[i] - expected[i]) < 1e-5);
    }
  }
}

TEST_CASE("a push refuses part of a frame, too many frames, and frames after the end") {
  generator voice("");
  const auto push = [&](const std::vector<float>& latents) { voice.push(latents, [](auto /*samples*/) {}); };
  CHECK_THROWS_AS(push(std::vector<float>(4)), std::invalid_argument);
  CHECK_THROWS_AS(push(random_latents(5)), std::invalid_argument);
  push(random_latents(1));
  CHECK_THROWS_AS(push(random_latents(1)), std::invalid_argument);
}

TEST_CASE("the WAV file holds the samples, and outlives a run that fails") {
  const auto path = std::filesystem::temp_directory_path() / ("kiln" + std::to_string(std::random_device()()) + ".wav");
  const std::vector<float> latents = random_latents(1);
  const auto speak = [&](std::size_t bytes) {
    generator voice("");
    std::istringstream input(std::string(reinterpret_cast<const char*>(latents.data()), bytes));
    vocoder::wav_writer wav(path, 8000);
    vocoder::synthesize(voice, input, wav);
  };
  speak(12);
  CHECK_THROWS_WITH(speak(10), "the latents end inside a frame");
  CHECK(!std::filesystem::exists(path.string() + ".part"));

  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  std::filesystem::remove(path);
  using namespace std::string_literals;
  REQUIRE(bytes.size() == 60);
  CHECK(bytes.substr(0, 44) ==
        "RIFF\x34\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x40\x1f\0\0\x80\x3e\0\0\2\0\x10\0data\x10\0\0\0"s);
  const frames expected = reference(latents);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const int sample =
        static_cast<unsigned char>(bytes[44 + 2 * i]) + 256 * static_cast<signed char>(bytes[45 + 2 * i]);
    CHECK(std::abs(sample - 32767 * expected[i]) < 0.6);
  }
}
