// Runs all four passes of one operator in guarded, poisoned memory, and compares every element with the reference.
#pragma once

#include <batch_norm/reference.hpp>
#include <kiln/batch_norm.hpp>
#include <support/accuracy.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/executors.hpp>

namespace test::norm {

/// Random arguments, and the exact results for them.
struct trial {
  static constexpr double epsilon = 1e-3;
  static constexpr double momentum = 0.25;

  model forward;
  model backward;  ///< Its statistics are rounded to the compute type, as a caller's are.
  moments old;
  moments running;
  values dy;
  values y;
  gradients d;
  double largest;

  /// `centre` is the middle of the inputs, whose spread is 1.
  template <class Element, class DiffElement, class Real>
  static trial draw(const coordinates& dims, kiln::activation activation, bool frozen, int seed, double centre) {
    const coordinates channels{1, dims[1], 1, 1, 1};
    trial t{};
    t.old = {random_values<Real>(channels, seed + 1, 1, centre), random_values<Real>(channels, seed + 2, 0.5, 1)};
    t.forward = {random_values<Element>(dims, seed, 1, centre), t.old,   random_values<Real>(channels, seed + 3, 2),
                 random_values<Real>(channels, seed + 4),       epsilon, activation};
    if (!frozen) t.forward.given = moments_of(t.forward.x);
    t.backward = t.forward;
    for (double& x : t.backward.given.mean.data) x = static_cast<Real>(x);
    for (double& x : t.backward.given.variance.data) x = static_cast<Real>(x);
    t.dy = random_values<DiffElement>(dims, seed + 5);
    t.solve(frozen);
    return t;
  }

 private:
  void solve(bool frozen) {
    forward.avoid_corners(dy);
    backward.avoid_corners(dy);
    y = forward.forward();
    largest = forward.forward(false).largest();
    d = backward.backward(dy, frozen);
    const double count = per_channel(y);
    running = old;
    for (std::size_t c = 0; c < old.mean.data.size(); ++c) {
      const double unbiased = forward.given.variance.data[c] * (count > 1 ? count / (count - 1) : 1);
      running.mean.data[c] += momentum * (forward.given.mean.data[c] - old.mean.data[c]);
      running.variance.data[c] += momentum * (unbiased - old.variance.data[c]);
    }
  }
};

/// Not a template on the operator, so that the assertions are compiled once.
template <class T>
void expect(const char* name, const element_buffer<T>& got, const values& wanted, double allowed) {
  INFO(name);
  CHECK(got.fault(wanted, allowed) == "");
}

inline void expect(const char* what, bool holds) {
  INFO(what);
  CHECK(holds);
}

/// Each pass runs on one thread with scratch given, and again in place on three, where it must give the same bits.
template <class Src, kiln::activation Activation = kiln::activation{}, class Diff = Src,
          class DiffSrcLayout = typename Diff::layout>
void check_layer(int seed, index_t batch = 3, double centre = 0) {
  using plain = kiln::batch_norm<Src, kiln::batch_norm_config{Activation}, Diff>;
  using op = typename plain::template with_gradient_layouts<DiffSrcLayout, typename Diff::layout>;
  constexpr bool alike = std::is_same_v<DiffSrcLayout, typename Diff::layout>;
  static_assert(std::is_same_v<op, plain> == alike);
  using element = typename Src::element;
  using real = typename op::channel::element;
  using channel = buffer<typename op::channel>;
  using kiln::pass;
  constexpr double diff_accuracy = std::max(accuracy<typename Diff::element>, accuracy<real>);
  const auto side = seed % 2 == 0 ? guarded_bytes::guard::after : guarded_bytes::guard::before;

  for (const bool frozen : {false, true}) {
    INFO("seed " << seed << ", batch " << batch << (frozen ? ", frozen" : ", training"));
    const trial t =
        trial::draw<element, typename Diff::element, real>(dims_of<Src>(batch), Activation, frozen, seed, centre);
    const buffer<Src> x(t.forward.x, side), y(batch, side), x_to_y(t.forward.x);
    const buffer<Diff> dy(t.dy, side);
    const buffer<typename op::diff_src> dx(batch, side), dy_to_dx(t.dy);
    const buffer<typename op::workspace> workspace(batch, side);
    const channel scale(t.forward.scale), shift(t.forward.shift);
    const channel mean(t.backward.given.mean), variance(t.backward.given.variance);
    const channel running_mean(t.old.mean), running_variance(t.old.variance);
    const channel batch_mean, batch_variance, diff_scale, diff_shift;

    for (const bool first : {true, false}) {
      reversed_threads team{first ? 1 : 3};
      const guarded_bytes forward_scratch(frozen ? kiln::scratch_bytes<op, pass::forward_inference>(team.count)
                                                 : kiln::scratch_bytes<op, pass::forward_training>(team.count));
      const guarded_bytes backward_scratch(frozen ? kiln::scratch_bytes<op, pass::backward_frozen>(team.count)
                                                  : kiln::scratch_bytes<op, pass::backward>(team.count));
      const auto once = [&](const channel& c) -> kiln::detail::optional_output<typename op::channel> {
        if (first) return c.view();
        return kiln::none;
      };
      const auto from = (first ? x : x_to_y).view();
      const auto to = (first ? y : x_to_y).view();
      kiln::check(
          frozen ? op::forward_inference({from, mean.view(), variance.view(), scale.view(), shift.view(), to,
                                          workspace.view(), trial::epsilon, forward_scratch.span()},
                                         team)
                 : op::forward_training({from, scale.view(), shift.view(), to, once(batch_mean), once(batch_variance),
                                         once(running_mean), once(running_variance), workspace.view(), trial::epsilon,
                                         trial::momentum, forward_scratch.span()},
                                        team));
      auto incoming = dy.view();
      if constexpr (alike) incoming = (first ? dy : dy_to_dx).view();
      const auto backward =
          frozen ? op::template backward_frozen<reversed_threads&> : op::template backward<reversed_threads&>;
      kiln::check(backward(
          {x.view(), mean.view(), variance.view(), scale.view(), workspace.view(), incoming,
           (first ? dx : dy_to_dx).view(), once(diff_scale), once(diff_shift), trial::epsilon, backward_scratch.span()},
          team));
      expect("scratch stays in bounds", forward_scratch.margins_intact() && backward_scratch.margins_intact());
    }

    const double terms = std::sqrt(per_channel(t.y)) / 2;
    expect("dst", y, t.y, accuracy<element> * t.largest);
    expect("diff_src", dx, t.d.src, diff_accuracy * std::max(t.d.src.largest(), t.d.largest_term));
    expect("diff_scale", diff_scale, t.d.scale, accuracy<real> * std::max(t.d.scale.largest(), terms));
    expect("diff_shift", diff_shift, t.d.shift, accuracy<real> * std::max(t.d.shift.largest(), terms));
    expect("dst is the same in place and on threads", x_to_y.bits() == y.bits());
    expect("diff_src is the same in place and on threads", dy_to_dx.bits() == dx.bits());
    if (frozen) continue;
    const moments& exact = t.forward.given;
    expect("batch_mean", batch_mean, exact.mean, accuracy<real> * std::max(exact.mean.largest(), 0.5));
    expect("batch_variance", batch_variance, exact.variance, accuracy<real> * exact.variance.largest());
    expect("running_mean", running_mean, t.running.mean, accuracy<real> * std::max(t.running.mean.largest(), 0.5));
    expect("running_variance", running_variance, t.running.variance, accuracy<real> * t.running.variance.largest());
  }
}

}  // namespace test::norm
