// A deconvolution by a product and col2im, with plain weights, on arguments that are known to be good.
#pragma once

#include <kiln/convolution/common/epilogue.hpp>
#include <kiln/convolution/common/gemm.hpp>
#include <kiln/convolution/common/pixel_blocks.hpp>
#include <kiln/convolution/im2col/layer.hpp>
#include <kiln/exec/executor.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col {

/// Each partition of the channels sums windows of its own. Then they are added, in order, and laid over the output.
template <class Layer>
class scatter : layer<Layer> {
  using base = layer<Layer>;
  using base::g, base::m, base::taps;
  using typename base::T;

  using base::p;
  static constexpr index_t pitch = m.column_pitch();
  static constexpr index_t partition_size = m.pixels * pitch;
  static constexpr index_t block = p.task_outputs();
  static constexpr point block_extent{g.batch, block, g.dst_extent().x};
  static constexpr stage outputs_stage = p.outputs_stage();

 public:
  template <class Executor>
  KILN_DETAIL_INLINE static void pack_and_run(const typename Layer::arguments& a, const T* weights,
                                              const scratch_space& scratch, Executor& executor) {
    T* const map = scratch.shared<T>();
    T* const windows = map + m.map_size();
    base::load_map(a.src, map);
    run_tasks(executor, p.partitions * p.ranges, p.cost, [&](index_t task, int /*thread*/) {
      const index_t partition = task / p.ranges;
      multiply(map, weights, windows + partition * partition_size, partition_of(m.channels, p.partitions, partition),
               partition_of(m.columns / width, p.ranges, task % p.ranges));
    });
    run_tasks(executor, ceil_div(g.out_channels, block), static_cast<double>(2 * partition_size),
              [&](index_t task, int thread) {
                col2im(a, windows, base::outputs_of(task, block), scratch.of_thread<T>(thread));
              });
  }

 private:
  static constexpr index_t width = p.width();

  /// The rows of weights that are read side by side. Meanwhile the next ones are fetched, each in one run.
  static constexpr index_t depth = m.are_far(sizeof(T), this_machine) ? 8 : 32;
  static constexpr index_t tiles = ceil_div(m.pixels, p.mr);
  static constexpr gemm_shape shape{p.mr, p.nr, 1, m.pixels, m.columns, pitch, ceil_div(width, tiles)};

  KILN_DETAIL_NOINLINE static void multiply(const T* map, const T* weights, T* windows, interval channels,
                                            interval panels) {
    for (index_t c = channels.begin; c < channels.end; c += depth) {
      for (index_t panel = panels.begin; panel < panels.end; ++panel) {
        const index_t done = (panel - panels.begin) * depth;
        const index_t ahead =
            (c + depth + done / panels.size()) * m.columns + (panels.begin + done % panels.size()) * width;
        gemm_panel<vec<T>, shape>::run(map + c * m.pixels, weights + c * m.columns + panel * width,
                                       windows + panel * width, m.pixels, min(depth, channels.end - c),
                                       c > channels.begin, displaced(weights, ahead));
      }
    }
  }

  KILN_DETAIL_NOINLINE static void col2im(const typename Layer::arguments& a, T* windows, interval outputs, T* sums) {
    using V = vec<T>;
    constexpr strides layout = outputs_stage.layout;
    constexpr index_t size = saturating_volume(block_extent);
    const point first{0, outputs.begin, {}};
    const point extent{g.batch, outputs.size(), block_extent.x};
    windows += outputs.begin * taps;
    for (index_t row = m.pixels; row < p.partitions * m.pixels; ++row)
      add_run(windows + row * pitch, windows + row % m.pixels * pitch, outputs.size() * taps);

    zero_run(sums, size);
    // Sums start from an addend that comes before the activation. One that comes after it has a stage of its own.
    constexpr post_ops rest{true, Layer::post.add == residual::after_activation ? Layer::post.add : residual::none,
                            false, Layer::post.activation};
    T* const addend = rest.add == residual::none ? sums : sums + outputs_stage.size;
    if constexpr (rest.add != residual::none) zero_run(addend, size);
    if constexpr (Layer::post.add != residual::none)
      load_box<base::window_tensor, layout, block>(displaced(a.dst, a.addend_offset()), first, addend, {}, extent);
    base::for_each_cell([&](index_t pixel, index_t tap, const point& cell, bool exists) KILN_DETAIL_LAMBDA_INLINE {
      if (!exists) return;
      T* const to = sums + offset_of(layout, cell);
      if constexpr (taps == 1) return add_run(windows + pixel * pitch, to, outputs.size());
      KILN_DETAIL_UNROLL
      for (index_t o = 0; o < block; ++o) {
        if (g.out_channels % block != 0 && o == outputs.size()) break;
        to[o] += windows[pixel * pitch + o * taps + tap];
      }
    });

    T bias[block] = {};
    T alpha[block] = {};
    if constexpr (Layer::has_alpha) copy_run<V>(a.alpha + outputs.begin, alpha, outputs.size());
    if (a.bias != nullptr) copy_run<V>(a.bias + outputs.begin, bias, outputs.size());
    for (index_t i = 0; i < size; i += V::lanes) {
      const index_t c = i % block;
      store(sums + i, finish<rest>(load<V>(sums + i), load<V>(bias + c), load<V>(alpha + c), addend + i));
    }
    store_box<layout, base::window_tensor, block, g.out_channels>(sums, {}, a.dst, first, extent);
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col
