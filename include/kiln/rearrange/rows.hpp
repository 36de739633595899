// What pad and resize share. Both make each row of the output from rows of the input, and treat all channels alike.
//
// So they see a row as pixels of one cell each. A cell is the channels that are adjacent in the output: all of them,
// a block's, or one. Vectors run along a cell, and on into the next where nothing lies between.
#pragma once

#include <kiln/tensor/copy_box.hpp>
#include <kiln/traversal/map.hpp>
#include <numeric>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

constexpr index_t cell_of(const placement& from, const placement& to, index_t limit) {
  if (!channels_are_adjacent(to.strides)) return 1;
  const index_t common =
      std::gcd(from.strides.block > 1 ? from.strides.block : 0, to.strides.block > 1 ? to.strides.block : 0);
  if (common == 0) return min(to.extent.c, limit);
  return common <= limit ? min(common, to.extent.c) : 1;
}

/// Calls `body.operator()<Cell>(first channel, cells)` for the whole cells, and for the rest of the channels.
template <index_t Channels, index_t Cell, class Body>
KILN_DETAIL_INLINE void for_each_cell_size(const Body& body) {
  body.template operator()<Cell>(0, Channels / Cell);
  if constexpr (Channels % Cell != 0) body.template operator()<Channels % Cell>(Channels - Channels % Cell, 1);
}

/// An operand of map_pixels(). Both strides are 0 for a constant.
template <plane_strides Strides, class Pointer>
struct pixel_row {
  Pointer start;
};

template <plane_strides Strides, class Pointer>
KILN_DETAIL_INLINE pixel_row<Strides, Pointer> row_with(Pointer start) {
  return {start};
}

/// out = f(in...) for `pixels` pixels, which is at most `Most`, and a multiple of `Multiple`.
template <class Lane, index_t Cell, index_t Most, index_t Multiple, bool Stream, class F, plane_strides To, class Out,
          plane_strides... From, class... In>
KILN_DETAIL_INLINE void map_pixels(const F& f, index_t pixels, pixel_row<To, Out> out, pixel_row<From, In>... in) {
  constexpr bool one_run = Cell == 1 || (To.pixel == Cell * To.channel && ((From.pixel == Cell * From.channel) && ...));
  constexpr index_t longest = one_run ? Most * Cell : Cell;
  constexpr index_t stride = Cell == 1 ? To.pixel : To.channel;
  using V = vector_for<Lane, longest>;
  const index_t length = one_run ? pixels * Cell : Cell;
  const index_t runs = one_run ? 1 : pixels;
  KILN_DETAIL_ROLLED
  for (index_t x = 0; x < runs; ++x) {
    const auto to = as_lanes<Lane>(out.start + x * To.pixel);
    if constexpr (Stream && can_stream<V, Out>(stride, longest)) {
      stream_row<V>(
          f, length, to,
          reader_of<V, (Cell == 1 ? From.pixel : From.channel)>(as_lanes<Lane>(in.start + x * From.pixel))...);
    } else {
      map_row<V, (one_run ? Multiple * Cell : Cell), stride>(
          f, 0, length, to,
          reader_of<V, (Cell == 1 ? From.pixel : From.channel)>(as_lanes<Lane>(in.start + x * From.pixel))...);
    }
  }
}

/// Calls `row(n, cell, d, h)` for rows `first` to `last` of an output with `cells` cells.
template <point Extent, class Row>
KILN_DETAIL_INLINE void for_each_row(index_t cells, index_t first, index_t last, const Row& row) {
  constexpr index_t depth = Extent.x[0];
  constexpr index_t height = Extent.x[1];
  KILN_DETAIL_ROLLED
  for (index_t plane = first / height; plane * height < last; ++plane) {
    const index_t end = min(last - plane * height, height);
    KILN_DETAIL_ROLLED
    for (index_t h = max(first - plane * height, 0); h < end; ++h) {
      row(plane / depth / cells, plane / depth % cells, plane % depth, h);
    }
  }
}

/// Calls `Kernel::rows<Cell, Stream>(channel, batch, first, last, pointers...)` for `Kernel::strips` times all rows.
template <class Kernel, class Dst, class Executor, class... Pointer>
KILN_DETAIL_INLINE void run_rows(Executor& executor, Dst& dst, Pointer... pointers) {
  constexpr placement p = placed<Dst>;
  constexpr index_t sample_bytes = p.cells * index_t{sizeof(typename spec_of<Dst>::element)};
  constexpr bool may_stream = p.extent.n == dynamic || p.extent.n * sample_bytes >= least_streamed_output;
  const index_t batch = dst.batch();
  if (batch == 0) return;
  for_each_cell_size<p.extent.c, Kernel::cell>([&]<index_t Cell>(index_t channel, index_t cells) {
    const index_t rows = batch * cells * p.extent.x[0] * p.extent.x[1];
    const index_t cycles = rows * Cell * p.extent.x[2] / native_lanes<float> * 2;
    share_out(executor, rows * Kernel::strips, cycles, [&](index_t first, index_t last) {
      if constexpr (may_stream) {
        if (batch * sample_bytes >= least_streamed_output) {
          Kernel::template rows<Cell, true>(channel, batch, first, last, pointers...);
          return finish_streaming();
        }
      }
      Kernel::template rows<Cell, false>(channel, batch, first, last, pointers...);
    });
  });
  zero_unused_lanes_of(dst);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
