// The microkernel of backward_weights: sums the tiles of one group of a slice over one block of pixels.
#pragma once

#include <array>

#include <kiln/deconv/gradient_plan.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/simd/multiply_add.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
class gradient_kernel {
  static constexpr const gradient_plan& plan = Layer::plan;
  using T = typename Layer::compute;
  using V = vec<T, plan.lanes>;

 public:
  /// `src` and `diff` are the group's first channel at the block's start. Adds to `sums`, or overwrites them if `first`
  /// is set. Calls `meanwhile()` before each tile.
  template <class F>
  KILN_DETAIL_INLINE static void run(const T* src, const T* diff, index_t channels, index_t pixels, T* sums, bool first,
                                     F& meanwhile) {
    for (index_t c = 0; c < channels; c += width) {
      for (index_t item = 0; item < items; item += rows) {
        meanwhile();
        sum_tile(src + c, depthwise ? diff + c : diff, item, pixels, sums + c * channel_step, first);
      }
    }
  }

 private:
  static constexpr int rows = static_cast<int>(plan.rows);
  static constexpr int columns = static_cast<int>(plan.columns);
  static constexpr bool item_lanes = plan.use == gradient_lanes::items;
  static constexpr bool depthwise = plan.depthwise();
  static constexpr index_t width = plan.width();
  static constexpr index_t taps = plan.taps();
  static constexpr index_t items = plan.item_registers();
  static constexpr index_t src_pitch = (plan.stages_src ? plan.src_stage().layout : Layer::dst_strides).spatial[2];
  static constexpr input_stage diff_stage = plan.diff_stage();
  static constexpr strides diff_layout = [] {
    const strides s = plan.stages_diff ? diff_stage.laid_out().layout : Layer::src_strides;
    return strides{.sample = s.sample, .channel = 1, .spatial = s.spatial};
  }();

  static constexpr index_t tap_step(int axis) {
    return plan.stages_diff ? diff_stage.step(axis) : plan.axes[axis].step;
  }

  /// From one channel of src to the next among the sums.
  static constexpr index_t channel_step = item_lanes ? taps * plan.slice_outputs : 1;

  /// Where each pixel's window starts, from the block's first. A table keeps the sum one flat loop.
  static constexpr auto windows = [] {
    constexpr point block = plan.blocks.block;
    std::array<index_t, pixel_blocks::pixels(block)> result{};
    for (index_t p = 0; p < pixel_blocks::pixels(block); ++p) {
      const index_t row = p / block.x[2];
      const index_t plane = row / block.x[1];
      const point at{plane / block.x[0],
                     0,
                     {plane % block.x[0] * plan.axes[0].pace, row % block.x[1] * plan.axes[1].pace,
                      p % block.x[2] * plan.axes[2].pace}};
      result[p] = offset_of(diff_layout, at);
    }
    return result;
  }();

  struct item_place {
    index_t diff;   ///< Within a window.
    index_t sum;    ///< Among the sums of one channel.
    index_t lanes;  ///< How many of its lanes count.
  };

  KILN_DETAIL_INLINE static item_place place_of(index_t item) {
    constexpr std::size_t run_registers = plan.run_registers();
    constexpr std::size_t row = plan.axes[2].kernel;
    constexpr std::size_t plane = plan.axes[1].kernel;
    constexpr std::array<index_t, 3> step{tap_step(0), tap_step(1), tap_step(2)};
    constexpr index_t run_taps = plan.run_taps();
    constexpr index_t pitch = plan.sums_pitch();
    const std::size_t k = static_cast<std::size_t>(item) / run_registers * run_taps;
    const auto tap = static_cast<index_t>(k);
    const index_t along =
        static_cast<index_t>(static_cast<std::size_t>(item) % run_registers) * (item_lanes ? V::lanes : 1);
    const point at{0,
                   along,
                   {static_cast<index_t>(k / row / plane) * step[0], static_cast<index_t>(k / row % plane) * step[1],
                    static_cast<index_t>(k % row) * step[2]}};
    if constexpr (item_lanes) {
      return {offset_of(diff_layout, at), tap * plan.slice_outputs + along,
              min(run_taps * plan.slice_outputs - along, V::lanes)};
    }
    return {offset_of(diff_layout, at), (along * taps + tap) * pitch, V::lanes};
  }

  KILN_DETAIL_NOINLINE static void sum_tile(const T* src, const T* diff, index_t item, index_t pixels, T* sums,
                                            bool first) {
    const T* from[rows];
    V tile[rows][columns];
    KILN_DETAIL_UNROLL
    for (int r = 0; r < rows; ++r) {
      from[r] = concealed(diff + place_of(items % rows == 0 ? item + r : min(item + r, items - 1)).diff);
      KILN_DETAIL_UNROLL
      for (int c = 0; c < columns; ++c) tile[r][c] = V{};
    }

    const index_t* window = windows.data();
    const index_t* const end = concealed(window + pixels);
    do {
      const index_t at = *window;
      multiply_add<rows, columns, depthwise>(
          tile,
          [&](int r, int c) KILN_DETAIL_LAMBDA_INLINE {
            if constexpr (depthwise) return load<V>(from[r] + at + c * V::lanes);
            return item_lanes ? load<V>(from[r] + at) : broadcast<V>(from[r][at]);
          },
          [&](int c)
              KILN_DETAIL_LAMBDA_INLINE { return item_lanes ? broadcast<V>(src[c]) : load<V>(src + c * V::lanes); });
      src += src_pitch;
    } while (++window != end);

    item = concealed(item);  // Works the places out again, which is cheaper than keeping them through the loop.
    KILN_DETAIL_UNROLL
    for (int r = 0; r < rows; ++r) {
      if (items % rows != 0 && item + r >= items) break;
      const item_place place = place_of(item + r);
      KILN_DETAIL_UNROLL
      for (int c = 0; c < columns; ++c) {
        T* const to = sums + place.sum + c * (item_lanes ? channel_step : V::lanes);
        store_first(to, first ? tile[r][c] : tile[r][c] + load_first<V>(to, place.lanes), place.lanes);
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
