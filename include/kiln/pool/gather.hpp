// The kernel of both backward passes. Each input gathers from the windows that cover it, so it is written once, and
// nothing is zeroed first. A winner is only ever compared, never used as an address, so no workspace can mislead it.
#pragma once

#include <kiln/pool/divisors.hpp>
#include <kiln/pool/reducers.hpp>
#include <kiln/pool/walk.hpp>
#include <kiln/simd/shuffle.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// `winners` is given for a maximum, and has room for whole vectors. `diff_src` overlaps neither of the others.
template <class Layer, class DiffDst, class Winners, class DiffSrc>
struct gather_kernel {
  DiffDst diff_dst;
  Winners winners;
  DiffSrc diff_src;

  KILN_DETAIL_NOINLINE void run(const pool_box& given) const {
    const pool_box box = given;  // Copies, which no store can alias.
    const gather_kernel all = *this;
    for_each_run<Layer>(box, [&](index_t n, index_t c, index_t count) KILN_DETAIL_LAMBDA_INLINE {
      const gather_kernel plane{all.diff_dst.from(n, c), all.winners.from(n, c), all.diff_src.from(n, c)};
      for (index_t d = box.along(0).begin; d < box.along(0).end; ++d) {
        const window_cover deep = Layer::depth.cover(d);
        for (index_t h = box.along(1).begin; h < box.along(1).end; ++h) {
          plane.gather_row({d, h, deep, Layer::height.cover(h)}, count, box.along(2));
        }
      }
    });
  }

 private:
  using V = typename Layer::vector;
  using sum = sum_reducer<V, Layer::depth.overlap() * Layer::height.overlap() * Layer::width.overlap()>;
  static constexpr pool_axis width = Layer::width;
  static constexpr bool across_pixels = Layer::plan.across_pixels;
  static constexpr index_t pixels = Layer::plan.pixels();
  static constexpr index_t phases = Layer::plan.phases(width);

  /// A row of inputs, and the rows of windows that cover it.
  struct input_row {
    index_t d;
    index_t h;
    window_cover deep;
    window_cover high;
  };

  /// A row of windows, and the number of its first tap on the row of inputs.
  struct window_row {
    index_t d;
    index_t h;
    index_t cell;
  };

  /// Inputs q * stride to (q + 1) * stride are covered by windows q + first to q + last.
  static constexpr row_places places = [] {
    const index_t first = -floor_div(width.extent() - 1 - width.before, width.stride);
    const index_t last = ceil_div(width.before, width.stride);
    const interval plain = Layer::averages ? width.windows_within(width.counted) : interval{0, width.output};
    const interval inner{-floor_div(first - plain.begin, pixels), floor_div(plain.end - last, pixels)};
    return row_places(width.input, phases * pixels, phases == width.stride ? inner : interval{0, 0});
  }();

  KILN_DETAIL_INLINE void gather_row(const input_row& row, index_t count, interval inputs) const {
    for_each_place<places, across_pixels>(inputs, [&](index_t x, auto inner) KILN_DETAIL_LAMBDA_INLINE {
      if constexpr (inner.value || across_pixels) {
        for_each_vector<Layer>(count,
                               [&](index_t c) KILN_DETAIL_LAMBDA_INLINE { gather_phases<inner.value>(row, c, x); });
      } else {
        for (index_t pixel = x; pixel < min(x + phases, width.input); ++pixel) {
          const window_cover wide = width.cover(pixel);
          for_each_vector<Layer>(count,
                                 [&](index_t c) KILN_DETAIL_LAMBDA_INLINE { gather_pixel(row, wide, c, pixel); });
        }
      }
    });
  }

  /// A stride's worth of inputs for each lane, from `x` on. Each has a list of taps that is known at compile time.
  template <bool Inner>
  KILN_DETAIL_INLINE void gather_phases(const input_row& row, index_t c, index_t x) const {
    const auto q = static_cast<index_t>(static_cast<std::size_t>(x) / phases);
    sum sums[phases];
    for_each_window_row(row, [&](const window_row& windows) KILN_DETAIL_LAMBDA_INLINE {
      unrolled<phases>([&](auto phase) KILN_DETAIL_LAMBDA_INLINE {
        constexpr window_cover wide = width.endless_cover(phase.value);
        if constexpr (width.kernel <= most_unrolled_taps) {
          unrolled<wide.count>([&](index_t j) KILN_DETAIL_LAMBDA_INLINE {
            add<Inner>(sums[phase.value], windows, c, q + wide.output - j * width.output_step,
                       wide.tap + j * width.tap_step);
          });
          sums[phase.value].settle();
        } else {
          add_all<Inner>(sums[phase.value], windows, c, {q + wide.output, wide.tap, wide.count});
        }
      });
    });

    V totals[phases];
    V woven[phases];
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < phases; ++i) woven[i] = totals[i] = sums[i].total();
    if constexpr (across_pixels) interleave<phases>(totals, woven);
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < phases; ++i) {
      const index_t pixel = x + i * pixels;
      store_in_row<Layer, width.input, Inner>(diff_src.at(c, row.d, row.h, pixel), pixel, woven[i]);
    }
  }

  /// One pixel, in lanes of channels, at an edge or under a long stride.
  KILN_DETAIL_INLINE void gather_pixel(const input_row& row, const window_cover& wide, index_t c, index_t x) const {
    sum one;
    for_each_window_row(
        row, [&](const window_row& windows) KILN_DETAIL_LAMBDA_INLINE { add_all<false>(one, windows, c, wide); });
    store_in_row<Layer, width.input, false>(diff_src.at(c, row.d, row.h, x), x, one.total());
  }

  template <const pool_axis& Axis, class F>
  KILN_DETAIL_INLINE static void for_each_window(const window_cover& cover, const F& f) {
    if constexpr (Axis.overlap() == 1) {
      if (cover.count > 0) f(cover.output, cover.tap);
    } else {
      KILN_DETAIL_ROLLED
      for (index_t j = 0; j < cover.count; ++j) f(cover.output - j * Axis.output_step, cover.tap + j * Axis.tap_step);
    }
  }

  template <class F>
  KILN_DETAIL_INLINE static void for_each_window_row(const input_row& row, const F& f) {
    for_each_window<Layer::depth>(row.deep, [&](index_t d, index_t kd) KILN_DETAIL_LAMBDA_INLINE {
      for_each_window<Layer::height>(row.high, [&](index_t h, index_t kh) KILN_DETAIL_LAMBDA_INLINE {
        f(window_row{d, h, Layer::row_cell(kd, kh)});
      });
    });
  }

  template <bool Inner>
  KILN_DETAIL_INLINE void add_all(sum& to, const window_row& windows, index_t c, const window_cover& wide) const {
    for_each_window<Layer::width>(wide, [&](index_t w, index_t k) KILN_DETAIL_LAMBDA_INLINE {
      add<Inner>(to, windows, c, w, k);
      if (width.overlap() > most_plain_terms && k / width.tap_step % most_plain_terms == 0) to.settle();
    });
    to.settle();
  }

  /// Adds what the vector of windows at `w` sends to its tap `k`.
  template <bool Inner>
  KILN_DETAIL_INLINE void add(sum& to, const window_row& row, index_t c, index_t w, index_t k) const {
    if (across_pixels && !Inner && (w <= -pixels || w >= width.output)) return;
    const V gradient = load_in_row<Layer, width.output, Inner>(diff_dst.at(c, row.d, row.h, w), w);
    if constexpr (Layer::averages) {
      to.value = fma(gradient, window_divisors<Layer, true, Inner>(row.d, row.h, w), to.value);
    } else {
      to.value = add_where(where_tag_is<V>(winners.at(c, row.d, row.h, w), row.cell + k), to.value, gradient);
    }
  }
};

/// Writes the gradient of a box of inputs, which starts at a whole place.
template <class Layer, class... Operands>
KILN_DETAIL_INLINE void gather_gradients(const pool_box& box, Operands... operands) {
  gather_kernel<Layer, Operands...>{operands...}.run(box);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
