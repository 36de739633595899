// Runs an operator on guarded, poisoned buffers, with plain and packed weights, on one thread and on several.
#pragma once

#include <convolution/reference.hpp>
#include <kiln/deconv.hpp>
#include <support/accuracy.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/executors.hpp>

namespace test {

// Catch2's macros are slow to compile, so they stay out of the templates.
inline void require_ok(kiln::status s) {
  INFO(s.argument << ": " << s.message());
  REQUIRE(s.ok());
}
inline void require_no_fault(const std::string& fault) {
  INFO(fault);
  REQUIRE(fault.empty());
}
inline void require_that(bool holds, const char* what) {
  INFO(what);
  REQUIRE(holds);
}

/// `.alpha` or `.residual`, for code that serves operators with and without them.
template <bool Taken, class View>
auto given_if(View view) {
  if constexpr (Taken) {
    return view;
  } else {
    return kiln::detail::not_taken{};
  }
}

template <class Op>
constexpr bool has_alpha = Op::config.activation == kiln::prelu || Op::config.activation == kiln::snake;
template <class Op>
constexpr bool has_residual = Op::config.residual != kiln::residual::none;

template <class Op>
values alpha_of() {
  return random_values<float>(dims_of<typename Op::bias>(), 77, 0.25, 0.5);
}

/// From the sums to the outputs, given what the operator adds. Returns the largest magnitude on the way.
template <class Op>
double finish(values& y, const values& added) {
  constexpr bool after = Op::config.residual == kiln::residual::after_activation;
  constexpr bool before = !after && (Op::config.accumulate || has_residual<Op>);
  const values alpha = alpha_of<Op>();
  for (std::size_t i = 0; before && i < y.data.size(); ++i) y.data[i] += added.data[i];
  const double largest = y.largest();
  for_each_index(y.dims, [&](const coordinates& at) {
    y[at] = activated(y[at], Op::config.activation, alpha.data[at[1]]) + (after ? added[at] : 0);
  });
  return std::max(largest, y.largest());
}

template <class Op>
class forward_harness {
 public:
  /// `bias` may be null. Guard pages lie after the buffers or before them, by `side`.
  forward_harness(const values& x, const values& w, const values* bias,
                  guarded_bytes::guard side = guarded_bytes::guard::after)
      : src(x, side), weights(w, side), bias_(1, side), dst(x.dims[0], side), has_bias_(bias != nullptr), side_(side) {
    if (has_bias_) bias_.assign(*bias);
  }

  /// Leaves the result in `dst`, and calls `check()` on that of plain weights and on that of packed ones. The bits must
  /// not depend on the threads. Nor may they depend on the kind of weights, where one algorithm serves both.
  template <class Check = void (*)()>
  void run(Check check = [] {}) {
    using choice = typename kiln::detail::front_access::of<Op>::choice;
    constexpr bool direct = Op::algorithm == kiln::algorithm::direct &&
                            std::is_same_v<typename choice::packed::kernel, typename choice::plain::kernel>;
    static_assert(direct || Op::config.algorithm != kiln::algorithm::direct || Op::config.scratch_budget > 0);
    run<kiln::pass::forward>(weights.view(), 1);
    check();
    std::vector<std::byte> first = dst.bits();

    const guarded_bytes memory(Op::packed::size() * sizeof(typename Op::packed::element), side_);
    const kiln::view<typename Op::packed> packed(reinterpret_cast<typename Op::packed::element*>(memory.span().data()));
    require_ok(Op::pack(weights.view(), packed));
    require_that(memory.margins_intact(), "pack stays inside its output");
    if (!direct) {
      run<kiln::pass::forward>(weights.view(), 3);
      require_that(dst.bits() == first, "plain weights on three threads give the same bits");
      run<kiln::pass::forward_packed>(packed, 1);
      check();
      first = dst.bits();
    }
    run<kiln::pass::forward_packed>(packed, 3);
    require_that(dst.bits() == first, "packed weights on three threads give the same bits");
  }

  const values* old_dst = nullptr;  ///< What the operator adds: its residual, or what dst holds.
  buffer<typename Op::src> src;
  buffer<typename Op::weights> weights;

 private:
  buffer<typename Op::bias> bias_;

 public:
  buffer<typename Op::dst> dst;

 private:
  template <kiln::pass Pass, class Weights>
  void run(Weights given, int threads) {
    dst.poison();
    // A residual is a tensor of its own, and on one thread dst itself.
    buffer<typename Op::dst> residual(dst.dims()[0], side_);
    const bool apart = has_residual<Op> && threads > 1;
    if (old_dst != nullptr) (apart ? residual : dst).assign(*old_dst);
    const buffer<typename Op::bias> alpha(alpha_of<Op>(), side_);

    const guarded_bytes scratch(kiln::scratch_bytes<Op, Pass>(threads));
    using optional_bias = kiln::detail::optional_input<typename Op::bias>;
    require_ok(Op::forward({.src = src.view(),
                            .weights = given,
                            .bias = has_bias_ ? optional_bias(bias_.view()) : optional_bias(kiln::none),
                            .alpha = given_if<has_alpha<Op>>(alpha.view()),
                            .residual = given_if<has_residual<Op>>((apart ? residual : dst).view()),
                            .dst = dst.view(),
                            .scratch = scratch.span()},
                           reversed_threads{threads}));
    require_that(scratch.margins_intact(), "forward stays inside its scratch");
  }

  bool has_bias_;
  guarded_bytes::guard side_;
};

struct forward_expectation {
  values old;  ///< What the operator adds, if it does.
  values wanted;
  double allowed;
};

template <class Op>
forward_expectation expect_forward(const values& x, const values& w, const values* bias, int seed) {
  values wanted = reference_forward(x, w, bias, Op::config, Op::src::axes);
  const values old = random_values<typename Op::dst::element>(wanted.dims, seed + 3000);
  const double allowed =
      finish<Op>(wanted, old) * std::max(accuracy<typename Op::dst::element>, accuracy<typename Op::bias::element>);
  return {old, wanted, allowed};
}

/// Compares every output with the reference, on seeded data around `mean`.
template <class Op>
void check_against_reference(int seed, index_t batch = 3, double mean = 0) {
  using element = typename Op::src::element;
  const values x = random_values<element>(dims_of<typename Op::src>(batch), seed, 1, mean);
  const values w = random_values<element>(dims_of<typename Op::weights>(), seed + 1000, 1, mean);
  const values b = random_values<float>(dims_of<typename Op::bias>(), seed + 2000);
  const values* const bias = seed % 4 == 3 ? nullptr : &b;

  const auto e = expect_forward<Op>(x, w, bias, seed);

  for (const auto side : {guarded_bytes::guard::after, guarded_bytes::guard::before}) {
    forward_harness<Op> harness(x, w, bias, side);
    if (Op::config.accumulate || has_residual<Op>) harness.old_dst = &e.old;
    harness.run([&] { require_no_fault(harness.dst.fault(e.wanted, e.allowed)); });
  }
}

}  // namespace test
