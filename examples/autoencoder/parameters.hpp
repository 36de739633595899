// All that the model learns, in one array, so that summing the gradients is one message and Adam is one update.
#pragma once

#include <cmath>
#include <cstdint>
#include <kiln/elementwise.hpp>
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
  explicit adam(parameters& all) : all_(all), mean_(std::ssize(all.values)), square_(std::ssize(all.values)) {}

  void step(double rate) {
    ++steps_;
    const kiln::view<list> values(all_.values);
    const kiln::const_view<list> gradients(all_.gradients);
    kiln::check(kiln::elementwise([](auto m, auto g) { return beta1 * m + (1 - beta1) * g; }, mean_, gradients, mean_));
    kiln::check(
        kiln::elementwise([](auto s, auto g) { return beta2 * s + (1 - beta2) * g * g; }, square_, gradients, square_));

    // Both averages start at 0, which these weights make up for.
    const double mean_weight = 1 - std::pow(beta1, steps_);
    const double square_weight = 1 - std::pow(beta2, steps_);
    const auto descend = [&](auto value, auto m, auto s) {
      return value - rate / mean_weight * m / (kiln::sqrt(s / square_weight) + 1e-8);
    };
    kiln::check(kiln::elementwise(descend, values, mean_, square_, values));
  }

 private:
  using list = kiln::spec<real, kiln::channels_first, kiln::dynamic, 1>;
  static constexpr double beta1 = 0.9;
  static constexpr double beta2 = 0.99;

  parameters& all_;
  kiln::tensor<list> mean_;
  kiln::tensor<list> square_;
  int steps_ = 0;
};

}  // namespace autoencoder
