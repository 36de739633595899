// What an integer-only layer adds to a front: the spec `prepared`, and prepare().
#pragma once

#include <kiln/convolution/front/forward.hpp>
#include <kiln/convolution/problem/integer_only.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Front>
inline constexpr bool can_prepare = [] {
  constexpr conv_problem p = front_access::of<Front>::problem;
  return p.quantized() && p.dst_kind >= element_kind::i8 && p.post.add == residual::none && is_bound(p.post.activation);
}();

template <class Front, bool = can_prepare<Front>>
class preparing : public Front {
 protected:
  /// Nothing has this spec, so the calls that take it match nothing.
  struct prepared_or_none : opaque_spec<std::int32_t, 1, 1>, prepared_tag {};
};

template <class Front>
class preparing<Front, true> : public Front {
  using kernel = typename Front::template packed_kernel<conv_job::prepared>;
  using word = typename kernel::packed_element;
  using dst_element = typename Front::dst::element;
  static constexpr index_t channels = Front::dst_extent.c;

 public:
  /// Packed weights, biases, multipliers and the output's range. Opaque, as `packed` is.
  struct prepared : opaque_spec<word, 1, kernel::prepared_size>, prepared_tag {};

 private:
  /// Plain weights, as pack() takes them. A member cannot deduce their layout, so it keeps the function for it.
  struct any_weights {
    template <class From>
    requires(!std::is_same_v<From, any_weights>) KILN_DETAIL_INLINE constexpr any_weights(const From& from) {
      using from_spec = typename decltype(Front::template weights_spec<From>())::type;
      if constexpr (Front::template holds_weights<from_spec>()) {
        const const_view<from_spec> plain = from;
        data = plain.data();
        state = status_of("weights", plain);
        if (!std::is_constant_evaluated()) memory = input("weights", plain).memory;
        write = &kernel::template prepare<Front::template map_of<from_spec>>;
      }
    }

    const std::int8_t* data = nullptr;
    status state;
    footprint memory;
    void (*write)(const std::int8_t*, const integer_parameters&, word*) = nullptr;
  };

  struct prepare_arguments {
    any_weights weights;
    bias_range bias = none;
    quantization_arguments<dst_element> quantization;
    kiln::rounding rounding = kiln::rounding::twice;
  };

 public:
  /// `{.weights, .bias?, .quantization, .rounding?}`
  static status prepare(const prepare_arguments& a, required_output<prepared> to) {
    [[maybe_unused]] const nearest_rounding nearest;
    if (const status s = check_values(a); !s.ok()) return s;
    const auto bias = a.bias.kind == bias_range::real ? reinterpret_cast<std::uintptr_t>(a.bias.reals)
                                                      : reinterpret_cast<std::uintptr_t>(a.bias.wholes);
    const status s =
        validate(argument<false>{.name = "weights", .memory = a.weights.memory},
                 argument<false>{.name = "bias", .memory = {bias, bias + 4 * a.bias.size}},
                 describe_quantization<typename Front::element, channels>(a.quantization), output("prepared", to));
    if (s.ok()) write(a, to.data());
    return s;
  }

  /// The same at compile time. The result can live in read-only memory.
  static consteval static_tensor<prepared> prepare(const prepare_arguments& a) {
    check(check_values(a));
    static_tensor<prepared> result;
    if constexpr (Front::packs_at_compile_time()) write(a, result.data());
    return result;
  }

 protected:
  using prepared_or_none = prepared;

 private:
  static constexpr status check_values(const prepare_arguments& a) {
    if (!a.weights.state.ok()) return a.weights.state;
    if (a.bias.kind != bias_range::absent && a.bias.size != channels)
      return {errc::size_mismatch, "bias", a.bias.size, channels};
    if (!std::is_constant_evaluated() && a.bias.kind != bias_range::absent && a.bias.wholes == nullptr &&
        a.bias.reals == nullptr)
      return {errc::null_pointer, "bias"};
    if (const errc fault = quantization_fault<typename Front::element, channels>(a.quantization); fault != errc::ok)
      return {fault, "quantization"};
    if (a.rounding != rounding::twice && a.rounding != rounding::once) return {errc::invalid_argument, "rounding"};
    const integer_parameters given{{}, requantization_of(a.quantization), a.bias};
    for (index_t o = 0; a.bias.kind == bias_range::real && o < channels; ++o) {
      if (!is_finite(a.bias.reals[o])) return {errc::invalid_argument, "bias"};
      const double units = given.real_bias_in_units(o);
      if (units <= INT32_MIN - 0.5 || units >= INT32_MAX + 0.5) return {errc::invalid_argument, "bias"};
    }
    return {};
  }

  static constexpr void write(const prepare_arguments& a, word* to) {
    const requantization q = requantization_of(a.quantization);
    const integer_constants constants{q.src.zero_point, q.dst.zero_point,
                                      step_range_of<dst_element>(Front::config.activation, q.dst), a.rounding};
    constants.write(to);
    a.weights.write(a.weights.data, {constants, q, a.bias}, to);
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
