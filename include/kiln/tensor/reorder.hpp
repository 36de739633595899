// kiln::reorder: copying between layouts and floating-point types.
#pragma once

#include <kiln/core/status.hpp>
#include <kiln/traversal/map.hpp>
#include <type_traits>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET::traversal {

/// One element at a time, for constant expressions.
template <class From, class To>
constexpr status reorder_elements(const From& from, To& to) {
  if (const status s = status_of("from", stored(from)); !s.ok()) return s;
  if (const status s = status_of("to", stored(to)); !s.ok()) return s;
  if (stored(from).batch() != stored(to).batch()) return {errc::size_mismatch, "to"};
  if (stored(to).size() == 0) return {};
  constexpr strides f = placed<From>.strides;
  constexpr strides t = placed<To>.strides;
  // Addresses have no order here, so only a shared start can be seen.
  if (f.origin == t.origin && static_cast<const void*>(stored(from).data()) == stored(to).data())
    return {errc::overlap, "to"};

  constexpr bool alike = std::is_same_v<typename spec_of<From>::element, typename spec_of<To>::element>;
  const auto pointer = [](auto& tensor) {
    if constexpr (alike) {
      return tensor.data();
    } else {
      return values_of(tensor);
    }
  };
  const auto source = pointer(from);
  const auto target = pointer(to);
  const point extent = extent_of(to);
  for (point p{}; p.n < extent.n; ++p.n) {
    for (p.c = 0; p.c < extent.c; ++p.c) {
      for (p.x[0] = 0; p.x[0] < extent.x[0]; ++p.x[0]) {
        for (p.x[1] = 0; p.x[1] < extent.x[1]; ++p.x[1]) {
          for (p.x[2] = 0; p.x[2] < extent.x[2]; ++p.x[2]) {
            copy_element(source + offset_of(f, p), target + offset_of(t, p));
          }
        }
      }
    }
  }
  zero_unused_lanes_of(to);
  return {};
}

inline constexpr const char* reorder_names[] = {"from", "to"};

/// Each side is a view, or a real_view.
template <class From, class To, class Executor>
constexpr status reorder_views(From from, To to, Executor& executor) {
  if (std::is_constant_evaluated()) return reorder_elements(from, to);
  // If one N is fixed, both are, or the call is refused.
  constexpr point extent = placed<std::conditional_t<is_dynamic<spec_of<To>>, From, To>>.extent;
  return copy_along<walk_over(extent, placed<To>, placed<From>)>(reorder_names, executor, from, to);
}

}  // namespace detail::inline KILN_DETAIL_TARGET::traversal

inline namespace KILN_DETAIL_TARGET {

/// Copies a tensor or view to another of equal dims, across layouts and floating-point types.
/// The gaps of `to` are left alone, and the unused lanes of its last block are zeroed.
template <detail::tensor_like From, detail::tensor_like To, executor Executor = serial>
constexpr status reorder(const From& from, To&& to, Executor&& executor = {}) {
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
    return detail::traversal::reorder_views(const_view<from_spec>(from), view<to_spec>(to), executor);
  } else {
    return {};
  }
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
