// Start-up and semihosting for the Cortex-M4 of an MPS2 board. It also measures the stack that the program uses.
#include <array>
#include <charconv>
#include <cstdint>

#include "program.hpp"

// From board.ld.
extern std::uint32_t data_image[], data_begin[], data_end[], bss_begin[], bss_end[], stack_bottom[], stack_top[];

namespace {

constexpr std::uint32_t paint = 0xc5c5c5c5;

void ask_debugger(std::uintptr_t operation, std::uintptr_t argument) {
  asm volatile("mov r0, %0; mov r1, %1; bkpt 0xab" : : "r"(operation), "r"(argument) : "r0", "r1", "memory");
}

[[noreturn]] void stop(bool success) {
  for (;;) ask_debugger(0x18, success ? 0x20026 : 0x20023);  // SYS_EXIT, as an application's exit or as an error.
}

[[noreturn]] void fault() {
  print("fault\n");
  stop(false);
}

void print_stack_used() {
  const volatile std::uint32_t* lowest = stack_bottom;
  while (*lowest == paint) ++lowest;
  std::array<char, 12> digits{};
  std::to_chars(digits.data(), &digits.back(), 4 * (stack_top - lowest));
  for (const char* part : {"stack ", static_cast<const char*>(digits.data()), "\n"}) print(part);
}

}  // namespace

void print(const char* text) { ask_debugger(0x04, reinterpret_cast<std::uintptr_t>(text)); }  // SYS_WRITE0.

extern "C" [[noreturn]] void reset() {
  *reinterpret_cast<volatile std::uint32_t*>(0xe000ed88) = 0xfU << 20;  // CPACR: turns the floating-point unit on.
  asm volatile("dsb; isb" : : : "memory");
  for (std::uint32_t* word = data_begin; word != data_end; ++word) *word = data_image[word - data_begin];
  for (std::uint32_t* word = bss_begin; word != bss_end; ++word) *word = 0;

  std::uint32_t* in_use = nullptr;
  asm volatile("mov %0, sp" : "=r"(in_use));
  for (volatile std::uint32_t* word = stack_bottom; word != in_use; ++word) *word = paint;

  const bool success = run_program();
  print_stack_used();
  stop(success);
}

// After the stack pointer, which board.ld puts first: reset, NMI, and the hard fault to which all others escalate.
[[gnu::used, gnu::section(".vectors")]] void (*const vectors[])() = {reset, fault, fault};
