// What streaming costs beside one call on the whole input, as a Markdown table. docs/streaming.md gives the method.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <kiln/deconv.hpp>
#include <random>
#include <vector>

namespace {

using kiln::index_t;
using config = kiln::deconv_config;

constexpr index_t chunk_frames = 16;
constexpr int repetitions = 200;

template <class F>
double seconds_of(F body) {
  body();  // Fills the caches.
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Spec>
kiln::tensor<Spec> noise() {
  std::mt19937 random(1);
  kiln::tensor<Spec> result;
  for (float& x : result) x = std::uniform_real_distribution<float>(-1, 1)(random);
  return result;
}

template <class Op>
kiln::tensor<typename Op::packed> packed_noise() {
  kiln::tensor<typename Op::packed> result;
  kiln::check(Op::pack(noise<typename Op::weights>(), result));
  return result;
}

/// Channels-last, so that both sides read the same clip, and each writes a whole one.
template <config Config, index_t Channels, index_t Frames, index_t... Rest>
bool measure(const char* name) {
  using Whole = kiln::deconv<kiln::spec<float, kiln::channels_last, 1, Channels, Frames, Rest...>, Config>;
  using Stream =
      kiln::deconv_stream<kiln::spec<float, kiln::channels_last, 1, Channels, chunk_frames, Rest...>, Config>;
  constexpr index_t chunks = (Frames + chunk_frames - 1) / chunk_frames;
  constexpr index_t chunk_in = Stream::src::size();
  constexpr index_t chunk_out = Stream::dst::size();
  constexpr index_t frame_out = chunk_out / Stream::dst::dims[2];

  const auto x = noise<kiln::spec<float, kiln::channels_first, 1, chunks * chunk_in>>();
  kiln::tensor<typename Whole::dst> y;
  kiln::tensor<kiln::spec<float, kiln::channels_first, 1, chunks * chunk_out + Stream::tail::size()>> streamed;
  const auto whole_weights = packed_noise<Whole>();
  const auto stream_weights = packed_noise<Stream>();
  const auto bias = noise<typename Whole::bias>();
  std::vector<std::byte> scratch(std::max(kiln::scratch_bytes<Whole, kiln::pass::forward_packed>(),
                                          kiln::scratch_bytes<Stream, kiln::pass::forward_packed>()));
  Stream stream;

  const auto at_once = [&] {
    kiln::check(Whole::forward({.src = kiln::const_view<typename Whole::src>(x.data()),
                                .weights = whole_weights,
                                .bias = bias,
                                .dst = y,
                                .scratch = scratch}));
  };
  const auto in_chunks = [&] {
    for (index_t i = 0; i < chunks; ++i) {
      kiln::check(stream.push({.src = kiln::const_view<typename Stream::src>(x.data() + i * chunk_in),
                               .weights = stream_weights,
                               .bias = bias,
                               .dst = kiln::view<typename Stream::dst>(streamed.data() + i * chunk_out),
                               .frames = std::min(chunk_frames, Frames - i * chunk_frames),
                               .scratch = scratch}));
    }
    float* const end = streamed.data() + Frames * Config.stride[0] * frame_out;
    kiln::check(stream.flush(
        {.weights = stream_weights, .bias = bias, .dst = kiln::view<typename Stream::tail>(end), .scratch = scratch}));
  };

  double whole = INFINITY;
  double chunked = INFINITY;
  for (int i = 0; i < repetitions; ++i) {
    whole = std::min(whole, seconds_of(at_once));
    chunked = std::min(chunked, seconds_of(in_chunks));
  }
  if (!std::equal(y.begin(), y.end(), streamed.begin() + Stream::latency * frame_out,
                  [](float a, float b) { return std::abs(a - b) < 1e-4F; })) {
    std::fprintf(stderr, "%s: the stream's result differs\n", name);
    return false;
  }
  std::printf("| `%s` | %.0f | %.0f | %.2f |\n", name, 1e6 * whole, 1e6 * chunked, chunked / whole);
  return true;
}

// The layers of suite/deconv.csv whose names end in _clip.
constexpr config gtcrn_grouped{.out_channels = 16, .kernel = {1, 5}, .stride = {1, 2}, .padding = {0, 2}, .groups = 2};
constexpr config mimi_upsample{.out_channels = 512, .kernel = 4, .stride = 2, .groups = 512};
constexpr config gtcrn_dilated{.out_channels = 16, .kernel = 3, .padding = {10, 1}, .groups = 16, .dilation = {5, 1}};

}  // namespace

int main() {
  std::puts("| Layer | One call, µs | Streamed, µs | Ratio |\n|---|--:|--:|--:|");
  const bool right = measure<gtcrn_grouped, 16, 626, 33>("gtcrn_grouped_clip") &&
                     measure<mimi_upsample, 512, 750>("mimi_upsample_clip") &&
                     measure<gtcrn_dilated, 16, 636, 33>("gtcrn_dilated_clip");
  return right ? 0 : 1;
}
