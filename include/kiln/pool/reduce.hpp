// The kernel that reduces windows: both forward passes, grad_grad, and the search for winners.
#pragma once

#include <kiln/pool/divisors.hpp>
#include <kiln/pool/layer.hpp>
#include <kiln/pool/reducers.hpp>
#include <kiln/pool/walk.hpp>
#include <kiln/simd/shuffle.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Every `Step`th element of `Step` vectors, from `First` on: one result of deinterleave().
template <int Step, int First, class V>
KILN_DETAIL_INLINE V every_nth(const V* in) {
  if constexpr (Step % 2 == 1) {
    return gather<strided_pattern<Step, First>, Step>(in);
  } else {
    V half[Step / 2];
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < Step / 2; ++i) half[i] = shuffle<strided_pattern<2, First % 2>>(in[2 * i], in[2 * i + 1]);
    return every_nth<Step / 2, First / 2>(half);
  }
}

/// Reduces the windows of `src` to `out`. Any other operand may be no_operand, and none that is written overlaps
/// another.
///
/// `picked` gets the element of `carried` at each winner or, if it holds tags, the winner's position plus any tag
/// carried. With `wanted`, the winner is the tap that equals it.
template <class Layer, box_traits Traits, class Src, class Carried, class Wanted, class Out, class Picked>
struct window_kernel {
  Src src;
  Carried carried;
  Wanted wanted;
  Out out;
  Picked picked;

  KILN_DETAIL_KERNEL void run(const pool_box& given) const {
    // Copies, which no store can alias.
    const pool_box box = pinned<Traits, point{1, 1, {Layer::depth.output, Layer::height.output, width.output}}>(given);
    const window_kernel all = *this;
    for_each_run<Layer>(box, [&](index_t n, index_t c, index_t count) KILN_DETAIL_LOOP_BODY {
      const window_kernel plane{all.src.from(n, c), all.carried.from(n, c), all.wanted.from(n, c), all.out.from(n, c),
                                all.picked.from(n, c)};
      for (index_t d = box.along(0).begin; d < box.along(0).end; ++d) {
        for (index_t h = box.along(1).begin; h < box.along(1).end; ++h) {
          const index_t first_d = Layer::depth.start(d);
          const index_t first_h = Layer::height.start(h);
          const window_kernel row{plane.src.from_row(first_d, first_h), plane.carried.from_row(first_d, first_h),
                                  plane.wanted.from_row(d, h), plane.out.from_row(d, h), plane.picked.from_row(d, h)};
          row.reduce_row(count, d, h, box.along(2));
        }
      }
    });
  }

 private:
  using V = typename Layer::vector;
  static constexpr pool_axis width = Layer::width;
  static constexpr bool across_pixels = Layer::plan.across_pixels;
  static constexpr index_t pixels = Layer::plan.pixels();
  static constexpr bool unrolls = width.kernel <= most_unrolled_taps;

  /// Lanes of pixels load this many vectors for a tap, and pick from them.
  static constexpr index_t loads = across_pixels ? width.stride : 1;

  /// A prefetch goes to the same place in a later row of windows, which is sure to be wanted, at least 2 KiB on.
  static constexpr index_t ahead =
      round_up(2048 / sizeof(typename Layer::element),
               Layer::height.input == 1 ? 1 : Layer::height.stride * Layer::src_strides.spatial[1]);

  static constexpr int nearness = ahead * sizeof(typename Layer::element) <= 4096 ? 3 : 2;  // To L1, or to L2.

  static constexpr row_places places = [] {
    const index_t last_load = unrolls ? (width.extent() - 1) / loads * loads : width.extent() - 1;
    const index_t room = width.input + width.before - last_load - loads * pixels;
    const index_t step = width.stride * pixels;
    return row_places(width.output, pixels, {ceil_div(width.before, step), floor_div(room, step) + 1});
  }();

  /// From here on, the operands start at this row of outputs, and at the first row of its windows.
  KILN_DETAIL_LOOP void reduce_row(index_t count, index_t d, index_t h, interval row) const {
    for_each_place<places, across_pixels>(row, [&](index_t w, auto inner) KILN_DETAIL_LOOP_BODY {
      for_each_vector<Layer>(count, [&](index_t c) KILN_DETAIL_LOOP_BODY { reduce<inner.value>(c, d, h, w); });
    });
  }

  template <bool Inner>
  KILN_DETAIL_LOOP void reduce(index_t c, index_t d, index_t h, index_t w) const {
    auto reducer = make_reducer<Inner>(c, w);
    take_window<Inner, unrolls && (Inner || across_pixels)>(reducer, c, d, h, w);
    if constexpr (Wanted::given) {
      if (has_nan(reducer.value)) [[unlikely]] {
        // Nothing equals a NaN, but a maximum finds the last one.
        max_reducer<V> search;
        take_window<false, false>(search, c, d, h, w);
        const mask<V> found = compare<relation::unordered>(mask<V>::all(), search.value, search.value);
        reducer.payload =
            blend(compare<relation::unordered>(found, reducer.value, reducer.value), search.payload, reducer.payload);
      }
    }

    if constexpr (Picked::holds_tags) {
      store_tags(picked.at(c, 0, 0, w), reducer.payload);
    } else if constexpr (Picked::given) {
      store_in_row<Layer, width.output, Inner>(picked.at(c, 0, 0, w), w, reducer.payload);
    }
    if constexpr (Out::given) {
      V result = reducer.value;
      if constexpr (Layer::averages) result = reducer.total();
      if constexpr (Layer::averages && Layer::half != pool_half::along_rows) {
        constexpr bool whole = Inner && Layer::half == pool_half::both;
        result.raw /= window_divisors<typename Layer::whole, false, whole>(d, h, w).raw;
      }
      store_in_row<Layer, width.output, Inner>(out.at(c, 0, 0, w), w, result);
    }
  }

  template <bool Inner>
  [[nodiscard]] KILN_DETAIL_INLINE auto make_reducer(index_t c, index_t w) const {
    if constexpr (Layer::averages) {
      return sum_reducer<V, Layer::cells>{};
    } else if constexpr (Wanted::given) {
      return match_reducer<V>{load_in_row<Layer, width.output, Inner>(wanted.at(c, 0, 0, w), w)};
    } else {
      return max_reducer<V>{};
    }
  }

  template <bool Inner, bool Unroll, class Reducer>
  KILN_DETAIL_LOOP void take_window(Reducer& reducer, index_t c, index_t d, index_t h, index_t w) const {
    constexpr bool small = Unroll && Layer::cells <= most_unrolled_cells;
    for_each_tap<Layer::depth, small>(d, [&](index_t kd, index_t deep) KILN_DETAIL_LOOP_BODY {
      for_each_tap<Layer::height, small>(h, [&](index_t kh, index_t high) KILN_DETAIL_LOOP_BODY {
        take_row<Inner, Unroll>(reducer, {0, c, {deep, high, width.start(w)}}, w, Layer::row_cell(kd, kh));
        reducer.settle();
      });
    });
  }

  /// Calls `f(tap, distance from tap 0)` for the taps of window `o` that lie on inputs, from last to first.
  template <const pool_axis& Axis, bool Unroll, class F>
  KILN_DETAIL_LOOP static void for_each_tap(index_t o, const F& f) {
    const auto visit = [&](index_t k) KILN_DETAIL_LOOP_BODY { f(k, k * Axis.dilation); };
    const interval taps = Axis.taps(o);
    if constexpr (Axis.kernel == 1 || Unroll) {
      unrolled<Axis.kernel>([&](index_t i) KILN_DETAIL_LOOP_BODY {
        if (taps.holds(Axis.kernel - 1 - i)) visit(Axis.kernel - 1 - i);
      });
    } else {
      index_t k = taps.end;
      KILN_DETAIL_ROLLED
      do {
        visit(--k);
      } while (k > taps.begin);
    }
  }

  /// Takes the taps along one row of the window at `w`, whose tap 0 lies at `first` and has the number `cell`.
  template <bool Inner, bool Unroll, class Reducer>
  KILN_DETAIL_LOOP void take_row(Reducer& reducer, const point& first, index_t w, index_t cell) const {
    if constexpr (Unroll) {
      unrolled<width.kernel>([&](auto i) KILN_DETAIL_LOOP_BODY {
        // Taps within one stride pick from the same loads, which the compiler then shares.
        constexpr index_t k = width.kernel - 1 - i.value;
        constexpr index_t phase = k * width.dilation % loads;
        take<Inner, phase, (across_pixels ? k == 0 : k < width.stride)>(
            reducer, first, first.x[2] + k * width.dilation - phase, w, cell + k);
      });
    } else {
      const interval taps = Inner || across_pixels ? interval{0, width.kernel} : width.taps(w);
      KILN_DETAIL_ROLLED
      for (index_t k = taps.end - 1; k >= taps.begin; --k) {
        take<Inner, 0, false>(reducer, first, first.x[2] + k * width.dilation, w, cell + k);
        if (width.kernel > most_plain_terms && k % most_plain_terms == 0) reducer.settle();
      }
    }
  }

  /// Takes the tap that lies at pixel `x + Phase` of the row, for the first lane. The taps that `Lead` touch each cache
  /// line of a row once.
  template <bool Inner, index_t Phase, bool Lead, class Reducer>
  KILN_DETAIL_LOOP void take(Reducer& reducer, const point& row, index_t x, index_t w, index_t cell) const {
    mask<V> valid = mask<V>::all();
    if constexpr (across_pixels && !Inner && width.overhangs({0, width.input})) {
      const index_t end = min(ceil_div(max(width.input - x - Phase, 0), width.stride), pixels);
      const index_t begin = min(ceil_div(max(-x - Phase, 0), width.stride), end);
      valid = mask<V>::between(begin, w + end >= width.output ? pixels : end);
    }
    V payload{};
    if constexpr (Carried::holds_tags) {
      payload = load_tags<V>(carried.at(row.c, row.x[0], row.x[1], x), cell);
    } else if constexpr (Carried::given) {
      payload = fetch<Inner, Phase, Lead>(carried, row, x);
    } else if constexpr (Picked::given) {
      payload = broadcast_tag<V>(cell);
    }
    reducer.take(fetch<Inner, Phase, Lead>(src, row, x), payload, valid);
  }

  template <bool Inner, index_t Phase, bool Lead, class Operand>
  KILN_DETAIL_INLINE static V fetch(const Operand& operand, const point& row, index_t x) {
    V in[loads];
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < loads; ++i) {
      const index_t pixel = x + i * pixels;
      if constexpr (Lead && Layer::prefetches)
        __builtin_prefetch(displaced(operand.at(row.c, row.x[0], row.x[1], pixel), ahead), 0, nearness);
      in[i] = load_in_row<Layer, width.input, Inner>(operand.at(row.c, row.x[0], row.x[1], pixel), pixel);
    }
    return every_nth<loads, Phase>(in);
  }
};

/// Reduces the windows of a box of outputs, which starts at a whole vector.
template <class Layer, box_traits Traits, class... Operands>
KILN_DETAIL_LOOP void reduce_windows(const pool_box& box, Operands... operands) {
  window_kernel<Layer, Traits, Operands...>{operands...}.run(box);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
