// What the programs of a layer share. kiln runs as a user gets it: no variant, and scratch given.
#pragma once

#include "convolution/problem.hpp"
#include "layer.hpp"
#include "support/tensors.hpp"

namespace bench::convolution {

/// Made once for forward and its study.
inline const problem& forward_problem() {
  static const problem given = make_problem("forward", layer_shape<shape>());
  return given;
}

/// What `Op`'s forward works on, with the weights packed.
template <class Op>
struct forward_data {
  forward_data(const values& src_values, const values& weight_values) : src(make_tensor<typename Op::src>(src_values)) {
    kiln::check(Op::pack(*make_tensor<typename Op::weights>(weight_values), *weights));
  }

  [[nodiscard]] candidate with(std::function<void()> run) const {
    return {std::move(run), results_of(dst), Op::algorithm == kiln::algorithm::winograd ? "winograd" : "direct"};
  }

  shared_tensor<typename Op::src> src;
  shared_tensor<typename Op::packed> weights = make_tensor<typename Op::packed>();
  shared_tensor<typename Op::dst> dst = make_tensor<typename Op::dst>();
  std::shared_ptr<std::vector<std::byte>> scratch = make_scratch<Op, kiln::pass::forward_packed>();
};

template <class Op>
candidate packed_forward(const values& src, const values& weights) {
  const forward_data<Op> d(src, weights);
  return d.with(
      [d] { kiln::check(Op::forward({.src = *d.src, .weights = *d.weights, .dst = *d.dst, .scratch = *d.scratch})); });
}

/// Adds `Op`'s forward. All that a program adds are checked against the first: `float` in a plain layout.
template <class Op>
void add_forward(session& target, const label& name, tolerance allowed = {}) {
  if (!target.wants(name)) return;
  candidate entry = packed_forward<Op>(forward_problem().src, forward_problem().weights);
  entry.allowed = allowed;
  target.add(name, entry);
}

}  // namespace bench::convolution
