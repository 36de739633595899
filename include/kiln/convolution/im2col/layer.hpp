// A layer as the matrices of the im2col form: where their elements lie in its tensors.
#pragma once

#include <kiln/convolution/im2col/plan.hpp>
#include <kiln/convolution/problem/layer.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/tensor/copy_box.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col {

template <class Layer>
struct layer {
  using T = typename Layer::compute;

  static constexpr const plan& p = Layer::plan;
  static constexpr conv_geometry g = from_map(Layer::problem);
  static constexpr matrices m = matrices_of(Layer::problem);
  static constexpr strides map_tensor = Layer::problem.flipped ? Layer::dst_strides : Layer::src_strides;
  static constexpr strides window_tensor = Layer::problem.flipped ? Layer::src_strides : Layer::dst_strides;
  static constexpr point map_extent = g.src_extent();
  static constexpr index_t taps = m.columns / g.out_channels;

  /// The output channels of a task, if each takes `block`.
  KILN_DETAIL_INLINE static interval outputs_of(index_t task, index_t block) {
    return {task * block, min((task + 1) * block, g.out_channels)};
  }

  /// The layout of a map whose channels, and whose pixels, lie so far apart.
  static constexpr strides map_layout(index_t channel, index_t pixel) {
    const index_t row = g.axes[2].in * pixel;
    return {.sample = m.pixels / g.batch * pixel, .channel = channel, .spatial = {g.axes[1].in * row, row, pixel}};
  }

  static void load_map(const typename Layer::src_element* from, T* map) {
    constexpr strides layout = map_layout(m.pixels, 1);
    load_box<map_tensor, layout, m.channels>(from, {}, map, {}, map_extent);
  }

  /// Calls `body(pixel, tap, cell of the tensor, whether that exists)` for every cell of every window.
  template <class F>
  KILN_DETAIL_INLINE static void for_each_cell(F body) {
    constexpr auto axes = g.axes;
    for (index_t pixel = 0; pixel < m.pixels; ++pixel) {
      point first{pixel, 0, {}};
      KILN_DETAIL_UNROLL
      for (int i = 2; i >= 0; --i) {
        first.x[i] = first.n % axes[i].in * axes[i].output_stride - axes[i].before;
        first.n /= axes[i].in;
      }
      KILN_DETAIL_ROLLED
      for (index_t tap = 0; tap < taps; ++tap) {
        point cell = first;
        bool exists = true;
        auto rest = static_cast<std::size_t>(tap);
        KILN_DETAIL_UNROLL
        for (int i = 2; i >= 0; --i) {
          cell.x[i] += static_cast<index_t>(rest % axes[i].kernel) * axes[i].dilation;
          rest /= axes[i].kernel;
          exists = exists && interval{0, axes[i].out}.holds(cell.x[i]);
        }
        body(pixel, tap, cell, exists);
      }
    }
  }

  /// Fills the windows, each of which is a row.
  template <class D, class Executor>
  KILN_DETAIL_INLINE static void load_windows(const D* from, T* windows, Executor& executor) {
    run_tasks(executor, ceil_div(g.out_channels, channel_block), static_cast<double>(m.pixels * m.columns),
              [&](index_t task, int /*thread*/) { load_channels(from, outputs_of(task, channel_block), windows); });
  }

 private:
  template <class D>
  KILN_DETAIL_NOINLINE static void load_channels(const D* from, interval outputs, T* windows) {
    for_each_cell([&](index_t pixel, index_t tap, point cell, bool exists) KILN_DETAIL_LAMBDA_INLINE {
      constexpr index_t pitch = m.column_pitch();
      T* const to = windows + pixel * pitch + outputs.begin * taps + tap;
      cell.c = outputs.begin;
      if constexpr (taps == 1 && window_tensor.block == 1 && window_tensor.channel == 1 && std::is_same_v<D, T>) {
        if (exists) return copy_run<vec<T>>(from + offset_of(window_tensor, cell), to, outputs.size());
      }
      KILN_DETAIL_UNROLL
      for (index_t o = 0; o < channel_block; ++o, ++cell.c) {
        if (g.out_channels % channel_block != 0 && o == outputs.size()) break;
        to[o * taps] = exists ? static_cast<T>(from[offset_of(window_tensor, cell)]) : T{};
      }
    });
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col
