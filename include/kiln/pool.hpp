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
#include <type_traits>

namespace kiln::inline KILN_DETAIL_TARGET {

/// The maximum of each window. Its winner is the first of equal maxima in row-major order, or the last NaN if there is
/// one. Padding never wins.
template <class Src, pool_config Config, class DstLayout = typename detail::pool_source<Src>::layout,
          class DiffSrcLayout = typename detail::pool_source<Src>::layout, class DiffDstLayout = DstLayout>
struct max_pool {
 private:
  using layer = detail::pool_layer<Src, Config, DstLayout, false>;
  using gradients = detail::pool_layer<Src, Config, DstLayout, false, DiffSrcLayout, DiffDstLayout>;

 public:
  using src = typename layer::src;
  using dst = typename layer::dst;
  using diff_src = typename gradients::diff_src;
  using diff_dst = typename gradients::diff_dst;
  static constexpr pool_config config = Config;

  /// The same operator, with these layouts for its gradients. It has the same workspace.
  template <class OfDiffSrc, class OfDiffDst>
  using with_gradient_layouts = max_pool<Src, Config, DstLayout, OfDiffSrc, OfDiffDst>;

  /// The winners, from forward to backward. Opaque, and tied to this operator and instruction set.
  using workspace = detail::pool_workspace<layer>;

 private:
  using src_input = detail::required_input<src>;

  struct real_arguments {
    src_input src;
    detail::required_output<typename layer::dst> dst;
    detail::optional_output<typename max_pool::workspace> workspace = none;
    std::span<std::byte> scratch = {};
  };
  using forward_arguments = std::conditional_t<layer::quantized, detail::byte_pool_arguments<layer>, real_arguments>;

  struct backward_arguments {
    detail::required_input<typename max_pool::workspace> workspace;
    detail::required_input<typename gradients::diff_dst> diff_dst;
    detail::required_output<typename gradients::diff_src> diff_src;
    std::span<std::byte> scratch = {};
  };

  struct backward_src_arguments {
    src_input src;
    detail::required_input<typename gradients::diff_dst> diff_dst;
    detail::required_output<typename gradients::diff_src> diff_src;
    std::span<std::byte> scratch = {};
  };

  struct grad_grad_arguments {
    src_input src;
    detail::optional_input<typename layer::dst> dst = none;
    detail::required_input<diff_src> diff_diff_src;
    detail::required_output<diff_dst> diff_diff_dst;
    std::span<std::byte> scratch = {};
  };

  using reducing = detail::pool_pass<layer, detail::pool_walk::reduce>;
  using peaking = detail::pool_pass<layer, layer::plan.slides ? detail::pool_walk::slide : detail::pool_walk::reduce>;
  using gathering = detail::pool_pass<gradients, detail::pool_walk::gather>;
  using refinding = detail::pool_pass<gradients, detail::pool_walk::refind>;
  using carrying = detail::pool_pass<gradients, detail::pool_walk::reduce, true>;
  using matching = detail::pool_pass<gradients, detail::pool_walk::match, true>;

 public:
  /// `{.src, .dst, .workspace?, .scratch?}`, or for 8-bit elements `{.src, .dst, .zero_point?, .scratch?}`.
  template <executor Executor = serial>
  static status forward(const forward_arguments& a, Executor&& executor = {}) {
    if constexpr (layer::quantized) {
      return peaking::forward(executor, a, nullptr);
    } else {
      if constexpr (layer::plan.slides) {
        if (!a.workspace.given()) return peaking::forward(executor, a, nullptr);
      }
      return reducing::forward(executor, a, a.workspace.data(), detail::output("workspace", a.workspace));
    }
  }

  /// `{.workspace, .diff_dst, .diff_src, .scratch?}`: sends each gradient to its window's winner.
  template <executor Executor = serial>
  static status backward(const backward_arguments& a, Executor&& executor = {}) {
    if constexpr (detail::has_gradients<layer>())
      return gathering::backward(executor, a, a.workspace.data(), detail::input("workspace", a.workspace));
    return {};
  }

  /// `{.src, .diff_dst, .diff_src, .scratch?}`: the same, but finds the winners again.
  template <executor Executor = serial>
  static status backward(const backward_src_arguments& a, Executor&& executor = {}) {
    if constexpr (detail::has_gradients<layer>())
      return refinding::backward(executor, a, a.src.data(), detail::input("src", a.src));
    return {};
  }

  /// `{.src, .dst?, .diff_diff_src, .diff_diff_dst, .scratch?}`: reads `diff_diff_src` at each window's winner. With
  /// `dst`, the winner is the first input equal to it (the last NaN, for NaN), and the result is 0 if there is none.
  template <executor Executor = serial>
  static status grad_grad(const grad_grad_arguments& a, Executor&& executor = {}) {
    if constexpr (detail::has_gradients<layer>())
      return a.dst.given() ? matching::grad_grad(executor, a) : carrying::grad_grad(executor, a);
    return {};
  }

 private:
  friend struct detail::operator_access;
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::forward> /*unused*/) {
    return {.per_thread = detail::max(peaking::need.per_thread, layer::quantized ? 0 : reducing::need.per_thread)};
  }
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::grad_grad> /*unused*/) {
    return {.per_thread = detail::max(carrying::need.per_thread, matching::need.per_thread)};
  }
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::backward> /*unused*/) {
    return {.per_thread = detail::max(gathering::need.per_thread, refinding::need.per_thread)};
  }
};

/// The mean of each window. It is linear, so its second-order gradient is its forward pass.
template <class Src, pool_config Config, class DstLayout = typename detail::pool_source<Src>::layout,
          class DiffSrcLayout = typename detail::pool_source<Src>::layout, class DiffDstLayout = DstLayout>
struct avg_pool {
 private:
  using layer = detail::pool_layer<Src, Config, DstLayout, true>;
  using gradients = detail::pool_layer<Src, Config, DstLayout, true, DiffSrcLayout, DiffDstLayout>;

 public:
  using src = typename layer::src;
  using dst = typename layer::dst;
  using diff_src = typename gradients::diff_src;
  using diff_dst = typename gradients::diff_dst;
  static constexpr pool_config config = Config;

  /// The same operator, with these layouts for its gradients.
  template <class OfDiffSrc, class OfDiffDst>
  using with_gradient_layouts = avg_pool<Src, Config, DstLayout, OfDiffSrc, OfDiffDst>;

 private:
  struct real_arguments {
    detail::required_input<typename layer::src> src;
    detail::required_output<typename layer::dst> dst;
    std::span<std::byte> scratch = {};
  };
  using forward_arguments = std::conditional_t<layer::quantized, detail::byte_pool_arguments<layer>, real_arguments>;

  struct backward_arguments {
    detail::required_input<typename gradients::diff_dst> diff_dst;
    detail::required_output<typename gradients::diff_src> diff_src;
    std::span<std::byte> scratch = {};
  };

  using reducing = detail::pool_pass<layer, detail::pool_walk::reduce>;
  using gathering = detail::pool_pass<gradients, detail::pool_walk::gather>;

 public:
  /// `{.src, .dst, .scratch?}`, or for 8-bit elements `{.src, .dst, .zero_point?, .scratch?}`.
  template <executor Executor = serial>
  static status forward(const forward_arguments& a, Executor&& executor = {}) {
    return reducing::forward(executor, a, nullptr);
  }

  /// `{.diff_dst, .diff_src, .scratch?}`
  template <executor Executor = serial>
  static status backward(const backward_arguments& a, Executor&& executor = {}) {
    if constexpr (detail::has_gradients<layer>()) return gathering::backward(executor, a, detail::no_operand{});
    return {};
  }

 private:
  friend struct detail::operator_access;
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::forward> /*unused*/) {
    return reducing::need;
  }
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::backward> /*unused*/) {
    if constexpr (detail::has_gradients<layer>()) return gathering::need;
  }
};

}  // namespace kiln::inline KILN_DETAIL_TARGET

#include <kiln/core/pop_macros.hpp>
