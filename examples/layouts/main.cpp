// Runs and times one block in every built-in layout and in one of its own, and checks that all agree.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>

#include "block.hpp"

namespace {

/// Channels-last, inside a border of one position on every side, which a later stencil could read as its padding.
struct halo {
  static constexpr kiln::strides strides(kiln::shape s) {
    for (int i = 0; i < s.axes; ++i) s.spatial[i] += 2;
    kiln::strides result = kiln::channels_last::strides(s);
    for (int i = 0; i < s.axes; ++i) result.origin += result.spatial[i];
    return result;
  }
};

using plain = block<kiln::channels_first>;

template <class Tensor>
Tensor random_tensor(unsigned seed, float low, float high) {
  std::mt19937 engine(seed);
  Tensor result;
  for (float& value : result) value = std::uniform_real_distribution(low, high)(engine);
  return result;
}

struct problem {
  kiln::tensor<plain::src> x = random_tensor<kiln::tensor<plain::src>>(1, -1, 1);
  plain::weights weights = random_tensor<plain::weights>(2, -1, 1);
  plain::channel mean = random_tensor<plain::channel>(3, -1, 1);
  plain::channel variance = random_tensor<plain::channel>(4, 1, 2);
};

/// Prints a row of the table, and returns whether the block gives `expected`.
template <class Layout>
bool run(const char* name, const problem& p, const kiln::tensor<plain::dst>& expected) {
  block<Layout> layers(p.weights, p.mean, p.variance);
  kiln::tensor<typename block<Layout>::src> x;
  kiln::tensor<typename block<Layout>::dst> y;
  kiln::check(kiln::reorder(p.x, x));

  auto best = std::chrono::duration<double, std::micro>::max();
  for (int call = 0; call < 200; ++call) {
    const auto start = std::chrono::steady_clock::now();
    layers(x, y);
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }

  kiln::tensor<plain::dst> actual;
  kiln::check(kiln::reorder(y, actual));
  const float tolerance = 2e-5F * *std::max_element(expected.begin(), expected.end());
  const bool agrees = tolerance > 0 && std::equal(actual.begin(), actual.end(), expected.begin(),
                                                  [&](float a, float b) { return std::abs(a - b) <= tolerance; });
  std::printf("%-16s %8.1f us   %s\n", name, best.count(), agrees ? "agrees" : "DIFFERS");
  return agrees;
}

}  // namespace

int main() {
  const problem p;
  kiln::tensor<plain::dst> expected;
  plain(p.weights, p.mean, p.variance)(p.x, expected);

  std::printf("Deconvolution, batch norm and pooling on %s, against channels_first:\n", kiln::isa);
  bool good = run<kiln::channels_first>("channels_first", p, expected);
  good &= run<kiln::channels_last>("channels_last", p, expected);
  good &= run<kiln::blocked<4>>("blocked<4>", p, expected);
  good &= run<kiln::blocked<8>>("blocked<8>", p, expected);
  good &= run<kiln::blocked<16>>("blocked<16>", p, expected);
  good &= run<kiln::ndc1hwc0>("ndc1hwc0", p, expected);
  good &= run<halo>("halo", p, expected);
  return good ? 0 : 1;
}
