// The program on the host, for the results that the board must give.
#include <cstdio>

#include "../../../examples/firmware/board.hpp"

void print(const char* text) { std::fputs(text, stdout); }
std::int32_t stack_used() { return 0; }

int main() { return run_program() ? 0 : 1; }
