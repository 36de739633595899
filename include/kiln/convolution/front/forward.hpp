// What an operator and its stream share: their specs, their problem, packing, and running forward.
#pragma once

#include <kiln/convolution/front/arguments.hpp>
#include <kiln/convolution/front/fold_batch_norm.hpp>
#include <kiln/convolution/front/rules.hpp>
#include <kiln/convolution/select.hpp>
#include <kiln/core/floating.hpp>
#include <kiln/tensor.hpp>
#include <span>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

#if defined(__clang__)
inline constexpr index_t surely_packed_weights = 4096;
#else
inline constexpr index_t surely_packed_weights = 32'768;
#endif

template <index_t Weights, class Trial>
concept within_constant_limits = Weights <= surely_packed_weights || std::bool_constant<Trial::run()>::value;

/// Lets kiln's other headers, and its tests, see what a front has chosen.
struct front_access {
  template <class Op>
  struct of {
    using choice = typename Op::choice;
    static constexpr conv_problem problem = Op::problem;
  };
};

/// `Geometry` is that of `Config` on `Src`, or of a step of a stream, whose `Src` is then a window.
template <class Src, auto Config, class DstElement, class DstLayout, checked_geometry Geometry, stream_place Stream>
class forward_front {
  friend front_access;

 protected:
  using element = typename Src::element;
  static constexpr bool transposed = is_transposed<decltype(Config)>;
  static constexpr bool quantized = quantized_element<element>;
  static constexpr conv_geometry geometry = Geometry.shape;
  using compute = compute_t<element>;
  using weight = std::conditional_t<quantized, std::int8_t, element>;
  static constexpr point dst_extent = geometry.dst_extent();
  static constexpr point weights_extent = (transposed ? geometry : adjoint_of(geometry)).weights_extent();

 private:
  static_assert(sizeof(conv_rules<transposed, Geometry.fault>) > 0);
  static_assert(sizeof(conv_element_rules<transposed, element, DstElement, sums_fit(geometry, INT32_MAX),
                                          Config.algorithm == kiln::algorithm::winograd>) > 0);

 public:
  using dst = spec_with_extent<DstElement, DstLayout, Src::axes, dst_extent>;
  /// As in PyTorch and ONNX. conv's are C_out, C_in / groups, kernel..., and deconv's C_in, C_out / groups, kernel...
  using weights = spec_with_extent<weight, channels_first, Src::axes, weights_extent>;
  using bias = spec<compute, channels_first, 1, dst_extent.c>;

 protected:
  /// Forward, between tensors of these specs. After a fault it is one that any build can plan.
  template <class From, class To>
  static constexpr conv_problem problem_between = with_unit_axes_first(with_pointwise_axes_joined({
      .shape = geometry,
      .src = placement_of<From>.strides,
      .dst = placement_of<To>.strides,
      .src_kind = kind_of<element>(),
      .dst_kind = kind_of<DstElement>(),
      .weights_kind = kind_of<weight>(),
      .multiply = quantized ? integer_product(geometry, this_machine) : product::real,
      .flipped = !transposed,
      .post = {true, Config.accumulate ? residual::before_activation : Config.residual,
               Config.residual != residual::none, Config.activation},
      .stream = Stream,
      .allowed = quantized || Geometry.fault != conv_fault::none ? kiln::algorithm::direct : Config.algorithm,
      .scratch_budget = Config.scratch_budget > 0 ? max(Config.scratch_budget - Stream.scratch, 1) : 0,
  }));
  static constexpr conv_problem problem = problem_between<Src, dst>;
  using choice = forward_choice<problem, max(Config.variant, 0)>;

 public:
  static constexpr auto config = Config;

  /// Opaque, and tied to this operator type, instruction set and release.
  struct packed : opaque_spec<typename choice::packed::kernel::packed_element, 1, choice::packed::plan.packed_size()> {
  };

  /// The one that forward uses with packed weights.
  static constexpr kiln::algorithm algorithm = choice::packed::plan.summary().algorithm;

  /// Packs plain weights: a tensor or view of any layout, or a range in the order of `weights`.
  template <class From>
  static status pack(const From& from, required_output<packed> to) {
    using from_spec = typename decltype(weights_spec<From>())::type;
    if constexpr (holds_weights<from_spec>()) {
      const const_view<from_spec> plain = from;
      if (const status s = validate(input("weights", plain), output("packed", to)); !s.ok()) return s;
      choice::packed::kernel::template pack<map_of<from_spec>>(plain.data(), to.data());
    }
    return {};
  }

  /// Packs a static_tensor or std::array at compile time. The result can live in read-only memory.
  template <class From>
  static consteval static_tensor<packed> pack(const From& from) {
    using from_spec = typename decltype(weights_spec<From>())::type;
    static_tensor<packed> result;
    if constexpr (holds_weights<from_spec>() && packs_at_compile_time()) {
      const const_view<from_spec> plain = from;
      check(status_of("weights", plain));
      choice::packed::kernel::template pack<map_of<from_spec>>(plain.data(), result.data());
    }
    return result;
  }

 private:
  struct fold_arguments {
    required_input<forward_front::weights> weights;
    optional_input<forward_front::bias> bias = none;
    required_input<forward_front::bias> mean;
    required_input<forward_front::bias> variance;
    optional_input<forward_front::bias> scale = none;
    optional_input<forward_front::bias> shift = none;
    required_output<forward_front::weights> folded_weights;
    required_output<forward_front::bias> folded_bias;
    double epsilon = 1e-5;
    std::span<std::byte> scratch = {};  ///< Never needed.
  };

 public:
  /// Gives the weights and bias with which this operator also does the inference of a batch normalization, between its
  /// sums and its activation.
  template <executor Executor = serial>
  static status fold_batch_norm(const fold_arguments& a, Executor&& /*unused*/ = {}) {
    static_assert(!quantized, "kiln: fold_batch_norm needs floating-point weights; fold first, and then quantize");
    if (!is_finite(a.epsilon) || a.epsilon < 0) return {errc::invalid_argument, "epsilon"};
    const status s = validate(input("weights", a.weights), input("bias", a.bias), input("mean", a.mean),
                              input("variance", a.variance), input("scale", a.scale), input("shift", a.shift),
                              output("folded_weights", a.folded_weights), output("folded_bias", a.folded_bias));
    if (!s.ok()) return s;
    return detail::fold_batch_norm<weight, compute>(
        geometry, map_of<weights>,
        {a.weights.data(), a.bias.data(), a.mean.data(), a.variance.data(), a.scale.data(), a.shift.data(),
         a.folded_weights.data(), a.folded_bias.data(), a.epsilon});
  }

 protected:
  using alpha_member = taken_if<takes_alpha(Config.activation), required_input<bias>>;
  template <class Dst>
  using residual_member = taken_if<Config.residual != residual::none, required_input<Dst>>;
  template <class Weights>
  using bias_member = taken_if<!prepared_spec<Weights>, optional_input<bias>>;
  template <class Weights>
  using quantization_member = taken_if<quantized && !prepared_spec<Weights>, quantization_arguments<DstElement>>;
  using kernel_arguments = typename conv_layer<problem>::arguments;

  template <class Weights>
  static constexpr pass pass_for = opaque<Weights> ? pass::forward_packed : pass::forward;

  template <pass Pass>
  using selected = std::conditional_t<Pass == pass::forward_packed, typename choice::packed, typename choice::plain>;

  template <conv_job Job>
  using packed_kernel = typename choice::packed::algorithm::template kernel<choice::packed::plan, Job>;

  template <class Arguments>
  using weights_of = spec_of<decltype(Arguments::weights)>;

  /// Refuses a need that the planners could not bring within the budget.
  template <scratch_need Need>
  static constexpr scratch_need budgeted() {
    enforce<scratch_budget_rules<transposed, max(Config.scratch_budget, 0), Need.bytes(1)>>();
    return Need;
  }

  /// Checks the arguments of a forward, push or flush. `src` is the first that validate() is given.
  template <class Arguments>
  KILN_DETAIL_INLINE static status validate_forward(const argument<false>& src, const Arguments& a,
                                                    const scratch_space& scratch) {
    constexpr int residual_place = 4;  // It may be dst itself.
    const status s = validate(src, input("weights", a.weights), input("bias", a.bias), input("alpha", a.alpha),
                              input("residual", a.residual), output<residual_place>("dst", a.dst),
                              describe_quantization<element, dst_extent.c>(a.quantization), scratch.as_argument());
    if constexpr (prepared_spec<weights_of<Arguments>>) {
      if (s.ok() && !integer_constants::is_at(a.weights.data())) return {errc::invalid_argument, "weights"};
    }
    return s;
  }

  /// The kernels' arguments for a call that reads `from`, writes `to` and, if it has a residual, adds `added`.
  template <class Arguments>
  KILN_DETAIL_INLINE static kernel_arguments arguments_of(const Arguments& a, const element* from, DstElement* to,
                                                          [[maybe_unused]] const DstElement* added, index_t batch) {
    kernel_arguments result{from, nullptr, to, batch};
    if constexpr (prepared_spec<weights_of<Arguments>>) {
      const integer_constants constants = integer_constants::read(a.weights.data());
      result.quantization = {.src = {1, constants.src_zero_point}, .dst = {1, constants.dst_zero_point}};
    } else {
      result.bias = a.bias.data();
      if constexpr (quantized) result.quantization = requantization_of(a.quantization);
    }
    if constexpr (takes_alpha(Config.activation)) result.alpha = a.alpha.data();
    if constexpr (Config.residual != residual::none) result.addend = elements_between(to, added);
    return result;
  }

  /// The tensor that a call adds, if it adds one.
  template <class Arguments>
  KILN_DETAIL_INLINE static const DstElement* addend_of(const Arguments& a) {
    if constexpr (Config.residual != residual::none) return a.residual.data();
    return a.dst.data();
  }

  template <class T>
  KILN_DETAIL_INLINE static index_t elements_between(const T* from, const T* to) {
    return static_cast<index_t>(reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) /
           index_t{sizeof(T)};
  }

  template <class Weights, class W, class Executor>
  KILN_DETAIL_INLINE static void run(const kernel_arguments& a, const W* given, const scratch_space& scratch,
                                     Executor& executor) {
    constexpr bool rounds_reals = quantized_element<DstElement> && !prepared_spec<Weights>;
    [[maybe_unused]] const std::conditional_t<rounds_reals, nearest_rounding, unused> mode;
    if constexpr (opaque<Weights>) {
      packed_kernel<prepared_spec<Weights> ? conv_job::prepared : conv_job::packed>::run(a, given, scratch, executor);
    } else {
      choice::plain::kernel::pack_and_run(a, given, scratch, executor);
    }
  }

  template <class Spec>
  static constexpr weight_map map_of = map_weights(problem.shape, problem.reordered(placement_of<Spec>.strides),
                                                   !transposed);

  /// Where the compiler's limit on constant evaluation may be near, tries it on zeros, to be the one to say so.
  template <class Kernel = typename choice::packed::kernel>
  static constexpr bool packs_at_compile_time() {
    constexpr bool fits = within_constant_limits<max(weights::size(), packed::size()), trial_packing<Kernel>>;
    static_assert(fits,
                  "kiln: these weights are too many to pack at compile time. Pack them at run time, or raise GCC's "
                  "-fconstexpr-ops-limit or Clang's -fconstexpr-steps");
    return fits;
  }

  template <class Kernel>
  struct trial_packing {
    static constexpr bool run() {
      const static_tensor<weights> zeros;
      static_tensor<packed> result;
      Kernel::template pack<map_of<weights>>(zeros.data(), result.data());
      return true;
    }
  };

  template <class From>
  static constexpr auto weights_spec() {
    if constexpr (tensor_like<From>) {
      return std::type_identity<spec_of<From>>{};
    } else {
      return std::type_identity<weights>{};
    }
  }

  template <class Spec>
  static constexpr bool holds_weights() {
    constexpr bool holds = !opaque<Spec> && !is_dynamic<Spec> && dims_agree<Spec, weights>() &&
                           std::is_same_v<typename Spec::element, weight>;
    enforce<weights_rules<transposed, holds, typename Spec::layout>>();
    return holds;
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
