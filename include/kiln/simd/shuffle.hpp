// Moving lanes between registers: interleaving, its inverse, and transposition.
//
// xsimd has no two-register shuffle in every release that kiln supports. The compiler's own picks the instructions.
#pragma once

#include <kiln/simd/vec.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Pattern, class V, int... Lane>
KILN_DETAIL_INLINE V shuffle(V a, V b, std::integer_sequence<int, Lane...> /*unused*/) {
  if constexpr (V::lanes == 1) {
    return Pattern::source(0) == 0 ? a : b;
  } else {
    return {__builtin_shufflevector(a.raw, b.raw, std::integral_constant<int, Pattern::source(Lane)>::value...)};
  }
}

/// Lane i of the result is lane `Pattern::source(i)` of `a` followed by `b`.
template <class Pattern, class V>
KILN_DETAIL_INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, V::lanes>{});
}

/// Within each group of `Group` lanes, alternates the low (Half = 0) or high halves of two vectors.
template <int Lanes, int Group, int Half>
struct zip_pattern {
  static constexpr int source(int i) {
    const int flat = Half * Group + i % Group;
    return flat % 2 * Lanes + i / Group * Group + flat / 2;
  }
};

/// The even (Half = 0) or odd runs of `Run` lanes of two vectors, in turn.
template <int Lanes, int Run, int Half>
struct swap_pattern {
  static constexpr int source(int i) { return i / Run % 2 * Lanes + i / (2 * Run) * 2 * Run + Half * Run + i % Run; }
};

/// Every `Step`th element of a sequence, from `First` on.
template <int Step, int First>
struct strided_pattern {
  static constexpr int source(int i) { return First + i * Step; }
};

/// Vector `Index` of the sequence that takes one lane from each of `Ways` vectors in turn.
template <int Lanes, int Ways, int Index>
struct interleave_pattern {
  static constexpr int source(int i) { return (Index * Lanes + i) % Ways * Lanes + (Index * Lanes + i) / Ways; }
};

/// One step of gather(): takes what `Pattern` wants from vector `Next`, and keeps the rest.
template <class Pattern, int Lanes, int Next>
struct merge_pattern {
  static constexpr int source(int i) {
    const int from = Pattern::source(i) / Lanes;
    const int lane = Pattern::source(i) % Lanes;
    if (from == Next) return Lanes + lane;
    return Next == 1 ? lane : i;
  }
};

/// Lane i of the result is element `Pattern::source(i)` of the `Count` vectors at `in`.
template <class Pattern, int Count, class V>
KILN_DETAIL_INLINE V gather(const V* in) {
  if constexpr (Count == 1) {
    return in[0];
  } else {
    return shuffle<merge_pattern<Pattern, V::lanes, Count - 1>>(gather<Pattern, Count - 1>(in), in[Count - 1]);
  }
}

template <class V, int... Index>
KILN_DETAIL_INLINE void interleave_odd(const V* in, V* out, std::integer_sequence<int, Index...> /*unused*/) {
  ((out[Index] = gather<interleave_pattern<V::lanes, sizeof...(Index), Index>, sizeof...(Index)>(in)), ...);
}

template <class V, int... Index>
KILN_DETAIL_INLINE void deinterleave_odd(const V* in, V* out, std::integer_sequence<int, Index...> /*unused*/) {
  ((out[Index] = gather<strided_pattern<sizeof...(Index), Index>, sizeof...(Index)>(in)), ...);
}

/// Reads `Ways` vectors, and writes as many that hold lane 0 of each, then lane 1 of each, and so on.
template <int Ways, class V>
KILN_DETAIL_INLINE void interleave(const V* in, V* out) {
  if constexpr (Ways % 2 == 1) {
    interleave_odd(in, out, std::make_integer_sequence<int, Ways>{});
  } else {
    constexpr int half = Ways / 2;
    V parts[2][half];
    V mixed[2][half];
    KILN_DETAIL_UNROLL
    for (int i = 0; i < Ways; ++i) parts[i % 2][i / 2] = in[i];
    interleave<half>(parts[0], mixed[0]);
    interleave<half>(parts[1], mixed[1]);
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < half; ++i) {
      out[2 * i] = shuffle<zip_pattern<V::lanes, V::lanes, 0>>(mixed[0][i], mixed[1][i]);
      out[2 * i + 1] = shuffle<zip_pattern<V::lanes, V::lanes, 1>>(mixed[0][i], mixed[1][i]);
    }
  }
}

/// The inverse of interleave().
template <int Ways, class V>
KILN_DETAIL_INLINE void deinterleave(const V* in, V* out) {
  if constexpr (Ways % 2 == 1) {
    deinterleave_odd(in, out, std::make_integer_sequence<int, Ways>{});
  } else {
    constexpr int half = Ways / 2;
    V mixed[2][half];
    V parts[2][half];
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < half; ++i) {
      mixed[0][i] = shuffle<strided_pattern<2, 0>>(in[2 * i], in[2 * i + 1]);
      mixed[1][i] = shuffle<strided_pattern<2, 1>>(in[2 * i], in[2 * i + 1]);
    }
    deinterleave<half>(mixed[0], parts[0]);
    deinterleave<half>(mixed[1], parts[1]);
    KILN_DETAIL_UNROLL
    for (int i = 0; i < Ways; ++i) out[i] = parts[i % 2][i / 2];
  }
}

/// Adds up each `Count` neighbouring lanes of `Count` vectors.
template <int Count, class V>
KILN_DETAIL_INLINE V totals(const V* sums) {
  if constexpr (Count == 1) {
    return *sums;
  } else {
    const V halves[2] = {totals<Count / 2>(sums), totals<Count / 2>(sums + Count / 2)};
    V alternate[2];
    deinterleave<2>(halves, alternate);
    return alternate[0] + alternate[1];
  }
}

/// Exchanges the off-diagonal squares of `Run` lanes, then those of twice the size, and so on.
template <int Run, class V>
KILN_DETAIL_INLINE void swap_squares(V* rows) {
  if constexpr (Run < V::lanes) {
    KILN_DETAIL_UNROLL
    for (int pair = 0; pair < V::lanes / 2; ++pair) {
      const int i = pair / Run * 2 * Run + pair % Run;
      const V low = shuffle<swap_pattern<V::lanes, Run, 0>>(rows[i], rows[i + Run]);
      rows[i + Run] = shuffle<swap_pattern<V::lanes, Run, 1>>(rows[i], rows[i + Run]);
      rows[i] = low;
    }
    swap_squares<2 * Run>(rows);
  }
}

/// Transposes a square of as many vectors as lanes, in place.
template <class V>
KILN_DETAIL_INLINE void transpose(V* rows) {
  if constexpr (V::lanes >= 4 && sizeof(typename V::element) == 4) {
    // Zips that stay within 16 bytes are single instructions everywhere; exchanging single lanes is not.
    using low = zip_pattern<V::lanes, 4, 0>;
    using high = zip_pattern<V::lanes, 4, 1>;
    KILN_DETAIL_UNROLL
    for (int i = 0; i < V::lanes; i += 4) {
      const V a = shuffle<low>(rows[i], rows[i + 2]);
      const V b = shuffle<high>(rows[i], rows[i + 2]);
      const V c = shuffle<low>(rows[i + 1], rows[i + 3]);
      const V d = shuffle<high>(rows[i + 1], rows[i + 3]);
      rows[i] = shuffle<low>(a, c);
      rows[i + 1] = shuffle<high>(a, c);
      rows[i + 2] = shuffle<low>(b, d);
      rows[i + 3] = shuffle<high>(b, d);
    }
    swap_squares<4>(rows);
  } else {
    swap_squares<1>(rows);
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
