// Nearest and linear resizing, one axis at a time.
//
// Resizing along a row moves lanes, and is the costly part. So each input row is resized once, into a strip on the
// stack, and each output row is then a plain blend of two or four such strips, or a copy of one.
#pragma once

#include <kiln/rearrange/coordinates.hpp>
#include <kiln/rearrange/rows.hpp>
#include <kiln/simd/shuffle.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

template <resize_config Config, class Src, class Dst>
constexpr bool check_resize() {
  constexpr point from = placement_of<Src>.extent;
  constexpr point to = placement_of<Dst>.extent;
  constexpr bool shaped = has_extent<Dst>(Src::axes, {from.n, from.c, to.x}) &&
                          (placement_of<Src>.cells > 0 || placement_of<Dst>.cells == 0);
  constexpr bool scaled = [] {
    bool fits = true;
    for (int i = 0; i < 3 && Config.scales != std::array<double, 3>{}; ++i) {
      const int axis = i < Src::axes ? 3 - Src::axes + i : 0;
      const double miss = Config.scales[i] * placement_of<Src>.extent.x[axis] - placement_of<Dst>.extent.x[axis];
      fits = fits && (i < Src::axes ? Config.scales[i] > 0 && -1.001 < miss && miss < 1.001 : Config.scales[i] == 0);
    }
    return fits;
  }();
  static_assert(shaped, "kiln: resize needs the same N, C and spatial axes on both sides, and a src that is not empty");
  static_assert(!shaped || scaled, "kiln: resize's .scales must be one for each spatial axis, and give dst's sizes");
  return shaped && scaled;
}

template <class Real>
struct blending {
  Real weight;

  template <class X>
  KILN_DETAIL_INLINE X operator()(X a, X b) const {
    return times_plus(a, 1 - weight, b * weight);
  }
};

template <resize_config Config, class Src, class Dst, class In, class Out>
struct resize_kernel {
  using real = real_for<view<Src>, view<Dst>>;
  using lane = std::conditional_t<Config.mode == resize_mode::nearest, lane_for<real, copying, Out, In>, real>;

  static constexpr placement from = placement_of<Src>;
  static constexpr placement to = placement_of<Dst>;

  static constexpr resize_axis axis(int i) {
    const int given = i - (3 - Src::axes);
    return resize_axis_for(Config, from.extent.x[i], to.extent.x[i], given < 0 ? 0 : Config.scales[given]);
  }
  static constexpr resize_axis deep = axis(0);
  static constexpr resize_axis down = axis(1);
  static constexpr resize_axis across = axis(2);

  static constexpr index_t width = to.extent.x[2];
  static constexpr int held_rows = (deep.linear ? 2 : 1) * (down.linear ? 2 : 1);
  static constexpr index_t room = stage_bytes / index_t{sizeof(real)} / max(held_rows, 2);
  static constexpr index_t cell = cell_of(from, to, room / 4);

  /// Up to this factor, interleaving whole vectors beats fetching each lane.
  static constexpr index_t factor =
      across.factor() <= 8 && from.strides.spatial[2] == 1 && cell == 1 ? across.factor() : 0;

  /// The columns whose taps are worth their stack.
  static constexpr index_t most_listed = 1024 / sizeof(real);
  static constexpr index_t columns = piece_of(
      loop<1>{width}, factor > 0 ? stage_bytes / index_t{sizeof(real)} / held_rows : min(room / cell, most_listed),
      cell > 1 ? 1 : 16 * max(factor, 1));
  static constexpr index_t strips = ceil_div(width, columns);

  /// The taps of a strip's columns, in elements of src.
  struct tap_list {
    static constexpr index_t size = factor > 0 ? 1 : columns;
    index_t first[size];
    index_t second[across.linear ? size : 1];
    real weight[across.linear ? size : 1];
  };

  template <index_t Cell>
  KILN_DETAIL_INLINE static void resize_pixel(lane* out, In row, index_t first, [[maybe_unused]] index_t second,
                                              [[maybe_unused]] real weight) {
    constexpr plane_strides source = plane_of(from.strides);
    const auto target = row_with<plane_strides{1, Cell}>(out);
    if constexpr (across.linear) {
      map_pixels<lane, Cell, 1, 1, false>(blending<real>{weight}, 1, target, row_with<source>(row + first),
                                          row_with<source>(row + second));
    } else {
      map_pixels<lane, Cell, 1, 1, false>(copying{}, 1, target, row_with<source>(row + first));
    }
  }

  template <class V, index_t Phase>
  KILN_DETAIL_INLINE static V phase_of(In row) {
    constexpr taps<real> t = across.unbounded<real>(Phase);
    const V first = fetch<V, 1>(as_lanes<lane>(row + t.first));
    if constexpr (t.first == t.second) {
      return first;
    } else {
      return evaluate<V>(blending<real>{t.weight}, first, fetch<V, 1>(as_lanes<lane>(row + t.second)));
    }
  }

  /// For a whole factor, each phase of the outputs is a blend of adjacent inputs with one weight.
  template <index_t... Phase>
  KILN_DETAIL_INLINE static void interleave_row(lane* out, In row, interval x,
                                                std::integer_sequence<index_t, Phase...> /*unused*/) {
    constexpr interval clear{max(-across.unbounded<real>(0).first, 0),
                             across.inputs - max(across.unbounded<real>(factor - 1).second, 0)};
    using V = vector_for<lane, max(clear.size() / 2, 1)>;
    interval whole = intersect(clear, {x.begin / factor, x.end / factor});
    if (whole.size() < V::lanes) whole = {x.begin / factor, x.begin / factor};
    for_each_full_step<V::lanes>(whole.size(), [&](index_t i) KILN_DETAIL_LAMBDA_INLINE {
      const V phases[] = {phase_of<V, Phase>(row + (whole.begin + i))...};
      V mixed[factor];
      interleave<factor>(phases, mixed);
      (store(out + ((whole.begin + i) * factor - x.begin + Phase * V::lanes), mixed[Phase]), ...);
    });
    const auto ends = [&](index_t begin, index_t end) KILN_DETAIL_LAMBDA_INLINE {
      for (index_t i = begin; i < end; ++i) {
        const taps<real> t = across.at<real>(i);
        resize_pixel<1>(out + (i - x.begin), row, t.first, t.second, t.weight);
      }
    };
    ends(x.begin, whole.begin * factor);
    ends(whole.end * factor, x.end);
  }

  template <index_t Cell>
  KILN_DETAIL_NOINLINE static void resize_row(lane* out, In row, index_t strip, [[maybe_unused]] const tap_list& list) {
    const interval x = strips == 1 ? interval{0, width} : interval{strip * columns, min((strip + 1) * columns, width)};
    if constexpr (factor > 0) {
      interleave_row(out, row, x, std::make_integer_sequence<index_t, factor>{});
    } else {
      for (index_t i = 0; i < x.size(); ++i) {
        const index_t j = across.linear ? i : 0;
        resize_pixel<Cell>(out + i * Cell, row, list.first[i], list.second[j], list.weight[j]);
      }
    }
  }

  template <index_t Cell, bool Stream>
  KILN_DETAIL_NOINLINE static void rows(index_t channel, index_t batch, index_t first, index_t last, In src, Out dst) {
    [[maybe_unused]] const rounding_for<Out> rounding;
    constexpr index_t cells = Cell == cell ? to.extent.c / cell : 1;
    const index_t each = batch * cells * to.extent.x[0] * to.extent.x[1];
    alignas(64) lane held[held_rows][round_up(columns * Cell, 16)];
    tap_list list{};
    for (index_t strip = first / each; strip * each < last; ++strip) {
      const index_t pixels = strips == 1 ? width : min(width - strip * columns, columns);
      for (index_t i = 0; i < pixels && factor == 0; ++i) {
        const taps<real> t = across.at<real>(strip * columns + i);
        list.first[i] = t.first * from.strides.spatial[2];
        list.second[across.linear ? i : 0] = t.second * from.strides.spatial[2];
        list.weight[across.linear ? i : 0] = t.weight;
      }

      index_t holds[held_rows];
      for (index_t& offset : holds) offset = -1;
      const auto make_row = [&](index_t n, index_t i, index_t d, index_t h) KILN_DETAIL_LAMBDA_INLINE {
        // Neighbours differ in their last bit, which so picks a place for each.
        const auto resized = [&](index_t source_d, index_t source_h) KILN_DETAIL_LAMBDA_INLINE {
          const index_t place =
              (deep.linear ? source_d & 1 : 0) * (down.linear ? 2 : 1) + (down.linear ? source_h & 1 : 0);
          const index_t offset = offset_of(from.strides, {n, channel + i * Cell, {source_d, source_h, 0}});
          if (holds[place] != offset) resize_row<Cell>(held[place], src + offset, strip, list);
          holds[place] = offset;
          return row_with<plane_strides{1, Cell}>(static_cast<const lane*>(held[place]));
        };
        const auto write = [&](auto f, auto... in) KILN_DETAIL_LAMBDA_INLINE {
          const Out out = dst + offset_of(to.strides, {n, channel + i * Cell, {d, h, strip * columns}});
          map_pixels<lane, Cell, columns, std::gcd(width, columns), Stream>(f, pixels,
                                                                            row_with<plane_of(to.strides)>(out), in...);
        };
        const taps<real> z = deep.at<real>(d);
        const taps<real> y = down.at<real>(h);
        if constexpr (held_rows == 4) {
          const blending<real> in_depth{z.weight};
          const blending<real> in_height{y.weight};
          write([=](auto a, auto b, auto c, auto e)
                    KILN_DETAIL_LAMBDA_INLINE { return in_depth(in_height(a, b), in_height(c, e)); },
                resized(z.first, y.first), resized(z.first, y.second), resized(z.second, y.first),
                resized(z.second, y.second));
        } else if constexpr (held_rows == 2) {
          write(blending<real>{deep.linear ? z.weight : y.weight}, resized(z.first, y.first),
                resized(z.second, y.second));
        } else {
          write(copying{}, resized(z.first, y.first));
        }
      };
      for_each_row<to.extent>(cells, max(first - strip * each, 0), min(last - strip * each, each), make_row);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
