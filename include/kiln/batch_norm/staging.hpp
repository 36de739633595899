// Gradients in another layout or type than src: each piece of them is copied to a tile that lies as src does.
#pragma once

#include <kiln/batch_norm/layer.hpp>
#include <kiln/tensor/copy_box.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

template <class L>
struct tile {
  using real = typename L::real;
  static constexpr const plan& p = L::p;

  /// The spare cache line keeps a transposition's rows out of one cache set.
  static constexpr index_t group_stride = round_up(p.span * p.piece_rows, 16) + 16;
  static constexpr index_t size = p.staged ? p.chunk * group_stride : 0;

  KILN_DETAIL_INLINE static constexpr index_t offset(const piece& at, index_t group, index_t row) {
    return (group - at.groups.begin) * group_stride + (row - at.rows.begin) * p.span;
  }

  static void load(const typename L::diff_element* from, real* to, const piece& at) {
    for_each_box(at, [&](index_t row, const point& first, const point& extent) {
      load_box<in_diff_dst, in_tile, most_channels>(from + L::template row_offset<p.diff>(row), first,
                                                    to + offset(at, at.groups.begin, row), {}, extent);
    });
  }

  static void store(const real* from, typename L::diff_element* to, const piece& at) {
    for_each_box(at, [&](index_t row, const point& first, const point& extent) {
      store_box<in_tile, in_diff_src, most_channels, p.channels>(
          from + offset(at, at.groups.begin, row), {}, to + L::template row_offset<p.diff_src>(row), first, extent);
    });
  }

 private:
  static constexpr index_t most_channels = min(p.chunk * p.width, p.channels);

  // A box is channels by rows by pixels, or channels by rows if a run is one pixel.
  static constexpr std::array<index_t, 3> box_strides(index_t row, index_t pixel) {
    return {0, p.cyclic ? row : 0, p.cyclic ? pixel : row};
  }
  static constexpr strides in_tensor(const strides& layout, const addressing& runs) {
    return {.channel = layout.channel, .spatial = box_strides(runs.rows[0], runs.pixel), .block = layout.block};
  }
  static constexpr strides in_diff_dst = in_tensor(L::diff_strides, p.diff);
  static constexpr strides in_diff_src = in_tensor(L::diff_src_strides, p.diff_src);
  static constexpr bool one_block = p.chunk == 1 && p.width > 1;
  static constexpr strides in_tile{.channel = one_block ? 1 : group_stride,
                                   .spatial = box_strides(p.span, p.width),
                                   .block = one_block ? 1 : p.width};

  /// A box ends where the innermost axis of the rows does.
  template <class F>
  KILN_DETAIL_INLINE static void for_each_box(const piece& at, F body) {
    const index_t channel = at.groups.begin * p.width;
    const index_t channels = min(at.groups.end * p.width, p.channels) - channel;
    for (index_t row = at.rows.begin; channels > 0 && row < at.rows.end;) {
      index_t rows = at.rows.end - row;
      if constexpr (p.row_axes > 1) rows = min(rows, p.row_counts[0] - row % p.row_counts[0]);
      body(row, {0, channel, {0, 0, at.columns.begin / p.width}},
           {1, channels, {1, p.cyclic ? rows : 1, p.cyclic ? at.columns.size() / p.width : rows}});
      row += rows;
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
