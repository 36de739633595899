// Chooses the best build of a layer for this processor, runs it, and checks it against the definition.
// This unit is built for any x86-64.
#include <cpuid.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

#include "layer.hpp"

namespace {

bool has_f16c() {  // Clang 14's __builtin_cpu_supports does not know it.
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid(1, &a, &b, &c, &d) != 0 && (c & bit_F16C) != 0;
}

/// Asks for every feature in the units' flags. The built-in also asks whether the system saves the wider registers.
const layer::kernel& choose() {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c()) return layer::sse2;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq");
  return avx512 ? layer::avx512 : layer::avx2;
}

kiln::tensor<layer::dst> by_definition(const kiln::tensor<layer::src>& x, const kiln::tensor<layer::weights>& w) {
  using kiln::index_t;
  constexpr auto in = layer::src::dims, out = layer::dst::dims;
  constexpr index_t size = layer::config.kernel[0], stride = layer::config.stride[0], crop = layer::config.padding[0];
  kiln::tensor<layer::dst> y;
  for (index_t pixel = 0; pixel < in[2] * in[3]; ++pixel) {
    for (index_t tap = 0; tap < size * size; ++tap) {
      const index_t i = pixel / in[3], j = pixel % in[3], k = tap / size, l = tap % size;
      const index_t row = i * stride + k - crop, column = j * stride + l - crop;
      if (row < 0 || row >= out[2] || column < 0 || column >= out[3]) continue;
      for (index_t c = 0; c < in[1]; ++c) {
        for (index_t o = 0; o < out[1]; ++o) y(0, o, row, column) += x(0, c, i, j) * w(c, o, k, l);
      }
    }
  }
  return y;
}

}  // namespace

int main() {
  const layer::kernel& kernel = choose();

  kiln::tensor<layer::src> x;
  kiln::tensor<layer::weights> w;
  kiln::tensor<layer::dst> y;
  for (kiln::index_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i * 7 % 11 - 5);
  for (kiln::index_t i = 0; i < w.size(); ++i) w[i] = static_cast<float>(i * 5 % 13 - 6);

  std::vector<std::byte> packed(kernel.packed_bytes);
  kiln::check(kernel.pack(w, packed.data()));
  kiln::check(kernel.forward(x, packed.data(), y));

  const auto expected = by_definition(x, w);
  const float tolerance = 2e-5F * *std::max_element(expected.begin(), expected.end());
  const bool right =
      std::equal(y.begin(), y.end(), expected.begin(), [&](float a, float b) { return std::abs(a - b) <= tolerance; });
  std::printf("%s: the result is %s\n", kernel.isa, right ? "right" : "WRONG");
  return right ? 0 : 1;
}
