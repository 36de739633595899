// Every pass of an operator, on seeded tensors and ready to run on any of some executors. The benchmarks use it too.
#pragma once

#include <cstddef>
#include <functional>
#include <kiln/batch_norm.hpp>
#include <kiln/kiln.hpp>
#include <memory>
#include <span>
#include <string>
#include <support/share.hpp>
#include <variant>
#include <vector>

namespace test {

using bytes = std::span<std::byte>;

/// In the order added, since a backward pass reads what the forward pass wrote. A dynamic batch is 3.
template <class... Executors>
class pass_list {
 public:
  using executor = std::variant<Executors*...>;

  struct entry {
    std::string name;
    std::size_t (*scratch_bytes)(int threads);
    std::function<void(executor, bytes scratch)> run;
    std::vector<bytes> outputs;
  };

  std::vector<entry> passes;

  template <class Op>
  void add_deconv() {
    const auto x = make<typename Op::src>();
    const auto w = make<typename Op::weights>();
    const auto b = make<typename Op::bias>();
    const auto y = make<typename Op::dst>();
    const auto dx = make<typename Op::src>();
    const auto dw = make<typename Op::diff_weights>();
    const auto db = make<typename Op::bias>();
    const auto packed = make<typename Op::packed>();
    kiln::check(Op::pack(w, packed));
    add<Op, kiln::pass::forward>("forward", {bytes_of(y)}, [=](auto& e, bytes s) {
      return Op::forward({.src = x, .weights = w, .bias = b, .dst = y, .scratch = s}, e);
    });
    add<Op, kiln::pass::forward_packed>("forward_packed", {bytes_of(y)}, [=](auto& e, bytes s) {
      return Op::forward({.src = x, .weights = packed, .bias = b, .dst = y, .scratch = s}, e);
    });
    add<Op, kiln::pass::backward_data>("backward_data", {bytes_of(dx)}, [=](auto& e, bytes s) {
      return Op::backward_data({.diff_dst = y, .weights = w, .diff_src = dx, .scratch = s}, e);
    });
    add<Op, kiln::pass::backward_weights>("backward_weights", {bytes_of(dw), bytes_of(db)}, [=](auto& e, bytes s) {
      return Op::backward_weights({.src = x, .diff_dst = y, .diff_weights = dw, .diff_bias = db, .scratch = s}, e);
    });
  }

  template <class Op>
  void add_batch_norm() {
    const auto x = make<typename Op::src>();
    const auto y = make<typename Op::dst>();
    const auto dy = make<typename Op::diff>();
    const auto dx = make<typename Op::diff>();
    const auto passed = make<typename Op::workspace>();
    const auto scale = make<typename Op::channel>();
    const auto mean = make<typename Op::channel>();
    const auto variance = make<typename Op::channel>();
    const auto diff_scale = make<typename Op::channel>();
    const auto diff_shift = make<typename Op::channel>();
    add<Op, kiln::pass::forward_training>("forward_training", {bytes_of(y), bytes_of(mean), bytes_of(variance)},
                                          [=](auto& e, bytes s) {
                                            return Op::forward_training({.src = x,
                                                                         .scale = scale,
                                                                         .dst = y,
                                                                         .batch_mean = mean,
                                                                         .batch_variance = variance,
                                                                         .workspace = passed,
                                                                         .scratch = s},
                                                                        e);
                                          });
    add<Op, kiln::pass::forward_inference>("forward_inference", {bytes_of(y)}, [=](auto& e, bytes s) {
      return Op::forward_inference({.src = x, .mean = mean, .variance = variance, .dst = y, .scratch = s}, e);
    });
    const std::vector gradients{bytes_of(dx), bytes_of(diff_scale), bytes_of(diff_shift)};
    add<Op, kiln::pass::backward>("backward", gradients, [=](auto& e, bytes s) {
      return Op::backward({x, mean, variance, scale, passed, dy, dx, diff_scale, diff_shift, 1e-5, s}, e);
    });
    add<Op, kiln::pass::backward_frozen>("backward_frozen", gradients, [=](auto& e, bytes s) {
      return Op::backward_frozen({x, mean, variance, scale, passed, dy, dx, diff_scale, diff_shift, 1e-5, s}, e);
    });
  }

  template <class Op>
  void add_max_pool() {
    const auto x = make<typename Op::src>();
    const auto y = make<typename Op::dst>();
    const auto dx = make<typename Op::src>();
    const auto winners = make<typename Op::workspace>();
    add<Op, kiln::pass::forward>("forward", {bytes_of(y)}, [=](auto& e, bytes s) {
      return Op::forward({.src = x, .dst = y, .workspace = winners, .scratch = s}, e);
    });
    add<Op, kiln::pass::backward>("backward", {bytes_of(dx)}, [=](auto& e, bytes s) {
      return Op::backward({.workspace = winners, .diff_dst = y, .diff_src = dx, .scratch = s}, e);
    });
    add<Op, kiln::pass::backward>("backward from src", {bytes_of(dx)}, [=](auto& e, bytes s) {
      return Op::backward({.src = x, .diff_dst = y, .diff_src = dx, .scratch = s}, e);
    });
    add<Op, kiln::pass::grad_grad>("grad_grad", {bytes_of(y)}, [=](auto& e, bytes s) {
      return Op::grad_grad({.src = x, .diff_diff_src = dx, .diff_diff_dst = y, .scratch = s}, e);
    });
  }

  template <class Op>
  void add_avg_pool() {
    const auto x = make<typename Op::src>();
    const auto y = make<typename Op::dst>();
    const auto dx = make<typename Op::src>();
    add<Op, kiln::pass::forward>("forward", {bytes_of(y)},
                                 [=](auto& e, bytes s) { return Op::forward({.src = x, .dst = y, .scratch = s}, e); });
    add<Op, kiln::pass::backward>("backward", {bytes_of(dx)}, [=](auto& e, bytes s) {
      return Op::backward({.diff_dst = y, .diff_src = dx, .scratch = s}, e);
    });
  }

 private:
  template <class Spec>
  kiln::view<Spec> make() {
    std::shared_ptr<kiln::tensor<Spec>> made;
    if constexpr (Spec::dims[0] == kiln::dynamic) {
      made = std::make_shared<kiln::tensor<Spec>>(3);
    } else {
      made = std::make_shared<kiln::tensor<Spec>>();
    }
    if constexpr (std::is_floating_point_v<typename Spec::element>) {
      for (kiln::index_t i = 0; i < made->size(); ++i) made->data()[i] = random_.uniform();
    }
    tensors_.push_back(made);
    return *made;
  }

  template <class Spec>
  static bytes bytes_of(kiln::view<Spec> v) {
    return std::as_writable_bytes(std::span(v.data(), static_cast<std::size_t>(v.size())));
  }

  template <class Op, kiln::pass Pass, class Call>
  void add(const char* name, const std::vector<bytes>& outputs, Call call) {
    const auto run = [call](executor on, bytes scratch) {
      kiln::check(std::visit([&](auto* e) { return call(*e, scratch); }, on));
    };
    passes.push_back({name, [](int threads) { return kiln::scratch_bytes<Op, Pass>(threads); }, run, outputs});
  }

  dice random_{1};
  std::vector<std::shared_ptr<void>> tensors_;
};

}  // namespace test
