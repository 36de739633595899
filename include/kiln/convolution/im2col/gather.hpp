// A convolution by im2col, with plain weights, on arguments that are known to be good.
#pragma once

#include <kiln/convolution/common/epilogue.hpp>
#include <kiln/convolution/common/pixel_blocks.hpp>
#include <kiln/convolution/im2col/layer.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col {

/// Each output is the inner product of a row of weights with a window, so the lanes hold columns, and even one pixel
/// fills them.
template <class Layer>
class gather : layer<Layer> {
  using base = layer<Layer>;
  using base::m, base::p;
  using typename base::T;
  using V = vec<T>;

 public:
  template <class Executor>
  KILN_DETAIL_INLINE static void pack_and_run(const typename Layer::arguments& a, const T* weights,
                                              const scratch_space& scratch, Executor& executor) {
    T* const windows = scratch.shared<T>();
    base::load_windows(a.src, windows, executor);
    run_tasks(executor, p.partitions, p.cost, [&](index_t task, int thread) {
      const interval tiles = partition_of(ceil_div(m.channels, mr), p.partitions, task);
      const interval channels{tiles.begin * mr, min(tiles.end * mr, m.channels)};
      multiply(weights, windows, channels, scratch.of_thread<T>(thread));
      store_map(a, channels, scratch.of_thread<T>(thread));
    });
  }

 private:
  static constexpr int mr = p.mr;
  static constexpr index_t pitch = m.column_pitch();
  static constexpr index_t map_pitch = p.task_channels();
  static constexpr bool prefetches = m.are_far(sizeof(T), this_machine);
  /// The columns of a running sum. So many of a tile's weights stay in the first cache while the windows pass.
  static constexpr index_t depth = (prefetches ? 2048 : 4096) / sizeof(T);
  /// The tiles of pixels share the work of fetching the next weights. Each takes so many rows.
  static constexpr int fetched_rows = prefetches ? ceil_div(mr, ceil_div(m.pixels, p.nr)) : 0;

  KILN_DETAIL_NOINLINE static void multiply(const T* weights, const T* windows, interval channels, T* map) {
    constexpr index_t whole = m.pixels / p.nr * p.nr;
    for (index_t c = channels.begin; c < channels.end; c += mr, map += mr) {
      const T* rows[mr];
      KILN_DETAIL_UNROLL
      for (int r = 0; r < mr; ++r)
        rows[r] = weights + (m.channels % mr == 0 ? c + r : min(c + r, m.channels - 1)) * m.columns;
      for (index_t column = 0; column < m.columns; column += depth) {
        const interval columns{column, min(column + depth, m.columns)};
        const index_t lead = columns.end < m.columns ? depth : mr * m.columns - column;
        const auto sum = [&]<int Pixels>(std::integral_constant<int, Pixels>, index_t pixel) KILN_DETAIL_LAMBDA_INLINE {
          const T* const ahead = displaced(rows[0], lead + pixel / p.nr * fetched_rows % mr * m.columns);
          sum_tile<Pixels>(rows, windows + pixel * pitch, columns, map + pixel * map_pitch, ahead);
        };
        KILN_DETAIL_ROLLED
        for (index_t pixel = 0; pixel < whole; pixel += p.nr) sum(std::integral_constant<int, p.nr>{}, pixel);
        if constexpr (whole < m.pixels) sum(std::integral_constant<int, m.pixels - whole>{}, whole);
      }
    }
  }

  template <int Pixels>
  KILN_DETAIL_INLINE static void sum_tile(const T* const* rows, const T* windows, interval columns, T* map,
                                          const T* ahead) {
    V sums[Pixels][mr] = {};
    const index_t end = concealed(columns.end);
    KILN_DETAIL_ROLLED
    for (index_t k = columns.begin; k < end; k += V::lanes) {
      multiply_add<Pixels, mr, false>(
          sums, [&](int pixel, int /*r*/) KILN_DETAIL_LAMBDA_INLINE { return load<V>(windows + pixel * pitch + k); },
          [&](int r) KILN_DETAIL_LAMBDA_INLINE { return load<V>(rows[r] + k); });
      KILN_DETAIL_UNROLL
      for (int r = 0; r < fetched_rows; ++r) __builtin_prefetch(displaced(ahead, r * m.columns + k), 0, 2);
    }
    KILN_DETAIL_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) {
      V total = totals<mr>(sums[pixel]);
      KILN_DETAIL_UNROLL
      for (int summed = mr; summed < V::lanes; summed *= 2) {
        const V twice[2] = {total, total};
        total = totals<2>(twice);
      }
      T* const to = map + pixel * map_pitch;
      store_first(to, columns.begin > 0 ? total + load_first<V>(to, mr) : total, mr);
    }
  }

  KILN_DETAIL_NOINLINE static void store_map(const typename Layer::arguments& a, interval channels, T* map) {
    constexpr strides layout = base::map_layout(1, map_pitch);
    const point first{0, channels.begin, {}};
    const point extent{base::g.batch, channels.size(), base::map_extent.x};
    if constexpr (Layer::post.bias) {
      T* const addend = displaced(map, m.pixels * map_pitch);
      if constexpr (Layer::post.add != residual::none)
        load_box<base::map_tensor, layout, map_pitch>(displaced(a.dst, a.addend_offset()), first, addend, {}, extent);
      for (index_t c = 0; c < channels.size(); c += V::lanes) {
        const index_t count = min(channels.size() - c, V::lanes);
        V alpha{};
        if constexpr (Layer::has_alpha) alpha = load_first<V>(a.alpha + channels.begin + c, count);
        const V bias = a.bias != nullptr ? load_first<V>(a.bias + channels.begin + c, count) : V{};
        for (index_t at = c; at < m.pixels * map_pitch; at += map_pitch) {
          store(map + at,
                finish<Layer::post>(load_first<V>(map + at, count), bias, alpha, displaced(addend, at), {0, count}));
        }
      }
    }
    store_box<layout, base::map_tensor, map_pitch, m.channels>(map, {}, a.dst, first, extent);
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col
