// kiln::affine: what the values of 8-bit elements stand for.
#pragma once

#include <kiln/core/config.hpp>
#include <kiln/core/element.hpp>
#include <kiln/core/floating.hpp>
#include <type_traits>

namespace kiln {
namespace detail {

/// A float that an initializer list cannot leave out.
struct required_float {
  KILN_DETAIL_INLINE constexpr required_float(float given) : value(given) {}
  KILN_DETAIL_INLINE constexpr operator float() const { return value; }
  float value;
};

/// An affine as a member of a struct of arguments, which cannot be left out either.
struct required_affine {
  required_float scale;
  int zero_point = 0;
};

}  // namespace detail

/// The 8-bit value q stands for (q - zero_point) * scale.
struct affine {
  float scale = 1;     ///< Positive and finite.
  int zero_point = 0;  ///< A value of the element type.

  KILN_DETAIL_INLINE constexpr operator detail::required_affine() const { return {scale, zero_point}; }
};

namespace detail::inline KILN_DETAIL_TARGET {

template <class E>
inline constexpr int lowest_value = std::is_signed_v<E> ? -128 : 0;

KILN_DETAIL_INLINE constexpr bool is_valid_scale(float scale) { return is_finite(scale) && scale > 0; }

template <class E>
KILN_DETAIL_INLINE constexpr bool is_valid_for(affine q) {
  return is_valid_scale(q.scale) && q.zero_point >= lowest_value<E> && q.zero_point <= lowest_value<E> + 255;
}

/// Rounds to nearest with ties to even, and saturates. NaN becomes the zero point.
template <class E, class Real>
KILN_DETAIL_INLINE constexpr E quantized(Real x, affine q) {
  const auto low = static_cast<Real>(lowest_value<E> - q.zero_point);
  return static_cast<E>(nearest_within(exact_quotient(x, static_cast<Real>(q.scale)), low, low + 255) + q.zero_point);
}

/// Points to 8-bit elements, and reads and writes the values that they stand for.
template <class E>
struct affine_pointer {
  E* data;
  affine map{1, 0};  // Spelled out, so that no unit emits a constructor that other instruction sets would share.

  KILN_DETAIL_INLINE constexpr affine_pointer operator+(index_t offset) const { return {data + offset, map}; }
};

template <class Pointer>
struct pointer_traits {
  using value = std::remove_cv_t<std::remove_pointer_t<Pointer>>;
};
template <class E>
struct pointer_traits<affine_pointer<E>> {
  using value = float;
};

/// The type of the values that a pointer or an affine_pointer reads and writes.
template <class Pointer>
using value_of = typename pointer_traits<Pointer>::value;

template <class T>
KILN_DETAIL_INLINE constexpr T* address_of(T* pointer) {
  return pointer;
}
template <class E>
KILN_DETAIL_INLINE constexpr E* address_of(affine_pointer<E> pointer) {
  return pointer.data;
}

/// A pointer to `place` that converts as `pointer` does.
template <class T>
KILN_DETAIL_INLINE constexpr T* moved_to(T* /*pointer*/, T* place) {
  return place;
}
template <class E>
KILN_DETAIL_INLINE constexpr affine_pointer<E> moved_to(affine_pointer<E> pointer, E* place) {
  return {place, pointer.map};
}

/// Copies one element, converting its type.
template <class F, class T>
KILN_DETAIL_INLINE constexpr void copy_element(const F* from, T* to) {
  *to = static_cast<T>(*from);
}
template <class F, class E>
KILN_DETAIL_INLINE constexpr void copy_element(const F* from, affine_pointer<E> to) {
  *to.data = quantized<E>(static_cast<compute_t<F>>(*from), to.map);
}
template <class E, class T>
KILN_DETAIL_INLINE constexpr void copy_element(affine_pointer<E> from, T* to) {
  using real = compute_t<T>;
  *to = static_cast<T>(static_cast<real>(*from.data - from.map.zero_point) * static_cast<real>(from.map.scale));
}

}  // namespace detail::inline KILN_DETAIL_TARGET
}  // namespace kiln
