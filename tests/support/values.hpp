// The logical contents of a tensor, in double and free of any layout. References compute on these.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <support/share.hpp>
#include <vector>

namespace test {

using index_t = std::ptrdiff_t;

/// N, C and three spatial sizes or indices. A tensor of lower rank has leading spatial sizes of 1.
using coordinates = std::array<index_t, 5>;

struct values {
  coordinates dims{};
  std::vector<double> data;  ///< In row-major order.

  values() = default;
  explicit values(coordinates sizes, double fill = 0)
      : dims(sizes), data(static_cast<std::size_t>(sizes[0] * sizes[1] * sizes[2] * sizes[3] * sizes[4]), fill) {}

  [[nodiscard]] std::size_t position(const coordinates& at) const {
    return static_cast<std::size_t>((((at[0] * dims[1] + at[1]) * dims[2] + at[2]) * dims[3] + at[3]) * dims[4] +
                                    at[4]);
  }
  double& operator[](const coordinates& at) { return data[position(at)]; }
  double operator[](const coordinates& at) const { return data[position(at)]; }

  /// The largest finite magnitude.
  [[nodiscard]] double largest() const {
    double result = 0;
    for (const double x : data) result = std::isfinite(x) ? std::max(result, std::abs(x)) : result;
    return result;
  }
};

template <class F>
void for_each_index(const coordinates& dims, F body) {
  for (index_t n = 0; n < dims[0]; ++n) {
    for (index_t c = 0; c < dims[1]; ++c) {
      for (index_t d = 0; d < dims[2]; ++d) {
        for (index_t h = 0; h < dims[3]; ++h) {
          for (index_t w = 0; w < dims[4]; ++w) body(coordinates{n, c, d, h, w});
        }
      }
    }
  }
}

/// The dims of a spec. `batch` replaces a dynamic N.
template <class Spec>
coordinates dims_of(index_t batch = 1) {
  coordinates result{Spec::dims[0] < 0 ? batch : Spec::dims[0], Spec::dims[1], 1, 1, 1};
  std::copy(Spec::dims.begin() + 2, Spec::dims.end(), result.end() - Spec::axes);
  return result;
}

/// Uniform within `spread` of `mean`, and exactly representable as `Element`.
template <class Element>
values random_values(const coordinates& dims, std::uint64_t seed, double spread = 1, double mean = 0) {
  values result(dims);
  dice random(seed);
  for (double& x : result.data) x = static_cast<double>(static_cast<Element>(mean + spread * random.uniform()));
  return result;
}

}  // namespace test
