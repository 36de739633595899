// kiln::spec: a tensor's element type, layout and sizes, as a type.
#pragma once

#include <array>
#include <concepts>
#include <kiln/core/element.hpp>
#include <kiln/tensor/placement.hpp>

namespace kiln {
namespace detail {

/// A class of its own, because Clang drops every member of one whose assertion fails, and reports each use of them.
template <layout_fault Fault>
struct layout_rules {
  using enum layout_fault;
  static_assert(Fault != too_many_axes, "kiln: a spec has at most 3 spatial axes");
  static_assert(Fault != bad_size,
                "kiln: a spec's N and C must be at least 1 and its spatial sizes at least 0; only N may be dynamic");
  static_assert(Fault != too_large, "kiln: the tensor is too large for kiln::index_t");
  static_assert(Fault != not_a_layout,
                "kiln: a layout must have `static constexpr kiln::strides strides(kiln::shape)`");
  static_assert(Fault != not_constant,
                "kiln: a layout's strides() must be constexpr, and the tensor not too large for kiln::index_t");
  static_assert(Fault != needs_three_axes, "kiln: the layout ndc1hwc0 needs 3 spatial axes");
  static_assert(Fault != negative_stride,
                "kiln: a layout's strides and origin must not be negative, and its block must be at least 1");
  static_assert(Fault != self_overlap,
                "kiln: sorted by stride, each axis of a layout must step past all that the smaller ones reach");
  static_assert(Fault != samples_interleave,
                "kiln: with a dynamic N, a layout's samples must not interleave, nor its strides depend on the batch");
};

/// What kiln::spec and the opaque specs have in common.
template <class Element, class Layout, index_t N, index_t C, index_t... Spatial>
struct basic_spec {
  using element = Element;
  using layout = Layout;

  static constexpr int axes = sizeof...(Spatial);
  static constexpr std::array<index_t, 2 + sizeof...(Spatial)> dims{N, C, Spatial...};

  /// How many elements a buffer holds, gaps included.
  KILN_DETAIL_INLINE static constexpr index_t size() requires(N != dynamic) { return placed.size(N); }
  KILN_DETAIL_INLINE static constexpr index_t size(index_t batch) { return placed.size(batch); }

  /// Where an element lies in the buffer.
  template <std::integral... Index>
  KILN_DETAIL_INLINE static constexpr index_t offset(index_t n, index_t c, Index... x) {
    static_assert(sizeof...(Index) == axes, "kiln: an element is named by n, c and one index for each spatial axis");
    const std::array<index_t, 3 + sizeof...(Index)> all{0, 0, 0, static_cast<index_t>(x)...};
    return offset_of(placed.strides, {n, c, {all[sizeof...(x)], all[sizeof...(x) + 1], all[sizeof...(x) + 2]}});
  }

 private:
  friend struct spec_access;

  static constexpr placement placed = place<Layout, sizeof(Element), N, C, Spatial...>();
  static_assert(sizeof(layout_rules<placed.fault>) > 0);
};

struct spec_access {
  template <class Spec>
  static constexpr placement placed = Spec::placed;
};

/// The strides and extent of a spec, with three spatial axes.
template <class Spec>
inline constexpr placement placement_of = spec_access::placed<Spec>;

template <class Spec>
inline constexpr bool is_dynamic = Spec::dims[0] == dynamic;

struct opaque_tag {};
struct prepared_tag {};

/// The base of packed weights and workspaces: N samples of `Size` elements, to which no plain range converts.
/// An operator derives a nested struct from it, which ties the spec to that operator.
template <class Element, index_t N, index_t Size>
struct opaque_spec : basic_spec<Element, channels_first, N, 1, Size>, opaque_tag {};

template <class Spec>
concept opaque = std::is_base_of_v<opaque_tag, Spec>;

/// Whether it is the opaque spec of an integer-only layer.
template <class Spec>
concept prepared_spec = std::is_base_of_v<prepared_tag, Spec>;

}  // namespace detail

/// Describes a tensor with 0 to 3 spatial axes. Sizes and indices go N, C, spatial..., whatever the layout.
template <class Element, class Layout, index_t N, index_t C, index_t... Spatial>
struct spec : detail::basic_spec<Element, Layout, N, C, Spatial...> {
  static_assert(detail::floating_element<Element> || detail::quantized_element<Element>,
                "kiln: a spec's element must be one of kiln's floating-point types, std::int8_t or std::uint8_t");

  template <class T>
  using with_element = spec<T, Layout, N, C, Spatial...>;
  template <class L>
  using with_layout = spec<Element, L, N, C, Spatial...>;
};

namespace detail {

template <class T>
inline constexpr bool is_spec = false;
template <class Element, class Layout, index_t... Dims>
inline constexpr bool is_spec<spec<Element, Layout, Dims...>> = true;

template <class Element, class Layout, int Axes, point Extent>
constexpr auto make_spec() {
  constexpr index_t n = Extent.n;
  constexpr index_t c = Extent.c;
  if constexpr (Axes == 0) {
    return std::type_identity<spec<Element, Layout, n, c>>{};
  } else if constexpr (Axes == 1) {
    return std::type_identity<spec<Element, Layout, n, c, Extent.x[2]>>{};
  } else if constexpr (Axes == 2) {
    return std::type_identity<spec<Element, Layout, n, c, Extent.x[1], Extent.x[2]>>{};
  } else {
    return std::type_identity<spec<Element, Layout, n, c, Extent.x[0], Extent.x[1], Extent.x[2]>>{};
  }
}

/// The spec whose spatial sizes are the last `Axes` entries of `Extent.x`.
template <class Element, class Layout, int Axes, point Extent>
using spec_with_extent = typename decltype(make_spec<Element, Layout, Axes, Extent>())::type;

}  // namespace detail
}  // namespace kiln
