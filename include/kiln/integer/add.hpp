// kiln::integer::add.
#pragma once

#include <kiln/integer/cells.hpp>
#include <kiln/simd/bytes.hpp>

namespace kiln {
namespace integer {

struct add_config {
  affine a;
  affine b;
  affine dst;
  kiln::activation activation = {};  ///< None, relu or clamp.
};

}  // namespace integer

namespace detail::inline KILN_DETAIL_TARGET {

/// TFLite brings both inputs to a common unit, which is 2^-20 of twice the larger scale, and the sum from there to
/// dst's.
template <integer::add_config Config, class Bytes = byte_unit>
class integer_adder {
  static constexpr int headroom = 20;
  static constexpr double common = 2.0 * (Config.a.scale > Config.b.scale ? Config.a.scale : Config.b.scale);
  static constexpr multiplier from_a = multiplier_of(Config.a.scale / common);
  static constexpr multiplier from_b = multiplier_of(Config.b.scale / common);
  static constexpr multiplier to_dst = multiplier_of(common / (1 << headroom) / Config.dst.scale);
  static constexpr step_range range = step_range_of<std::int8_t>(Config.activation, Config.dst);

  /// scaled(), for |x| <= 2^29. Its rounding constants cannot overflow, and so cost less.
  template <multiplier M>
  KILN_DETAIL_INLINE static std::int32_t times(std::int32_t x) {
    if constexpr (M.shift >= 0 || M.shift < -30) {
      return scaled(x, M);
    } else {
      return (high_product(x, M.mantissa) + (x >> 31) + (1 << (-M.shift - 1))) >> -M.shift;
    }
  }

  template <multiplier M>
  KILN_DETAIL_INLINE static std::int32_t in_common(std::int32_t steps) {
    if constexpr (M.mantissa == 1 << 30 && M.shift > -headroom) return steps << (headroom - 1 + M.shift);
    return times<M>(steps << headroom);
  }

 public:
  KILN_DETAIL_INLINE static std::int8_t one(std::int32_t a, std::int32_t b) {
    const std::int32_t sum = in_common<from_a>(a - Config.a.zero_point) + in_common<from_b>(b - Config.b.zero_point);
    constexpr std::int32_t zero = Config.dst.zero_point;
    if constexpr (to_dst.shift < 0) {
      return static_cast<std::int8_t>(clamped(times<to_dst>(sum) + zero, range.low + zero, range.high + zero));
    } else {
      return static_cast<std::int8_t>(clamped(times<to_dst>(sum), range.low, range.high) + zero);
    }
  }

  KILN_DETAIL_INLINE static void run(const std::int8_t* a, const std::int8_t* b, std::int8_t* to, index_t count) {
    index_t done = 0;
    if constexpr (Bytes::machine.vectors && to_dst.shift < 0) {
      const typename Bytes::quad_rescaler rescaler(Config.dst.zero_point, range);
      for (; done + 4 <= count; done += 4) {
        const auto x = Bytes::template scaled_quad<Config.a.zero_point, headroom, from_a>(a + done);
        const auto y = Bytes::template scaled_quad<Config.b.zero_point, headroom, from_b>(b + done);
        rescaler.store(to + done, {x.at + y.at}, Bytes::quad_of(to_dst.mantissa), Bytes::quad_of(to_dst.shift));
      }
    }
    for (; done < count; ++done) to[done] = one(a[done], b[done]);
  }
};

}  // namespace detail::inline KILN_DETAIL_TARGET

namespace integer::inline KILN_DETAIL_TARGET {

/// activation(a + b). An input repeats along its axes of size 1, and may be dst itself.
template <add_config Config, detail::tensor_like A, detail::tensor_like B, detail::tensor_like Dst>
status add(const A& a, const B& b, Dst&& dst) {
  using namespace detail;
  constexpr bool agree = spreads_over<A, Dst>() && spreads_over<B, Dst>();
  constexpr bool bounds = is_bound(Config.activation) && is_valid(Config.activation);
  static_assert(agree, "kiln: each size of integer::add's inputs must be 1 or dst's");
  static_assert(bounds, "kiln: integer::add's .activation must be none, relu or a clamp whose bounds are in order");
  if constexpr (agree && bounds && hold_int8<A, B, Dst>() && are_int8_maps<Config.a, Config.b, Config.dst>()) {
    using adder = integer_adder<Config>;
    const auto write = [&, x = a.data(), y = b.data(), z = dst.data()](const point& extent) KILN_DETAIL_LAMBDA_INLINE {
      if constexpr (are_one_run<Dst, A, B>) {
        adder::run(x, y, z, extent.n * placement_of<spec_of<Dst>>.cells);
      } else {
        for_each_cell(extent, [&](const point& at) KILN_DETAIL_LAMBDA_INLINE {
          z[offset_of(strides_of_tensor<Dst>, at)] =
              adder::one(x[offset_of(repeating_strides<A>, at)], y[offset_of(repeating_strides<B>, at)]);
        });
      }
    };
    return write_checked(dst, write, output("dst", dst), input_or_same<Dst>("a", a), input_or_same<Dst>("b", b));
  }
  return {};
}

}  // namespace integer::inline KILN_DETAIL_TARGET
}  // namespace kiln
