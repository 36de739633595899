// The vocoder as a program: latent frames from a file or a pipe, and a WAV file out.
#pragma once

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

/// Returns the seconds spent in the generator, without reading and writing. `latents` holds raw floats, frame after
/// frame.
template <class Generator>
double synthesize(Generator& generator, std::istream& latents, wav_writer& wav) {
  using clock = std::chrono::steady_clock;
  constexpr std::streamsize frame_bytes = Generator::channels * sizeof(float);
  std::vector<float> chunk(Generator::chunk_frames * Generator::channels);
  std::chrono::duration<double> spent{};
  while (!generator.ended()) {
    latents.read(reinterpret_cast<char*>(chunk.data()), Generator::chunk_frames * frame_bytes);
    if (latents.bad()) throw std::runtime_error("cannot read the latents");
    if (latents.gcount() % frame_bytes != 0) throw std::runtime_error("the latents end inside a frame");
    const auto start = clock::now();
    generator.push(std::span(chunk).first(latents.gcount() / sizeof(float)), [&](std::span<const float> samples) {
      const auto pause = clock::now();
      wav.write(samples);
      spent -= clock::now() - pause;
    });
    spent += clock::now() - start;
  }
  wav.finish();
  return spent.count();
}

template <class Generator>
int command(std::span<char*> arguments, std::uint32_t sample_rate) {
  if (arguments.size() != 4) {
    std::fputs("usage: vocoder WEIGHTS_FOLDER LATENTS OUTPUT.wav\n", stderr);
    return 2;
  }
  try {
    std::ifstream latents(arguments[2], std::ios::binary);
    if (!latents) throw std::runtime_error("cannot read the latents");
    const auto generator = std::make_unique<Generator>(arguments[1]);
    wav_writer wav(arguments[3], sample_rate);
    std::printf("%.6f s in the vocoder, with %s\n", synthesize(*generator, latents, wav), kiln::isa);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "vocoder: %s\n", error.what());
    return 1;
  }
  return 0;
}

}  // namespace vocoder
