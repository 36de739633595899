// The vocoder as a program: latent frames from a file or a pipe, and a WAV file out.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <fstream>
#include <kiln/tensor.hpp>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "wav.hpp"

namespace vocoder {

/// Returns the seconds spent in the stream, without reading and writing. `latents` holds raw floats, frame after frame.
template <class Stream>
double synthesize(Stream& stream, std::istream& latents, wav_writer& wav) {
  constexpr kiln::index_t chunk = Stream::src::dims[2];
  constexpr kiln::index_t frame_bytes = Stream::src::dims[1] * sizeof(float);
  std::vector<float> x(Stream::src::size());
  std::vector<float> y(Stream::dst::size());
  std::vector<float> tail(Stream::tail::size());
  std::chrono::duration<double> spent{};
  kiln::index_t early = Stream::latency;  // The samples that are still to come before the speech starts.
  const auto run = [&](std::span<const float> samples, auto call) {
    const auto start = std::chrono::steady_clock::now();
    kiln::check(call());
    spent += std::chrono::steady_clock::now() - start;
    wav.write(samples.subspan(std::min<std::size_t>(early, samples.size())));
    early = std::max<kiln::index_t>(early - std::ssize(samples), 0);
  };
  while (latents) {
    latents.read(reinterpret_cast<char*>(x.data()), chunk * frame_bytes);
    if (latents.bad()) throw std::runtime_error("cannot read the latents");
    if (latents.gcount() % frame_bytes != 0) throw std::runtime_error("the latents end inside a frame");
    const kiln::index_t frames = latents.gcount() / frame_bytes;
    run(std::span(y).first(y.size() / chunk * frames),
        [&] { return stream.push({.src = x, .dst = y, .frames = frames}); });
  }
  run(tail, [&] { return stream.flush({.dst = tail}); });
  wav.finish();
  return spent.count();
}

template <class Stream>
int command(std::span<char*> arguments, std::uint32_t sample_rate) {
  if (arguments.size() != 4) {
    std::fputs("usage: vocoder WEIGHTS_FOLDER LATENTS OUTPUT.wav\n", stderr);
    return 2;
  }
  try {
    std::ifstream latents(arguments[2], std::ios::binary);
    if (!latents) throw std::runtime_error("cannot read the latents");
    const auto stream = std::make_unique<Stream>();
    kiln::check(stream->load(arguments[1]));
    wav_writer wav(arguments[3], sample_rate);
    std::printf("%.6f s in the vocoder, with %s\n", synthesize(*stream, latents, wav), kiln::isa);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "vocoder: %s\n", error.what());
    return 1;
  }
  return 0;
}

}  // namespace vocoder
