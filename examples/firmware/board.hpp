// What the emulated board offers to a program. Files and text reach the host by semihosting.
#pragma once

#include <cstddef>
#include <cstdint>

/// The program, which returns whether it succeeded.
bool run_program();

void print(const char* text);
void print(std::int32_t number);

/// Reads the next bytes of inputs.bin, and returns how many there were.
std::size_t read_input(void* to, std::size_t bytes);
/// Appends to outputs.bin, and returns whether it could.
bool write_output(const void* from, std::size_t bytes);

/// The instructions that a call executes, to within about 50, and up to 500 million.
std::int32_t count_instructions(void (*call)());

/// The most bytes of stack that the program has used so far.
std::int32_t stack_used();
