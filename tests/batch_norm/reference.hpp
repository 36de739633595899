// Batch normalization by its definition, in double, on logical values.
#pragma once

#include <cmath>
#include <kiln/core/activation.hpp>
#include <support/values.hpp>

namespace test::norm {

inline coordinates channel_dims(const values& x) { return {1, x.dims[1], 1, 1, 1}; }
inline double per_channel(const values& x) {
  return static_cast<double>(x.data.size()) / static_cast<double>(x.dims[1]);
}

/// The sum of `term(at)` over each channel.
template <class F>
values channel_sums(const values& x, F term) {
  values result(channel_dims(x));
  for_each_index(x.dims, [&](const coordinates& at) { result.data[at[1]] += term(at); });
  return result;
}

struct moments {
  values mean;
  values variance;
};

inline moments moments_of(const values& x) {
  moments m{channel_sums(x, [&](const coordinates& at) { return x[at]; }), {}};
  for (double& sum : m.mean.data) sum /= per_channel(x);
  m.variance = channel_sums(x, [&](const coordinates& at) { return std::pow(x[at] - m.mean.data[at[1]], 2); });
  for (double& sum : m.variance.data) sum /= per_channel(x);
  return m;
}

struct gradients {
  values src;
  values scale;
  values shift;
  double largest_term = 0;  ///< The largest |g| * scale / sqrt(variance + epsilon).
};

struct model {
  values x;
  moments given;
  values scale;
  values shift;
  double epsilon;
  kiln::activation activation;

  [[nodiscard]] double deviation(index_t c) const { return std::sqrt(given.variance.data[c] + epsilon); }
  [[nodiscard]] double normalized(const coordinates& at) const {
    return (x[at] - given.mean.data[at[1]]) / deviation(at[1]);
  }
  [[nodiscard]] double affine(const coordinates& at) const {
    return scale.data[at[1]] * normalized(at) + shift.data[at[1]];
  }

  [[nodiscard]] double slope(double z) const {
    using enum kiln::detail::activation_kind;
    if (activation.kind == relu || activation.kind == leaky_relu) return z > 0 ? 1 : activation.slope;
    return activation.kind == none || (activation.low < z && z < activation.high) ? 1 : 0;
  }

  [[nodiscard]] values forward(bool activated = true) const {
    values y(x.dims);
    for_each_index(x.dims, [&](const coordinates& at) {
      const double z = affine(at);
      const bool clamped = activation.kind == kiln::detail::activation_kind::clamp;
      y[at] = !activated ? z : clamped ? std::clamp(z, activation.low, activation.high) : z * slope(z);
    });
    return y;
  }

  [[nodiscard]] gradients backward(const values& dy, bool frozen) const {
    const auto g = [&](const coordinates& at) { return dy[at] * slope(affine(at)); };
    gradients d{values(x.dims), channel_sums(x, [&](const coordinates& at) { return g(at) * normalized(at); }),
                channel_sums(x, g)};
    for_each_index(x.dims, [&](const coordinates& at) {
      const index_t c = at[1];
      const double share = frozen ? 0 : (d.shift.data[c] + normalized(at) * d.scale.data[c]) / per_channel(x);
      d.src[at] = scale.data[c] / deviation(c) * (g(at) - share);
      d.largest_term = std::max(d.largest_term, std::abs(g(at) * scale.data[c] / deviation(c)));
    });
    return d;
  }

  /// Zeroes the gradients at which rounding could change the activation's slope.
  void avoid_corners(values& dy) const {
    for_each_index(x.dims, [&](const coordinates& at) {
      if (slope(affine(at) - 1e-3) != slope(affine(at) + 1e-3)) dy[at] = 0;
    });
  }
};

}  // namespace test::norm
