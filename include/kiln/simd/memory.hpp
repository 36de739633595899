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
requires(!has_batch<V>) KILN_DETAIL_INLINE V load(const typename V::element* from) {
  V result;
  __builtin_memcpy(&result.raw, from, sizeof result.raw);
  return result;
}

template <class T, int N>
KILN_DETAIL_INLINE void store(T* to, vec<T, N> v) {
  __builtin_memcpy(to, &v.raw, sizeof v.raw);
}

/// Whether the instruction set has load_masked() and store_masked() for `V`.
template <class V>
concept has_masked_access = requires(void* to, V v) {
  store_masked(to, v, 0, 0);
};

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
    return load_masked<V>(from, begin, end);
  } else if constexpr (V::lanes == 1) {
    return begin < end ? V{*from} : V{};
  } else {
    if (end - begin == V::lanes) return load<V>(from);
    V result{};
    for (index_t i = begin; i < end; ++i) result.raw[i] = *displaced(from, i);
    return result;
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
  // Without mask registers, a masked store is far slower than a branch on AMD's processors.
  if (!(has_mask_registers<V> && has_masked_access<V>)) {
    if (end - begin == N) return store(to, v);
    if (begin == 0) return store_in_halves(to, v, end);
  }
  if constexpr (has_masked_access<V>) {
    store_masked(to, v, begin, end);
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

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
