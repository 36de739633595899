// Fetching the cells of a block of tiles into the cache, a few lines between one product and the next.
#pragma once

#include <kiln/convolution/winograd/plan.hpp>
#include <kiln/simd/memory.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
/// Each row of cells is walked in *strands*: lines at one constant distance, which cost one addition each. Cells
/// beyond the tensor are fetched too, as a prefetch never faults.
template <class Layer, bool Output>
class tile_fetcher {
  static constexpr const pass_plan& p = Layer::plan;
  static constexpr const side& s = Output ? p.out : p.in;
  static constexpr strides tensor = Output ? Layer::dst_strides : Layer::src_strides;
  using E = std::conditional_t<Output, typename Layer::dst_element, typename Layer::src_element>;

  static constexpr index_t line = 64 / sizeof(E);
  static constexpr index_t pixel = tensor.spatial[2] * s.axes[2].gap();
  static constexpr index_t height = s.axes[1].stage_cells(s.axes[1].window);
  static constexpr index_t rows = s.axes[0].stage_cells(s.axes[0].window) * height;

  // A strand runs along a row without gaps, across the pixels of adjacent channels, or across planes.
  static constexpr bool planar = tensor.block > 1 || tensor.channel > pixel;
  static constexpr bool solid = !planar && pixel < s.channel_block * tensor.channel + line;
  static constexpr index_t distance = solid ? line : planar ? tensor.channel : pixel;

  struct row_shape {
    index_t strands;
    index_t length;
  };

  KILN_DETAIL_INLINE static constexpr row_shape shape_of(index_t tiles) {
    const index_t cells = s.axes[2].stage_cells((tiles - 1) * p.shape.tile[2] + s.axes[2].window);
    if (solid) return {1, ceil_div(cells * pixel, line) + 1};
    if (planar) return {ceil_div(cells * pixel, line) + 1, ceil_div(s.channel_block, tensor.block)};
    return {ceil_div(s.channel_block * tensor.channel, line), cells};
  }

 public:
  /// About the lines of a whole block, or 0 if the side is not fetched.
  static constexpr index_t lines = [] {
    const index_t tiles = min(p.block, p.row_tiles());
    return s.fetched ? ceil_div(rows * shape_of(tiles).strands * shape_of(tiles).length * (p.block + 2), tiles) : 0;
  }();

  KILN_DETAIL_INLINE tile_fetcher(const E* data, const part& of, interval tiles)
      : data_(data), part_(of), tiles_(tiles) {}

  KILN_DETAIL_INLINE void fetch(index_t count) {
    while (count > 0 && (left_ > 0 || start_strand())) {
      const index_t taken = min(count, left_);
      const E* at = next_;
      KILN_DETAIL_ROLLED
      for (index_t i = 0; i < taken; ++i, at = displaced(at, distance)) __builtin_prefetch(at, 0, 2);
      next_ = at;
      left_ -= taken;
      count -= taken;
    }
  }

 private:
  KILN_DETAIL_INLINE bool start_strand() {
    if (++strand_ >= shape_.strands && !start_row()) return false;
    next_ = displaced(row_start_, strand_ * line);
    left_ = shape_.length;
    return true;
  }

  KILN_DETAIL_NOINLINE bool start_row() {
    if (row_ + 1 < rows) {
      ++row_;
    } else {
      if (tiles_.empty()) return false;
      const index_t count = min(tiles_.size(), p.row_tiles() - tiles_.begin % p.row_tiles());
      first_ = displaced(data_, offset_of(tensor, p.first_cell(s, part_, tiles_.begin)));
      shape_ = shape_of(count);
      tiles_.begin += count;
      row_ = 0;
    }
    row_start_ = displaced(first_, row_ / height * s.axes[0].gap() * tensor.spatial[0] +
                                       row_ % height * s.axes[1].gap() * tensor.spatial[1]);
    strand_ = 0;
    return true;
  }

  const E* data_;
  part part_;
  interval tiles_;  ///< Those not yet begun.
  const E* first_ = nullptr;
  const E* row_start_ = nullptr;
  const E* next_ = nullptr;
  row_shape shape_{};
  index_t row_ = rows;
  index_t strand_ = 0;
  index_t left_ = 0;
};

/// What a task fetches while it multiplies: some tiles of each side, spread over `Steps` calls.
template <class Layer, index_t Steps>
struct look_ahead {
  tile_fetcher<Layer, false> inputs;
  tile_fetcher<Layer, true> outputs;

  KILN_DETAIL_INLINE void operator()() {
    outputs.fetch(ceil_div(tile_fetcher<Layer, true>::lines, Steps));
    inputs.fetch(ceil_div(tile_fetcher<Layer, false>::lines, Steps));
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
