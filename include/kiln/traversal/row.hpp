// The innermost loop of all elementwise work: one row of vectors, with any stride and element type on each side.
#pragma once

#include <cstdint>
#include <kiln/core/affine.hpp>
#include <kiln/core/floating.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/simd/non_temporal.hpp>
#include <kiln/simd/value.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

/// What a thread holds while it writes through `Pointer`: 8-bit values must not depend on the rounding mode.
struct any_rounding {};
template <class Pointer>
using rounding_for = std::conditional_t<std::is_pointer_v<Pointer>, any_rounding, nearest_rounding>;

/// The function of a plain copy. Its vectors may hold the bits of any element.
struct copying {};

template <class Pointer>
inline constexpr index_t element_bytes = sizeof(*address_of(std::declval<Pointer>()));

/// Whether a function and its pointers only move 8-bit or 16-bit elements, which then need no conversion.
template <class F, class Out, class... In>
constexpr bool moves_bits() {
  return std::is_same_v<F, copying> && std::is_pointer_v<Out> && element_bytes<Out> < 4 &&
         (std::is_same_v<In, const value_of<Out>*> && ...);
}

/// What a vector's lanes hold: such bits, or else `Real`.
template <class Real, class F, class Out, class... In>
using lane_for = std::conditional_t<moves_bits<F, Out, In...>(),
                                    std::conditional_t<element_bytes<Out> == 1, std::uint8_t, std::uint16_t>, Real>;

/// The pointer through which vectors of `Lane` reach an operand.
template <class Lane, class Pointer>
KILN_DETAIL_INLINE auto as_lanes(Pointer pointer) {
  if constexpr (std::is_integral_v<Lane>) {
    return reinterpret_cast<std::conditional_t<std::is_const_v<std::remove_pointer_t<Pointer>>, const Lane, Lane>*>(
        pointer);
  } else {
    return pointer;
  }
}

/// The narrowest vector that serves rows of this length.
template <class Lane, index_t Length>
using vector_for = vec<Lane, Length == 1 ? 1 : this_machine.lanes_for(Length, sizeof(Lane))>;

template <class V, class F, class... In>
KILN_DETAIL_INLINE V evaluate([[maybe_unused]] const F& f, In... in) {
  if constexpr (std::is_same_v<F, copying>) {
    return (in, ...);
  } else {
    using X = simd_value<typename V::element, V::lanes>;
    return vec_of(X(f(X(in)...)));
  }
}

/// Whether load() and store() convert between `V` and what the pointer refers to.
template <class V, class Pointer>
inline constexpr bool converts_in_registers =
    std::is_integral_v<typename V::element> || std::is_same_v<typename V::element, compute_t<value_of<Pointer>>>;

template <class Lane, class Pointer>
KILN_DETAIL_INLINE Lane read(Pointer from) {
  Lane value;
  if constexpr (std::is_integral_v<Lane>) {
    __builtin_memcpy(&value, from, sizeof value);
  } else {
    copy_element(from, &value);
  }
  return value;
}

/// `count` elements, `Stride` apart. The other lanes hold zeros or copies.
template <class V, index_t Stride, class Pointer>
KILN_DETAIL_INLINE V fetch(Pointer from, [[maybe_unused]] index_t count = V::lanes) {
  if constexpr (Stride == 0 || V::lanes == 1) {
    return broadcast<V>(read<typename V::element>(from));
  } else if constexpr (Stride == 1 && converts_in_registers<V, Pointer>) {
    return load_first<V>(from, count);
  } else {
    V result{};
    for (index_t i = 0; i < count; ++i) result.raw[i] = read<typename V::element>(from + i * Stride);
    return result;
  }
}

template <index_t Stride, class V, class Pointer>
KILN_DETAIL_INLINE void put(Pointer to, V v, [[maybe_unused]] index_t count = V::lanes) {
  if constexpr (!converts_in_registers<V, Pointer>) {
    typename V::element each[V::lanes];
    store(+each, v);
    for (index_t i = 0; i < count; ++i) copy_element(each + i, to + i * Stride);
  } else if constexpr (V::lanes == 1) {
    store(to, v);
  } else if constexpr (Stride == 1) {
    store_first(to, v, count);
  } else {
    std::remove_pointer_t<decltype(address_of(to))> each[V::lanes];
    store(moved_to(to, +each), v);
    for (index_t i = 0; i < count; ++i) __builtin_memcpy(address_of(to) + i * Stride, each + i, sizeof each[0]);
  }
}

/// An input of one row. One that is constant is read once, since the compiler cannot know that no store changes it.
template <class V, index_t Stride, class Pointer>
struct reader {
  Pointer start;
  V constant;

  KILN_DETAIL_INLINE V operator()([[maybe_unused]] index_t i, [[maybe_unused]] index_t count = V::lanes) const {
    if constexpr (Stride == 0) {
      return constant;
    } else {
      return fetch<V, Stride>(start + i * Stride, count);
    }
  }
};

template <class V, index_t Stride, class Pointer>
KILN_DETAIL_INLINE reader<V, Stride, Pointer> reader_of(Pointer start) {
  return {start, Stride == 0 ? fetch<V, 0>(start) : V{}};
}

/// out[i * Stride] = f(in(i)...) from `begin` to `end`. Their difference is a multiple of `Multiple`, and not 0.
/// `out` may be the very same row as an input.
template <class V, index_t Multiple, index_t Stride, class F, class Pointer, class... Reader>
KILN_DETAIL_INLINE void map_row(const F& f, index_t begin, index_t end, Pointer out, const Reader&... in) {
  constexpr index_t lanes = V::lanes;
  // A last vector that overlaps the one before is quicker than a partial one. It is computed first, for work in place.
  constexpr bool overlaps = Multiple % lanes != 0 && Multiple > lanes;
  [[maybe_unused]] V last{};
  if constexpr (overlaps) last = evaluate<V>(f, in(end - lanes)...);
  const index_t whole = end - (end - begin) % lanes;
  KILN_DETAIL_ROLLED
  for (index_t i = begin; i < whole; i += lanes) put<Stride>(out + i * Stride, evaluate<V>(f, in(i)...));
  if constexpr (overlaps) {
    put<Stride>(out + (end - lanes) * Stride, last);
  } else if constexpr (Multiple % lanes != 0) {
    const index_t rest = (end - begin) % lanes;
    if (rest > 0) put<Stride>(out + whole * Stride, evaluate<V>(f, in(whole, rest)...), rest);
  }
}

/// Whether stream_row() serves rows of this stride and length.
template <class V, class Out>
constexpr bool can_stream(index_t stride, index_t length) {
  return stride == 1 && length * element_bytes<Out> >= 64 && std::is_pointer_v<Out> && converts_in_registers<V, Out> &&
         has_streaming<V, value_of<Out>>;
}

/// As map_row(), but the whole cache lines of `out` bypass the caches.
template <class V, class F, class E, class... Reader>
KILN_DETAIL_INLINE void stream_row(const F& f, index_t count, E* out, const Reader&... in) {
  constexpr index_t line = 64 / sizeof(E);
  const auto to_line = static_cast<index_t>(-reinterpret_cast<std::uintptr_t>(out) % 64 / sizeof(E));
  const index_t begin = min(to_line, count);
  const index_t end = count - (count - begin) % line;
  KILN_DETAIL_ROLLED
  for (index_t i = begin; i < end; i += V::lanes) store_streaming(out + i, evaluate<V>(f, in(i)...));
  if (end - begin == count) return;
  KILN_DETAIL_ROLLED
  for (int side = 0; side < 2; ++side) {
    const interval rest = side == 0 ? interval{0, begin} : interval{end, count};
    if (!rest.empty()) map_row<V, 1, 1>(f, rest.begin, rest.end, out, in...);
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
