// Each activation and function beside its definition in long double, and the error that the manual allows.
#pragma once

#include <cmath>
#include <kiln/elementwise.hpp>
#include <limits>
#include <sstream>
#include <string>
#include <support/drawn.hpp>
#include <vector>

namespace test {

using exact = long double;

inline constexpr kiln::index_t sample_count = 4099;

template <class T>
struct function {
  const char* name;
  void (*run)(const T* x, T* y);
  exact (*definition)(exact x);
  exact steepest = 0;  ///< For Snake, whose error is stated with its greatest slope.
};

/// All of functions(), as a unit with -ffast-math compiles them.
template <class T>
std::vector<function<T>> functions_with_fast_math();

namespace {  // Units with other flags must not share these.

template <class T, class F>
void run_function(const T* x, T* y) {
  using row = kiln::spec<T, kiln::channels_first, 1, 1, sample_count>;
  kiln::check(kiln::elementwise(F{}, kiln::const_view<row>(x), kiln::view<row>(y)));
}

template <class T, class F>
function<T> function_of(const char* name, F /*unused*/, exact (*definition)(exact)) {
  return {name, run_function<T, F>, definition};
}

inline constexpr exact test_alpha = 1.75L;
inline constexpr exact pi = 3.14159265358979323846264338327950288L;

template <class T, kiln::activation A, bool Gradient>
void run_activation(const T* x, T* y) {
  using row = kiln::spec<T, kiln::channels_first, 1, 1, sample_count>;
  const kiln::const_view<row> src(x);
  const kiln::view<row> dst(y);
  constexpr bool alpha = A == kiln::prelu || A == kiln::snake;
  if constexpr (Gradient && alpha) kiln::check(kiln::activate_backward<A>(src, 1.75, 1, dst));
  if constexpr (Gradient && !alpha) kiln::check(kiln::activate_backward<A>(src, 1, dst));
  if constexpr (!Gradient && alpha) kiln::check(kiln::activate<A>(src, 1.75, dst));
  if constexpr (!Gradient && !alpha) kiln::check(kiln::activate<A>(src, dst));
}

inline exact sigmoid(exact x) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); }
inline exact normal(exact x) { return std::erfc(-x / std::sqrt(2.0L)) / 2; }
inline exact gelu_inner(exact x) { return std::sqrt(8 / pi) * (x + 0.044715L * x * x * x); }

template <class T, kiln::activation A>
std::vector<function<T>> with_gradient(const char* name, exact (*value)(exact), exact (*derivative)(exact)) {
  const exact steepest = A == kiln::snake ? 2 : 0;
  return {{name, run_activation<T, A, false>, value, steepest},
          {"its gradient", run_activation<T, A, true>, derivative, steepest * test_alpha}};
}

inline constexpr int function_groups = 17;

/// In groups, so that a build can compile its share.
template <class T, int Group>
std::vector<function<T>> functions() {
  if constexpr (Group == 0) {
    return with_gradient<T, kiln::relu>(
        "relu", [](exact x) { return x > 0 ? x : 0; }, [](exact x) { return x > 0 ? 1.0L : 0; });
  } else if constexpr (Group == 1) {
    return with_gradient<T, kiln::leaky_relu(0.25)>(
        "leaky_relu", [](exact x) { return x > 0 ? x : x / 4; }, [](exact x) { return x > 0 ? 1 : 0.25L; });
  } else if constexpr (Group == 2) {
    return with_gradient<T, kiln::clamp(-1, 6)>(
        "clamp", [](exact x) { return std::fmin(std::fmax(x, -1), 6); },
        [](exact x) { return x > -1 && x < 6 ? 1.0L : 0; });
  } else if constexpr (Group == 3) {
    return with_gradient<T, kiln::prelu>(
        "prelu", [](exact x) { return x > 0 ? x : x * test_alpha; }, [](exact x) { return x > 0 ? 1 : test_alpha; });
  } else if constexpr (Group == 4) {
    return with_gradient<T, kiln::elu(1.5)>(
        "elu", [](exact x) { return x > 0 ? x : 1.5L * std::expm1(x); },
        [](exact x) { return x > 0 ? 1 : 1.5L * std::exp(x); });
  } else if constexpr (Group == 5) {
    return with_gradient<T, kiln::gelu>(
        "gelu", [](exact x) { return x * normal(x); },
        [](exact x) { return normal(x) + x * std::exp(-x * x / 2) / std::sqrt(2 * pi); });
  } else if constexpr (Group == 6) {
    return with_gradient<T, kiln::gelu_tanh>(
        "gelu_tanh", [](exact x) { return x * sigmoid(gelu_inner(x)); },
        [](exact x) {
          return sigmoid(gelu_inner(x)) *
                 (1 + x * sigmoid(-gelu_inner(x)) * std::sqrt(8 / pi) * (1 + 0.134145L * x * x));
        });
  } else if constexpr (Group == 7) {
    return with_gradient<T, kiln::silu>(
        "silu", [](exact x) { return x * sigmoid(x); }, [](exact x) { return sigmoid(x) * (1 + x * sigmoid(-x)); });
  } else if constexpr (Group == 8) {
    return with_gradient<T, kiln::sigmoid>("sigmoid", sigmoid, [](exact x) { return sigmoid(x) * sigmoid(-x); });
  } else if constexpr (Group == 9) {
    return with_gradient<T, kiln::tanh>(
        "tanh", [](exact x) { return std::tanh(x); }, [](exact x) { return 1 / std::cosh(x) / std::cosh(x); });
  } else if constexpr (Group == 10) {
    return with_gradient<T, kiln::hard_sigmoid()>(
        "hard_sigmoid", [](exact x) { return std::fmin(std::fmax(x + 3, 0), 6) / 6; },
        [](exact x) { return std::fabs(x) < 3 ? 1.0L / 6 : 0; });
  } else if constexpr (Group == 11) {
    return with_gradient<T, kiln::hard_swish>(
        "hard_swish", [](exact x) { return x * std::fmin(std::fmax(x + 3, 0), 6) / 6; },
        [](exact x) { return std::fabs(x) < 3 ? x / 3 + 0.5L : static_cast<exact>(x > 0); });
  } else if constexpr (Group == 12) {
    return with_gradient<T, kiln::softplus>(
        "softplus", [](exact x) { return x > 100 ? x : std::log1p(std::exp(x)); }, sigmoid);
  } else if constexpr (Group == 13) {
    return with_gradient<T, kiln::snake>(
        "snake", [](exact x) { return x + std::pow(std::sin(test_alpha * x), 2) / (test_alpha + 1e-9L); },
        [](exact x) { return 1 + test_alpha * std::sin(2 * test_alpha * x) / (test_alpha + 1e-9L); });
  } else if constexpr (Group == 14) {
    return {function_of<T>(
                "exp", [](auto x) { return kiln::exp(x); }, [](exact x) { return std::exp(x); }),
            function_of<T>(
                "log", [](auto x) { return kiln::log(x); }, [](exact x) { return std::log(x); }),
            function_of<T>(
                "erf", [](auto x) { return kiln::erf(x); }, [](exact x) { return std::erf(x); })};
  } else if constexpr (Group == 15) {
    return {function_of<T>(
                "sin", [](auto x) { return kiln::sin(x); }, [](exact x) { return std::sin(x); }),
            function_of<T>(
                "cos", [](auto x) { return kiln::cos(x); }, [](exact x) { return std::cos(x); }),
            function_of<T>(
                "sqrt", [](auto x) { return kiln::sqrt(x); }, [](exact x) { return std::sqrt(x); })};
  } else {
    return {function_of<T>(
                "floor", [](auto x) { return kiln::floor(x); }, [](exact x) { return std::floor(x); }),
            function_of<T>(
                "ceil", [](auto x) { return kiln::ceil(x); }, [](exact x) { return std::ceil(x); }),
            function_of<T>(
                "pow", [](auto x) { return kiln::pow(0.75, x); }, [](exact x) { return std::pow(0.75L, x); })};
  }
}

template <class T, int Group = 0>
std::vector<function<T>> all_functions() {
  std::vector<function<T>> all = functions<T, Group>();
  if constexpr (Group + 1 < function_groups) {
    for (const function<T>& f : all_functions<T, Group + 1>()) all.push_back(f);
  }
  return all;
}

/// Of both signs: every binade, the steps of 1/8 that hold the corners, and the ranges where functions saturate.
template <class T>
std::vector<T> samples(std::uint64_t seed) {
  using limits = std::numeric_limits<T>;
  dice random(seed);
  std::vector<T> x{limits::max(), -limits::max(), limits::min(), -limits::min(), 1000, -1000};
  for (int i = -64; i <= 64; ++i) x.push_back(static_cast<T>(i) / 8);
  for (int i = 0; i < 2046; ++i) {
    const int exponent = limits::min_exponent + i % (limits::max_exponent - limits::min_exponent);
    x.push_back(std::ldexp(static_cast<T>(std::copysign(0.75, random.uniform()) + random.uniform() / 4), exponent));
  }
  for (const double spread : {1, 4, 16, 100, 800}) {
    for (int i = 0; i < 370; ++i) x.push_back(static_cast<T>(spread * random.uniform()));
  }
  while (x.size() < sample_count) x.push_back(static_cast<T>(8000 * random.uniform()));
  return x;
}

/// The error as a share of epsilon * (|f(x)| + |x f'(x)|), beyond what vanishes near the least normal number.
template <class T>
exact error_of(const function<T>& f, T x, T got) {
  using limits = std::numeric_limits<T>;
  const exact wanted = f.definition(x);
  if (got == static_cast<T>(wanted) || (std::isnan(wanted) && std::isnan(got))) return 0;
  if (std::fabs(wanted) > limits::max()) return std::fabs(got) >= limits::max() && got * wanted > 0 ? 0 : 1e9L;
  // At a corner the steeper side counts, up to a slope of 1, so that a jump allows next to nothing.
  constexpr exact step = limits::epsilon() / 4;
  const exact above = std::fabs(f.definition(x * (1 + step)) - wanted) / step;
  const exact below = std::fabs(f.definition(x * (1 - step)) - wanted) / step;
  exact sensitivity = std::fmax(std::fmin(above, below), std::fmin(std::fmax(above, below), std::fabs(x)));
  if (f.steepest > 0) sensitivity = f.steepest * std::fabs(x);
  const exact excess = std::fabs(got - wanted) - 1000 * static_cast<exact>(limits::min());
  if (std::isnan(excess)) return 1e9L;
  return excess <= 0 ? 0 : excess / (limits::epsilon() * (std::fabs(wanted) + sensitivity));
}

/// As docs/elementwise.md states it.
inline constexpr exact allowed_error = 4;

/// Empty, or the worst sample.
template <class T>
std::string accuracy_fault(const function<T>& f, const std::vector<T>& x, const std::vector<T>& y, exact allowed) {
  std::ostringstream text;
  text.precision(17);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const exact error = error_of(f, x[i], y[i]);
    if (error <= allowed) continue;
    allowed = error;
    text.str("");
    text << "at " << x[i] << " got " << y[i] << ", wanted " << f.definition(x[i]) << ": error " << error;
  }
  return text.str();
}

}  // namespace
}  // namespace test
