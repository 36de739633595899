// The operations that a mask steers.
#pragma once

#include <cstdint>
#include <kiln/simd/bits.hpp>
#include <kiln/simd/convert.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/simd/vec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The lanes of `within` where `a` stands in the relation to `b`. A NaN is unordered, and is not less than anything.
template <relation Relation, class V>
KILN_DETAIL_INLINE mask<V> compare(mask<V> within, V a, V b) {
  if constexpr (Relation == relation::equal) return within & mask<V>::of(a.raw == b.raw);
  if constexpr (Relation == relation::not_less) return within & mask<V>::of((a.raw < b.raw) == 0);
  if constexpr (Relation == relation::ordered) return within & mask<V>::of((a.raw == a.raw) & (b.raw == b.raw));
  if constexpr (Relation == relation::unordered) return within & mask<V>::of((a.raw != a.raw) | (b.raw != b.raw));
}

template <class V>
KILN_DETAIL_INLINE bool has_nan(V v) {
  return bits_where_less<true>(v, v) != (1U << V::lanes) - 1;
}

/// The bits of `yes` where the mask holds, and of `no` elsewhere.
template <class V>
KILN_DETAIL_INLINE V blend(mask<V> where, V yes, V no) {
  if constexpr (V::lanes == 1) {
    return where.raw ? yes : no;
  } else {
    using flags = typename mask<V>::flags;
    const auto other = reinterpret_lanes<typename flags::element>(no).raw;
    const auto change = (reinterpret_lanes<typename flags::element>(yes).raw ^ other) & where.raw;
    return reinterpret_lanes<typename V::element>(flags{other ^ change});
  }
}

/// `x` in the lanes of `where` in which it is not less than `best`, and `best` elsewhere.
template <class V>
KILN_DETAIL_INLINE V raise_where(mask<V> where, V best, V x) {
  return blend(compare<relation::not_less>(where, x, best), x, best);
}

/// `sum + x` where the mask holds, and `sum` elsewhere, whatever `x` holds there.
template <class V>
KILN_DETAIL_INLINE V add_where(mask<V> where, V sum, V x) {
  using flags = typename mask<V>::flags;
  const auto bits = reinterpret_lanes<typename flags::element>(x).raw;
  if constexpr (V::lanes == 1) {
    return sum + reinterpret_lanes<typename V::element>(flags{bits & -typename flags::element{where.raw}});
  } else {
    return sum + reinterpret_lanes<typename V::element>(flags{bits & where.raw});
  }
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
  return mask<V>::of(numbers.raw < static_cast<lane_bits<V>>(bound));
}

/// The lanes whose stored tag is `tag`.
template <class V, class Tag>
requires(!has_mask_registers<V>) KILN_DETAIL_INLINE mask<V> where_tag_is(const Tag* from, index_t tag) {
  const auto wide = convert_lanes<lane_bits<V>>(convert_lanes<std::uint32_t>(load<vec<Tag, V::lanes>>(from)));
  return mask<V>::of(wide.raw == static_cast<lane_bits<V>>(tag));
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
