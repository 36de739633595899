// backward_weights by im2col, on arguments that are known to be good.
#pragma once

#include <kiln/convolution/common/pixel_blocks.hpp>
#include <kiln/convolution/im2col/layer.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col {

/// Tiles go from their registers straight to diff_weights.
template <class Layer>
class gradient : layer<Layer> {
  using base = layer<Layer>;
  using base::m;
  using typename base::T;

  using base::p;
  static constexpr index_t pitch = m.column_pitch();

 public:
  using arguments = typename Layer::gradient_arguments;

  template <class Executor>
  KILN_DETAIL_INLINE static void run(const arguments& a, const scratch_space& scratch, Executor& executor) {
    T* const map = scratch.shared<T>();
    T* const windows = map + m.map_size();
    base::load_map(a.src, map);
    base::load_windows(a.diff_dst, windows, executor);
    run_tasks(executor, p.partitions * p.ranges, p.cost, [&](index_t task, int /*thread*/) {
      multiply(a, map, windows, partition_of(m.channels, p.partitions, task / p.ranges),
               partition_of(m.columns / width, p.ranges, task % p.ranges));
    });
  }

 private:
  static constexpr index_t width = p.width();
  static constexpr gemm_shape shape{p.mr, p.nr, m.pixels, 1, pitch, m.columns, 0};

  KILN_DETAIL_NOINLINE static void multiply(const arguments& a, const T* map, const T* windows, interval channels,
                                            interval panels) {
    // One row of tiles at a time, so that few rows of weights are written side by side.
    const index_t tiles = ceil_div(channels.size(), p.mr);
    for (index_t tile = 0; tile < tiles; ++tile) {
      const interval rows = partition_of(channels.size(), tiles, tile);
      const index_t first = channels.begin + rows.begin;
      for (index_t column = panels.begin * width; column < panels.end * width; column += width) {
        gemm_panel<vec<T>, shape>::run(map + first * m.pixels, windows + column,
                                       a.diff_weights + first * m.columns + column, rows.size(), m.pixels,
                                       a.accumulate);
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col
