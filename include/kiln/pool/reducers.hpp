// What a window is reduced to. Each reducer takes the taps from last to first, as `take(x, payload, valid)`.
// Lanes outside `valid` are padding, and their `x` is zero.
//
// The order is what keeps the searches short: taking every tap that is not less than the best ends on the first of
// equal maxima, even among negative infinities, and the last NaN is the one that is met first.
#pragma once

#include <kiln/simd/mask.hpp>
#include <limits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The maximum, and the payload of its tap.
template <class V>
struct max_reducer {
  static constexpr typename V::element lowest = -std::numeric_limits<typename V::element>::infinity();

  V value = broadcast<V>(lowest);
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
  V value;
  V payload{};

  KILN_DETAIL_INLINE void take(V x, V its_payload, mask<V> valid) {
    payload = blend(compare<relation::equal>(valid, x, value), its_payload, payload);
  }
  KILN_DETAIL_INLINE void settle() {}
};

/// A plain sum of this many terms is accurate enough.
inline constexpr index_t most_plain_terms = 256;

/// A sum of at most `Terms` terms. Call settle() after every `most_plain_terms` of them, and before total().
template <class V, index_t Terms>
struct sum_reducer {
  V value{};    ///< Of the terms since settle().
  V settled{};  ///< Of the earlier ones.

  KILN_DETAIL_INLINE void take(V x, V /*payload*/, mask<V> /*valid*/) { value = value + x; }

  /// Kahan's summation: what an addition loses stays behind in `value`. An infinite sum has lost nothing.
  KILN_DETAIL_INLINE void settle() {
    if constexpr (Terms > most_plain_terms) {
      const V sum = settled + value;
      value = blend(compare<relation::equal>(mask<V>::all(), sum - sum, V{}), value - (sum - settled), V{});
      settled = sum;
    }
  }

  [[nodiscard]] KILN_DETAIL_INLINE V total() const { return Terms > most_plain_terms ? settled : value; }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
