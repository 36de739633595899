// The kernel that reduces windows: both forward passes, grad_grad, and the search for winners.
#pragma once

#include <kiln/pool/divisors.hpp>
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

/// Reduces the windows of `src`, and writes to those of `out` and `winners` that are given.
///
/// With `carried`, which lies as `src` does, `out` gets its element at the winner. With `wanted`, which lies as `out`
/// does, the winner is the tap that equals it. No operand that is written overlaps another.
template <class Layer, class Src, class Carried, class Wanted, class Out, class Winners>
struct window_kernel {
  Src src;
  Carried carried;
  Wanted wanted;
  Out out;
  Winners winners;

  KILN_DETAIL_NOINLINE void run(const pool_box& given) const {
    const pool_box box = given;  // Copies, which no store can alias.
    const window_kernel all = *this;
    for_each_run<Layer>(box, [&](index_t n, index_t c, index_t count) KILN_DETAIL_LAMBDA_INLINE {
      const window_kernel plane{all.src.from(n, c), all.carried.from(n, c), all.wanted.from(n, c), all.out.from(n, c),
                                all.winners.from(n, c)};
      for (index_t d = box.along(0).begin; d < box.along(0).end; ++d) {
        for (index_t h = box.along(1).begin; h < box.along(1).end; ++h) plane.reduce_row(count, d, h, box.along(2));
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

  static constexpr row_places places = [] {
    const index_t last_load = unrolls ? (width.extent() - 1) / loads * loads : width.extent() - 1;
    const index_t room = width.input + width.before - last_load - loads * pixels;
    const index_t step = width.stride * pixels;
    return row_places(width.output, pixels, {ceil_div(width.before, step), floor_div(room, step) + 1});
  }();

  KILN_DETAIL_INLINE void reduce_row(index_t count, index_t d, index_t h, interval row) const {
    for_each_place<places, across_pixels>(row, [&](index_t w, auto inner) KILN_DETAIL_LAMBDA_INLINE {
      for_each_vector<Layer>(count, [&](index_t c) KILN_DETAIL_LAMBDA_INLINE { reduce<inner.value>(c, d, h, w); });
    });
  }

  template <bool Inner>
  KILN_DETAIL_INLINE void reduce(index_t c, index_t d, index_t h, index_t w) const {
    auto reducer = make_reducer<Inner>(c, d, h, w);
    constexpr bool small = Layer::cells <= 8 && (Inner || across_pixels);
    for_each_tap<Layer::depth, small>(d, [&](index_t kd, index_t id) KILN_DETAIL_LAMBDA_INLINE {
      for_each_tap<Layer::height, small>(h, [&](index_t kh, index_t ih) KILN_DETAIL_LAMBDA_INLINE {
        take_row<Inner>(reducer, {0, c, {id, ih, width.start(w)}}, w, Layer::row_cell(kd, kh));
        reducer.settle();
      });
    });

    if constexpr (Winners::given) store_tags(winners.at(c, d, h, w), reducer.payload);
    if constexpr (Out::given) {
      V result = reducer.value;
      if constexpr (Carried::given) result = reducer.payload;
      if constexpr (Layer::averages) result = {reducer.total().raw / window_divisors<Layer, false, Inner>(d, h, w).raw};
      store_in_row<Layer, width.output, Inner>(out.at(c, d, h, w), w, result);
    }
  }

  template <bool Inner>
  [[nodiscard]] KILN_DETAIL_INLINE auto make_reducer(index_t c, index_t d, index_t h, index_t w) const {
    if constexpr (Layer::averages) {
      return sum_reducer<V, Layer::cells>{};
    } else if constexpr (Wanted::given) {
      return match_reducer<V>{load_in_row<Layer, width.output, Inner>(wanted.at(c, d, h, w), w)};
    } else {
      return max_reducer<V>{};
    }
  }

  /// Calls `f(tap, input)` for the taps of window `o` that lie on inputs, from last to first.
  template <const pool_axis& Axis, bool Unroll, class F>
  KILN_DETAIL_INLINE static void for_each_tap(index_t o, const F& f) {
    const auto visit = [&](index_t k) KILN_DETAIL_LAMBDA_INLINE { f(k, Axis.start(o) + k * Axis.dilation); };
    if constexpr (Axis.kernel == 1 || (Unroll && !Axis.overhangs({0, Axis.input}))) {
      unrolled<Axis.kernel>([&](index_t i) KILN_DETAIL_LAMBDA_INLINE { visit(Axis.kernel - 1 - i); });
    } else {
      const interval taps = Axis.taps(o);
      index_t k = taps.end;
      KILN_DETAIL_ROLLED
      do {
        visit(--k);
      } while (k > taps.begin);
    }
  }

  /// Takes the taps along one row of the window at `w`, whose tap 0 lies at `first` and has the number `cell`.
  template <bool Inner, class Reducer>
  KILN_DETAIL_INLINE void take_row(Reducer& reducer, const point& first, index_t w, index_t cell) const {
    if constexpr (unrolls && (Inner || across_pixels)) {
      unrolled<width.kernel>([&](auto i) KILN_DETAIL_LAMBDA_INLINE {
        // Taps within one stride pick from the same loads, which the compiler then shares.
        constexpr index_t k = width.kernel - 1 - i.value;
        constexpr index_t phase = k * width.dilation % loads;
        take<Inner, phase>(reducer, first, first.x[2] + k * width.dilation - phase, w, cell + k);
      });
    } else {
      const interval taps = Inner || across_pixels ? interval{0, width.kernel} : width.taps(w);
      KILN_DETAIL_ROLLED
      for (index_t k = taps.end - 1; k >= taps.begin; --k) {
        take<Inner, 0>(reducer, first, first.x[2] + k * width.dilation, w, cell + k);
        if (width.kernel > most_plain_terms && k % most_plain_terms == 0) reducer.settle();
      }
    }
  }

  /// Takes the tap that lies at pixel `x + Phase` of the row, for the first lane.
  template <bool Inner, index_t Phase, class Reducer>
  KILN_DETAIL_INLINE void take(Reducer& reducer, const point& row, index_t x, index_t w, index_t cell) const {
    mask<V> valid = mask<V>::all();
    if constexpr (across_pixels && !Inner && width.overhangs({0, width.input})) {
      const index_t end = min(ceil_div(max(width.input - x - Phase, 0), width.stride), pixels);
      const index_t begin = min(ceil_div(max(-x - Phase, 0), width.stride), end);
      valid = mask<V>::between(begin, w + end >= width.output ? pixels : end);
    }
    V payload{};
    if constexpr (Carried::given) payload = fetch<Inner, Phase>(carried, row, x);
    if constexpr (Winners::given) payload = broadcast_tag<V>(cell);
    reducer.take(fetch<Inner, Phase>(src, row, x), payload, valid);
  }

  template <bool Inner, index_t Phase, class Operand>
  KILN_DETAIL_INLINE static V fetch(const Operand& operand, const point& row, index_t x) {
    V in[loads];
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < loads; ++i) {
      const index_t pixel = x + i * pixels;
      in[i] = load_in_row<Layer, width.input, Inner>(operand.at(row.c, row.x[0], row.x[1], pixel), pixel);
    }
    return every_nth<loads, Phase>(in);
  }
};

/// Reduces the windows of a box of outputs, which starts at a whole vector.
template <class Layer, class... Operands>
KILN_DETAIL_INLINE void reduce_windows(const pool_box& box, Operands... operands) {
  window_kernel<Layer, Operands...>{operands...}.run(box);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
