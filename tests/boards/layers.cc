// The integer-only layers from FIRST_CASE up to LAST_CASE, on a board.
#include <integer/layer_check.hpp>

#include "board.hpp"

namespace {

alignas(16) std::array<std::byte, 480 * 1024> memory;
constexpr std::byte fence{0x5a};

template <int Number>
[[gnu::noinline]] bool passes() {
  // Buffers of bytes start at odd addresses, and a fence follows each buffer.
  std::array<std::byte*, 12> fences{};
  std::size_t count = 0;
  std::byte* next = memory.data();
  memory.fill(fence);
  const test::layer_fault fault =
      test::check_layer<Number, Number % 3 == 0>([&](std::size_t bytes, std::size_t alignment) {
        std::byte* const start = next + alignment;
        fences[count++] = start + bytes;
        next += (bytes + 35) / 16 * 16;
        return start;
      });
  const bool fenced = std::all_of(fences.begin(), fences.begin() + count, [](std::byte* at) { return *at == fence; });
  if (fault.what == nullptr && fenced) return true;
  print("Layer "), print(Number), print(": "), print(fenced ? fault.what : "a buffer was overrun");
  print(" in regime "), print(fault.regime), print(" at "), print(fault.place);
  print(": got "), print(fault.got), print(", wanted "), print(fault.wanted), print("\n");
  return false;
}

}  // namespace

bool run_program() {
  return []<int... I>(std::integer_sequence<int, I...>) { return (int{passes<FIRST_CASE + I>()} & ...) != 0; }
  (std::make_integer_sequence<int, LAST_CASE - FIRST_CASE + 1>{});
}
