// The calls of conv and deconv: their checks, and the problem that each pass is.
#pragma once

#include <cstddef>
#include <kiln/convolution/common/bias_gradient.hpp>
#include <kiln/convolution/common/gradient_guard.hpp>
#include <kiln/convolution/front/prepared.hpp>
#include <span>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Config>
constexpr Config with_variant(Config config, int variant) {
  config.variant = variant;
  return config;
}

template <class Src, auto Config, class DstElement, class DstLayout>
using layer_front =
    preparing<forward_front<Src, Config, DstElement, DstLayout,
                            make_geometry(Config, placement_of<Src>.extent, Src::axes), stream_place{}>>;

template <class Src, auto Config, class DstElement, class DstLayout, class DiffSrcLayout, class DiffDstLayout>
class convolution : public layer_front<Src, Config, DstElement, DstLayout> {
  friend operator_access;
  using front = layer_front<Src, Config, DstElement, DstLayout>;
  using front::geometry, front::quantized, front::transposed;
  using typename front::compute;
  static constexpr bool linear = Config.activation.kind == activation_kind::none;

 public:
  using src = Src;
  using typename front::bias;
  using typename front::dst;
  using typename front::packed;
  using typename front::weights;
  using diff_src = typename src::template with_layout<DiffSrcLayout>;
  using diff_dst = typename dst::template with_layout<DiffDstLayout>;
  using diff_weights = typename weights::template with_element<compute>;

  /// How many different kernels can run forward. Variant 0 is the one that runs by default.
  static constexpr int variants = front::choice::variants;

  /// Multiplies and adds for one sample, counting every tap of every input of a deconv, or output of a conv.
  static constexpr double flops = [] {
    const point map = transposed ? geometry.src_extent() : geometry.dst_extent();
    return 2 * real(geometry.weights()) * real(map.x[0] * map.x[1] * map.x[2]);
  }();

 private:
  template <class Weights>
  struct forward_arguments {
    required_input<convolution::src> src;
    required_input<Weights> weights;
    typename front::template bias_member<Weights> bias = none;
    typename front::alpha_member alpha = left_out<decltype(alpha)>();
    typename front::template residual_member<convolution::dst> residual = left_out<decltype(residual)>();
    required_output<convolution::dst> dst;
    typename front::template quantization_member<Weights> quantization = left_out<decltype(quantization)>();
    std::span<std::byte> scratch = {};
  };

  struct backward_data_arguments {
    required_input<convolution::diff_dst> diff_dst;
    required_input<convolution::weights> weights;
    required_output<convolution::diff_src> diff_src;
    std::span<std::byte> scratch = {};
  };

  struct backward_weights_arguments {
    required_input<convolution::src> src;
    required_input<convolution::diff_dst> diff_dst;
    required_output<convolution::diff_weights> diff_weights;
    optional_output<convolution::bias> diff_bias = none;
    bool accumulate = false;  ///< Adds to both gradients, where the default overwrites them.
    std::span<std::byte> scratch = {};
  };

 public:
  /// With plain weights, which it packs into its scratch on every call unless the map is very small.
  template <executor Executor = serial>
  static status forward(const forward_arguments<weights>& arguments, Executor&& executor = {}) {
    return run_forward(arguments, executor);
  }

  /// With weights from pack().
  template <executor Executor = serial>
  static status forward(const forward_arguments<packed>& arguments, Executor&& executor = {}) {
    return run_forward(arguments, executor);
  }

  /// With a layer from prepare(), in integers alone.
  template <executor Executor = serial>
  static status forward(const forward_arguments<typename front::prepared_or_none>& arguments,
                        Executor&& executor = {}) {
    return run_forward(arguments, executor);
  }

  /// The gradient of the input, from that of the output.
  template <executor Executor = serial>
  static status backward_data(const backward_data_arguments& a, Executor&& executor = {}) {
    static_assert(sizeof(differentiable<transposed, linear, !quantized>) > 0);
    if constexpr (!quantized) {
      constexpr scratch_need need = data_pass::need;
      scratch_space scratch(a.scratch, need, executor.threads());
      const status s = validate(input("diff_dst", a.diff_dst), input("weights", a.weights),
                                output("diff_src", a.diff_src), scratch.as_argument());
      if (!s.ok() || a.diff_src.batch() == 0) return s;
      if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;
      data_pass::kernel::pack_and_run({a.diff_dst.data(), nullptr, a.diff_src.data(), a.diff_src.batch()},
                                      a.weights.data(), scratch, executor);
    }
    return {};
  }

  /// The gradients of the weights and the bias, summed over the batch. Those of an empty batch are zero.
  template <executor Executor = serial>
  static status backward_weights(const backward_weights_arguments& a, Executor&& executor = {}) {
    static_assert(sizeof(differentiable<transposed, linear, !quantized>) > 0);
    if constexpr (!quantized) {
      constexpr scratch_need need = weights_pass::need;
      scratch_space scratch(a.scratch, need, executor.threads());
      const status s =
          validate(input("src", a.src), input("diff_dst", a.diff_dst), output("diff_weights", a.diff_weights),
                   output("diff_bias", a.diff_bias), scratch.as_argument());
      if (!s.ok()) return s;
      if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;
      typename weights_pass::arguments given{nullptr, nullptr, a.diff_weights.data(), a.src.batch(), a.accumulate};
      if constexpr (transposed) {
        given.src = a.src.data();
        given.diff_dst = a.diff_dst.data();
      } else {
        given.src = a.diff_dst.data();
        given.diff_dst = a.src.data();
      }
      weights_pass::guard::run(given, executor, [&]() KILN_DETAIL_LAMBDA_INLINE {
        weights_pass::kernel::run(given, scratch.reused_for(weights_pass::kernel_need), executor);
      });
      if (a.diff_bias.given()) {
        weights_pass::bias_kernel::run(a.diff_dst.data(), a.src.batch(), a.diff_bias.data(), a.accumulate,
                                       scratch.reused_for(weights_pass::bias_kernel::need), executor);
      }
    }
    return {};
  }

 private:
  // These are classes, so that a pass is planned only if it is used.

  struct data_pass {
    using best = best_for<request{adjoint_of(front::template problem_between<diff_src, diff_dst>), conv_job::plain,
                                  front::choice::packed_bytes}>;
    using kernel = typename best::kernel;
    static constexpr scratch_need need = front::template budgeted<best::need>();
  };

  /// A convolution has the weights' gradient of the deconvolution that is its adjoint.
  struct weights_pass {
    static constexpr conv_problem adjoint = adjoint_of(front::template problem_between<src, diff_dst>);
    static constexpr request asked{transposed ? adjoint_of(adjoint) : adjoint, conv_job::gradient,
                                   front::choice::packed_bytes};
    using best = best_for<asked>;
    using kernel = typename best::kernel;
    using arguments = typename kernel::arguments;
    static constexpr border_leak leak = best::plan.leak();
    using guard = gradient_guard<conv_layer<asked.problem>, leak>;
    using bias_kernel = bias_gradient<diff_dst, compute, limits_of(asked, this_machine).thread>;
    static constexpr scratch_need need = front::template budgeted<either(best::need, bias_kernel::need)>();
    static constexpr scratch_need kernel_need = best::need;
  };

  template <pass Pass>
  static constexpr scratch_need scratch_for(pass_tag<Pass> /*unused*/) requires(Pass == pass::forward ||
                                                                                Pass == pass::forward_packed) {
    return front::template budgeted<front::template selected<Pass>::need>();
  }
  template <pass Pass>
  static constexpr scratch_need scratch_for(pass_tag<Pass> /*unused*/) requires(linear && !quantized &&
                                                                                (Pass == pass::backward_data ||
                                                                                 Pass == pass::backward_weights)) {
    return std::conditional_t<Pass == pass::backward_data, data_pass, weights_pass>::need;
  }

  template <class Weights, class Executor>
  KILN_DETAIL_INLINE static status run_forward(const forward_arguments<Weights>& a, Executor& executor) {
    constexpr pass kind = front::template pass_for<Weights>;
    constexpr scratch_need need = scratch_for(pass_tag<kind>{});
    scratch_space scratch(a.scratch, need, executor.threads());
    const status s = front::validate_forward(input("src", a.src), a, scratch);
    if (!s.ok() || a.src.batch() == 0) return s;
    if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;
    front::template run<Weights>(front::arguments_of(a, a.src.data(), a.dst.data(), front::addend_of(a), a.src.batch()),
                                 a.weights.data(), scratch, executor);
    return {};
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
