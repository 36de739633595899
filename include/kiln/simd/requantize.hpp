// scaled() of core/fixed_point.hpp for vectors: without a branch, and with a multiplier in each lane.
#pragma once

#include <kiln/core/fixed_point.hpp>
#include <kiln/simd/vec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The products of the lower halves of 64-bit lanes.
template <class V>
KILN_DETAIL_INLINE V lower_products(V a, V b) {
  return {(a.raw & 0xffffffff) * (b.raw & 0xffffffff)};
}

/// A multiplier's shift as one to the left, in the second byte, and one to the right, in the first. To round once, the
/// high product is rounded down, and so must be followed by a shift of at least 1.
constexpr std::int32_t split_shift(multiplier m, rounding mode) {
  const index_t right = max(-m.shift, mode == rounding::once ? 1 : 0);
  return static_cast<std::int32_t>(min(m.shift + right, 16) << 8 | right);  // From 16 on, all but 0 saturate.
}

/// Takes sums to their steps from the zero point of an 8-bit output.
template <int Lanes>
class vector_scaler {
  using I = vec<std::int32_t, Lanes>;
  using U = vec<std::uint32_t, Lanes>;
  using wide = vec<std::uint64_t, Lanes / 2>;
  using lanes = typename I::raw_type;

 public:
  KILN_DETAIL_INLINE vector_scaler(I bias, I mantissas, I split_shifts, step_range range, rounding mode)
      : bias_(bias.raw),
        mantissas_(mantissas.raw),
        left_(split_shifts.raw >> 8 & 31),
        right_(split_shifts.raw & 31),
        range_(range),
        twice_(mode == rounding::twice ? 1 : 0) {}

  KILN_DETAIL_INLINE I operator()(I sums) const {
    const lanes bound = INT32_MAX >> left_;
    const auto x =
        unsigned_lanes(within(signed_lanes(unsigned_lanes(sums.raw) + unsigned_lanes(bias_)), ~bound, bound));

    // x86 has a wide product only of unsigned numbers before SSE4. With 2^31 added to x, it is a mantissa too large.
    const auto a = __builtin_bit_cast(wide, (x << unsigned_lanes(left_)) ^ 0x80000000);
    const auto b = __builtin_bit_cast(wide, mantissas_);
    const std::uint64_t nudge = std::uint64_t{twice_} << 30;
    const auto even = (lower_products(a, b).raw + nudge) >> 31 & 0xffffffff;
    const auto odd = (lower_products(wide{a.raw >> 32}, wide{b.raw >> 32}).raw + nudge) >> 31 << 32;
    const lanes high = signed_lanes(__builtin_bit_cast(typename U::raw_type, even | odd) - unsigned_lanes(mantissas_));

    const lanes mask = INT32_MAX >> (31 - right_);
    const lanes half = (mask >> 1) + signed_lanes(unsigned_lanes(high) >> 31 & twice_);
    const lanes rounded = (high >> right_) - ((high & mask) > half);  // A comparison that holds is -1.
    return {within(rounded, lanes{} + range_.low, lanes{} + range_.high)};
  }

 private:
  KILN_DETAIL_INLINE static auto unsigned_lanes(lanes x) { return __builtin_bit_cast(typename U::raw_type, x); }
  KILN_DETAIL_INLINE static lanes signed_lanes(typename U::raw_type x) { return __builtin_bit_cast(lanes, x); }
  KILN_DETAIL_INLINE static lanes within(lanes x, lanes low, lanes high) {
    x = x < low ? low : x;
    return x > high ? high : x;
  }

  lanes bias_;
  lanes mantissas_;
  lanes left_;
  lanes right_;
  step_range range_;
  std::uint32_t twice_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
