// What a window is reduced to. Each reducer takes the taps from last to first, as `take(x, payload, valid)`.
// Lanes outside `valid` are padding, and their `x` is zero. Where zero does no harm, `take(x)` will do.
//
// The order is what keeps the searches short: taking every tap that is not less than the best ends on the first of
// equal maxima, even among negative infinities, and the last NaN is the one that is met first.
#pragma once

#include <kiln/simd/mask.hpp>
#include <limits>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Below every other value. -ffinite-math-only would let the compiler assume anything of an infinite constant.
template <class V>
KILN_DETAIL_INLINE V lowest_lanes() {
  using T = typename V::element;
  if constexpr (std::is_integral_v<T>) {
    return V{};
  } else {
    constexpr auto bits = __builtin_bit_cast(lane_bits<V>, -std::numeric_limits<T>::infinity());
    using words = vec<lane_bits<V>, V::lanes>;
    return reinterpret_lanes<T>(words{typename words::raw_type{} + (__FINITE_MATH_ONLY__ ? concealed(bits) : bits)});
  }
}

/// `x` unless `best` is greater, which is one instruction on x86.
template <class V>
KILN_DETAIL_INLINE V larger_lanes(V best, V x) {
  return {best.raw > x.raw ? best.raw : x.raw};
}

/// The maximum alone, in fewer instructions than a max_reducer's. If it has `met_nan()`, the window needs one of those.
template <class V>
struct peak_reducer {
  static constexpr bool real = std::is_floating_point_v<typename V::element>;
  using flags = mask<std::conditional_t<real, V, vec<float, 1>>>;

  V value = lowest_lanes<V>();
  flags clean = flags::all();  ///< No NaN has been met.

  KILN_DETAIL_INLINE void take(V x) {
    value = larger_lanes(value, x);
    if constexpr (real) clean = compare<relation::ordered>(clean, x, x);
  }
  KILN_DETAIL_INLINE void merge(const peak_reducer& other) {
    value = larger_lanes(value, other.value);
    clean = clean & other.clean;
  }
  KILN_DETAIL_INLINE void settle() {}

  [[nodiscard]] KILN_DETAIL_INLINE bool met_nan() const {
    if constexpr (!real) {
      return false;
    } else if constexpr (flags::packed || V::lanes == 1) {
      return (clean.raw & first_bits(V::lanes)) != first_bits(V::lanes);
    } else {
      return bits_of_flags(typename flags::flags{clean.raw}) != first_bits(V::lanes);
    }
  }
};

/// The maximum, and the payload of its tap.
template <class V>
struct max_reducer {
  V value = lowest_lanes<V>();
  V payload{};
  mask<V> open = mask<V>::all();  ///< No NaN has been met.

  KILN_DETAIL_INLINE void take(V x, V its_payload, mask<V> valid) {
    payload = blend(compare<relation::not_less>(open & valid, x, value), its_payload, payload);
    value = raise_where(open & valid, value, x);
    open = compare<relation::ordered>(open, x, x);
  }
  KILN_DETAIL_INLINE void settle() {}
};

/// The payload of the first tap that equals `value`, or else zero.
template <class V>
struct match_reducer {
  V value{};
  V payload{};

  KILN_DETAIL_INLINE void take(V x, V its_payload, mask<V> valid) {
    payload = blend(compare<relation::equal>(valid, x, value), its_payload, payload);
  }
  KILN_DETAIL_INLINE void settle() {}
};

/// A plain sum of this many terms is accurate enough.
inline constexpr index_t most_plain_terms = 256;

/// A sum of at most `Terms` terms. Call settle() after every `most_plain_terms` of them, and before total().
///
/// take() divides each term by `Room`, a power of two, so that the sum is finite wherever the mean is. With a fused
/// multiply-add that costs nothing.
template <class V, index_t Terms, index_t Room = 1>
struct sum_reducer {
  static constexpr bool compensates = Terms > most_plain_terms&& std::is_floating_point_v<typename V::element>;

  V value{};    ///< Of the terms since settle().
  V settled{};  ///< Of the earlier ones.

  KILN_DETAIL_INLINE void take(V x) {
    if constexpr (Room == 1) {
      value.raw += x.raw;
    } else {
      value = concealed_value(fma(x, broadcast<V>(1 / static_cast<typename V::element>(Room)), value));
    }
  }

  /// Kahan's summation: what an addition loses stays behind in `value`. An infinite sum has lost nothing.
  KILN_DETAIL_INLINE void settle() {
    if constexpr (compensates) {
      const V recent = concealed_value(value);
      const V sum = concealed_value(settled + recent);
      const V lost = concealed_value(recent - concealed_value(sum - settled));
      value = blend(compare<relation::equal>(mask<V>::all(), concealed_value(sum - sum), V{}), lost, V{});
      settled = sum;
    }
  }

  [[nodiscard]] KILN_DETAIL_INLINE V total() const { return compensates ? settled : value; }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
