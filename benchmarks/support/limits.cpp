#include "support/limits.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

namespace bench {
namespace {

// Enough independent chains to hide the FMA latency, and few enough to stay in registers.
#if defined(__AVX512F__)
constexpr std::size_t vector_bytes = 64, chains = 24;
#elif defined(__AVX__)
constexpr std::size_t vector_bytes = 32, chains = 12;
#elif defined(__aarch64__)
constexpr std::size_t vector_bytes = 16, chains = 24;
#else
constexpr std::size_t vector_bytes = 16, chains = 12;
#endif
constexpr std::size_t lanes = vector_bytes / sizeof(float);
constexpr std::size_t burst_steps = 8192;

// The compiler's own vectors, so that the yardstick shares no code with what it measures.
using floats = float __attribute__((vector_size(vector_bytes)));
using words = unsigned __attribute__((vector_size(vector_bytes)));

constexpr std::size_t vectors_per_line = 256 / vector_bytes;
struct alignas(64) line {
  words parts[vectors_per_line];
};

std::shared_ptr<std::vector<line>> make_lines(std::size_t bytes) {
  auto lines = std::make_shared<std::vector<line>>((bytes + sizeof(line) - 1) / sizeof(line));
  for (line& item : *lines) item.parts[0] += 1;  // Pages that were never written all share one frame of zeros.
  return lines;
}

// Steps through both buffers in proportion, so that reads and writes overlap as they do in a kernel.
void move_lines(const line* from, std::size_t reads, line* to, std::size_t writes) {
  words sums[vectors_per_line] = {};
  const std::size_t steps = std::max(reads, writes);
  std::size_t read_credit = 0;
  std::size_t write_credit = 0;
  for (std::size_t step = 0; step < steps; ++step) {
    if (read_credit += reads; read_credit >= steps) {
      read_credit -= steps;
#pragma GCC unroll 16
      for (std::size_t i = 0; i < vectors_per_line; ++i) sums[i] ^= from->parts[i];
      ++from;
    }
    if (write_credit += writes; write_credit >= steps) {
      write_credit -= steps;
#pragma GCC unroll 16
      for (std::size_t i = 0; i < vectors_per_line; ++i) to->parts[i] = sums[i];
      ++to;
    }
  }
  words total = {};
#pragma GCC unroll 16
  for (const words& sum : sums) total ^= sum;
  [[maybe_unused]] volatile words kept = total;
}

}  // namespace

void run_fma_burst() {
  volatile float unknown = 0.5F;
  const floats factor = floats{} + unknown;
  const floats addend = floats{} + unknown;
  floats sums[chains];
#pragma GCC unroll 24
  for (floats& sum : sums) sum = floats{} + unknown;
  for (std::size_t step = 0; step < burst_steps; ++step) {
#pragma GCC unroll 24
    for (floats& sum : sums) sum = sum * factor + addend;
  }
  floats total = {};
#pragma GCC unroll 24
  for (const floats& sum : sums) total += sum;
  [[maybe_unused]] volatile floats kept = total;
}

double fma_burst_flops() { return 2.0 * lanes * chains * burst_steps; }

std::function<void()> make_traffic(std::size_t bytes_read, std::size_t bytes_written) {
  return [from = make_lines(bytes_read), to = make_lines(bytes_written)] {
    move_lines(from->data(), from->size(), to->data(), to->size());
    benchmark::ClobberMemory();
  };
}

std::function<void()> make_copy(std::size_t bytes) {
  return [from = make_lines(bytes), to = make_lines(bytes), bytes] {
    std::memcpy(to->data(), from->data(), bytes);
    benchmark::ClobberMemory();
  };
}

}  // namespace bench
