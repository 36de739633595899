// The buffers between a vocoder's layers, and the elementwise steps on them. Everything is channels-last.
#pragma once

#include <algorithm>
#include <cstdint>
#include <kiln/tensor.hpp>
#include <span>

namespace vocoder {

using kiln::index_t;

/// Where the speech lies, in frames from the start of the current chunk. Each layer's latency moves it later.
struct speech {
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] constexpr speech after(index_t latency, index_t stride = 1) const {
    return {begin * stride + latency, end * stride + latency};
  }
};

template <class Spec>
using chunk_of = std::span<float, Spec::size()>;

template <class Spec>
using const_chunk_of = std::span<const float, Spec::size()>;

template <class Spec>
chunk_of<Spec> whole(kiln::tensor<Spec>& t) {
  return chunk_of<Spec>(t.data(), Spec::size());
}

/// What one stage hands to the next. The signal is `gain` times the values.
template <class Spec>
struct piece {
  const_chunk_of<Spec> values;
  speech at;
  float gain;
};

/// The part of a chunk that is speech.
template <class Spec>
std::span<float> during(chunk_of<Spec> chunk, speech at) {
  const auto place = [&](std::int64_t frame) {
    return chunk.data() + std::clamp<std::int64_t>(frame, 0, Spec::dims[2]) * Spec::dims[1];
  };
  return {place(at.begin), place(at.end)};
}

/// The current chunk of a signal, and the `Past` frames before it.
template <class Spec, index_t Past>
class signal {
  static constexpr index_t channels = Spec::dims[1];
  kiln::tensor<kiln::spec<float, kiln::channels_last, 1, channels, Past + Spec::dims[2]>> frames_;

 public:
  /// Makes the current chunk the past, and returns room for the next.
  chunk_of<Spec> advance() {
    std::copy_n(frames_.data() + Spec::size(), Past * channels, frames_.data());
    return delayed<0>();
  }

  template <index_t Frames>
  chunk_of<Spec> delayed() requires(0 <= Frames && Frames <= Past) {
    return chunk_of<Spec>(frames_.data() + (Past - Frames) * channels, Spec::size());
  }
};

// With __restrict and a constant count, compilers vectorize these at -O2.

template <index_t Count>
[[gnu::noinline]] void leaky_relu(const float* __restrict from, float* __restrict to, float gain, float slope) {
  for (index_t i = 0; i < Count; ++i) to[i] = std::max(from[i] * gain, from[i] * (gain * slope));
}

template <index_t Count>
[[gnu::noinline]] void add(const float* __restrict from, float* __restrict to) {
  for (index_t i = 0; i < Count; ++i) to[i] += from[i];
}

/// Makes a layer's input: leaky_relu(gain * from) during the speech, and around it the zeros of the layer's padding.
template <class Spec>
void activate(const_chunk_of<Spec> from, chunk_of<Spec> to, speech at, float slope, float gain = 1) {
  leaky_relu<Spec::size()>(from.data(), to.data(), gain, slope);
  const std::span<float> kept = during<Spec>(to, at);
  std::fill(to.data(), kept.data(), 0.F);
  std::fill(kept.data() + kept.size(), to.data() + to.size(), 0.F);
}

}  // namespace vocoder
