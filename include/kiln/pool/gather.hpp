// The usual kernel of the backward passes. Each input gathers from the windows that cover it, so it is written once,
// and nothing is zeroed first. No winner is used as an address unless it lies in the task's box, so no workspace can
// mislead it.
#pragma once

#include <kiln/pool/divisors.hpp>
#include <kiln/pool/layer.hpp>
#include <kiln/pool/reducers.hpp>
#include <kiln/pool/spans.hpp>
#include <kiln/pool/walk.hpp>
#include <kiln/simd/non_temporal.hpp>
#include <kiln/simd/shuffle.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// `winners` is given for a maximum, and has room for whole vectors. `diff_src` overlaps no other operand.
///
/// `columns` is given for a maximum's half across rows, and gets the winners of the half along them. One is enough for
/// each cell, because all windows that choose a row there choose the same input in it.
template <class Layer, box_traits Traits, class DiffDst, class Winners, class DiffSrc, class Columns>
struct gather_kernel {
  DiffDst diff_dst;
  Winners winners;
  DiffSrc diff_src;
  Columns columns;

  KILN_DETAIL_KERNEL void run(const pool_box& given) const {
    // Copies, which no store can alias.
    const pool_box box = pinned<Traits, point{1, 1, {Layer::depth.input, Layer::height.input, width.input}}>(given);
    const gather_kernel all = *this;
    for_each_run<Layer>(box, [&](index_t n, index_t c, index_t count) KILN_DETAIL_LOOP_BODY {
      const gather_kernel plane{all.diff_dst.from(n, c), all.winners.from(n, c), all.diff_src.from(n, c),
                                all.columns.from(n, c)};
      for (index_t d = box.along(0).begin; d < box.along(0).end; ++d) plane.gather_slice(box, count, d);
    });
    if constexpr (Layer::streams) finish_streaming();
  }

 private:
  using V = typename Layer::vector;

  static constexpr pool_axis width = Layer::width;
  static constexpr bool across_pixels = Layer::plan.across_pixels;
  static constexpr index_t pixels = Layer::plan.pixels();
  static constexpr index_t phases = Layer::plan.phases(width);

  static constexpr index_t overlap = Layer::depth.overlap() * Layer::height.overlap() * width.overlap();

  struct sum : sum_reducer<V, overlap> {
    V column{};
  };

  /// The rows of windows that cover a row of inputs. The operands start at the first of them, and at that row.
  struct input_row {
    window_cover deep;
    window_cover high;
    index_t cell;  ///< The number of the first tap that the first of them has on the row.
  };

  /// One of those rows, counted from the first.
  struct window_row {
    index_t d;
    index_t h;
    index_t cell;
    const input_row& over;
  };

  /// The places, of `lanes` strides each, that only windows among `plain` cover.
  static constexpr interval inner_places(const pool_axis& axis, interval plain, index_t lanes) {
    // Inputs q * stride to (q + 1) * stride are covered by windows q + first to q + last.
    const index_t first = -floor_div(axis.extent() - 1 - axis.before, axis.stride);
    const index_t last = ceil_div(axis.before, axis.stride);
    return {-floor_div(first - plain.begin, lanes), floor_div(plain.end - last, lanes)};
  }

  static constexpr interval plain = Layer::averages ? width.windows_within(width.counted) : interval{0, width.output};
  static constexpr row_places places{width.input, phases* pixels,
                                     phases == width.stride ? inner_places(width, plain, pixels) : interval{0, 0}};

  KILN_DETAIL_LOOP void gather_slice(const pool_box& box, index_t count, index_t d) const {
    const window_cover deep = Layer::depth.cover(d);
    const auto visit = [&](index_t h, const window_cover& high) KILN_DETAIL_LOOP_BODY {
      const gather_kernel row{diff_dst.from_row(deep.output, high.output), winners.from_row(deep.output, high.output),
                              diff_src.from_row(d, h), columns.from_row(d, h)};
      const input_row over{deep, high, Layer::row_cell(deep.tap, high.tap)};
      if constexpr (Layer::plan.span_lanes > 0) {
        row.gather_spans(over, box.along(2));
      } else {
        row.gather_row(over, count, box.along(2));
      }
    };

    // On a row of a few vectors, finding its windows costs as much as reading them. Away from the ends, a stride's
    // worth of rows has them as constants.
    constexpr index_t stride = Layer::height.stride;
    constexpr interval inner = inner_places(Layer::height, {0, Layer::height.output}, 1);
    const interval rows = box.along(1);
    for (index_t h = rows.begin; h < rows.end; ++h) {
      if constexpr (across_pixels && places.count <= 4 && Layer::height.kernel > 1 && stride <= 2 && !inner.empty()) {
        if (h % stride == 0 && h >= inner.begin * stride) {
          const index_t end = min(rows.end / stride, inner.end);
          for (index_t q = h / stride; q < end; ++q, h += stride) {
            unrolled<stride>([&](auto phase) KILN_DETAIL_LOOP_BODY {
              constexpr window_cover high = Layer::height.endless_cover(phase.value);
              visit(h + phase.value, {q + high.output, high.tap, high.count});
            });
          }
          if (h == rows.end) break;
        }
      }
      visit(h, Layer::height.cover(h));
    }
  }

  KILN_DETAIL_LOOP void gather_row(const input_row& row, index_t count, interval inputs) const {
    for_each_place<places, across_pixels>(inputs, [&](index_t x, auto inner) KILN_DETAIL_LOOP_BODY {
      if constexpr (inner.value || across_pixels) {
        for_each_vector<Layer>(count, [&](index_t c) KILN_DETAIL_LOOP_BODY { gather_phases<inner.value>(row, c, x); });
      } else {
        for (index_t pixel = x; pixel < min(x + phases, width.input); ++pixel) {
          const window_cover wide = width.cover(pixel);
          for_each_vector<Layer>(
              count, [&](index_t c) KILN_DETAIL_LOOP_BODY { write<false>(c, pixel, gather_pixel(row, wide, c)); });
        }
      }
    });
  }

  /// Under long windows, an average's gradient changes only where a window starts or ends, and a maximum's is 0 but at
  /// a few winners.
  KILN_DETAIL_LOOP void gather_spans(const input_row& row, interval inputs) const {
    using W = vec<typename Layer::real, Layer::plan.span_lanes>;
    if constexpr (Layer::averages) {
      for (index_t x = inputs.begin; x < inputs.end;) {
        const window_cover wide = width.cover(x);
        const index_t next = (x + width.before) / width.stride + 1;
        index_t end = next < width.output ? min(width.start(next), inputs.end) : inputs.end;
        if (wide.count > 0) end = min(end, width.start(wide.output - wide.count + 1) + width.kernel);
        fill_span<W>(diff_src.at(0, 0, 0, x), end - x, gather_pixel(row, wide, 0).raw);
        x = end;
      }
    } else {
      fill_span<W>(diff_src.at(0, 0, 0, inputs.begin), inputs.size(), 0);
      const interval outputs = width.outputs_of(inputs);
      for_each_window_row(row, [&](const window_row& windows) KILN_DETAIL_LOOP_BODY {
        for (index_t w = outputs.begin; w < outputs.end; ++w) {
          const auto k = static_cast<std::size_t>(*winners.at(0, windows.d, windows.h, w)) -
                         static_cast<std::size_t>(windows.cell);
          if (k >= static_cast<std::size_t>(width.kernel)) continue;
          const index_t x = width.start(w) + static_cast<index_t>(k);
          if (inputs.holds(x)) write<false>(0, x, gather_pixel(row, width.cover(x), 0));
        }
      });
    }
  }

  /// A stride's worth of inputs for each lane, from `x` on. Each has a list of taps that is known at compile time.
  template <bool Inner>
  KILN_DETAIL_LOOP void gather_phases(const input_row& row, index_t c, index_t x) const {
    const auto q = static_cast<index_t>(static_cast<std::size_t>(x) / phases);
    sum sums[phases];
    for_each_window_row(row, [&](const window_row& windows) KILN_DETAIL_LOOP_BODY {
      unrolled<phases>([&](auto phase) KILN_DETAIL_LOOP_BODY {
        constexpr window_cover wide = width.endless_cover(phase.value);
        if constexpr (width.kernel <= most_unrolled_taps) {
          unrolled<wide.count>([&](index_t j) KILN_DETAIL_LOOP_BODY {
            add<Inner>(sums[phase.value], windows, c, q + wide.output - j * width.output_step,
                       wide.tap + j * width.tap_step);
          });
          sums[phase.value].settle();
        } else {
          add_all<Inner>(sums[phase.value], windows, c, {q + wide.output, wide.tap, wide.count});
        }
      });
    });

    if constexpr (Columns::given) store_tags(columns.at(c, 0, 0, x), sums[0].column);
    V totals[phases];
    V woven[phases];
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < phases; ++i) woven[i] = totals[i] = sums[i].total();
    if constexpr (across_pixels) interleave<phases>(totals, woven);
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < phases; ++i) {
      const index_t pixel = x + i * pixels;
      write<Inner>(c, pixel, woven[i]);
    }
  }

  /// One pixel, in lanes of channels, at an edge or under a long stride.
  [[nodiscard]] KILN_DETAIL_LOOP V gather_pixel(const input_row& row, const window_cover& wide, index_t c) const {
    sum one;
    for_each_window_row(
        row, [&](const window_row& windows) KILN_DETAIL_LOOP_BODY { add_all<false>(one, windows, c, wide); });
    return one.total();
  }

  template <bool Inner>
  KILN_DETAIL_LOOP void write(index_t c, index_t x, V gradient) const {
    auto* const to = diff_src.at(c, 0, 0, x);
    if constexpr (Layer::streams) {
      if ((Inner || x < width.input) && is_aligned_for_streaming<V>(to)) return store_streaming(to, gradient);
    }
    store_in_row<Layer, width.input, Inner>(to, x, gradient);
  }

  template <const pool_axis& Axis, class F>
  KILN_DETAIL_LOOP static void for_each_window(const window_cover& cover, const F& f) {
    const auto visit = [&](index_t j) KILN_DETAIL_LOOP_BODY {
      f(cover.output - j * Axis.output_step, cover.tap + j * Axis.tap_step);
    };
    if constexpr (Axis.overlap() == 1 || overlap <= most_unrolled_cells) {
      unrolled<Axis.overlap()>([&](index_t j) KILN_DETAIL_LOOP_BODY {
        if (j < cover.count) visit(j);
      });
    } else {
      KILN_DETAIL_ROLLED
      for (index_t j = 0; j < cover.count; ++j) visit(j);
    }
  }

  template <class F>
  KILN_DETAIL_LOOP static void for_each_window_row(const input_row& row, const F& f) {
    for_each_window<Layer::depth>({0, 0, row.deep.count}, [&](index_t d, index_t kd) KILN_DETAIL_LOOP_BODY {
      for_each_window<Layer::height>({0, 0, row.high.count}, [&](index_t h, index_t kh) KILN_DETAIL_LOOP_BODY {
        f(window_row{d, h, row.cell + Layer::row_cell(kd, kh), row});
      });
    });
  }

  template <bool Inner>
  KILN_DETAIL_LOOP void add_all(sum& to, const window_row& windows, index_t c, const window_cover& wide) const {
    for_each_window<Layer::width>(wide, [&](index_t w, index_t k) KILN_DETAIL_LOOP_BODY {
      add<Inner>(to, windows, c, w, k);
      if (width.overlap() > most_plain_terms && k / width.tap_step % most_plain_terms == 0) to.settle();
    });
    to.settle();
  }

  /// Adds what the vector of windows at `w` sends to its tap `k`.
  template <bool Inner>
  KILN_DETAIL_LOOP void add(sum& to, const window_row& row, index_t c, index_t w, index_t k) const {
    if (across_pixels && !Inner && (w <= -pixels || w >= width.output)) return;
    const V gradient = load_in_row<Layer, width.output, Inner>(diff_dst.at(c, row.d, row.h, w), w);
    if constexpr (Layer::averages) {
      to.value = fma(gradient,
                     window_divisors<Layer, true, Inner>(row.over.deep.output + row.d, row.over.high.output + row.h, w),
                     to.value);
    } else if constexpr (Columns::given) {
      const V column = load_tags<V>(winners.at(c, row.d, row.h, w), -row.cell);
      const mask<V> in_row = where_tag_below(column, Layer::whole::width.kernel);
      to.value = add_where(in_row, to.value, gradient);
      to.column = blend(in_row, column, to.column);
    } else {
      to.value = add_where(where_tag_is<V>(winners.at(c, row.d, row.h, w), row.cell + k), to.value, gradient);
    }
  }
};

/// Writes the gradient of a box of inputs, which starts at a whole place.
template <class Layer, box_traits Traits, class... Operands>
KILN_DETAIL_LOOP void gather_gradients(const pool_box& box, Operands... operands) {
  gather_kernel<Layer, Traits, Operands...>{operands...}.run(box);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
