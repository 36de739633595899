// Stores that bypass the caches, for outputs too large to stay in them. They spare the read of each line that an
// ordinary store makes first.
#pragma once

#include <cstdint>
#include <kiln/core/element.hpp>
#include <kiln/simd/convert.hpp>
#include <kiln/simd/vec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Whether this machine can stream a vector `V` to elements of type `E`.
template <class V, class E>
inline constexpr bool has_streaming =
#if defined(KILN_DETAIL_X86)
    V::lanes * sizeof(E) >= 16;
#else
    false;
#endif

template <class V, class E>
KILN_DETAIL_INLINE bool is_aligned_for_streaming(const E* to) {
  return reinterpret_cast<std::uintptr_t>(to) % (V::lanes * sizeof(E)) == 0;
}

/// Needs has_streaming and is_aligned_for_streaming(), and finish_streaming() before another thread reads the result.
template <class E, class T, int N>
KILN_DETAIL_INLINE void store_streaming([[maybe_unused]] E* to, [[maybe_unused]] vec<T, N> v) {
#if defined(KILN_DETAIL_X86)
  if constexpr (half_element<E>) {
    store_streaming(reinterpret_cast<std::uint16_t*>(to), to_half_bits<E>(v));
  } else {
    constexpr int bytes = vec<T, N>::bytes;
    if constexpr (bytes == 16) _mm_stream_si128(reinterpret_cast<__m128i*>(to), to_register(v));
#if KILN_DETAIL_VECTOR_BYTES >= 32
    if constexpr (bytes == 32) _mm256_stream_si256(reinterpret_cast<__m256i*>(to), to_register(v));
#endif
#if KILN_DETAIL_VECTOR_BYTES == 64
    if constexpr (bytes == 64) _mm512_stream_si512(reinterpret_cast<__m512i*>(to), to_register(v));
#endif
  }
#endif
}

KILN_DETAIL_INLINE void finish_streaming() {
#if defined(KILN_DETAIL_X86)
  _mm_sfence();
#endif
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
