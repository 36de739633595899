// The same on the board and on the host. Results are printed as the bits of each element, so they can be compared.
#include <array>
#include <cstring>

#include "../../../examples/firmware/board.hpp"
#include "model.hpp"

namespace {

kiln::static_tensor<model::input> chunk;
kiln::static_tensor<model::tail> tail;
model::results results;

void read_chunk() {
  static std::uint32_t state = 7;
  for (std::int8_t& x : chunk) x = static_cast<std::int8_t>((state = state * 22695477 + 1) >> 24);
}

template <class T>
void print_row(const char* name, const T* values, kiln::index_t count) {
  print(name);
  for (kiln::index_t i = 0; i < count; ++i) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, values + i, sizeof(T));
    std::array<char, 2 + 2 * sizeof(T)> text{' '};
    for (std::size_t digit = 2 * sizeof(T); digit > 0; --digit, bits /= 16) text[digit] = "0123456789abcdef"[bits % 16];
    print(text.data());
  }
  print("\n");
}

bool succeeded(kiln::status s) {
  if (!s.ok()) {
    for (const char* part : {s.argument, ": ", s.message(), "\n"}) print(part);
  }
  return s.ok();
}

}  // namespace

bool run_program() {
  for (int i = 0; i < 6; ++i) {
    read_chunk();
    if (!succeeded(model::step(chunk, results))) return false;
    print_row("frames", results.frames.data(), results.frames.size());
    print_row("normalized", results.normalized.data(), results.normalized.size());
    print_row("gradient", results.gradient.data(), results.gradient.size());
  }
  read_chunk();  // The signal ends one frame into this chunk.
  if (!succeeded(model::upsample(chunk, 1, results.frames)) || !succeeded(model::finish(tail))) return false;
  print_row("frames", results.frames.data(), results.frames.size() / model::input::dims[2]);
  print_row("tail", tail.data(), tail.size());
  return stack_used() < 2048;
}
