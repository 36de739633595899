// Softmax, sums and norms by their definitions.
#pragma once

#include <cmath>
#include <support/drawn.hpp>

namespace test {

/// Sums over each axis on which `dims` is 1.
inline values summed(const values& x, const coordinates& dims) {
  values y(dims);
  for_each_index(x.dims, [&](const coordinates& at) { y[within(y, at)] += x[at]; });
  return y;
}

inline values averaged(const values& x, const coordinates& dims) {
  values y = summed(x, dims);
  for (double& sum : y.data) sum /= static_cast<double>(x.data.size()) / static_cast<double>(y.data.size());
  return y;
}

/// `axis` indexes the coordinates.
inline values softmax(values x, int axis, bool logarithm) {
  coordinates dims = x.dims;
  dims[axis] = 1;
  values top(dims, -HUGE_VAL);
  for_each_index(x.dims, [&](const coordinates& at) { top[within(top, at)] = std::max(top[within(top, at)], x[at]); });
  values powers = x;
  for_each_index(x.dims, [&](const coordinates& at) { powers[at] = std::exp(x[at] -= top[within(top, at)]); });
  const values sums = summed(powers, dims);
  for_each_index(x.dims, [&](const coordinates& at) {
    x[at] = logarithm ? x[at] - std::log(sums[within(sums, at)]) : powers[at] / sums[within(sums, at)];
  });
  return x;
}

/// Over each axis on which `kept` is 1, and over groups of channels where it has fewer than `x`.
inline values normalized(values x, const coordinates& kept, const values& scale, const values& shift, double epsilon) {
  values mean(kept);
  values variance(kept);
  const auto slot = [&](coordinates at) {
    at[1] /= x.dims[1] / kept[1];
    return within(mean, at);
  };
  const double count = static_cast<double>(x.data.size()) / static_cast<double>(mean.data.size());
  for_each_index(x.dims, [&](const coordinates& at) { mean[slot(at)] += x[at]; });
  for_each_index(x.dims, [&](const coordinates& at) {
    variance[slot(at)] += std::pow(x[at] -= mean[slot(at)] / count, 2) / count;
  });
  for_each_index(x.dims, [&](const coordinates& at) {
    x[at] = x[at] / std::sqrt(variance[slot(at)] + epsilon) * scale[within(scale, at)] + shift[within(shift, at)];
  });
  return x;
}

}  // namespace test
