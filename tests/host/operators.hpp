// What operators.cpp, which is compiled both with and without -ffast-math, shares with its test.
#pragma once

namespace test {

/// Seeded, in [-1, 1), and the same in every rounding mode.
float draw();

/// NaN, or else infinity. They come from a unit that believes in them.
double not_finite(bool nan);

/// One output, whose error may be `tolerance` times the largest of that name.
void record(const char* name, double tolerance, double value);

void run_plain();
void run_with_fast_math();

}  // namespace test
