// Batch normalization: inference, training, and the gradients of both. docs/batch_norm.md is its reference.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <cstddef>
#include <cstdint>
#include <kiln/batch_norm/config.hpp>
#include <kiln/batch_norm/group.hpp>
#include <kiln/batch_norm/passes.hpp>
#include <kiln/core/floating.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/tensor.hpp>
#include <kiln/tensor/validate.hpp>
#include <span>
#include <type_traits>

namespace kiln::inline KILN_DETAIL_TARGET {

/// dst = activation(scale * (src - mean) / sqrt(variance + epsilon) + shift), channel by channel.
///
/// `Diff` is the spec of the gradients: `Src`'s dims, in any layout and floating-point type. `DiffSrcLayout` is for
/// with_gradient_layouts to set.
/// A NaN reaches every output that it feeds, and never another channel.
template <class Src, batch_norm_config Config = batch_norm_config{}, class Diff = Src, class DiffSrcLayout = void>
struct batch_norm {
 private:
  using fault = detail::norm_fault;
  static constexpr fault found = detail::find_norm_fault<Src, Diff>(Config);
  static_assert(found != fault::not_a_spec, "kiln: batch_norm's Src and Diff must each be a kiln::spec");
  static_assert(found != fault::not_floating, "kiln: batch_norm's Src and Diff need floating-point elements");
  static_assert(found != fault::unequal_dims, "kiln: batch_norm's Diff must have the same dims as its Src");
  static_assert(found != fault::empty, "kiln: batch_norm's spatial sizes must be at least 1");
  static_assert(
      found != fault::foreign_activation,
      "kiln: batch_norm's .activation must be none, relu, leaky_relu or clamp; apply others with kiln::activate");
  static_assert(found != fault::bad_activation,
                "kiln: batch_norm's .activation needs a finite slope, and a lower bound that is not above the upper");

  // After a fault the rest is built on a stand-in, so that no further error follows.
  template <class Spec>
  using if_valid = std::conditional_t<found == fault::none, Spec, spec<float, channels_first, 1, 1>>;
  template <class Layout>
  using diff_in = typename if_valid<Diff>::template with_layout<Layout>;
  using diff_src_spec =
      diff_in<std::conditional_t<std::is_void_v<DiffSrcLayout>, typename if_valid<Diff>::layout, DiffSrcLayout>>;
  using layer = detail::norm::layer<if_valid<Src>, if_valid<Diff>, diff_src_spec, Config.activation>;
  using real = typename layer::real;

 public:
  using src = Src;
  using dst = Src;
  using diff = Diff;
  using diff_dst = Diff;
  using diff_src = diff_src_spec;
  /// The same operator, with these layouts for its gradients.
  template <class OfDiffSrc, class OfDiffDst>
  using with_gradient_layouts = batch_norm<Src, Config, diff_in<OfDiffDst>,
                                           std::conditional_t<std::is_same_v<OfDiffSrc, OfDiffDst>, void, OfDiffSrc>>;
  /// One value for each channel, in the compute type.
  using channel = spec<real, channels_first, 1, layer::p.channels>;
  /// One bit an element: whether the activation let it through. Empty without an activation.
  struct workspace : detail::opaque_spec<std::uint8_t, if_valid<Src>::dims[0], layer::workspace_bytes_per_sample> {};

 private:
  using optional_channel = detail::optional_input<channel>;
  using channel_result = detail::optional_output<channel>;
  using workspace_result = detail::optional_output<workspace>;
  using workspace_input =
      std::conditional_t<layer::activated, const_view<workspace>, detail::optional_input<workspace>>;

  template <bool Needed = layer::activated>
  KILN_DETAIL_INLINE static constexpr workspace_input no_workspace() {
    static_assert(!Needed, "kiln: with an activation, batch_norm's backward passes need the forward pass's .workspace");
    if constexpr (Needed) {
      return detail::optional_input<workspace>(none).view();
    } else {
      return none;
    }
  }

  struct inference_arguments {
    detail::required_input<Src> src;
    detail::required_input<channel> mean;
    detail::required_input<channel> variance;
    optional_channel scale = none;
    optional_channel shift = none;
    detail::required_output<Src> dst;
    workspace_result workspace = none;
    double epsilon = 1e-5;
    std::span<std::byte> scratch = {};
  };

  struct training_arguments {
    detail::required_input<Src> src;
    optional_channel scale = none;
    optional_channel shift = none;
    detail::required_output<Src> dst;
    channel_result batch_mean = none;
    channel_result batch_variance = none;
    channel_result running_mean = none;
    channel_result running_variance = none;
    workspace_result workspace = none;
    double epsilon = 1e-5;
    double momentum = 0.1;
    std::span<std::byte> scratch = {};
  };

  struct backward_arguments {
    detail::required_input<Src> src;
    detail::required_input<channel> mean;
    detail::required_input<channel> variance;
    optional_channel scale;
    workspace_input workspace = no_workspace();
    detail::required_input<Diff> diff_dst;
    detail::required_output<diff_src_spec> diff_src;
    channel_result diff_scale = none;
    channel_result diff_shift = none;
    detail::required_number epsilon;
    std::span<std::byte> scratch = {};
  };

 public:
  /// Normalizes with the given mean and variance. `dst` may be `src`.
  template <executor Executor = serial>
  static status forward_inference(const inference_arguments& a, Executor&& executor = {}) {
    using detail::input, detail::output;
    if (!is_epsilon(a.epsilon)) return {errc::invalid_argument, "epsilon"};
    detail::scratch_space scratch(a.scratch, need<pass::forward_inference>, executor.threads());
    const status s = admit(scratch, input("src", a.src), input("mean", a.mean), input("variance", a.variance),
                           input("scale", a.scale), input("shift", a.shift), output<0>("dst", a.dst),
                           if_activated(output("workspace", a.workspace)));
    if (!s.ok()) return s;
    if constexpr (found == fault::none)
      detail::norm::infer<layer>({a.src.data(), a.dst.data(), a.workspace.data()},
                                 {.mean = a.mean.data(),
                                  .variance = a.variance.data(),
                                  .scale = a.scale.data(),
                                  .shift = a.shift.data(),
                                  .epsilon = a.epsilon},
                                 a.src.batch(), scratch, executor);
    return {};
  }

  /// Normalizes with the batch's own mean and biased variance, and moves the running statistics towards the mean and
  /// the unbiased variance by `momentum`. `dst` may be `src`. With a group, the batch is that of all its members.
  template <executor Executor = serial, group... Group>
  static status forward_training(const training_arguments& a, Executor&& executor = {}, Group&&... group) {
    static_assert(sizeof...(Group) <= 1, "kiln: batch_norm takes at most one group");
    using detail::input, detail::output;
    using detail::norm::refuse;
    if (!is_epsilon(a.epsilon)) return refuse<layer>({errc::invalid_argument, "epsilon"}, group...);
    if (!detail::is_finite(a.momentum) || a.momentum < 0 || a.momentum > 1)
      return refuse<layer>({errc::invalid_argument, "momentum"}, group...);
    detail::scratch_space scratch(a.scratch, need<pass::forward_training>, executor.threads());
    const status s =
        admit(scratch, input("src", a.src), input("scale", a.scale), input("shift", a.shift), output<0>("dst", a.dst),
              output("batch_mean", a.batch_mean), output("batch_variance", a.batch_variance),
              output("running_mean", a.running_mean), output("running_variance", a.running_variance),
              if_activated(output("workspace", a.workspace)));
    if (!s.ok()) return refuse<layer>(s, group...);
    if constexpr (found == fault::none)
      return detail::norm::train<layer>({a.src.data(), a.dst.data(), a.workspace.data()},
                                        {.scale = a.scale.data(),
                                         .shift = a.shift.data(),
                                         .batch_mean = a.batch_mean.data(),
                                         .batch_variance = a.batch_variance.data(),
                                         .running_mean = a.running_mean.data(),
                                         .running_variance = a.running_variance.data(),
                                         .epsilon = a.epsilon,
                                         .momentum = a.momentum},
                                        a.src.batch(), scratch, executor, group...);
    return {};
  }

  /// The gradient of forward_training, from its `src`, `batch_mean` and `batch_variance`. `diff_src` may be `diff_dst`,
  /// if they lie alike. With a group, `diff_scale` and `diff_shift` are this member's share.
  template <executor Executor = serial, group... Group>
  static status backward(const backward_arguments& a, Executor&& executor = {}, Group&&... group) {
    static_assert(sizeof...(Group) <= 1, "kiln: batch_norm takes at most one group");
    return differentiate<false>(a, executor, group...);
  }

  /// The gradient of forward_inference. `diff_src` may be `diff_dst`.
  template <executor Executor = serial>
  static status backward_frozen(const backward_arguments& a, Executor&& executor = {}) {
    return differentiate<true>(a, executor);
  }

 private:
  friend struct detail::operator_access;

  template <pass Pass>
  static constexpr detail::scratch_need need = detail::norm::tables<layer>::need(Pass != pass::forward_inference,
                                                                                 Pass == pass::backward ||
                                                                                     Pass == pass::backward_frozen);

  template <pass Pass>
  requires(Pass == pass::forward_inference || Pass == pass::forward_training || Pass == pass::backward ||
           Pass == pass::backward_frozen) static constexpr detail::scratch_need
      scratch_for(detail::pass_tag<Pass> /*unused*/) {
    return need<Pass>;
  }

  KILN_DETAIL_INLINE static bool is_epsilon(double x) { return detail::is_finite(x) && x >= 0; }

  /// Without an activation the workspace is ignored, and so nothing can be wrong with it.
  template <class Argument>
  KILN_DETAIL_INLINE static Argument if_activated(const Argument& argument) {
    return layer::activated ? argument : Argument{argument.name};
  }

  template <class... Arguments>
  KILN_DETAIL_INLINE static status admit(detail::scratch_space& scratch, const Arguments&... arguments) {
    const status s = detail::validate(arguments..., scratch.as_argument());
    return s.ok() ? scratch.acquire() : s;
  }

  template <bool Frozen, class Executor, class... Group>
  static status differentiate(const backward_arguments& a, Executor& executor, Group&... group) {
    detail::scratch_space scratch(a.scratch, need<pass::backward>, executor.threads());
    if (const status s = admit_gradients(a, scratch); !s.ok()) {
      return detail::norm::refuse<layer>(s, group...);
    }
    if constexpr (found == fault::none)
      return detail::norm::differentiate<layer, Frozen>(
          {a.src.data(), a.diff_dst.data(), a.diff_src.data(), a.workspace.data()},
          {.mean = a.mean.data(),
           .variance = a.variance.data(),
           .scale = a.scale.data(),
           .diff_scale = a.diff_scale.data(),
           .diff_shift = a.diff_shift.data(),
           .epsilon = a.epsilon.value},
          a.src.batch(), scratch, executor, group...);
    return {};
  }

  static status admit_gradients(const backward_arguments& a, detail::scratch_space& scratch) {
    using detail::input, detail::output;
    if (!is_epsilon(a.epsilon.value)) return {errc::invalid_argument, "epsilon"};
    return admit(scratch, input("src", a.src), input("mean", a.mean), input("variance", a.variance),
                 input("scale", a.scale), if_activated(input("workspace", a.workspace)), input("diff_dst", a.diff_dst),
                 output<(layer::diff_strides == layer::diff_src_strides ? 5 : -1)>("diff_src", a.diff_src),
                 output("diff_scale", a.diff_scale), output("diff_shift", a.diff_shift));
  }
};

}  // namespace kiln::inline KILN_DETAIL_TARGET

#include <kiln/core/pop_macros.hpp>
