// What streaming costs beside one call on the whole input, as a Markdown table. docs/streaming.md gives the method.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <kiln/conv.hpp>
#include <kiln/deconv.hpp>
#include <memory>
#include <random>
#include <vector>

namespace {

using kiln::index_t;
using config = kiln::deconv_config;

constexpr index_t chunk_frames = 16;
constexpr int repetitions = 500;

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

/// Calls `body(offset in a whole clip, offset in consecutive chunks)` for each element. The chunks start `lead` early.
template <class Whole, class Chunk, index_t... Width, class F>
void for_each_pair(index_t lead, F body) {
  constexpr index_t length = Chunk::dims[2];
  for (index_t c = 0; c < Whole::dims[1]; ++c) {
    for (index_t t = 0; t < Whole::dims[2]; ++t) {
      for (index_t x = 0; x < (sizeof...(Width) > 0 ? Whole::dims.back() : 1); ++x) {
        body(Whole::offset(0, c, t, x + 0 * Width...),
             (t + lead) / length * Chunk::size() + Chunk::offset(0, c, (t + lead) % length, x + 0 * Width...));
      }
    }
  }
}

/// Each side reads a whole clip from memory and writes one, so the chunks are no warmer in the cache.
template <class Layout, config Config, index_t Channels, index_t Frames, index_t... Width>
bool measure(const char* name) {
  using Whole = kiln::deconv<kiln::spec<float, Layout, 1, Channels, Frames, Width...>, Config>;
  using Stream = kiln::deconv_stream<kiln::spec<float, Layout, 1, Channels, chunk_frames, Width...>, Config>;
  constexpr index_t chunks = (Frames + chunk_frames - 1) / chunk_frames;
  constexpr index_t chunk_in = Stream::src::size();
  constexpr index_t chunk_out = Stream::dst::size();

  const auto x = noise<typename Whole::src>();
  kiln::tensor<typename Whole::dst> y;
  kiln::tensor<kiln::spec<float, Layout, 1, chunks * chunk_in>> fed;
  kiln::tensor<kiln::spec<float, Layout, 1, chunks * chunk_out>> streamed;
  kiln::tensor<typename Stream::tail> tail;
  for_each_pair<typename Whole::src, typename Stream::src, Width...>(0, [&](index_t i, index_t j) { fed[j] = x[i]; });
  const auto whole_weights = packed_noise<Whole>();
  const auto stream_weights = packed_noise<Stream>();
  const auto bias = noise<typename Whole::bias>();
  std::vector<std::byte> scratch(std::max(kiln::scratch_bytes<Whole, kiln::pass::forward_packed>(),
                                          kiln::scratch_bytes<Stream, kiln::pass::forward_packed>()));
  Stream stream;

  const auto at_once = [&] {
    kiln::check(Whole::forward({.src = x, .weights = whole_weights, .bias = bias, .dst = y, .scratch = scratch}));
  };
  const auto in_chunks = [&] {
    for (index_t i = 0; i < chunks; ++i) {
      kiln::check(stream.push({.src = kiln::const_view<typename Stream::src>(fed.data() + i * chunk_in),
                               .weights = stream_weights,
                               .bias = bias,
                               .dst = kiln::view<typename Stream::dst>(streamed.data() + i * chunk_out),
                               .frames = std::min(chunk_frames, Frames - i * chunk_frames),
                               .scratch = scratch}));
    }
    kiln::check(stream.flush({.weights = stream_weights, .bias = bias, .dst = tail, .scratch = scratch}));
  };

  double whole = INFINITY;
  double chunked = INFINITY;
  for (int i = 0; i < repetitions; ++i) {
    whole = std::min(whole, seconds_of(at_once));
    chunked = std::min(chunked, seconds_of(in_chunks));
  }

  // The tail's frames go where a further push would have put them.
  constexpr index_t pushed = Frames * Config.stride[0] % Stream::dst::dims[2];
  static_assert(pushed > 0 && pushed + Stream::tail_frames <= Stream::dst::dims[2]);
  for_each_pair<typename Stream::tail, typename Stream::dst, Width...>(
      pushed, [&](index_t i, index_t j) { streamed[(chunks - 1) * chunk_out + j] = tail[i]; });
  bool right = true;
  for_each_pair<typename Whole::dst, typename Stream::dst, Width...>(
      Stream::latency, [&](index_t i, index_t j) { right = right && std::abs(y[i] - streamed[j]) < 1e-4F; });
  if (!right) {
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

template <class Layout>
bool measure_all(const char* title) {
  std::printf("| %s | One call, µs | Streamed, µs | Ratio |\n|---|--:|--:|--:|\n", title);
  return measure<Layout, gtcrn_grouped, 16, 626, 33>("gtcrn_grouped_clip") &&
         measure<Layout, mimi_upsample, 512, 750>("mimi_upsample_clip") &&
         measure<Layout, gtcrn_dilated, 16, 636, 33>("gtcrn_dilated_clip") && std::puts("") >= 0;
}

/// The nanoseconds of one push of an audio effect's causal layer, over enough pushes to go round its history.
template <index_t Frames, index_t Dilation>
double push_time() {
  using Stream =
      kiln::conv_stream<kiln::spec<float, kiln::channels_last, 1, 16, Frames>,
                        kiln::conv_config{
                            .out_channels = 16, .kernel = 3, .pre_padding = 2 * Dilation, .dilation = Dilation}>;
  constexpr int pushes = 200;
  const auto x = noise<typename Stream::src>();
  const auto weights = packed_noise<Stream>();
  kiln::tensor<typename Stream::dst> y;
  std::vector<std::byte> scratch(kiln::scratch_bytes<Stream, kiln::pass::forward_packed>());
  const auto stream = std::make_unique<Stream>();
  const auto push_all = [&] {
    for (int i = 0; i < pushes; ++i)
      kiln::check(stream->push({.src = x, .weights = weights, .dst = y, .scratch = scratch}));
  };
  double best = INFINITY;
  for (int i = 0; i < repetitions; ++i) best = std::min(best, seconds_of(push_all));
  return 1e9 * best / pushes;
}

template <index_t Frames>
void print_pushes() {
  std::printf("| %td | %.0f | %.0f | %.0f |\n", Frames, push_time<Frames, 1>(), push_time<Frames, 32>(),
              push_time<Frames, 512>());
}

}  // namespace

int main() {
  if (!measure_all<kiln::channels_last>("Channels-last") || !measure_all<kiln::channels_first>("Channels-first"))
    return 1;
  std::puts("| Frames a push | Dilation 1, ns | 32 | 512 |\n|--:|--:|--:|--:|");
  print_pushes<32>();
  print_pushes<128>();
}
