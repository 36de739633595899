// Loads and stores of a vector's first lanes, when their number is a constant. They use the narrowest register that
// holds them, since a masked access costs as much as a whole one, and more where it reaches into the next cache line.
#pragma once

#include <kiln/simd/memory.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class V, int Count>
using prefix_vector = vec<typename V::element,
                          Count == 1 ? 1 : min(V::lanes, this_machine.lanes_for(Count, sizeof(typename V::element)))>;

/// Drops the last lanes, or appends zeros.
template <class To, class From, int... Lane>
KILN_DETAIL_INLINE To resize_lanes(From v, std::integer_sequence<int, Lane...> /*unused*/) {
  if constexpr (To::lanes == From::lanes) {
    return v;
  } else if constexpr (From::lanes == 1) {
    return {typename To::raw_type{v.raw}};
  } else if constexpr (To::lanes == 1) {
    return {v.raw[0]};
  } else {
    return {
        __builtin_shufflevector(v.raw, From{}.raw, (Lane < From::lanes ? Lane : From::lanes + Lane % From::lanes)...)};
  }
}

/// As load_first(from, Count).
template <class V, int Count, class E>
KILN_DETAIL_INLINE V load_prefix(const E* from) {
  using P = prefix_vector<V, Count>;
  const P part = P::lanes == Count ? load<P>(from) : load_first<P>(from, Count);
  return resize_lanes<V>(part, std::make_integer_sequence<int, V::lanes>{});
}

/// As store_first(to, v, Count).
template <int Count, class E, class V>
KILN_DETAIL_INLINE void store_prefix(E* to, V v) {
  using P = prefix_vector<V, Count>;
  const P part = resize_lanes<P>(v, std::make_integer_sequence<int, P::lanes>{});
  if constexpr (P::lanes == Count) {
    store(to, part);
  } else {
    store_first(to, part, Count);
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
