// A study of forward with an activation or a residual: fused into the layer, and as a second pass after it.
#include <kiln/elementwise.hpp>

#include "convolution/candidates.hpp"

namespace {

using bench::convolution::forward_data;
using bench::convolution::forward_problem;
using plain = layer<kiln::channels_last>;

template <kiln::activation Activation, kiln::residual Residual>
constexpr auto fused_config = [] {
  auto config = plain::config;
  config.activation = Activation;
  config.residual = Residual;
  return config;
}();

template <kiln::activation Activation, kiln::residual Residual = kiln::residual::none>
void add_both(bench::session& target, const std::string& name) {
  using fused = layer_with<kiln::channels_last, fused_config<Activation, Residual>>;
  const auto alpha = bench::make_tensor<plain::bias>(bench::random_values(plain::bias::size(), 5));
  const auto skip = bench::make_tensor<plain::dst>(bench::random_values(plain::dst::size(), 6));
  const auto add = [&](const char* form, bench::candidate entry) {
    entry.computes = name;
    target.add({"forward", "kiln_" + name + form, "channels_last"}, entry);
  };

  const forward_data<plain> p(forward_problem().src, forward_problem().weights);
  add("_apart", p.with([=] {
    kiln::check(plain::forward({.src = *p.src, .weights = *p.weights, .dst = *p.dst, .scratch = *p.scratch}));
    if constexpr (Residual != kiln::residual::none) {
      kiln::check(kiln::add(*p.dst, *skip, *p.dst));
    } else if constexpr (Activation.kind == kiln::prelu.kind) {
      kiln::check(kiln::activate<Activation>(*p.dst, *alpha, *p.dst));
    } else {
      kiln::check(kiln::activate<Activation>(*p.dst, *p.dst));
    }
  }));

  const forward_data<fused> f(forward_problem().src, forward_problem().weights);
  add("", f.with([=] {
    if constexpr (Residual != kiln::residual::none) {
      kiln::check(fused::forward(
          {.src = *f.src, .weights = *f.weights, .residual = *skip, .dst = *f.dst, .scratch = *f.scratch}));
    } else if constexpr (Activation.kind == kiln::prelu.kind) {
      kiln::check(fused::forward(
          {.src = *f.src, .weights = *f.weights, .alpha = *alpha, .dst = *f.dst, .scratch = *f.scratch}));
    } else {
      kiln::check(fused::forward({.src = *f.src, .weights = *f.weights, .dst = *f.dst, .scratch = *f.scratch}));
    }
  }));
}

}  // namespace

void bench::add_study(session& target) {
  add_both<kiln::relu>(target, "relu");
  add_both<kiln::prelu>(target, "prelu");
  add_both<kiln::activation{}, kiln::residual::before_activation>(target, "residual");
  add_both<kiln::gelu>(target, "gelu");
}
