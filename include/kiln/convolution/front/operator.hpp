// The front of kiln::deconv: its specs and constants, and the checks on each call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <kiln/convolution/common/bias_gradient.hpp>
#include <kiln/convolution/front/config.hpp>
#include <kiln/convolution/front/fold_batch_norm.hpp>
#include <kiln/convolution/select.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/tensor.hpp>
#include <span>
#include <type_traits>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET {

constexpr deconv_config with_variant(deconv_config config, int variant) {
  config.variant = variant;
  return config;
}

}  // namespace detail::inline KILN_DETAIL_TARGET

inline namespace KILN_DETAIL_TARGET {

/// Along each axis, with Ci and Co the channels of one group g, and B the padding before:
///
///     dst[n, g Co + o, i * stride + k * dilation - B] += src[n, g Ci + c, i] * weights[g Ci + c, o, k]
///
/// The bias is added to every output, and the activation comes last. A NaN reaches the outputs that it feeds. A NaN or
/// infinity may also spoil their neighbours within a kernel or a Winograd tile, but never another sample. See
/// docs/deconvolution.md.
template <class Src, deconv_config Config, class DstElement = typename Src::element,
          class DstLayout = typename Src::layout>
struct deconv {
 private:
  friend detail::operator_access;
  friend detail::deconv_access;

  static constexpr detail::conv_geometry geometry =
      detail::make_geometry(Config, detail::placement_of<Src>.extent, Src::axes);
  static_assert(sizeof(detail::deconv_rules<geometry.fault>) > 0);
  static_assert(
      sizeof(detail::deconv_element_rules<typename Src::element, DstElement, detail::sums_fit(geometry, INT32_MAX),
                                          Config.algorithm == kiln::algorithm::winograd>) > 0);

  static constexpr detail::point dst_extent = geometry.dst_extent();
  static constexpr detail::point weights_extent = geometry.weights_extent();

  static constexpr bool quantized = detail::quantized_element<typename Src::element>;
  static constexpr bool linear = Config.activation.kind == detail::activation_kind::none;

  using choice = detail::forward_choice<deconv>;
  using compute = detail::compute_t<typename Src::element>;
  using weight = std::conditional_t<quantized, std::int8_t, typename Src::element>;

 public:
  using src = Src;
  using dst = detail::spec_with_extent<DstElement, DstLayout, Src::axes, dst_extent>;
  /// Input channels, output channels of a group, kernel...: as in PyTorch and ONNX.
  using weights = detail::spec_with_extent<weight, channels_first, Src::axes, weights_extent>;
  using diff_weights = detail::spec_with_extent<compute, channels_first, Src::axes, weights_extent>;
  using bias = spec<compute, channels_first, 1, dst_extent.c>;

  static constexpr deconv_config config = Config;

  /// Opaque, and tied to this operator type, instruction set and release.
  struct packed : detail::opaque_spec<typename choice::packed::packed_element, 1, choice::packed::packed_size> {};

  /// The one that forward uses with packed weights.
  static constexpr kiln::algorithm algorithm = choice::packed::summary.algorithm;

  /// How many different kernels can run forward. Variant 0 is the one that runs by default.
  static constexpr int variants = choice::variants;
  template <int Variant>
  using with_variant = deconv<Src, detail::with_variant(Config, Variant), DstElement, DstLayout>;

  /// Multiplies and adds for one sample, counting every input against every tap.
  static constexpr double flops = 2.0 * static_cast<double>(detail::saturating_volume(weights_extent)) *
                                  static_cast<double>(geometry.axes[0].in * geometry.axes[1].in * geometry.axes[2].in);

 private:
  template <class Weights>
  struct real_arguments {
    const_view<deconv::src> src;
    const_view<Weights> weights;
    detail::optional_input<deconv::bias> bias = none;
    view<deconv::dst> dst;
    std::span<std::byte> scratch = {};
  };

  template <class Weights>
  struct quantized_arguments {
    const_view<deconv::src> src;
    const_view<Weights> weights;
    detail::optional_input<deconv::bias> bias = none;
    view<deconv::dst> dst;
    detail::quantization_arguments<DstElement> quantization;
    std::span<std::byte> scratch = {};
  };

  template <class Weights>
  using forward_arguments = std::conditional_t<quantized, quantized_arguments<Weights>, real_arguments<Weights>>;

  struct backward_data_arguments {
    const_view<deconv::dst> diff_dst;
    const_view<deconv::weights> weights;
    view<deconv::src> diff_src;
    std::span<std::byte> scratch = {};
  };

  struct backward_weights_arguments {
    const_view<deconv::src> src;
    const_view<deconv::dst> diff_dst;
    view<deconv::diff_weights> diff_weights;
    detail::optional_output<deconv::bias> diff_bias = none;
    bool accumulate = false;  ///< Adds to both gradients, where the default overwrites them.
    std::span<std::byte> scratch = {};
  };

  struct fold_arguments {
    const_view<deconv::weights> weights;
    detail::optional_input<deconv::bias> bias = none;
    const_view<deconv::bias> mean;
    const_view<deconv::bias> variance;
    detail::optional_input<deconv::bias> scale = none;
    detail::optional_input<deconv::bias> shift = none;
    view<deconv::weights> folded_weights;
    view<deconv::bias> folded_bias;
    double epsilon = 1e-5;
    std::span<std::byte> scratch = {};  ///< Never needed.
  };

 public:
  /// With plain weights, which it packs into its scratch on every call unless the map is very small.
  template <executor Executor = serial>
  static status forward(const forward_arguments<weights>& arguments, Executor&& executor = {}) {
    return run_forward<pass::forward>(arguments, executor);
  }

  /// With weights from pack().
  template <executor Executor = serial>
  static status forward(const forward_arguments<packed>& arguments, Executor&& executor = {}) {
    return run_forward<pass::forward_packed>(arguments, executor);
  }

  /// The gradient of the input, from that of the output.
  template <executor Executor = serial>
  static status backward_data(const backward_data_arguments& a, Executor&& executor = {}) {
    static_assert(sizeof(detail::differentiable<linear, !quantized>) > 0);
    if constexpr (!quantized) return run_backward_data(a, executor);
    return {};
  }

  /// The gradients of the weights and the bias, summed over the batch. Those of an empty batch are zero.
  template <executor Executor = serial>
  static status backward_weights(const backward_weights_arguments& a, Executor&& executor = {}) {
    static_assert(sizeof(detail::differentiable<linear, !quantized>) > 0);
    if constexpr (!quantized) return run_backward_weights(a, executor);
    return {};
  }

  /// Packs plain weights: a tensor or view of any layout, or a range in the order of `weights`.
  template <class From>
  static status pack(const From& from, view<packed> to) {
    using from_spec = typename decltype(weights_spec<From>())::type;
    if constexpr (holds_weights<from_spec>()) {
      const const_view<from_spec> plain = from;
      if (const status s = detail::validate(detail::input("weights", plain), detail::output("packed", to)); !s.ok())
        return s;
      choice::packed::template pack<from_spec>(plain.data(), to.data());
    }
    return {};
  }

  /// Packs a static_tensor or std::array at compile time. The result can live in read-only memory.
  template <class From>
  static consteval static_tensor<packed> pack(const From& from) {
    using from_spec = typename decltype(weights_spec<From>())::type;
    static_tensor<packed> result;
    if constexpr (holds_weights<from_spec>()) {
      const const_view<from_spec> plain = from;
      check({detail::fault_of(plain), "weights"});
      choice::packed::template pack<from_spec>(plain.data(), result.data());
    }
    return result;
  }

  /// Gives the weights and bias with which this operator also does the inference of a batch normalization, between the
  /// deconvolution and the activation.
  template <executor Executor = serial>
  static status fold_batch_norm(const fold_arguments& a, Executor&& /*unused*/ = {}) {
    using detail::input, detail::output;
    static_assert(!quantized, "kiln: fold_batch_norm needs floating-point weights; fold first, and then quantize");
    constexpr double largest = std::numeric_limits<double>::max();
    if (!(a.epsilon >= 0 && a.epsilon <= largest)) return {errc::invalid_argument, "epsilon"};
    const status s = detail::validate(input("weights", a.weights), input("bias", a.bias), input("mean", a.mean),
                                      input("variance", a.variance), input("scale", a.scale), input("shift", a.shift),
                                      output("folded_weights", a.folded_weights), output("folded_bias", a.folded_bias));
    if (!s.ok()) return s;
    detail::fold_batch_norm<weight, compute>(
        geometry, {a.weights.data(), a.bias.data(), a.mean.data(), a.variance.data(), a.scale.data(), a.shift.data(),
                   a.folded_weights.data(), a.folded_bias.data(), a.epsilon});
    return {};
  }

 private:
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::forward_packed> /*unused*/) {
    return choice::packed::packed_need;
  }
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::forward> /*unused*/) {
    return choice::plain::plain_need;
  }
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::backward_data> /*unused*/) requires(
      linear && !quantized) {
    return backward_data_need();
  }
  static constexpr detail::scratch_need backward_data_need() { return detail::backward_data_pass<deconv>::plain_need; }
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::backward_weights> /*unused*/) requires(
      linear && !quantized) {
    return backward_weights_need();
  }
  static constexpr detail::scratch_need backward_weights_need() {
    constexpr detail::scratch_need first = detail::backward_weights_pass<deconv>::need;
    constexpr detail::scratch_need second = detail::bias_gradient<dst, compute>::need;
    return {detail::max(first.shared, second.shared), detail::max(first.per_thread, second.per_thread)};
  }

  template <class From>
  static constexpr auto weights_spec() {
    if constexpr (detail::tensor_like<From>) {
      return std::type_identity<detail::spec_of<From>>{};
    } else {
      return std::type_identity<weights>{};
    }
  }

  template <class Spec>
  static constexpr bool holds_weights() {
    constexpr bool holds = !detail::opaque<Spec> && !detail::is_dynamic<Spec> && detail::dims_agree<Spec, weights>() &&
                           std::is_same_v<typename Spec::element, weight>;
    static_assert(holds,
                  "kiln: deconv's pack needs the dims and element of its `weights`: C_in, C_out / groups, kernel...");
    return holds;
  }

  template <pass Pass, class Arguments, class Executor>
  KILN_DETAIL_INLINE static status run_forward(const Arguments& a, Executor& executor) {
    using detail::input, detail::output;
    constexpr detail::scratch_need need = scratch_for(detail::pass_tag<Pass>{});
    detail::scratch_space scratch(a.scratch, need, executor.threads());
    const auto given = [&]() KILN_DETAIL_LAMBDA_INLINE -> typename choice::packed::arguments {
      if constexpr (quantized) {
        return {{a.src.data(), a.bias.data(), a.dst.data(), a.src.batch()}, detail::requantization_of(a.quantization)};
      } else {
        return {a.src.data(), a.bias.data(), a.dst.data(), a.src.batch()};
      }
    }();
    const auto validate = [&](const auto&... more) KILN_DETAIL_LAMBDA_INLINE {
      return detail::validate(input("src", a.src), input("weights", a.weights), input("bias", a.bias),
                              output("dst", a.dst), more..., scratch.as_argument());
    };
    status s;
    if constexpr (quantized) {
      s = validate(detail::describe_quantization<typename Src::element, DstElement, dst_extent.c>(given.quantization));
    } else {
      s = validate();
    }
    if (!s.ok() || a.src.batch() == 0) return s;
    if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;

    if constexpr (Pass == pass::forward) {
      choice::plain::pack_and_run(given, a.weights.data(), scratch, executor);
    } else {
      choice::packed::run(given, a.weights.data(), scratch, executor);
    }
    return {};
  }

  template <class Executor>
  KILN_DETAIL_INLINE static status run_backward_data(const backward_data_arguments& a, Executor& executor) {
    using detail::input, detail::output;
    constexpr detail::scratch_need need = backward_data_need();
    detail::scratch_space scratch(a.scratch, need, executor.threads());
    const status s = detail::validate(input("diff_dst", a.diff_dst), input("weights", a.weights),
                                      output("diff_src", a.diff_src), scratch.as_argument());
    if (!s.ok() || a.diff_src.batch() == 0) return s;
    if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;
    detail::backward_data_pass<deconv>::pack_and_run(
        {a.diff_dst.data(), nullptr, a.diff_src.data(), a.diff_src.batch()}, a.weights.data(), scratch, executor);
    return {};
  }

  template <class Executor>
  KILN_DETAIL_INLINE static status run_backward_weights(const backward_weights_arguments& a, Executor& executor) {
    using detail::input, detail::output;
    constexpr detail::scratch_need need = backward_weights_need();
    detail::scratch_space scratch(a.scratch, need, executor.threads());
    const status s =
        detail::validate(input("src", a.src), input("diff_dst", a.diff_dst), output("diff_weights", a.diff_weights),
                         output("diff_bias", a.diff_bias), scratch.as_argument());
    if (!s.ok()) return s;
    if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;
    detail::backward_weights_pass<deconv>::run(
        {a.src.data(), a.diff_dst.data(), a.diff_weights.data(), a.src.batch(), a.accumulate}, scratch, executor);
    if (a.diff_bias.given()) {
      detail::bias_gradient<dst, compute>::run(a.diff_dst.data(), a.src.batch(), a.diff_bias.data(), a.accumulate,
                                               scratch, executor);
    }
    return {};
  }
};

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
