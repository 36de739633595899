// Padding the spatial axes, row by row, so that each line of the output is written once.
#pragma once

#include <kiln/core/window.hpp>
#include <kiln/rearrange/rows.hpp>
#include <limits>

namespace kiln {

/// What lies outside a b c d.
enum class pad_mode {
  constant,  ///< v v | a b c d | v v
  reflect,   ///< c b | a b c d | c b
  edge,      ///< a a | a b c d | d d
  circular,  ///< c d | a b c d | a b
};

struct pad_config {
  axes before = {};
  axes after = {};
  pad_mode mode = pad_mode::constant;
  double value = 0;  ///< For 8-bit elements, the stored value.
};

namespace detail::inline KILN_DETAIL_TARGET::traversal {

/// The index that stands in for `i` on an axis of `size`, or -1 for the constant.
KILN_DETAIL_INLINE constexpr index_t padded_index(pad_mode mode, index_t i, index_t size) {
  if (0 <= i && i < size) return i;
  if (mode == pad_mode::constant) return -1;
  if (mode == pad_mode::edge || size <= 1) return i < 0 ? 0 : size - 1;
  const index_t period = mode == pad_mode::circular ? size : 2 * size - 2;
  const index_t phase = i - floor_div(i, period) * period;
  return phase < size ? phase : period - phase;
}

/// A setting for three axes, of which the last `rank` are the tensor's.
constexpr std::array<index_t, 3> for_three_axes(const axes& a, int rank) {
  std::array<index_t, 3> result{};
  for (int i = 0; i < rank; ++i) result[3 - rank + i] = value_or(a, i, 0);
  return result;
}

template <pad_config Config, class Src, class Dst>
constexpr bool check_pad() {
  using element = typename Dst::element;
  constexpr bool listed = fits_rank(Config.before, Src::axes) && fits_rank(Config.after, Src::axes) &&
                          at_least(Config.before, 0) && at_least(Config.after, 0);
  static_assert(listed,
                "kiln: pad's .before and .after are one number, or one for each spatial axis, and not negative");
  if constexpr (listed) {
    constexpr bool sized = [] {
      point wanted = placement_of<Src>.extent;
      for (int i = 0; i < 3; ++i)
        wanted.x[i] += for_three_axes(Config.before, Src::axes)[i] + for_three_axes(Config.after, Src::axes)[i];
      return has_extent<Dst>(Src::axes, wanted);
    }();
    constexpr bool fed =
        Config.mode == pad_mode::constant || placement_of<Src>.cells > 0 || placement_of<Dst>.cells == 0;
    constexpr bool held = !quantized_element<element> ||
                          (Config.value >= lowest_value<element> && Config.value <= lowest_value<element> + 255 &&
                           Config.value == static_cast<int>(Config.value));
    static_assert(sized, "kiln: pad's dst must have the sizes of src, plus .before and .after");
    static_assert(fed, "kiln: only pad_mode::constant can pad an empty tensor");
    static_assert(held, "kiln: pad's .value must be a value of the 8-bit element type");
    return sized && fed && held;
  }
  return false;
}

template <pad_config Config, class Src, class Dst>
struct pad_kernel {
  using in = typename Src::element;
  using out = typename Dst::element;
  using lane = lane_for<real_for<view<Src>, view<Dst>>, copying, out*, const in*>;

  static constexpr placement from = placement_of<Src>;
  static constexpr placement to = placement_of<Dst>;
  static constexpr auto before = for_three_axes(Config.before, Src::axes);
  static constexpr index_t left = before[2];
  static constexpr index_t width = from.extent.x[2];
  static constexpr index_t right = to.extent.x[2] - left - width;
  static constexpr index_t cell = cell_of(from, to, index_max);
  static constexpr index_t strips = 1;
  static constexpr out value = static_cast<out>(Config.value);

  template <index_t Cell, index_t Pixels, bool Stream, plane_strides From, class E>
  KILN_DETAIL_INLINE static void copy([[maybe_unused]] out* row, [[maybe_unused]] index_t x,
                                      [[maybe_unused]] const E* source) {
    if constexpr (Pixels > 0) {
      map_pixels<lane, Cell, Pixels, Pixels, Stream>(
          copying{}, Pixels, row_with<plane_of(to.strides)>(row + x * to.strides.spatial[2]), row_with<From>(source));
    }
  }

  template <index_t Cell, index_t First, index_t Pixels>
  KILN_DETAIL_INLINE static void border(out* row, [[maybe_unused]] const in* source) {
    if constexpr (Config.mode == pad_mode::constant) {
      copy<Cell, Pixels, false, plane_strides{0, 0}>(row, First, &value);
    } else {
      for (index_t x = First; x < First + Pixels; ++x) {
        copy<Cell, 1, false, plane_of(from.strides)>(
            row, x, source + padded_index(Config.mode, x - left, width) * from.strides.spatial[2]);
      }
    }
  }

  template <index_t Cell, bool Stream>
  KILN_DETAIL_NOINLINE static void rows(index_t channel, index_t /*batch*/, index_t first, index_t last, const in* src,
                                        out* dst) {
    for_each_row<to.extent>(Cell == cell ? to.extent.c / cell : 1, first, last,
                            [&](index_t n, index_t i, index_t d, index_t h) KILN_DETAIL_LAMBDA_INLINE {
                              const index_t c = channel + i * Cell;
                              out* const row = dst + offset_of(to.strides, {n, c, {d, h, 0}});
                              const index_t source_d = padded_index(Config.mode, d - before[0], from.extent.x[0]);
                              const index_t source_h = padded_index(Config.mode, h - before[1], from.extent.x[1]);
                              if constexpr (Config.mode == pad_mode::constant) {
                                if (source_d < 0 || source_h < 0 || width == 0)
                                  return copy<Cell, to.extent.x[2], Stream, plane_strides{0, 0}>(row, 0, &value);
                              }
                              const in* const source = src + offset_of(from.strides, {n, c, {source_d, source_h, 0}});
                              border<Cell, 0, left>(row, source);
                              copy<Cell, width, Stream, plane_of(from.strides)>(row, left, source);
                              border<Cell, left + width, right>(row, source);
                            });
  }
};

}  // namespace detail::inline KILN_DETAIL_TARGET::traversal
}  // namespace kiln
