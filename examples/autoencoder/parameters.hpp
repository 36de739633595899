// All that the model learns, in one array, so that summing the gradients is one message and Adam is one loop.
#pragma once

#include <cmath>
#include <cstdint>
#include <kiln/tensor.hpp>
#include <vector>

namespace autoencoder {

using real = AUTOENCODER_REAL;

/// SplitMix64. Every rank draws the same numbers, and so does compare_with_pytorch.py.
class random_numbers {
 public:
  /// From 0 up to 1.
  double next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
    return static_cast<double>((z ^ (z >> 31U)) >> 11U) * 0x1p-53;
  }

 private:
  std::uint64_t state_ = 0;
};

struct parameters {
  std::vector<real> values;
  std::vector<real> gradients;
  random_numbers random;
};

/// One tensor of them. It keeps an offset and makes views on demand, since the arrays move as they grow.
template <class Spec>
class parameter {
 public:
  /// Starts uniform within `spread` of `centre`.
  parameter(parameters& all, double centre, double spread = 0) : all_(all), start_(all.values.size()) {
    for (kiln::index_t i = 0; i < Spec::size(); ++i) {
      all.values.push_back(static_cast<real>(centre + spread * (2 * all.random.next() - 1)));
    }
    all.gradients.resize(all.values.size());
  }

  [[nodiscard]] kiln::const_view<Spec> value() const { return kiln::const_view<Spec>(&all_.values[start_]); }
  [[nodiscard]] kiln::view<Spec> gradient() const { return kiln::view<Spec>(&all_.gradients[start_]); }

 private:
  parameters& all_;
  std::size_t start_;
};

/// Stands in for a parameter that a layer does without.
struct no_parameter {
  no_parameter(parameters& /*all*/, double /*centre*/) {}

  static auto value() { return kiln::none; }
  static auto gradient() { return kiln::none; }
};

class adam {
 public:
  explicit adam(parameters& all) : all_(all), mean_(all.values.size()), square_(all.values.size()) {}

  void step(double rate) {
    constexpr double beta1 = 0.9;
    constexpr double beta2 = 0.99;
    ++steps_;
    const double mean_weight = 1 - std::pow(beta1, steps_);
    const double square_weight = 1 - std::pow(beta2, steps_);
    for (std::size_t i = 0; i < mean_.size(); ++i) {
      const double g = all_.gradients[i];
      mean_[i] = beta1 * mean_[i] + (1 - beta1) * g;
      square_[i] = beta2 * square_[i] + (1 - beta2) * g * g;
      all_.values[i] -=
          static_cast<real>(rate * mean_[i] / mean_weight / (std::sqrt(square_[i] / square_weight) + 1e-8));
    }
  }

 private:
  parameters& all_;
  std::vector<double> mean_;
  std::vector<double> square_;
  int steps_ = 0;
};

}  // namespace autoencoder
