// Results under -ffast-math and each rounding mode, against those that the other tests check. It needs no
// library, so that run.sh can build it with any compiler.
#include <cfenv>
#include <cmath>
#include <cstdio>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "operators.hpp"

namespace {

struct output {
  double tolerance;
  std::vector<double> values;
};

std::minstd_rand dice;
std::map<std::string, output> recorded;

std::map<std::string, output> outputs_of(void (*run)(), int mode) {
  dice.seed(1);
  recorded.clear();
  std::fesetround(mode);
  run();
  test::record("the caller's mode", 0, std::fegetround() - mode);
  std::fesetround(FE_TONEAREST);
  return recorded;
}

}  // namespace

float test::draw() { return static_cast<float>(static_cast<int>(dice() % 65536) - 32768) / 32768; }

double test::not_finite(bool nan) {
  return nan ? std::numeric_limits<double>::quiet_NaN() : std::numeric_limits<double>::infinity();
}

void test::record(const char* name, double tolerance, double value) {
  recorded.try_emplace(name, output{tolerance, {}}).first->second.values.push_back(value);
}

int main() {
  bool passed = true;
  const auto expected = outputs_of(test::run_plain, FE_TONEAREST);
  for (const bool fast_math : {false, true}) {
    for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      const auto actual = outputs_of(fast_math ? test::run_with_fast_math : test::run_plain, mode);
      for (const auto& [name, right] : expected) {
        const std::vector<double>& values = actual.at(name).values;
        double largest = 0;
        for (const double x : right.values) largest = std::fmax(largest, std::abs(x));
        int wrong = 0;
        for (std::size_t i = 0; i < values.size(); ++i) {
          wrong += std::abs(values[i] - right.values[i]) <= right.tolerance * largest ? 0 : 1;
        }
        if (wrong == 0) continue;
        std::printf("%s: %d wrong, in mode %d%s\n", name.c_str(), wrong, mode, fast_math ? " with -ffast-math" : "");
        passed = false;
      }
    }
  }
  return passed ? 0 : 1;
}
