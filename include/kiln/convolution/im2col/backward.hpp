// The im2col form of both backward passes, on arguments that are known to be good.
#pragma once

#include <kiln/convolution/common/pixel_blocks.hpp>
#include <kiln/convolution/im2col/layer.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col {

/// The lanes hold pixels, so the windows lie by panel, column and pixel, and the weights are broadcast.
template <class Op>
class backward_data : layer<Op> {
  using base = layer<Op>;
  using base::m, base::taps;
  using typename base::D;
  using typename base::T;

  static constexpr plan p = base::plans.backward_data();
  static constexpr index_t width = p.width();
  static constexpr index_t panels = ceil_div(m.pixels, width);
  static constexpr index_t panel_size = m.columns * width;
  static constexpr index_t most_channels = ceil_div(m.channels, p.partitions);

 public:
  static constexpr double cost = p.cost;
  static constexpr scratch_need plain_need{panels * panel_size * index_t{sizeof(T)},
                                           most_channels* panels* width* index_t{sizeof(T)}};

  template <class Executor>
  KILN_DETAIL_INLINE static void pack_and_run(const pass_arguments<D, T, T>& a, const T* weights,
                                              const scratch_space& scratch, Executor& executor) {
    T* const windows = scratch.shared<T>();
    run_tasks(executor, base::chunks, static_cast<double>(m.pixels * m.columns),
              [&](index_t task, int /*thread*/) { load(a.src, base::outputs_of(task), windows); });
    run_tasks(executor, p.partitions, cost, [&](index_t task, int thread) {
      multiply(weights, windows, a.dst, partition_of(m.channels, p.partitions, task), scratch.of_thread<T>(thread));
    });
  }

 private:
  static constexpr index_t depth = 512;  ///< The longest running sum.
  static constexpr gemm_shape shape{p.mr, p.nr, m.columns, 1, width, panels* width, 0};

  KILN_DETAIL_NOINLINE static void load(const D* diff_dst, interval outputs, T* windows) {
    if constexpr (m.pixels % width != 0)
      zero_run(windows + (panels - 1) * panel_size + outputs.begin * taps * width, outputs.size() * taps * width);
    base::template load_windows<width>(diff_dst, outputs, [&](index_t pixel) KILN_DETAIL_LAMBDA_INLINE {
      return windows + pixel / width * panel_size + pixel % width;
    });
  }

  KILN_DETAIL_NOINLINE static void multiply(const T* weights, const T* windows, T* diff_src, interval channels,
                                            T* map) {
    for (index_t column = 0; column < m.columns; column += depth) {
      for (index_t panel = 0; panel < panels; ++panel) {
        gemm_panel<vec<T, p.lanes>, shape>::run(weights + channels.begin * m.columns + column,
                                                windows + panel * panel_size + column * width, map + panel * width,
                                                channels.size(), min(depth, m.columns - column), column > 0);
      }
    }
    constexpr strides layout = base::map_layout(panels * width);
    store_box<layout, base::src, most_channels, m.channels>(map, {}, diff_src, {0, channels.begin, {}},
                                                            {base::g.batch, channels.size(), base::src_extent.x});
  }
};

/// Tiles go from their registers straight to diff_weights.
template <class Op>
class backward_weights : layer<Op> {
  using base = layer<Op>;
  using base::m;
  using typename base::D;
  using typename base::T;

  static constexpr plan p = base::plans.backward_weights();
  static constexpr index_t pitch = m.column_pitch();

 public:
  static constexpr double cost = p.cost;
  static constexpr scratch_need need{(m.map_size() + m.pixels * pitch) * index_t{sizeof(T)}, 0};

  template <class Executor>
  KILN_DETAIL_INLINE static void run(const gradient_arguments<T, D, T>& a, const scratch_space& scratch,
                                     Executor& executor) {
    T* const map = scratch.shared<T>();
    T* const windows = map + m.map_size();
    base::load_map(a.src, map);
    run_tasks(executor, base::chunks, static_cast<double>(m.pixels * m.columns),
              [&](index_t task, int /*thread*/) { load(a.diff_dst, base::outputs_of(task), windows); });
    run_tasks(executor, p.partitions * p.ranges, cost, [&](index_t task, int /*thread*/) {
      multiply(a, map, windows, partition_of(m.channels, p.partitions, task / p.ranges),
               partition_of(m.columns / width, p.ranges, task % p.ranges));
    });
  }

 private:
  static constexpr index_t width = p.width();
  static constexpr gemm_shape shape{p.mr, p.nr, m.pixels, 1, pitch, m.columns, 0};

  KILN_DETAIL_NOINLINE static void load(const D* diff_dst, interval outputs, T* windows) {
    base::template load_windows<1>(diff_dst, outputs,
                                   [&](index_t pixel) KILN_DETAIL_LAMBDA_INLINE { return windows + pixel * pitch; });
  }

  KILN_DETAIL_NOINLINE static void multiply(const gradient_arguments<T, D, T>& a, const T* map, const T* windows,
                                            interval channels, interval panels) {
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

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::unfolded
