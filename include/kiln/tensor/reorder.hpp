// kiln::reorder: copying between layouts and floating-point types.
#pragma once

#include <kiln/core/status.hpp>
#include <kiln/tensor/copy_box.hpp>
#include <kiln/tensor/validate.hpp>
#include <kiln/tensor/view.hpp>
#include <type_traits>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET {

/// Whether all sizes are equal, counting a dynamic N as equal to any.
template <class A, class B>
constexpr bool dims_agree() {
  if (A::axes != B::axes) return false;
  for (std::size_t i = is_dynamic<A> || is_dynamic<B> ? 1 : 0; i < A::dims.size(); ++i) {
    if (A::dims[i] != B::dims[i]) return false;
  }
  return true;
}

/// One element at a time, for constant expressions.
template <class From, class To, class F, class T>
constexpr void reorder_elements(F from, T to, const point& extent) {
  constexpr strides f = placement_of<From>.strides;
  constexpr strides t = placement_of<To>.strides;
  for (point p{}; p.n < extent.n; ++p.n) {
    for (p.c = 0; p.c < extent.c; ++p.c) {
      for (p.x[0] = 0; p.x[0] < extent.x[0]; ++p.x[0]) {
        for (p.x[1] = 0; p.x[1] < extent.x[1]; ++p.x[1]) {
          for (p.x[2] = 0; p.x[2] < extent.x[2]; ++p.x[2]) {
            copy_element(from + offset_of(f, p), to + offset_of(t, p));
          }
        }
      }
    }
  }
  zero_unused_lanes<t, To::dims[1]>(address_of(to), {}, extent);
}

/// In boxes that fit the cache, since one side may be visited once for each vector of channels.
template <class From, class To, class F, class T>
void reorder_boxes(F from, T to, const point& extent) {
  constexpr index_t channels = To::dims[1];
  constexpr index_t pixels = round_up(ceil_div(32768, channels), 64);
  const index_t rows = max(pixels / extent.x[2], 1);
  const index_t samples = max(pixels / (extent.x[0] * extent.x[1] * extent.x[2]), 1);
  for (point p{}; p.n < extent.n; p.n += samples) {
    for (p.x[0] = 0; p.x[0] < extent.x[0]; ++p.x[0]) {
      for (p.x[1] = 0; p.x[1] < extent.x[1]; p.x[1] += rows) {
        for (p.x[2] = 0; p.x[2] < extent.x[2]; p.x[2] += pixels) {
          const point box{min(samples, extent.n - p.n),
                          channels,
                          {1, min(rows, extent.x[1] - p.x[1]), min(pixels, extent.x[2] - p.x[2])}};
          store_box<placement_of<From>.strides, placement_of<To>.strides, channels, channels>(from, p, to, p, box);
        }
      }
    }
  }
}

template <class E, class... Affine>
KILN_DETAIL_INLINE constexpr auto pointer_to_values(E* data, [[maybe_unused]] Affine... q) {
  if constexpr (sizeof...(q) > 0 && quantized_element<std::remove_const_t<E>>) {
    return affine_pointer<E>{data, q...};
  } else {
    return data;
  }
}

/// With an affine `q`, one side has 8-bit elements that stand for values of the other.
template <class From, class To, class... Affine>
constexpr status reorder_views(const_view<From> from, view<To> to, Affine... q) {
  if (const errc fault = fault_of(from); fault != errc::ok) return {fault, "from"};
  if (const errc fault = fault_of(to); fault != errc::ok) return {fault, "to"};
  if (from.batch() != to.batch()) return {errc::size_mismatch, "to"};
  if (to.size() == 0) return {};

  point extent = placement_of<To>.extent;
  extent.n = to.batch();
  if (std::is_constant_evaluated()) {
    // Addresses have no order here, so only a shared start can be seen.
    constexpr bool same_origin = placement_of<From>.strides.origin == placement_of<To>.strides.origin;
    if (same_origin && static_cast<const void*>(from.data()) == to.data()) return {errc::overlap, "to"};
    reorder_elements<From, To>(pointer_to_values(from.data(), q...), pointer_to_values(to.data(), q...), extent);
  } else {
    if (const status s = validate(input("from", from), output("to", to)); !s.ok()) return s;
    reorder_boxes<From, To>(pointer_to_values(from.data(), q...), pointer_to_values(to.data(), q...), extent);
  }
  return {};
}

}  // namespace detail::inline KILN_DETAIL_TARGET

inline namespace KILN_DETAIL_TARGET {

/// Copies a tensor or view to another of equal dims, across layouts and floating-point types.
/// The gaps of `to` are left alone, and the unused lanes of its last block are zeroed.
template <detail::tensor_like From, detail::tensor_like To>
constexpr status reorder(const From& from, To&& to) {
  using from_spec = detail::spec_of<From>;
  using to_spec = detail::spec_of<To>;
  using from_element = typename from_spec::element;
  using to_element = typename to_spec::element;
  constexpr bool plain = !detail::opaque<from_spec> && !detail::opaque<to_spec>;
  constexpr bool sized = detail::dims_agree<from_spec, to_spec>();
  constexpr bool typed = std::is_same_v<from_element, to_element> ||
                         (detail::floating_element<from_element> && detail::floating_element<to_element>);
  constexpr bool writable = std::is_convertible_v<To, view<to_spec>>;
  static_assert(plain, "kiln: reorder does not take packed weights or workspaces");
  static_assert(!plain || sized, "kiln: reorder needs tensors of equal dims");
  static_assert(!plain || typed, "kiln: reorder converts elements only between floating-point types");
  static_assert(writable, "kiln: reorder's second argument must be writable, and not a temporary tensor");
  if constexpr (plain && sized && typed && writable) {
    return detail::reorder_views<from_spec, to_spec>(from, to);
  } else {
    return {};
  }
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
