// mask<V>: a flag for each lane, which can be kept in a variable, and the operations that it steers.
//
// xsimd's masks serve only full-width vectors of one lane type, and cannot ask for AVX-512's masked instructions.
#pragma once

#include <cstdint>
#include <kiln/simd/bits.hpp>
#include <kiln/simd/convert.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/simd/vec.hpp>
#include <type_traits>

#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 64
#define KILN_DETAIL_MASK_REGISTERS
// Returns the result of the intrinsic `_mm<width>_<head>_<ps or pd><tail>` that suits V.
#define KILN_DETAIL_RETURN_INTRINSIC(head, tail, ...)                                      \
  constexpr bool single = sizeof(typename V::element) == 4;                                \
  if constexpr (V::bytes == 64 && single) return {_mm512_##head##_ps##tail(__VA_ARGS__)};  \
  if constexpr (V::bytes == 32 && single) return {_mm256_##head##_ps##tail(__VA_ARGS__)};  \
  if constexpr (V::bytes == 16 && single) return {_mm_##head##_ps##tail(__VA_ARGS__)};     \
  if constexpr (V::bytes == 64 && !single) return {_mm512_##head##_pd##tail(__VA_ARGS__)}; \
  if constexpr (V::bytes == 32 && !single) return {_mm256_##head##_pd##tail(__VA_ARGS__)}; \
  if constexpr (V::bytes == 16 && !single) return {_mm_##head##_pd##tail(__VA_ARGS__)};
#endif

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The unsigned integer as wide as a lane of `V`.
template <class V>
using lane_bits = std::conditional_t<sizeof(typename V::element) == 8, std::uint64_t, std::uint32_t>;

/// For a vector of float or double. `mask{}` holds nowhere.
template <class V>
struct mask {
#if defined(KILN_DETAIL_MASK_REGISTERS)
  static constexpr bool packed = V::lanes > 1;
#else
  static constexpr bool packed = false;
#endif
  using flags = vec<std::make_signed_t<lane_bits<V>>, V::lanes>;

  /// A bit for each lane if packed, and otherwise lanes of all ones or all zeros.
  using raw_type = std::conditional_t<packed, std::conditional_t<V::lanes == 16, std::uint16_t, std::uint8_t>,
                                      std::conditional_t<V::lanes == 1, bool, typename flags::raw_type>>;
  raw_type raw;

  template <class Raw>
  KILN_DETAIL_INLINE static mask of(Raw value) {
    if constexpr (packed || V::lanes == 1) {
      return {static_cast<raw_type>(value)};
    } else {
      return {reinterpret_cast<raw_type>(value)};
    }
  }

  KILN_DETAIL_INLINE static mask all() { return of(raw_type{} - 1); }

  /// Lanes `begin` to `end`. 0 <= begin <= end <= lanes.
  KILN_DETAIL_INLINE static mask between(index_t begin, index_t end) {
    if constexpr (packed || V::lanes == 1) {
      return of((1U << end) - (1U << begin));
    } else {
      using lane = typename flags::element;
      static constexpr lane ramp[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
      raw_type number;
      __builtin_memcpy(&number, ramp, sizeof number);
      return of((number >= static_cast<lane>(begin)) & (number < static_cast<lane>(end)));
    }
  }

  KILN_DETAIL_INLINE mask operator&(mask other) const { return of(raw & other.raw); }
};

/// The values are x86's predicates.
enum class relation { equal = 0, unordered = 3, not_less = 21, ordered = 7 };

/// The lanes of `within` where `a` stands in the relation to `b`. A NaN is unordered, and is not less than anything.
template <relation Relation, class V>
KILN_DETAIL_INLINE mask<V> compare(mask<V> within, V a, V b) {
#if defined(KILN_DETAIL_MASK_REGISTERS)
  KILN_DETAIL_RETURN_INTRINSIC(mask_cmp, _mask, within.raw, a.raw, b.raw, static_cast<int>(Relation))
#endif
  if constexpr (!mask<V>::packed) {
    if constexpr (Relation == relation::equal) return within & mask<V>::of(a.raw == b.raw);
    if constexpr (Relation == relation::not_less) return within & mask<V>::of((a.raw < b.raw) == 0);
    if constexpr (Relation == relation::ordered) return within & mask<V>::of((a.raw == a.raw) & (b.raw == b.raw));
    if constexpr (Relation == relation::unordered) return within & mask<V>::of((a.raw != a.raw) | (b.raw != b.raw));
  }
}

template <class V>
KILN_DETAIL_INLINE bool has_nan(V v) {
  return bits_where_less<true>(v, v) != (1U << V::lanes) - 1;
}

/// The bits of `yes` where the mask holds, and of `no` elsewhere.
template <class V>
KILN_DETAIL_INLINE V blend(mask<V> where, V yes, V no) {
#if defined(KILN_DETAIL_MASK_REGISTERS)
  KILN_DETAIL_RETURN_INTRINSIC(mask_mov, , no.raw, where.raw, yes.raw)
#endif
  if constexpr (V::lanes == 1) {
    return where.raw ? yes : no;
  } else if constexpr (!mask<V>::packed) {
#if defined(__SSE4_1__)
    return {where.raw < 0 ? yes.raw : no.raw};
#else
    using flags = typename mask<V>::flags;
    const auto other = reinterpret_lanes<typename flags::element>(no).raw;
    const auto change = (reinterpret_lanes<typename flags::element>(yes).raw ^ other) & where.raw;
    return reinterpret_lanes<typename V::element>(flags{other ^ change});
#endif
  }
}

/// `x` in the lanes of `where` in which it is not less than `best`, and `best` elsewhere.
template <class V>
KILN_DETAIL_INLINE V raise_where(mask<V> where, V best, V x) {
#if defined(KILN_DETAIL_MASK_REGISTERS)
  KILN_DETAIL_RETURN_INTRINSIC(mask_max, , best.raw, where.raw, best.raw, x.raw)
#endif
  if constexpr (!mask<V>::packed) return blend(compare<relation::not_less>(where, x, best), x, best);
}

/// `sum + x` where the mask holds, and `sum` elsewhere, whatever `x` holds there.
template <class V>
KILN_DETAIL_INLINE V add_where(mask<V> where, V sum, V x) {
#if defined(KILN_DETAIL_MASK_REGISTERS)
  KILN_DETAIL_RETURN_INTRINSIC(mask_add, , sum.raw, where.raw, sum.raw, x.raw)
#endif
  if constexpr (!mask<V>::packed) {
    using flags = typename mask<V>::flags;
    const auto bits = reinterpret_lanes<typename flags::element>(x).raw;
    if constexpr (V::lanes == 1) {
      return sum + reinterpret_lanes<typename V::element>(flags{bits & -typename flags::element{where.raw}});
    } else {
      return sum + reinterpret_lanes<typename V::element>(flags{bits & where.raw});
    }
  }
}

/// A vector whose lanes all have the bits of the integer `tag`. Tags can be blended, but not computed with.
template <class V>
KILN_DETAIL_INLINE V broadcast_tag(index_t tag) {
  using tags = vec<lane_bits<V>, V::lanes>;
  return reinterpret_lanes<typename V::element>(tags{typename tags::raw_type{} + static_cast<lane_bits<V>>(tag)});
}

/// Stores tags that fit `Tag`, an unsigned integer of at most 32 bits.
template <class Tag, class V>
KILN_DETAIL_INLINE void store_tags(Tag* to, V tags) {
  store(to, convert_lanes<Tag>(convert_lanes<std::uint32_t>(reinterpret_lanes<lane_bits<V>>(tags))));
}

/// Loads tags, and adds `offset` to them. The sum wraps around.
template <class V, class Tag>
KILN_DETAIL_INLINE V load_tags(const Tag* from, index_t offset) {
  auto tags = convert_lanes<lane_bits<V>>(convert_lanes<std::uint32_t>(load<vec<Tag, V::lanes>>(from)));
  tags.raw += static_cast<lane_bits<V>>(offset);
  return reinterpret_lanes<typename V::element>(tags);
}

/// The lanes whose tag, as an unsigned number, is below `bound`.
template <class V>
KILN_DETAIL_INLINE mask<V> where_tag_below(V tags, index_t bound) {
  const auto numbers = reinterpret_lanes<lane_bits<V>>(tags);
#if defined(KILN_DETAIL_MASK_REGISTERS)
  if constexpr (mask<V>::packed) {
    const auto a = to_register(numbers);
    const auto b = to_register(reinterpret_lanes<lane_bits<V>>(broadcast_tag<V>(bound)));
    constexpr bool single = sizeof(typename V::element) == 4;
    if constexpr (V::bytes == 64)
      return mask<V>::of(single ? _mm512_cmplt_epu32_mask(a, b) : _mm512_cmplt_epu64_mask(a, b));
    if constexpr (V::bytes == 32)
      return mask<V>::of(single ? _mm256_cmplt_epu32_mask(a, b) : _mm256_cmplt_epu64_mask(a, b));
    if constexpr (V::bytes == 16) return mask<V>::of(single ? _mm_cmplt_epu32_mask(a, b) : _mm_cmplt_epu64_mask(a, b));
  }
#endif
  if constexpr (!mask<V>::packed) return mask<V>::of(numbers.raw < static_cast<lane_bits<V>>(bound));
}

/// The lanes whose stored tag is `tag`.
template <class V, class Tag>
KILN_DETAIL_INLINE mask<V> where_tag_is(const Tag* from, index_t tag) {
  const auto tags = load<vec<Tag, V::lanes>>(from);
#if defined(KILN_DETAIL_MASK_REGISTERS)
  if constexpr (mask<V>::packed) {
    const auto all = to_register(tags);
    if constexpr (sizeof(Tag) == 1) return mask<V>::of(_mm_cmpeq_epi8_mask(all, _mm_set1_epi8(static_cast<char>(tag))));
    const auto words = to_register(convert_lanes<std::uint32_t>(tags));
    const auto word = static_cast<int>(tag);
    if constexpr (V::lanes == 16) return mask<V>::of(_mm512_cmpeq_epi32_mask(words, _mm512_set1_epi32(word)));
    if constexpr (V::lanes == 8) return mask<V>::of(_mm256_cmpeq_epi32_mask(words, _mm256_set1_epi32(word)));
    if constexpr (V::lanes <= 4) return mask<V>::of(_mm_cmpeq_epi32_mask(words, _mm_set1_epi32(word)));
  }
#endif
  if constexpr (!mask<V>::packed) {
    const auto wide = convert_lanes<lane_bits<V>>(convert_lanes<std::uint32_t>(tags));
    return mask<V>::of(wide.raw == static_cast<lane_bits<V>>(tag));
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET

#undef KILN_DETAIL_RETURN_INTRINSIC
#undef KILN_DETAIL_MASK_REGISTERS
