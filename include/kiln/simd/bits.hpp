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

/// The lanes where a < b, or a <= b if `OrEqual` is set. A lane with a NaN is never among them.
template <bool OrEqual, class T, int N>
KILN_DETAIL_INLINE unsigned bits_where_less(vec<T, N> a, vec<T, N> b) {
  [[maybe_unused]] constexpr bool single = std::is_same_v<T, float>;
  [[maybe_unused]] constexpr int bytes = vec<T, N>::bytes;
#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 64
  [[maybe_unused]] constexpr int relation = OrEqual ? _CMP_LE_OQ : _CMP_LT_OQ;
  if constexpr (bytes == 64 && single) return _mm512_cmp_ps_mask(a.raw, b.raw, relation);
  if constexpr (bytes == 64 && !single) return _mm512_cmp_pd_mask(a.raw, b.raw, relation);
#endif
  const auto mask = OrEqual ? a.raw <= b.raw : a.raw < b.raw;
#if defined(KILN_DETAIL_X86)
#if KILN_DETAIL_VECTOR_BYTES >= 32
  if constexpr (bytes == 32 && single) return _mm256_movemask_ps(reinterpret_cast<__m256>(mask));
  if constexpr (bytes == 32 && !single) return _mm256_movemask_pd(reinterpret_cast<__m256d>(mask));
#endif
  if constexpr (bytes == 16 && single) return _mm_movemask_ps(reinterpret_cast<__m128>(mask));
  if constexpr (bytes == 16 && !single) return _mm_movemask_pd(reinterpret_cast<__m128d>(mask));
#endif
  if constexpr (N == 1) {
    return mask ? 1 : 0;
  } else {
    const auto weights = lane_weights<vec<T, N>>(std::make_integer_sequence<int, N>{});
    const auto held = reinterpret_cast<decltype(weights)>(mask) & weights;
#if defined(KILN_DETAIL_NEON)
    if constexpr (N == 4) return vaddvq_s32(held);
#endif
    unsigned bits = 0;
    for (int i = 0; i < N; ++i) bits |= static_cast<unsigned>(held[i]);
    return bits;
  }
}

/// `yes` in the lanes whose bit is set, and `no` elsewhere. Bits beyond the last lane are ignored.
template <class T, int N>
KILN_DETAIL_INLINE vec<T, N> select_by_bits(unsigned bits, vec<T, N> yes, vec<T, N> no) {
#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == 4 && N == 16) return {_mm512_mask_blend_ps(bits, no.raw, yes.raw)};
  if constexpr (sizeof(T) == 8 && N == 8) return {_mm512_mask_blend_pd(bits, no.raw, yes.raw)};
#endif
  if constexpr (N == 1) {
    return (bits & 1U) != 0 ? yes : no;
  } else {
    const auto weights = lane_weights<vec<T, N>>(std::make_integer_sequence<int, N>{});
    return {(weights & static_cast<std::int32_t>(bits)) == weights ? yes.raw : no.raw};
  }
}

/// The bits of the first `count` lanes.
KILN_DETAIL_INLINE constexpr unsigned first_bits(index_t count) { return (1U << count) - 1; }

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
