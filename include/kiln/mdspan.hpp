// Views from and to std::mdspan. It is empty where the standard library has none. See docs/buffers.md.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/tensor.hpp>
#include <version>

#if defined(__cpp_lib_mdspan)
#include <array>
#include <mdspan>
#include <utility>

namespace kiln {
namespace detail {

/// The strides of a spec, in the order of its dims.
template <class Spec>
constexpr auto strides_by_dim() {
  static_assert(!opaque<Spec> && placement_of<Spec>.strides.block == 1,
                "kiln: an mdspan cannot hold blocks of channels, packed weights or workspaces");
  const strides& s = placement_of<Spec>.strides;
  auto result = Spec::dims;
  for (int i = 0; i < 2 + Spec::axes; ++i) {
    // An axis of size 1 may have a stride of 0, which std::layout_stride does not allow.
    result[i] = max(i == 0 ? s.sample : i == 1 ? s.channel : s.spatial[i + 1 - Spec::axes], 1);
  }
  return result;
}

template <class Spec, std::size_t... I>
auto extents_for(std::index_sequence<I...>)
    -> std::extents<index_t,
                    (Spec::dims[I] == dynamic ? std::dynamic_extent : static_cast<std::size_t>(Spec::dims[I]))...>;

}  // namespace detail

/// An mdspan over a tensor or view, indexed n, c, spatial... whatever the layout.
template <detail::tensor_like T>
requires(std::is_lvalue_reference_v<T> ||
         !std::is_base_of_v<detail::element_access<T, detail::spec_of<T>>, T>) KILN_DETAIL_INLINE
    constexpr auto to_mdspan(T&& t) {
  using spec = detail::spec_of<T>;
  using extents = decltype(detail::extents_for<spec>(std::make_index_sequence<spec::dims.size()>{}));
  auto dims = spec::dims;
  dims[0] = t.batch();
  const std::layout_stride::mapping mapping(extents(dims), detail::strides_by_dim<spec>());
  return std::mdspan(t.data() + (t.size() > 0 ? detail::placement_of<spec>.strides.origin : 0), mapping);
}

/// A view of an mdspan that is indexed n, c, spatial..., or a const_view if its elements are const.
/// If its sizes or strides are not those of `Spec`, every operator refuses the view.
template <class Spec, class T, class Extents, class Layout>
KILN_DETAIL_INLINE constexpr auto from_mdspan(std::mdspan<T, Extents, Layout> m) {
  static_assert(
      std::is_same_v<std::remove_const_t<T>, typename Spec::element> && Extents::rank() == Spec::dims.size() &&
          decltype(m)::is_always_strided(),
      "kiln: from_mdspan needs a strided mdspan with the spec's element type, and an extent for each of its dims");
  static_assert(detail::placement_of<Spec>.strides.origin == 0,
                "kiln: an mdspan starts at its first element, so the spec's layout needs an origin of 0");
  constexpr auto strides = detail::strides_by_dim<Spec>();
  bool agrees = true;
  for (std::size_t i = 0; i < Extents::rank(); ++i) {
    agrees = agrees && (Spec::dims[i] == dynamic || std::cmp_equal(m.extent(i), Spec::dims[i])) &&
             (m.empty() || m.extent(i) == 1 || std::cmp_equal(m.stride(i), strides[i]));
  }
  using result = std::conditional_t<std::is_const_v<T>, const_view<Spec>, view<Spec>>;
  return detail::view_if<result>(agrees, m.data_handle(), static_cast<index_t>(m.extent(0)));
}

}  // namespace kiln
#endif

#include <kiln/core/pop_macros.hpp>
