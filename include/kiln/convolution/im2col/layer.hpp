// A layer as the matrices of the im2col form: where their elements lie in its tensors.
#pragma once

#include <kiln/convolution/im2col/plan.hpp>
#include <kiln/convolution/problem/layer.hpp>
#include <kiln/tensor/copy_box.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col {

template <class Op>
struct layer {
  using T = typename Op::src::element;
  using D = typename Op::dst::element;

  static constexpr conv_geometry g = deconv_access::geometry<Op>;
  static constexpr matrices m = matrices_of(g, sizeof(T));
  static constexpr planner plans{g, this_machine, sizeof(T)};
  static constexpr strides src = placement_of<typename Op::src>.strides;
  static constexpr strides dst = placement_of<typename Op::dst>.strides;
  static constexpr point src_extent = g.src_extent();
  static constexpr index_t taps = m.columns / g.out_channels;

  /// The windows are moved for this many output channels at a time.
  static constexpr index_t chunk = 16;
  static constexpr index_t chunks = ceil_div(g.out_channels, chunk);

  KILN_DETAIL_INLINE static interval outputs_of(index_t index) {
    return {index * chunk, min((index + 1) * chunk, g.out_channels)};
  }

  /// The layout of a map whose channels lie `pitch` apart.
  static constexpr strides map_layout(index_t pitch) {
    const index_t row = g.axes[2].in;
    return {.sample = m.pixels / g.batch, .channel = pitch, .spatial = {g.axes[1].in * row, row, 1}};
  }

  static void load_map(const T* from, T* map) {
    constexpr strides layout = map_layout(m.pixels);
    load_box<src, layout, m.channels>(from, {}, map, {}, src_extent);
  }

  /// Calls `body(pixel, tap, cell of dst, whether that exists)` for every cell of every window.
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

  /// Copies the windows of some output channels. That of a pixel starts at `window(pixel)`, with columns `Step` apart.
  template <index_t Step, class F>
  KILN_DETAIL_INLINE static void load_windows(const D* from, interval outputs, F window) {
    for_each_cell([&](index_t pixel, index_t tap, point cell, bool exists) KILN_DETAIL_LAMBDA_INLINE {
      T* const to = window(pixel) + (outputs.begin * taps + tap) * Step;
      KILN_DETAIL_UNROLL
      for (index_t o = 0; o < chunk; ++o) {
        if (g.out_channels % chunk != 0 && o == outputs.size()) break;
        cell.c = outputs.begin + o;
        to[o * taps * Step] = exists ? static_cast<T>(from[offset_of(dst, cell)]) : T{};
      }
    });
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::unfolded
