// A convolution by im2col, with plain weights, on arguments that are known to be good.
#pragma once

#include <kiln/convolution/common/epilogue.hpp>
#include <kiln/convolution/common/pixel_blocks.hpp>
#include <kiln/convolution/im2col/layer.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col {

/// The lanes hold pixels, so the windows lie by panel, column and pixel, and the weights are broadcast.
template <class Layer>
class gather : layer<Layer> {
  using base = layer<Layer>;
  using base::m, base::taps;
  using typename base::T;

  using base::p;
  static constexpr index_t width = p.width();
  static constexpr index_t panels = ceil_div(m.pixels, width);
  static constexpr index_t panel_size = m.columns * width;
  static constexpr index_t most_channels = ceil_div(m.channels, p.partitions);

 public:
  template <class Executor>
  KILN_DETAIL_INLINE static void pack_and_run(const typename Layer::arguments& a, const T* weights,
                                              const scratch_space& scratch, Executor& executor) {
    T* const windows = scratch.shared<T>();
    run_tasks(executor, base::channel_blocks, static_cast<double>(m.pixels * m.columns),
              [&](index_t task, int /*thread*/) { im2col(a.src, base::outputs_of(task), windows); });
    run_tasks(executor, p.partitions, p.cost, [&](index_t task, int thread) {
      multiply(a, weights, windows, partition_of(m.channels, p.partitions, task), scratch.of_thread<T>(thread));
    });
  }

 private:
  static constexpr index_t depth = 512;  ///< The longest running sum.
  static constexpr gemm_shape shape{p.mr, p.nr, m.columns, 1, width, panels* width, 0};

  KILN_DETAIL_NOINLINE static void im2col(const auto* tensor, interval outputs, T* windows) {
    if constexpr (m.pixels % width != 0)
      zero_run(windows + (panels - 1) * panel_size + outputs.begin * taps * width, outputs.size() * taps * width);
    base::template load_windows<width>(tensor, outputs, [&](index_t pixel) KILN_DETAIL_LAMBDA_INLINE {
      return windows + pixel / width * panel_size + pixel % width;
    });
  }

  KILN_DETAIL_NOINLINE static void multiply(const typename Layer::arguments& a, const T* weights, const T* windows,
                                            interval channels, T* map) {
    for (index_t column = 0; column < m.columns; column += depth) {
      for (index_t panel = 0; panel < panels; ++panel) {
        gemm_panel<vec<T, p.lanes>, shape>::run(weights + channels.begin * m.columns + column,
                                                windows + panel * panel_size + column * width, map + panel * width,
                                                channels.size(), min(depth, m.columns - column), column > 0);
      }
    }
    constexpr strides layout = base::map_layout(panels * width);
    const point first{0, channels.begin, {}};
    const point extent{base::g.batch, channels.size(), base::map_extent.x};
    if constexpr (Layer::post.bias) {
      using V = vec<T, p.lanes>;
      T* const addend = displaced(map, most_channels * layout.channel);
      if constexpr (Layer::post.add != residual::none) {
        zero_run(addend, channels.size() * layout.channel);
        load_box<base::map_tensor, layout, most_channels>(displaced(a.dst, a.addend_offset()), first, addend, {},
                                                          extent);
      }
      for (index_t at = 0; at < channels.size() * layout.channel; at += V::lanes) {
        const index_t c = channels.begin + at / layout.channel;
        V alpha{};
        if constexpr (Layer::has_alpha) alpha = broadcast<V>(a.alpha[c]);
        const V bias = a.bias != nullptr ? broadcast<V>(a.bias[c]) : V{};
        store(map + at, finish<Layer::post>(load<V>(map + at), bias, alpha, displaced(addend, at)));
      }
    }
    store_box<layout, base::map_tensor, most_channels, m.channels>(map, {}, a.dst, first, extent);
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::unfolded
