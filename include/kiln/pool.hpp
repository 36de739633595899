// kiln::max_pool and kiln::avg_pool, with their gradients. docs/pooling.md gives the formulas.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <cstddef>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/pool/config.hpp>
#include <kiln/pool/layer.hpp>
#include <kiln/pool/passes.hpp>
#include <kiln/tensor.hpp>
#include <span>

namespace kiln::inline KILN_DETAIL_TARGET {

/// The maximum of each window. Its winner is the first of equal maxima in row-major order, or the last NaN if there is
/// one. Padding never wins.
template <class Src, pool_config Config, class DstLayout = typename detail::pool_source<Src>::layout>
struct max_pool {
 private:
  using layer = detail::pool_layer<Src, Config, DstLayout, false>;

 public:
  using src = typename layer::src;
  using dst = typename layer::dst;

  /// The winners, from forward to backward. Opaque, and tied to this operator and instruction set.
  struct workspace : detail::opaque_spec<typename layer::winner, layer::geometry.batch, layer::winner_strides.sample> {
  };

 private:
  using src_input = const_view<src>;
  using src_output = view<src>;
  using dst_input = const_view<dst>;
  using dst_output = view<dst>;

  struct forward_arguments {
    src_input src;
    dst_output dst;
    detail::optional_output<typename max_pool::workspace> workspace = none;
    std::span<std::byte> scratch = {};
  };

  struct backward_arguments {
    const_view<typename max_pool::workspace> workspace;
    dst_input diff_dst;
    src_output diff_src;
    std::span<std::byte> scratch = {};
  };

  struct backward_src_arguments {
    src_input src;
    dst_input diff_dst;
    src_output diff_src;
    std::span<std::byte> scratch = {};
  };

  struct grad_grad_arguments {
    src_input src;
    detail::optional_input<typename layer::dst> dst = none;
    src_input diff_diff_src;
    dst_output diff_diff_dst;
    std::span<std::byte> scratch = {};
  };

  using reducing = detail::pool_pass<layer, detail::pool_walk::reduce>;
  using gathering = detail::pool_pass<layer, detail::pool_walk::gather>;
  using refinding = detail::pool_pass<layer, detail::pool_walk::refind>;
  using carrying = detail::pool_pass<layer, detail::pool_walk::reduce, true>;
  using matching = detail::pool_pass<layer, detail::pool_walk::match, true>;

 public:
  /// `{.src, .dst, .workspace?, .scratch?}`
  template <executor Executor = serial>
  static status forward(const forward_arguments& a, Executor&& executor = {}) {
    return reducing::forward(executor, a, a.workspace.data(), detail::output("workspace", a.workspace));
  }

  /// `{.workspace, .diff_dst, .diff_src, .scratch?}`: sends each gradient to its window's winner.
  template <executor Executor = serial>
  static status backward(const backward_arguments& a, Executor&& executor = {}) {
    return gathering::backward(executor, a, a.workspace.data(), detail::input("workspace", a.workspace));
  }

  /// `{.src, .diff_dst, .diff_src, .scratch?}`: the same, but finds the winners again.
  template <executor Executor = serial>
  static status backward(const backward_src_arguments& a, Executor&& executor = {}) {
    return refinding::backward(executor, a, a.src.data(), detail::input("src", a.src));
  }

  /// `{.src, .dst?, .diff_diff_src, .diff_diff_dst, .scratch?}`: reads `diff_diff_src` at each window's winner. With
  /// `dst`, the winner is the first input equal to it (the last NaN, for NaN), and the result is 0 if there is none.
  template <executor Executor = serial>
  static status grad_grad(const grad_grad_arguments& a, Executor&& executor = {}) {
    return a.dst.given() ? matching::grad_grad(executor, a) : carrying::grad_grad(executor, a);
  }

 private:
  friend struct detail::operator_access;
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::forward> /*unused*/) {
    return reducing::need;
  }
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::grad_grad> /*unused*/) {
    return {.per_thread = detail::max(carrying::need.per_thread, matching::need.per_thread)};
  }
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::backward> /*unused*/) {
    return {.per_thread = detail::max(gathering::need.per_thread, refinding::need.per_thread)};
  }
};

/// The mean of each window. It is linear, so its second-order gradient is its forward pass.
template <class Src, pool_config Config, class DstLayout = typename detail::pool_source<Src>::layout>
struct avg_pool {
 private:
  using layer = detail::pool_layer<Src, Config, DstLayout, true>;

 public:
  using src = typename layer::src;
  using dst = typename layer::dst;

 private:
  struct forward_arguments {
    const_view<typename layer::src> src;
    view<typename layer::dst> dst;
    std::span<std::byte> scratch = {};
  };

  struct backward_arguments {
    const_view<dst> diff_dst;
    view<src> diff_src;
    std::span<std::byte> scratch = {};
  };

  using reducing = detail::pool_pass<layer, detail::pool_walk::reduce>;
  using gathering = detail::pool_pass<layer, detail::pool_walk::gather>;

 public:
  /// `{.src, .dst, .scratch?}`
  template <executor Executor = serial>
  static status forward(const forward_arguments& a, Executor&& executor = {}) {
    return reducing::forward(executor, a, nullptr);
  }

  /// `{.diff_dst, .diff_src, .scratch?}`
  template <executor Executor = serial>
  static status backward(const backward_arguments& a, Executor&& executor = {}) {
    return gathering::backward(executor, a, detail::no_operand{});
  }

 private:
  friend struct detail::operator_access;
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::forward> /*unused*/) {
    return reducing::need;
  }
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::backward> /*unused*/) {
    return gathering::need;
  }
};

}  // namespace kiln::inline KILN_DETAIL_TARGET

#include <kiln/core/pop_macros.hpp>
