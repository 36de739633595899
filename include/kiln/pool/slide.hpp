// Large maxima at a stride of 1, as in morphology and in YOLO's pyramids, at a cost that hardly depends on the window.
//
// Each axis is pooled by itself. Where the lanes lie across the axis, that is van Herk's method: K neighbouring windows
// share one input, so each is a *head*, the running maximum back from that input, joined to a *tail*, the one after it.
// That makes three comparisons an output. Where the lanes lie along the axis, windows of 2 are joined to windows of 4
// and so on.
#pragma once

#include <kiln/pool/reducers.hpp>
#include <kiln/pool/walk.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The first of equal maxima, or the last NaN. It is associative, so any grouping gives the window's winner.
template <class V>
KILN_DETAIL_INLINE V winner_of(V earlier, V later) {
  if constexpr (std::is_integral_v<typename V::element>) {
    return larger_lanes(later, earlier);
  } else {
    return blend(compare<relation::unordered>(mask<V>::all(), later, later), later, larger_lanes(later, earlier));
  }
}

/// Pools `from` along `Axis` alone, into a box of `to`. The later axes have been pooled, and the earlier ones have not.
///
/// Along the last axis, `spare` has room for a row of the box's inputs, its padding, and two vectors more. Along the
/// others it holds a row of the box, and `from` is a tile that is overwritten.
template <class Layer, std::size_t Axis, class From, class To, class Spare>
struct slide_kernel {
  From from;
  To to;
  Spare spare;

  KILN_DETAIL_KERNEL void run(const pool_box& given) const {
    // Copies, which no store can alias.
    const pool_box box = given;
    const slide_kernel all = *this;
    for_each_run<Layer>(box, [&](index_t n, index_t c, index_t count) KILN_DETAIL_LOOP_BODY {
      const slide_kernel plane{all.from.from(n, c), all.to.from(n, c), all.spare};
      const interval deep = Axis == 0 ? interval{0, 1} : box.along(0);
      const interval high = Axis == 1 ? interval{0, 1} : box.along(1);
      for (index_t d = deep.begin; d < deep.end; ++d) {
        for (index_t h = high.begin; h < high.end; ++h) {
          slide_kernel{plane.from.from_row(d, h), plane.to.from_row(d, h), all.spare}.slide_row(box, count);
        }
      }
    });
  }

 private:
  using V = typename Layer::vector;
  static constexpr pool_axis axis = Layer::geometry.x[Axis];
  static constexpr pool_axis width = Layer::width;
  static constexpr index_t pixels = Layer::plan.pixels();
  static constexpr row_places places{width.output, pixels, {0, width.output}};

  KILN_DETAIL_LOOP void slide_row(const pool_box& box, index_t count) const {
    if constexpr (Axis == 2 && Layer::plan.across_pixels) {
      join_by_doubling(box.along(2));
    } else if constexpr (Axis == 2) {
      for_each_vector<Layer>(count, [&](index_t c) KILN_DETAIL_LOOP_BODY { join_pixels(box.along(2), c); });
    } else {
      join_rows(box.along(Axis), box.along(2), count);
    }
  }

  KILN_DETAIL_LOOP void join_pixels(interval outputs, index_t c) const {
    const auto read = [&](const auto& operand, index_t x)
                          KILN_DETAIL_LOOP_BODY { return load_in_row<Layer, 0, true>(operand.at(c, 0, 0, x), x); };
    for (index_t first = outputs.begin; first < outputs.end; first += axis.kernel) {
      const index_t end = min(first + axis.kernel, outputs.end);
      const index_t shared = axis.start(first) + axis.kernel - 1;

      // The heads wait in the output.
      V head = lowest_lanes<V>();
      const index_t beyond = max(axis.start(end), 0);
      for (index_t x = min(shared, axis.input - 1); x >= beyond; --x) head = winner_of(read(from, x), head);
      for (index_t o = end - 1; o >= first; --o) {
        if (axis.start(o) >= 0) head = winner_of(read(from, axis.start(o)), head);
        store_in_row<Layer, 0, true>(to.at(c, 0, 0, o), o, head);
      }

      V tail = lowest_lanes<V>();
      for (index_t o = first + 1; o < end; ++o) {
        if (shared + o - first < axis.input) tail = winner_of(tail, read(from, shared + o - first));
        store_in_row<Layer, 0, true>(to.at(c, 0, 0, o), o, winner_of(read(to, o), tail));
      }
    }
  }

  /// The same, a row at a time so that memory is walked in order. The heads replace the inputs.
  KILN_DETAIL_LOOP void join_rows(interval outputs, interval columns, index_t count) const {
    const auto row = [](const auto& operand, index_t i)
                         KILN_DETAIL_LOOP_BODY { return operand.from_row(Axis == 0 ? i : 0, Axis == 1 ? i : 0); };
    const auto for_each_in_row = [&](const auto& f) KILN_DETAIL_LOOP_BODY {
      for_each_place<places, true>(columns, [&](index_t w, auto inner) KILN_DETAIL_LOOP_BODY {
        for_each_vector<Layer>(count, [&](index_t c) KILN_DETAIL_LOOP_BODY { f(c, w, inner); });
      });
    };
    for (index_t first = outputs.begin; first < outputs.end; first += axis.kernel) {
      const index_t shared = axis.start(first) + axis.kernel - 1;
      for (index_t i = min(shared, axis.input - 1); i > max(axis.start(first), 0); --i) {
        for_each_in_row([&, head = row(from, i - 1), rest = row(from, i)](index_t c, index_t w,
                                                                          auto /*inner*/) KILN_DETAIL_LOOP_BODY {
          store(head.at(c, 0, 0, w), winner_of(load<V>(head.at(c, 0, 0, w)), load<V>(rest.at(c, 0, 0, w))));
        });
      }
      for_each_in_row([&](index_t c, index_t w, auto /*inner*/)
                          KILN_DETAIL_LOOP_BODY { store(spare.at(c, 0, 0, w), lowest_lanes<V>()); });

      for (index_t o = first; o < min(first + axis.kernel, outputs.end); ++o) {
        const bool grows = o > first && shared + o - first < axis.input;
        for_each_in_row([&, head = row(from, max(axis.start(o), 0)), next = row(from, shared + o - first),
                         out = row(to, o)](index_t c, index_t w, auto inner) KILN_DETAIL_LOOP_BODY {
          V tail = load<V>(spare.at(c, 0, 0, w));
          if (grows) tail = winner_of(tail, load<V>(next.at(c, 0, 0, w)));
          store(spare.at(c, 0, 0, w), tail);
          store_in_row<Layer, width.output, inner.value>(out.at(c, 0, 0, w), w,
                                                         winner_of(load<V>(head.at(c, 0, 0, w)), tail));
        });
      }
    }
  }

  KILN_DETAIL_LOOP void join_by_doubling(interval outputs) const {
    auto* const line = spare;
    const index_t length = round_up(outputs.size(), pixels) + axis.kernel - 1;
    KILN_DETAIL_ROLLED
    for (index_t i = 0; i < length + pixels; i += pixels) store(line + i, padded(axis.start(outputs.begin) + i));

    // Each element of the line is the winner of `reach` inputs from there on.
    const auto joined = [&](index_t i, index_t apart)
                            KILN_DETAIL_LOOP_BODY { return winner_of(load<V>(line + i), load<V>(line + i + apart)); };
    index_t reach = 1;
    for (; 2 * reach < axis.kernel; reach *= 2) {
      KILN_DETAIL_ROLLED
      for (index_t i = 0; i <= length - 2 * reach; i += pixels) store(line + i, joined(i, reach));
    }
    for_each_place<places, true>(outputs, [&](index_t w, auto inner) KILN_DETAIL_LOOP_BODY {
      store_in_row<Layer, width.output, inner.value>(to.at(0, 0, 0, w), w,
                                                     joined(w - outputs.begin, axis.kernel - reach));
    });
  }

  /// The vector of pixels at `x`, in which the padding loses to every input.
  [[nodiscard]] KILN_DETAIL_LOOP V padded(index_t x) const {
    const interval held = intersect({-x, axis.input - x}, {0, pixels});
    if (held.size() == pixels) return load_whole<V>(from.at(0, 0, 0, x));
    if (held.empty()) return lowest_lanes<V>();
    const V part = load_in_row<Layer, axis.input, false>(from.at(0, 0, 0, x), x);
    if constexpr (Layer::quantized) {
      return part;
    } else {
      return blend(mask<V>::between(held.begin, held.end), part, lowest_lanes<V>());
    }
  }
};

template <class Layer, std::size_t Axis, class... Operands>
KILN_DETAIL_LOOP void slide_along(const pool_box& box, Operands... operands) {
  slide_kernel<Layer, Axis, Operands...>{operands...}.run(box);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
