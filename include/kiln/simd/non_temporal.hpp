// Stores that bypass the caches, for outputs too large to stay in them. They spare the read of each line that an
// ordinary store makes first.
#pragma once

#include <cstdint>
#include <kiln/simd/convert.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Whether this machine can stream a vector `V` to elements of type `E`.
template <class V, class E>
inline constexpr bool has_streaming = requires(E* to, vec<std::uint8_t, V::lanes * sizeof(E)> bytes) {
  stream_bytes(to, bytes);
};

template <class V, class E>
KILN_DETAIL_INLINE bool is_aligned_for_streaming(const E* to) {
  return reinterpret_cast<std::uintptr_t>(to) % (V::lanes * sizeof(E)) == 0;
}

/// Needs has_streaming and is_aligned_for_streaming(), and finish_streaming() before another thread reads the result.
template <class E, class T, int N>
KILN_DETAIL_INLINE void store_streaming([[maybe_unused]] E* to, [[maybe_unused]] vec<T, N> v) {
  if constexpr (half_element<E>) {
    store_streaming(reinterpret_cast<std::uint16_t*>(to), to_half_bits<E>(v));
  } else if constexpr (has_streaming<vec<T, N>, E>) {
    stream_bytes(to, __builtin_bit_cast(vec<std::uint8_t, sizeof v>, v));
  }
}

template <class = void>
KILN_DETAIL_INLINE void finish_streaming() {}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
