// Start-up, semihosting and measurements for QEMU's MPS2 and MPS3 boards. A vendor's SDK replaces all of this.
#include "board.hpp"

#include <array>
#include <charconv>
#include <string_view>

// From board.ld.
extern std::uint32_t data_image[], data_begin[], data_end[], bss_begin[], bss_end[], stack_bottom[], stack_top[];

namespace {

constexpr std::uint32_t paint = 0xc5c5c5c5;

volatile std::uint32_t& word_at(std::uintptr_t address) { return *reinterpret_cast<volatile std::uint32_t*>(address); }
std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

enum class request { open = 1, print = 4, write = 5, read = 6, exit = 0x18 };

[[gnu::naked, gnu::noipa]] std::uintptr_t ask_host(request /*in r0*/, std::uintptr_t /*in r1*/) {
  asm("bkpt 0xab; bx lr");
}

std::uintptr_t ask_host(request what, std::uintptr_t first, std::uintptr_t second, std::uintptr_t third) {
  const std::array arguments{first, second, third};
  return ask_host(what, address_of(arguments.data()));
}

[[noreturn]] void stop(bool success) {
  for (;;) ask_host(request::exit, success ? 0x20026 : 0x20023);  // As an application's exit, or as an error.
}

/// Reads or writes a file, which it opens on first use. It returns how many bytes did not move.
template <request What>
std::size_t transfer(std::string_view name, const void* data, std::size_t bytes) {
  constexpr std::uintptr_t binary_read = 1, binary_write = 5;
  static std::uintptr_t file = 0;
  if (file == 0)
    file = ask_host(request::open, address_of(name.data()), What == request::read ? binary_read : binary_write,
                    name.size());
  if (file == UINTPTR_MAX) {
    print("The host cannot open ");
    print(name.data());
    print(".\n");
    stop(false);
  }
  const std::size_t left = ask_host(What, file, address_of(data), bytes);
  return left < bytes ? left : bytes;
}

[[noreturn]] void fault() {
  print("The processor faulted.\n");
  stop(false);
}

/// SysTick counts down in 24 bits. With -icount, QEMU's clock advances by the same time for each instruction.
std::uint32_t ticks_of(void (*call)()) {
  constexpr std::uint32_t all = 0xffffff;
  word_at(0xe000e014) = all;  // The value to reload.
  word_at(0xe000e018) = 0;    // The count.
  word_at(0xe000e010) = 5;    // Run, on the processor's clock.
  while (word_at(0xe000e018) == 0) {
  }
  const std::uint32_t start = word_at(0xe000e018);
  call();
  return (start - word_at(0xe000e018)) & all;
}

constexpr std::int64_t known_instructions = 1 << 25;
[[gnu::naked]] void known_loop() { asm("mov r0, #1 << 24; 1: subs r0, #1; bne 1b; bx lr"); }

}  // namespace

void print(const char* text) { ask_host(request::print, address_of(text)); }

void print(std::int32_t number) {
  std::array<char, 12> digits{};
  std::to_chars(digits.data(), &digits.back(), number);
  print(digits.data());
}

std::size_t read_input(void* to, std::size_t bytes) { return bytes - transfer<request::read>("inputs.bin", to, bytes); }
bool write_output(const void* from, std::size_t bytes) {
  return transfer<request::write>("outputs.bin", from, bytes) == 0;
}

std::int32_t count_instructions(void (*call)()) {
  static std::uint32_t known_ticks = 0;
  if (known_ticks == 0) known_ticks = ticks_of(known_loop);
  return static_cast<std::int32_t>(ticks_of(call) * known_instructions / known_ticks);
}

std::int32_t stack_used() {
  const volatile std::uint32_t* lowest = stack_bottom;
  while (*lowest == paint) ++lowest;
  return 4 * (stack_top - lowest);
}

extern "C" [[noreturn]] void reset() {
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
  word_at(0xe000ed88) = 0xfU << 20;  // CPACR: turns floating point and Helium on.
  asm volatile("dsb; isb" : : : "memory");
#endif
  // Through volatile pointers, so that these loops use no vector before that, and no library.
  for (volatile std::uint32_t* word = data_begin; word != data_end; ++word) *word = data_image[word - data_begin];
  for (volatile std::uint32_t* word = bss_begin; word != bss_end; ++word) *word = 0;

  std::uint32_t* in_use = nullptr;
  asm volatile("mov %0, sp" : "=r"(in_use));
  for (volatile std::uint32_t* word = stack_bottom; word != in_use; ++word) *word = paint;
  stop(run_program());
}

// After the stack pointer, which board.ld puts first: reset, NMI, and the hard fault to which all others escalate.
[[gnu::used, gnu::section(".vectors")]] void (*const vectors[])() = {reset, fault, fault};
