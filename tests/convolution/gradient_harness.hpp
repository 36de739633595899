// Runs the backward passes on guarded, poisoned buffers, and compares them with the definition of the adjoint.
#pragma once

#include <convolution/harness.hpp>

namespace test {

template <class Op>
class gradient_harness {
 public:
  gradient_harness(const values& x, const values& w, const values& dy,
                   guarded_bytes::guard side = guarded_bytes::guard::after)
      : diff_src(x.dims[0], side),
        diff_weights(1, side),
        diff_bias(1, side),
        src_(x, side),
        weights_(w, side),
        diff_dst_(dy, side) {}

  /// Leaves the three gradients in their buffers, and requires the same bits from one thread and from three.
  void run() {
    const auto bits = [&](int threads) {
      diff_src.poison();
      diff_weights.poison();
      diff_bias.poison();
      backward_data(threads);
      backward_weights(threads, false);
      return std::array{diff_src.bits(), diff_weights.bits(), diff_bias.bits()};
    };
    require_that(bits(1) == bits(3), "three threads give the same bits");
  }

  void backward_data(int threads) {
    const guarded_bytes scratch(kiln::scratch_bytes<Op, kiln::pass::backward_data>(threads));
    require_ok(Op::backward_data({.diff_dst = diff_dst_.view(),
                                  .weights = weights_.view(),
                                  .diff_src = diff_src.view(),
                                  .scratch = scratch.span()},
                                 reversed_threads{threads}));
    require_that(scratch.margins_intact(), "backward_data stays inside its scratch");
  }

  void backward_weights(int threads, bool accumulate) {
    const guarded_bytes scratch(kiln::scratch_bytes<Op, kiln::pass::backward_weights>(threads));
    require_ok(Op::backward_weights({.src = src_.view(),
                                     .diff_dst = diff_dst_.view(),
                                     .diff_weights = diff_weights.view(),
                                     .diff_bias = diff_bias.view(),
                                     .accumulate = accumulate,
                                     .scratch = scratch.span()},
                                    reversed_threads{threads}));
    require_that(scratch.margins_intact(), "backward_weights stays inside its scratch");
  }

  buffer<typename Op::diff_src> diff_src;
  buffer<typename Op::diff_weights> diff_weights;
  buffer<typename Op::bias> diff_bias;

 private:
  buffer<typename Op::src> src_;
  buffer<typename Op::weights> weights_;
  buffer<typename Op::diff_dst> diff_dst_;
};

inline values doubled(values v) {
  for (double& x : v.data) x *= 2;
  return v;
}

/// Compares every element of the three gradients with the reference, on seeded data around `mean`.
template <class Op>
void check_gradients(int seed, index_t batch = 3, double mean = 0) {
  using element = typename Op::src::element;
  const values x = random_values<element>(dims_of<typename Op::src>(batch), seed, 1, mean);
  const values w = random_values<element>(dims_of<typename Op::weights>(), seed + 1000, 1, mean);
  const values dy = random_values<typename Op::dst::element>(dims_of<typename Op::dst>(batch), seed + 2000, 1, mean);
  const gradients wanted = reference_gradients(x, w, dy, Op::config, Op::src::axes);
  const double precision = accuracy<typename Op::bias::element>;
  const double weights_allowed = precision * wanted.weights.largest();
  // Where its terms cancel, a channel's sum is held to the size of as many typical ones.
  const double terms = static_cast<double>(dy.data.size()) / static_cast<double>(dy.dims[1]);
  const double bias_allowed = precision * std::max(wanted.bias.largest(), std::sqrt(terms) / 2);

  gradient_harness<Op> harness(x, w, dy, seed % 2 == 0 ? guarded_bytes::guard::after : guarded_bytes::guard::before);
  harness.run();
  require_no_fault(harness.diff_src.fault(wanted.src, accuracy<element> * wanted.src.largest()));
  require_no_fault(harness.diff_weights.fault(wanted.weights, weights_allowed));
  require_no_fault(harness.diff_bias.fault(wanted.bias, bias_allowed));
  harness.backward_weights(2, true);
  require_no_fault(harness.diff_weights.fault(doubled(wanted.weights), 2 * weights_allowed));
  require_no_fault(harness.diff_bias.fault(doubled(wanted.bias), 2 * bias_allowed));
}

}  // namespace test
