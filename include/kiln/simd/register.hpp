// vec<T, Lanes>, the one vector type that kernels see, and mask<V>, a flag for each of its lanes.
#pragma once

#include <cstdint>
#include <kiln/core/config.hpp>
#include <kiln/simd/machine.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class T, int Lanes>
struct register_type {
  typedef T type __attribute__((vector_size(sizeof(T) * Lanes)));  // NOLINT(modernize-use-using): GCC needs a typedef.
};

template <class T>
struct register_type<T, 1> {
  using type = T;
};

/// `vec{}` is zero. `Lanes` is 1 or a power of two.
template <class T, int Lanes = native_lanes<T>>
struct vec {
  using element = T;
  using raw_type = typename register_type<T, Lanes>::type;
  static constexpr int lanes = Lanes;
  static constexpr int bytes = sizeof(T) * Lanes;

  raw_type raw;
};

/// The same bits, as lanes of `To`, which is as wide as `T`.
template <class To, class T, int N>
KILN_DETAIL_INLINE vec<To, N> reinterpret_lanes(vec<T, N> v) {
  return {__builtin_bit_cast(typename vec<To, N>::raw_type, v.raw)};
}

/// The unsigned integer as wide as a lane of `V`.
template <class V>
using lane_bits = std::conditional_t<sizeof(typename V::element) == 8, std::uint64_t, std::uint32_t>;

/// A vector whose lanes all have the bits of the integer `tag`. Tags can be blended, but not computed with.
template <class V>
KILN_DETAIL_INLINE V broadcast_tag(index_t tag) {
  using tags = vec<lane_bits<V>, V::lanes>;
  return reinterpret_lanes<typename V::element>(tags{typename tags::raw_type{} + static_cast<lane_bits<V>>(tag)});
}

/// What an instruction set may say of itself.
template <class V>
inline constexpr bool has_batch = false;
template <class V>
inline constexpr bool has_mask_registers = false;

/// For a vector of float or double. `mask{}` holds nowhere. xsimd's masks serve only full-width vectors of one lane
/// type, and cannot ask for AVX-512's masked instructions.
template <class V>
struct mask {
  static constexpr bool packed = has_mask_registers<V>;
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

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
