// The program on the host, for the results that the board must give.
#include <cstdio>

#include "program.hpp"

void print(const char* text) { std::fputs(text, stdout); }

int main() { return run_program() ? 0 : 1; }
