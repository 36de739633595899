// Cropping and pixel shuffle, each as a walk for the one traversal.
#pragma once

#include <kiln/traversal/map.hpp>

namespace kiln {

/// How a pixel shuffle numbers the channels of the side that has more.
enum class shuffle_order {
  crd,  ///< The channel, and then the place in the enlarged pixel, as in PyTorch.
  dcr,  ///< The place, and then the channel: ONNX's default, and TensorFlow's.
};

namespace detail::inline KILN_DETAIL_TARGET::traversal {

template <class Src, class Dst, index_t... First>
constexpr bool check_crop() {
  constexpr bool inside = [] {
    if (Src::axes != Dst::axes || sizeof...(First) != Src::dims.size()) return false;
    const index_t first[] = {First..., 0};
    bool fits = true;
    for (std::size_t i = 0; i < sizeof...(First); ++i) {
      const bool fixed = Src::dims[i] != dynamic && Dst::dims[i] != dynamic;
      fits = fits && first[i] >= 0 && first[i] <= (fixed ? Src::dims[i] - Dst::dims[i] : 0);
    }
    return fits;
  }();
  static_assert(inside,
                "kiln: crop takes a first index for each of the dims, and dst's sizes from there must lie inside src");
  return inside;
}

template <class Src, class Dst, index_t... First>
constexpr walk<2> crop_walk() {
  walk<2> w = walk_over(placement_of<Dst>.extent, placement_of<Dst>, placement_of<Src>);
  int axis = 0;
  (w.advance(1, shift_along(placement_of<Src>, point_axis(axis++, Src::axes), First)), ...);
  return w;
}

/// `Deep` has the more channels, and `Wide` the more pixels.
template <index_t Factor, class Deep, class Wide>
constexpr bool check_shuffle() {
  constexpr bool shaped = [] {
    point wide = placement_of<Deep>.extent;
    for (int i = 3 - Deep::axes; i < 3; ++i) {
      if (Factor < 1 || wide.c % Factor != 0) return false;
      wide.c /= Factor;
      wide.x[i] *= Factor;
    }
    return Deep::axes > 0 && has_extent<Wide>(Deep::axes, wide);
  }();
  static_assert(shaped,
                "kiln: a pixel shuffle multiplies each spatial size by its factor, and divides C by it once for each");
  return shaped;
}

template <index_t Factor, shuffle_order Order, class Deep, class Wide, bool ToWide>
constexpr walk<2> shuffle_walk() {
  constexpr placement deep = placement_of<Deep>;
  constexpr placement wide = placement_of<Wide>;
  walk<2> w = ToWide ? walk_from(wide, deep) : walk_from(deep, wide);
  const auto add = [&](index_t count, shift in_deep, shift in_wide) {
    w.add({count, {ToWide ? in_wide : in_deep, ToWide ? in_deep : in_wide}});
  };
  add(ToWide ? wide.extent.n : deep.extent.n, shift_along(deep, 0), shift_along(wide, 0));
  index_t place = Order == shuffle_order::crd ? 1 : wide.extent.c;
  for (int axis = point_axes - 1; axis >= point_axes - Deep::axes; --axis) {
    add(along(deep.extent, axis), shift_along(deep, axis), shift_along(wide, axis, Factor));
    add(Factor, shift_along(deep, 1, place), shift_along(wide, axis));
    place *= Factor;
  }
  add(wide.extent.c, shift_along(deep, 1, Order == shuffle_order::crd ? place : 1), shift_along(wide, 1));
  return w;
}

}  // namespace detail::inline KILN_DETAIL_TARGET::traversal
}  // namespace kiln
