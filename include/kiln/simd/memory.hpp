// Loads and stores of whole and partial vectors. None needs alignment, and none touches a lane that it leaves out.
// A vector of float may also be loaded from, and stored to, 16-bit floats or an affine_pointer, which converts it in
// registers.
#pragma once

#include <cstdint>
#include <kiln/core/integer.hpp>
#include <kiln/simd/convert.hpp>
#include <kiln/simd/quantized.hpp>
#include <kiln/simd/vec.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class V>
KILN_DETAIL_INLINE V load(const typename V::element* from) {
#if defined(KILN_DETAIL_XSIMD)
  if constexpr (V::native) return wrap<V>(batch<typename V::element>::load_unaligned(from));
#endif
  V result;
  __builtin_memcpy(&result.raw, from, sizeof result.raw);
  return result;
}

template <class T, int N>
KILN_DETAIL_INLINE void store(T* to, vec<T, N> v) {
  if constexpr (vec<T, N>::native) {
    unwrap(v).store_unaligned(to);
  } else {
    __builtin_memcpy(to, &v.raw, sizeof v.raw);
  }
}

#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES >= 32
/// x86 masks its loads and stores by lanes of 4 bytes, so a lane of 8 counts as two.
template <class V>
inline constexpr bool has_masked_access = V::bytes >= 16 && sizeof(typename V::element) >= 4;

/// The mask of lanes `begin` to `end`, and the register type that it goes with.
template <class V>
struct word_mask {
  using words = typename register_type<float, V::bytes / 4>::type;
  static constexpr int per_lane = sizeof(typename V::element) / 4;

#if KILN_DETAIL_VECTOR_BYTES == 64
  KILN_DETAIL_INLINE static auto of(index_t begin, index_t end) {
    const unsigned bits = (1U << (end * per_lane)) - (1U << (begin * per_lane));
    return static_cast<std::conditional_t<V::bytes == 64, __mmask16, __mmask8>>(bits);
  }
#else
  KILN_DETAIL_INLINE static auto of(index_t begin, index_t end) {
    using indices = typename register_type<std::int32_t, V::bytes / 4>::type;
    static constexpr std::int32_t ramp[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    indices word;
    __builtin_memcpy(&word, ramp, sizeof word);
    const indices inside =
        (word >= static_cast<std::int32_t>(begin * per_lane)) & (word < static_cast<std::int32_t>(end * per_lane));
    return reinterpret_cast<typename register_type<long long, V::bytes / 8>::type>(inside);
  }
#endif

  KILN_DETAIL_INLINE static words load(const float* from, index_t begin, index_t end) {
#if KILN_DETAIL_VECTOR_BYTES == 64
    if constexpr (V::bytes == 64) return _mm512_maskz_loadu_ps(of(begin, end), from);
    if constexpr (V::bytes == 32) return _mm256_maskz_loadu_ps(of(begin, end), from);
    if constexpr (V::bytes == 16) return _mm_maskz_loadu_ps(of(begin, end), from);
#else
    if constexpr (V::bytes == 32) return _mm256_maskload_ps(from, of(begin, end));
    if constexpr (V::bytes == 16) return _mm_maskload_ps(from, of(begin, end));
#endif
  }

  KILN_DETAIL_INLINE static void store(float* to, words v, index_t begin, index_t end) {
#if KILN_DETAIL_VECTOR_BYTES == 64
    // GCC would store part of a wider register with a masked vextract, which faults on the lanes that it leaves out.
    if constexpr (V::bytes < 64) asm("" : "+v"(v));
    if constexpr (V::bytes == 64) _mm512_mask_storeu_ps(to, of(begin, end), v);
    if constexpr (V::bytes == 32) _mm256_mask_storeu_ps(to, of(begin, end), v);
    if constexpr (V::bytes == 16) _mm_mask_storeu_ps(to, of(begin, end), v);
#else
    if constexpr (V::bytes == 32) _mm256_maskstore_ps(to, of(begin, end), v);
    if constexpr (V::bytes == 16) _mm_maskstore_ps(to, of(begin, end), v);
#endif
  }
};
#else
template <class V>
inline constexpr bool has_masked_access = false;
template <class V>
struct word_mask;
#endif

#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 64
/// AVX-512 also masks by bytes, which serves the vectors that narrow elements are widened from.
template <class V>
inline constexpr bool has_byte_mask = V::lanes > 1 && V::bytes <= 32 && sizeof(typename V::element) < 4;

template <class V>
struct byte_mask {
  KILN_DETAIL_INLINE static auto of(index_t begin, index_t end) {
    constexpr index_t size = sizeof(typename V::element);
    const std::uint64_t bits = (std::uint64_t{1} << (end * size)) - (std::uint64_t{1} << (begin * size));
    return static_cast<std::conditional_t<V::bytes == 32, __mmask32, __mmask16>>(bits);
  }

  KILN_DETAIL_INLINE static V load(const void* from, index_t begin, index_t end) {
    if constexpr (V::bytes == 32) {
      return from_register<V>(_mm256_maskz_loadu_epi8(of(begin, end), from));
    } else {
      return from_register<V>(_mm_maskz_loadu_epi8(of(begin, end), from));
    }
  }

  KILN_DETAIL_INLINE static void store(void* to, V v, index_t begin, index_t end) {
    if constexpr (V::bytes == 32) {
      _mm256_mask_storeu_epi8(to, of(begin, end), to_register(v));
    } else {
      _mm_mask_storeu_epi8(to, of(begin, end), to_register(v));
    }
  }
};
#else
template <class V>
inline constexpr bool has_byte_mask = false;
template <class V>
struct byte_mask;
#endif

/// `base + offset` for an address that may lie outside the buffer, where pointer arithmetic would be undefined.
template <class T>
KILN_DETAIL_INLINE T* displaced(T* base, index_t offset) {
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset) * sizeof(T);
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// Loads lanes `begin` to `end` from `from[begin]` on, and zeroes the others. 0 <= begin <= end <= lanes.
template <class V>
KILN_DETAIL_INLINE V load_lanes(const typename V::element* from, index_t begin, index_t end) {
  if (__builtin_constant_p(end - begin) && end - begin == V::lanes) return load<V>(from);
  if constexpr (has_masked_access<V>) {
    return {
        reinterpret_cast<typename V::raw_type>(word_mask<V>::load(reinterpret_cast<const float*>(from), begin, end))};
  } else if constexpr (has_byte_mask<V>) {
    return byte_mask<V>::load(from, begin, end);
  } else if constexpr (V::lanes == 1) {
    return begin < end ? V{*from} : V{};
  } else {
    if (end - begin == V::lanes) return load<V>(from);
    V result{};
    for (index_t i = begin; i < end; ++i) result.raw[i] = *displaced(from, i);
    return result;
  }
}

template <int First, class T, int N, int... Lane>
KILN_DETAIL_INLINE vec<T, N / 2> half_of(vec<T, N> v, std::integer_sequence<int, Lane...> /*unused*/) {
  if constexpr (N == 2) {
    return {v.raw[First]};
  } else {
    return {__builtin_shufflevector(v.raw, v.raw, (First + Lane)...)};
  }
}

/// Stores the first `count` lanes, fewer than all, as a half, a quarter and so on.
template <class T, int N>
KILN_DETAIL_INLINE void store_in_halves([[maybe_unused]] T* to, [[maybe_unused]] vec<T, N> v,
                                        [[maybe_unused]] index_t count) {
  if constexpr (N > 1) {
    constexpr std::make_integer_sequence<int, N / 2> lanes;
    vec<T, N / 2> rest = half_of<0>(v, lanes);
    if (count >= N / 2) {
      store(to, rest);
      rest = half_of<N / 2>(v, lanes);
      to += N / 2;
      count -= N / 2;
    }
    store_in_halves(to, rest, count);
  }
}

/// Stores lanes `begin` to `end` to `to[begin]` on. 0 <= begin <= end <= lanes.
template <class T, int N>
KILN_DETAIL_INLINE void store_lanes(T* to, vec<T, N> v, index_t begin, index_t end) {
  using V = vec<T, N>;
  if (__builtin_constant_p(end - begin) && end - begin == N) return store(to, v);
  // Before AVX-512, a masked store is far slower than a branch on AMD's processors.
  if (KILN_DETAIL_VECTOR_BYTES < 64 || !(has_masked_access<V> || has_byte_mask<V>)) {
    if (end - begin == N) return store(to, v);
    if (begin == 0) return store_in_halves(to, v, end);
  }
  if constexpr (has_masked_access<V>) {
    word_mask<V>::store(reinterpret_cast<float*>(to), reinterpret_cast<typename word_mask<V>::words>(v.raw), begin,
                        end);
  } else if constexpr (has_byte_mask<V>) {
    byte_mask<V>::store(to, v, begin, end);
  } else if constexpr (N > 1) {
    for (index_t i = begin; i < end; ++i) *displaced(to, i) = v.raw[i];
  }
}

template <class V, half_element E>
KILN_DETAIL_INLINE V load(const E* from) {
  return from_half_bits<E>(load<vec<std::uint16_t, V::lanes>>(reinterpret_cast<const std::uint16_t*>(from)));
}

template <half_element E, int N>
KILN_DETAIL_INLINE void store(E* to, vec<float, N> v) {
  store(reinterpret_cast<std::uint16_t*>(to), to_half_bits<E>(v));
}

template <class V, half_element E>
KILN_DETAIL_INLINE V load_lanes(const E* from, index_t begin, index_t end) {
  using bits = vec<std::uint16_t, V::lanes>;
  return from_half_bits<E>(load_lanes<bits>(reinterpret_cast<const std::uint16_t*>(from), begin, end));
}

template <half_element E, int N>
KILN_DETAIL_INLINE void store_lanes(E* to, vec<float, N> v, index_t begin, index_t end) {
  store_lanes(reinterpret_cast<std::uint16_t*>(to), to_half_bits<E>(v), begin, end);
}

template <class E>
KILN_DETAIL_INLINE affine_pointer<E> displaced(affine_pointer<E> base, index_t offset) {
  return {displaced(base.data, offset), base.map};
}

template <class V, class E>
KILN_DETAIL_INLINE V load_lanes(affine_pointer<E> from, index_t begin, index_t end) {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(from.data);
  return from_quantized_bits<E>(load_lanes<vec<std::uint8_t, V::lanes>>(bytes, begin, end), from.map);
}

template <class E, int N>
KILN_DETAIL_INLINE void store_lanes(affine_pointer<E> to, vec<float, N> v, index_t begin, index_t end) {
  store_lanes(reinterpret_cast<std::uint8_t*>(to.data), to_quantized_bits<E>(v, to.map), begin, end);
}

template <class V, class E>
KILN_DETAIL_INLINE V load(affine_pointer<E> from) {
  return load_lanes<V>(from, 0, V::lanes);
}

template <class E, int N>
KILN_DETAIL_INLINE void store(affine_pointer<E> to, vec<float, N> v) {
  store_lanes(to, v, 0, N);
}

/// The first `count` lanes. 0 <= count <= lanes.
template <class V, class Pointer>
KILN_DETAIL_INLINE V load_first(Pointer from, index_t count) {
  return load_lanes<V>(from, 0, count);
}

template <class Pointer, class T, int N>
KILN_DETAIL_INLINE void store_first(Pointer to, vec<T, N> v, index_t count) {
  store_lanes(to, v, 0, count);
}

/// Stores the lanes that fall within `row[valid]`, for a vector that belongs at `row[at]`, wherever that is.
template <class Pointer, class T, int N>
KILN_DETAIL_INLINE void store_clipped(Pointer row, index_t at, vec<T, N> v, interval valid) {
  const index_t begin = max(valid.begin - at, 0);
  const index_t end = min(valid.end - at, N);
  if (begin < end) store_lanes(displaced(row, at), v, begin, end);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
