// What the integer operators share: their checks, and the loops over a tensor.
#pragma once

#include <cstdint>
#include <kiln/core/fixed_point.hpp>
#include <kiln/tensor.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class... Tensors>
constexpr bool hold_int8() {
  constexpr bool all = (std::is_same_v<typename spec_of<Tensors>::element, std::int8_t> && ...);
  static_assert(all, "kiln: the operators of kiln::integer take tensors of std::int8_t");
  return all;
}

template <affine... Maps>
constexpr bool are_int8_maps() {
  constexpr bool all = (is_valid_for<std::int8_t>(Maps) && ...);
  static_assert(all, "kiln: a scale must be positive and finite, and a zero point from -128 to 127");
  return all;
}

template <class Tensor>
inline constexpr point extent_of_tensor = placement_of<spec_of<Tensor>>.extent;
template <class Tensor>
inline constexpr strides strides_of_tensor = placement_of<spec_of<Tensor>>.strides;

/// Whether each size of `part` is 1 or that of `whole`. A part without spatial axes suits any.
template <class Part, class Whole>
constexpr bool spreads_over() {
  constexpr point a = extent_of_tensor<Part>;
  constexpr point b = extent_of_tensor<Whole>;
  const auto agree = [](index_t part, index_t whole) { return part == 1 || part == whole; };
  return (spec_of<Part>::axes == 0 || spec_of<Part>::axes == spec_of<Whole>::axes) && agree(a.n, b.n) &&
         agree(a.c, b.c) && agree(a.x[0], b.x[0]) && agree(a.x[1], b.x[1]) && agree(a.x[2], b.x[2]);
}

/// The strides with which a tensor repeats along its axes of size 1.
template <class Tensor>
inline constexpr strides repeating_strides = [] {
  strides s = strides_of_tensor<Tensor>;
  constexpr point e = extent_of_tensor<Tensor>;
  if (e.n == 1) s.sample = 0;
  if (e.c == 1) s.channel = 0, s.block = 1;
  for (int i = 0; i < 3; ++i) s.spatial[i] *= e.x[i] == 1 ? 0 : 1;
  return s;
}();

/// Whether the tensors are of one spec, whose buffer holds nothing but elements.
template <class First, class... Rest>
inline constexpr bool are_one_run =
    (std::is_same_v<spec_of<First>, spec_of<Rest>> && ...) && has_no_gaps<spec_of<First>>() &&
    extent_of_tensor<First>.c % strides_of_tensor<First>.block == 0;

/// Calls `f(point)` for each cell of an extent, with channels changing fastest.
template <class F>
KILN_DETAIL_INLINE void for_each_cell(const point& extent, F f) {
  for (index_t n = 0; n < extent.n; ++n) {
    for (index_t d = 0; d < extent.x[0]; ++d) {
      for (index_t h = 0; h < extent.x[1]; ++h) {
        for (index_t w = 0; w < extent.x[2]; ++w) {
          for (index_t c = 0; c < extent.c; ++c) f(point{n, c, {d, h, w}});
        }
      }
    }
  }
}

/// Checks the arguments, and then calls `write(extent of dst)`. It also zeroes the unused lanes of a last block.
template <class Dst, class F, class... Arguments>
KILN_DETAIL_INLINE status write_checked(Dst& dst, F write, const Arguments&... arguments) {
  static_assert(std::is_convertible_v<decltype(dst.data()), typename spec_of<Dst>::element*>,
                "kiln: dst must be writable");
  if (const status s = validate(arguments...); !s.ok()) return s;
  point extent = extent_of_tensor<Dst>;
  if constexpr (is_dynamic<spec_of<Dst>>) extent.n = dst.batch();
  write(extent);
  zero_unused_lanes<strides_of_tensor<Dst>, extent_of_tensor<Dst>.c>(dst.data(), {}, extent);
  return {};
}

/// An input that may be the very same tensor as the output, which is the first argument of validate().
template <class Dst, class Src>
KILN_DETAIL_INLINE auto input_or_same(const char* name, const Src& src) {
  return describe<argument<false, std::is_same_v<spec_of<Src>, spec_of<Dst>> ? 0 : -1>>(name, src);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
