// The kernel that reduces windows: both forward passes, grad_grad, and the search for winners.
#pragma once

#include <kiln/pool/divisors.hpp>
#include <kiln/pool/layer.hpp>
#include <kiln/pool/reducers.hpp>
#include <kiln/pool/spans.hpp>
#include <kiln/pool/walk.hpp>
#include <kiln/simd/shuffle.hpp>
#include <numeric>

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
/// carried. With `wanted`, the winner is the tap that equals it. For 8-bit elements, `wanted` is the padding_operand.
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

  static constexpr bool spans = Layer::plan.span_lanes > 0 && Layer::half != pool_half::across_rows;

  /// How many vectors of channels go through a window side by side. One alone would wait for its own sum at every tap
  /// of a large window, and use only a part of each cache line.
  static constexpr index_t together = [] {
    const bool suits = Layer::plan.run == 0 && V::lanes > 1 && Layer::whole::cells > most_unrolled_cells;
    return suits && Traits.channels > 0 && Traits.channels % V::lanes == 0 ? std::gcd(Traits.channels / V::lanes, 4)
                                                                           : 1;
  }();

  /// Lanes of pixels load this many vectors for a tap, and pick from them.
  static constexpr index_t loads = across_pixels ? width.stride : 1;

  /// A prefetch goes to the same place in a later row of windows, which is sure to be wanted, at least 2 KiB on.
  static constexpr index_t ahead =
      round_up(2048 / sizeof(typename Layer::element),
               Layer::height.input == 1 ? 1 : Layer::height.stride * Layer::problem.src.spatial[1]);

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
      if constexpr (together > 1) {
        KILN_DETAIL_ROLLED
        for (index_t c = 0; c < count; c += together * V::lanes) reduce<inner.value>(c, d, h, w);
      } else {
        for_each_vector<Layer>(count, [&](index_t c) KILN_DETAIL_LOOP_BODY { reduce<inner.value>(c, d, h, w); });
      }
    });
  }

  template <bool Inner>
  KILN_DETAIL_LOOP void reduce(index_t c, index_t d, index_t h, index_t w) const {
    decltype(choose_reducer()) reducers[together];
    if constexpr (Wanted::given) {
      KILN_DETAIL_UNROLL
      for (index_t i = 0; i < together; ++i)
        reducers[i].value = load_in_row<Layer, width.output, Inner>(wanted.at(c + i * V::lanes, 0, 0, w), w);
    }
    take_window<Inner, unrolls && (Inner || across_pixels)>(reducers, c, d, h, w);
    unrolled<together>(
        [&](auto i) KILN_DETAIL_LOOP_BODY { finish<Inner>(reducers[i.value], c + i.value * V::lanes, d, h, w); });
  }

  /// For a window with a NaN, which the quicker reducers cannot place.
  [[nodiscard]] KILN_DETAIL_LOOP max_reducer<V> search(index_t c, index_t d, index_t h, index_t w) const {
    max_reducer<V> one[1];
    take_window<false, false>(one, c, d, h, w);
    return one[0];
  }

  template <bool Inner, class Reducer>
  KILN_DETAIL_LOOP void finish(Reducer& reducer, index_t c, index_t d, index_t h, index_t w) const {
    if constexpr (std::is_same_v<Reducer, peak_reducer<V>> && !Layer::quantized) {
      if (reducer.met_nan()) [[unlikely]]
        reducer.value = search(c, d, h, w).value;
    } else if constexpr (Wanted::given) {
      if (has_nan(reducer.value)) [[unlikely]] {
        // Nothing equals a NaN, but a maximum finds the last one.
        const max_reducer<V> last = search(c, d, h, w);
        const mask<V> found = compare<relation::unordered>(mask<V>::all(), last.value, last.value);
        reducer.payload =
            blend(compare<relation::unordered>(found, reducer.value, reducer.value), last.payload, reducer.payload);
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
        result = mean < Inner && Layer::half == pool_half::both > (result, d, h, w);
      }
      store_in_row<Layer, width.output, Inner>(out.at(c, 0, 0, w), w, result);
    }
  }

  template <bool Whole>
  [[nodiscard]] KILN_DETAIL_INLINE V mean(V total, index_t d, index_t h, index_t w) const {
    using whole = typename Layer::whole;
    const V divisor = window_divisors<whole, false, Whole>(d, h, w);
    if constexpr (Layer::quantized) {
      total.raw += (divisor.raw - window_divisors<counting_inputs<whole>, false, Whole>(d, h, w).raw) * wanted.value;
      return rounded_mean<typename Layer::element, whole::cells>(total, divisor);
    } else {
      return {total.raw / (divisor.raw * (1 / static_cast<typename Layer::real>(whole::room)))};
    }
  }

  static auto choose_reducer() {
    if constexpr (Layer::averages) {
      return sum_reducer<V, Layer::cells, Layer::room>{};
    } else if constexpr (Wanted::given) {
      return match_reducer<V>{};
    } else if constexpr (Layer::quantized || (!Picked::given && Layer::plan.lanes > 1)) {
      return peak_reducer<V>{};
    } else {
      return max_reducer<V>{};
    }
  }

  template <bool Inner, bool Unroll, class Reducers>
  KILN_DETAIL_LOOP void take_window(Reducers& reducers, index_t c, index_t d, index_t h, index_t w) const {
    constexpr bool small = Unroll && Layer::cells <= most_unrolled_cells;
    for_each_tap<Layer::depth, small>(d, [&](index_t kd, index_t deep) KILN_DETAIL_LOOP_BODY {
      for_each_tap<Layer::height, small>(h, [&](index_t kh, index_t high) KILN_DETAIL_LOOP_BODY {
        take_row<Inner, Unroll>(reducers, {0, c, {deep, high, width.start(w)}}, w, Layer::row_cell(kd, kh));
        settle(reducers);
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
  template <bool Inner, bool Unroll, class Reducers>
  KILN_DETAIL_LOOP void take_row(Reducers& reducers, const point& first, index_t w, index_t cell) const {
    if constexpr (Unroll) {
      unrolled<width.kernel>([&](auto i) KILN_DETAIL_LOOP_BODY {
        // Taps within one stride pick from the same loads, which the compiler then shares.
        constexpr index_t k = width.kernel - 1 - i.value;
        constexpr index_t phase = k * width.dilation % loads;
        take_each<Inner, phase, (across_pixels ? k == 0 : k < width.stride)>(
            reducers, first, first.x[2] + k * width.dilation - phase, w, cell + k);
      });
    } else {
      const interval taps = Inner || across_pixels ? interval{0, width.kernel} : width.taps(w);
      if constexpr (spans) {
        if (take_span(reducers[0], first, taps, w, cell)) return;
      }
      KILN_DETAIL_ROLLED
      for (index_t k = taps.end - 1; k >= taps.begin; --k) {
        take_each<Inner, 0, false>(reducers, first, first.x[2] + k * width.dilation, w, cell + k);
        if (width.kernel > most_plain_terms && k % most_plain_terms == 0) settle(reducers);
      }
    }
  }

  template <bool Inner, index_t Phase, bool Lead, class Reducer, std::size_t Count>
  KILN_DETAIL_LOOP void take_each(Reducer (&reducers)[Count], const point& row, index_t x, index_t w,
                                  index_t cell) const {
    unrolled<Count>([&](auto i) KILN_DETAIL_LOOP_BODY {
      take<Inner, Phase, Lead>(reducers[i.value], {0, row.c + i.value * V::lanes, row.x}, x, w, cell);
    });
  }

  template <class Reducer, std::size_t Count>
  KILN_DETAIL_LOOP static void settle(Reducer (&reducers)[Count]) {
    unrolled<Count>([&](auto i) KILN_DETAIL_LOOP_BODY { reducers[i.value].settle(); });
  }

  /// Takes a row's taps in vectors, unless they are too few for that, or a maximum meets a NaN.
  template <class Reducer>
  KILN_DETAIL_LOOP bool take_span(Reducer& reducer, const point& first, interval taps, index_t w, index_t cell) const {
    using W = vec<typename Layer::real, Layer::plan.span_lanes>;
    const auto* const from = src.at(first.c, first.x[0], first.x[1], first.x[2] + taps.begin);
    const index_t length = taps.size();
    if (length < W::lanes) return false;
    const auto take_first = [&](auto value) KILN_DETAIL_LOOP_BODY {
      const index_t k = taps.begin + find_in_span<W>(from, length, value);
      if (k < taps.end) take<true, 0, false>(reducer, first, first.x[2] + k, w, cell + k);
    };
    if constexpr (Layer::averages) {
      constexpr index_t part = span_chains * W::lanes * (most_plain_terms / 2);
      for (index_t done = 0; done < length;) {
        const index_t count = length - done < 2 * part ? length - done : part;
        reducer.value.raw += sum_of_span<W, Layer::room>(from + done, count).raw;
        done += count;
        if (done < length) reducer.settle();
      }
    } else if constexpr (std::is_same_v<Reducer, match_reducer<V>>) {
      take_first(reducer.value.raw);
    } else {
      const peak_reducer<W> lanes = peak_of_span<W>(from, length);
      if (lanes.met_nan()) return false;
      const V peak =
          fold_lanes(lanes.value, [](auto a, auto b) KILN_DETAIL_LAMBDA_INLINE { return larger_lanes(a, b); });
      if constexpr (Layer::quantized) {
        reducer.take(peak);
      } else if (!Picked::given && peak.raw != 0) {
        reducer.take(peak, V{}, mask<V>::all());
      } else if (!(peak.raw < reducer.value.raw)) {
        take_first(peak.raw);
      }
    }
    return true;
  }

  /// Takes the tap that lies at pixel `x + Phase` of the row, for the first lane. The taps that `Lead` touch each cache
  /// line of a row once.
  template <bool Inner, index_t Phase, bool Lead, class Reducer>
  KILN_DETAIL_LOOP void take(Reducer& reducer, const point& row, index_t x, index_t w, index_t cell) const {
    const V tap = fetch<Inner, Phase, Lead>(src, row, x);
    constexpr bool padded = across_pixels && !Inner && width.overhangs({0, width.input});
    if constexpr (Layer::averages || Layer::quantized) {
      reducer.take(tap);
    } else if constexpr (std::is_same_v<Reducer, peak_reducer<V>>) {
      reducer.take(padded ? blend(lanes_on_inputs(x + Phase, w), tap, lowest_lanes<V>()) : tap);
    } else {
      V payload{};
      if constexpr (Carried::holds_tags) {
        payload = load_tags<V>(carried.at(row.c, row.x[0], row.x[1], x), cell);
      } else if constexpr (Carried::given) {
        payload = fetch<Inner, Phase, Lead>(carried, row, x);
      } else if constexpr (Picked::given) {
        payload = broadcast_tag<V>(cell);
      }
      reducer.take(tap, payload, padded ? lanes_on_inputs(x + Phase, w) : mask<V>::all());
    }
  }

  /// For a tap of the vector of windows at `w`, which lies at pixel `x` for the first lane.
  KILN_DETAIL_INLINE static mask<V> lanes_on_inputs(index_t x, index_t w) {
    const index_t end = min(ceil_div(max(width.input - x, 0), width.stride), pixels);
    const index_t begin = min(ceil_div(max(-x, 0), width.stride), end);
    return mask<V>::between(begin, w + end >= width.output ? pixels : end);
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
