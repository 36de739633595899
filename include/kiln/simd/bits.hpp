// Comparisons whose result is one bit a lane, lane 0 lowest, and selection by such bits.
#pragma once

#include <cstdint>
#include <kiln/simd/vec.hpp>
#include <type_traits>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Integer lanes as wide as those of `V`, of which lane i holds 1 << i.
template <class V, int... Lane>
KILN_DETAIL_INLINE auto lane_weights(std::integer_sequence<int, Lane...> /*unused*/) {
  using word = std::conditional_t<sizeof(typename V::element) == 4, std::int32_t, std::int64_t>;
  return typename register_type<word, V::lanes>::type{(word{1} << Lane)...};
}

/// For lanes of all ones or all zeros.
template <class V>
KILN_DETAIL_INLINE unsigned bits_of_flags(V flags) {
  const auto held = flags.raw & lane_weights<V>(std::make_integer_sequence<int, V::lanes>{});
  unsigned bits = 0;
  for (int i = 0; i < V::lanes; ++i) bits |= static_cast<unsigned>(held[i]);
  return bits;
}

/// The lanes where a < b, or a <= b if `OrEqual` is set. A lane with a NaN is never among them.
template <bool OrEqual, class V>
KILN_DETAIL_INLINE unsigned bits_where_less(V a, V b) {
  const auto holds = OrEqual ? a.raw <= b.raw : a.raw < b.raw;
  if constexpr (V::lanes == 1) {
    return holds ? 1 : 0;
  } else {
    using flags = typename mask<V>::flags;
    return bits_of_flags(flags{reinterpret_cast<typename flags::raw_type>(holds)});
  }
}

/// `yes` in the lanes whose bit is set, and `no` elsewhere. Bits beyond the last lane are ignored.
template <class V>
KILN_DETAIL_INLINE V select_by_bits(unsigned bits, V yes, V no) {
  if constexpr (V::lanes == 1) {
    return (bits & 1U) != 0 ? yes : no;
  } else {
    const auto weights = lane_weights<V>(std::make_integer_sequence<int, V::lanes>{});
    return {(weights & static_cast<std::int32_t>(bits)) == weights ? yes.raw : no.raw};
  }
}

/// The bits of the first `count` lanes.
KILN_DETAIL_INLINE constexpr unsigned first_bits(index_t count) { return (1U << count) - 1; }

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
