// Packing weights into panels, at run time or at compile time.
#pragma once

#include <array>
#include <cstdint>
#include <kiln/convolution/direct/cost.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/simd/shuffle.hpp>
#include <kiln/tensor/copy_plane.hpp>
#include <type_traits>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer, weight_map Map>
class packer {
  static constexpr strides weights_at = Map.within;
  static constexpr const direct_plan& plan = Layer::plan;
  static constexpr index_t width = plan.width();
  static constexpr index_t absent = -1;
  using T = typename Layer::lanes::weight;

 public:
  static constexpr index_t panel_size = plan.panel_size();
  static constexpr index_t panel_count = plan.groups * plan.channel_blocks() * plan.panels();

  template <class W>
  static constexpr void pack_all(const W* weights, T* packed) {
    for (index_t panel = 0; panel < panel_count; ++panel) pack_panel(weights, packed + panel * panel_size, panel);
  }

  /// Panels can be packed in parts of this many input channels, so that there are enough for many threads.
  static constexpr index_t part_channels = round_up(ceil_div(plan.in_channels, ceil_div(least_tasks, panel_count)), 16);
  static constexpr index_t parts = ceil_div(plan.in_channels, part_channels);

  /// Packs one panel, which starts at `to`. The compiler takes it as one part, since each costs it many steps. (A const
  /// variable would make is_constant_evaluated() true at run time too.)
  template <class W>
  static constexpr void pack_panel(const W* weights, T* to, index_t panel) {
    index_t count = std::is_constant_evaluated() ? 1 : parts;
    for (index_t part = 0; part < count; ++part) pack_part(weights, to, panel, part);
  }

  template <class W>
  KILN_DETAIL_NOINLINE static constexpr void pack_part(const W* weights, T* to, index_t panel, index_t part) {
    index_t size = std::is_constant_evaluated() ? plan.in_channels : part_channels;
    const interval channels{part * size, min((part + 1) * size, plan.in_channels)};
    for (index_t i = 0; tap_rows > plan.in_channels && part == 0 && i < taps * width; ++i)
      to[row_at(i / width, plan.in_channels) * width + i % width] = T{};
    if constexpr (transposes) {
      if (!std::is_constant_evaluated()) return transpose_part(weights, to, panel, channels);
    }
    gather_part(weights, to, panel, channels);
    if constexpr (plan.sums_weights) {
      if (part == 0) sum_channels(weights, to + taps * tap_rows * width, panel);
    }
  }

 private:
  static constexpr index_t taps = plan.taps();
  static constexpr index_t tap_rows = plan.tap_rows();
  static constexpr bool flipped = Map.flipped;
  /// Where the first kernel starts.
  static constexpr index_t lowest = weights_at.origin - (flipped ? taps - 1 : 0);

  /// The row of a panel for a tap and an input channel. A tile that works by rows takes a row's taps together.
  KILN_DETAIL_INLINE static constexpr std::size_t row_at(std::size_t tap, std::size_t channel) {
    constexpr std::size_t together = plan.by_rows ? plan.axes[2].kernel : 1;
    return (tap / together * tap_rows + channel) * together + tap % together;
  }

  /// Whether the weights of each lane lie in runs, as plain ones do: all of them if they are flipped, and otherwise
  /// those of one input channel, in the order of the kernel.
  static constexpr bool has_runs = [] {
    index_t step = flipped ? -1 : 1;
    for (int i = 2; i >= 0; step *= plan.axes[i--].kernel) {
      if (plan.axes[i].kernel > 1 && weights_at.spatial[i] != step) return false;
    }
    if (flipped) return Map.input_block == 1 && weights_at.sample == taps;
    return plan.fold() == 1 && taps <= 256 && weights_at.block == 1 && weights_at.channel == taps;
  }();
  static constexpr bool transposes = has_runs && !Layer::quantized && !plan.pixel_lanes() && plan.lanes > 1;

  /// The place of each kernel index among a panel's taps.
  static constexpr auto tap_places() {
    std::array<std::uint8_t, taps> places{};
    int next = 0;
    for_each_tap([&](const std::array<index_t, 3>& k) {
      places[(k[0] * plan.axes[1].kernel + k[1]) * plan.axes[2].kernel + k[2]] = static_cast<std::uint8_t>(next++);
    });
    return places;
  }

  /// The row of a panel for element `k` of the kernel of an input channel.
  KILN_DETAIL_INLINE static std::size_t row_of(std::size_t channel, std::size_t k) {
    if constexpr (flipped) {
      return row_at(taps - 1 - k, channel);
    } else {
      static constexpr auto places = tap_places();
      return row_at(places[k], channel);
    }
  }

  /// Packs the short kernels of one input channel, which lie one after another.
  template <class V, class W>
  KILN_DETAIL_INLINE static void unweave_kernels(const W* kernels, T* to, index_t channel) {
    for (index_t lane = 0; lane < width; lane += V::lanes) {
      V woven[taps];
      V rows[taps];
      KILN_DETAIL_UNROLL
      for (int i = 0; i < taps; ++i) woven[i] = load<V>(kernels + lane * taps + i * V::lanes);
      deinterleave<taps>(woven, rows);
      KILN_DETAIL_UNROLL
      for (int i = 0; i < taps; ++i) store(to + row_of(plan.in_channels > 1 ? channel : 0, i) * width + lane, rows[i]);
    }
  }

  /// Asks for a later input channel's square, where channels lie too far apart for the processor to follow.
  template <index_t LaneStride, class W>
  KILN_DETAIL_INLINE static void prefetch_rows([[maybe_unused]] const W* square) {
    if constexpr (this_machine.prefetches_to_level2 && weights_at.sample >= 256) {
      constexpr index_t ahead = (LaneStride * width > 512 ? 1 : 4) * weights_at.sample;
      KILN_DETAIL_UNROLL
      for (index_t i = 0; i < plan.lanes * LaneStride; i += max(LaneStride, 16))
        __builtin_prefetch(displaced(square, ahead + i), 0, 2);
    }
  }

  template <class W>
  KILN_DETAIL_INLINE static void transpose_part(const W* weights, T* to, index_t panel, interval channels) {
    using V = vec<T, plan.lanes>;
    constexpr index_t lane_stride = plan.use == lane_use::depthwise ? Map.group : weights_at.channel;
    constexpr index_t channel_blocks = plan.channel_blocks();
    constexpr bool whole = (flipped ? plan.in_channels * taps : taps) % V::lanes == 0;
    if constexpr (lane_stride == taps && (taps == 1 || suits_reweaving(taps, V::lanes))) {
      if (const index_t first = panel % channel_blocks * width; first + width <= plan.out_channels) {
        const W* const kernels = weights + lowest + panel / channel_blocks * Map.group + first * taps;
        for (index_t c = channels.begin; c < channels.end; ++c)
          unweave_kernels<V>(kernels + c * weights_at.sample, to, c);
        return;
      }
    }
    const index_t run_channels = flipped ? channels.size() : 1;
    for (index_t c = channels.begin; c < channels.end; c += run_channels) {
      for (index_t lane = 0; lane < width; lane += V::lanes) {
        const index_t channel = panel % channel_blocks * width + lane;
        const index_t rows = plan.out_channels % width == 0 ? V::lanes : plan.out_channels - channel;
        const index_t start = panel / channel_blocks * Map.group + channel * lane_stride + c * weights_at.sample;
        const W* const from = displaced(weights, start + lowest);
        for (index_t first = 0; first < run_channels * taps; first += V::lanes) {
          const index_t count = whole ? V::lanes : min(run_channels * taps - first, V::lanes);
          V square[V::lanes];
          KILN_DETAIL_UNROLL
          for (int i = 0; i < V::lanes; ++i) {
            square[i] = i < rows ? load_first<V>(from + i * lane_stride + first, count) : V{};
          }
          prefetch_rows<lane_stride>(displaced(from, first));
          transpose(square);
          KILN_DETAIL_UNROLL
          for (int i = 0; i < V::lanes; ++i) {
            const auto at = static_cast<std::size_t>(c * taps + first + i);
            if (i < count) store(to + row_of(at / taps, at % taps) * width + lane, square[i]);
          }
        }
      }
    }
  }

  template <class W>
  KILN_DETAIL_INLINE static constexpr void gather_part(const W* weights, T* packed, index_t panel, interval channels) {
    // A few input channels at a time, so that their weights stay in cache while the taps are picked from them.
    index_t at_once = std::is_constant_evaluated() ? plan.in_channels : 16;
    for (index_t first = channels.begin; first < channels.end; first += at_once) {
      const index_t count = min(at_once, channels.end - first);
      index_t tap = 0;
      for_each_tap([&](const std::array<index_t, 3>& kernel) KILN_DETAIL_LAMBDA_INLINE {
        index_t offsets[width];
        for (index_t i = 0; i < width; ++i) offsets[i] = locate(panel, i, kernel);
        constexpr std::make_integer_sequence<int, depth_of(Layer::problem.multiply)> parts_of_lane;
        for (index_t c = first; c < first + count; ++c)
          gather_row(weights, offsets, c, packed + row_at(tap, c) * width, parts_of_lane);
        ++tap;
      });
    }
  }

  /// Packs one row of a panel: the weights that meet lane `c` of the input channels. Compilers count the statements of
  /// a constant expression, so a lane takes only one.
  template <class W, int... Part>
  KILN_DETAIL_INLINE static constexpr void gather_row(const W* weights, const index_t* offsets, index_t c, T* to,
                                                      std::integer_sequence<int, Part...> /*of a lane*/) {
    constexpr int depth = sizeof...(Part);
    constexpr index_t channels = Layer::problem.shape.in_channels;
    const index_t inputs[]{Map.input(c * depth + Part)...};
    if constexpr (depth == 1) {
      for (index_t i = 0; i < width; ++i)
        to[i] = offsets[i] == absent ? T{} : static_cast<T>(weights[offsets[i] + inputs[0]]);
    } else {
      constexpr int bits = 32 / depth;
      for (index_t i = 0; i < width; ++i)
        to[i] = ((offsets[i] == absent || c * depth + Part >= channels
                      ? 0
                      : (weights[offsets[i] + inputs[Part]] & ((1 << bits) - 1)) << bits * Part) |
                 ...);
    }
  }

  template <class W>
  KILN_DETAIL_INLINE static constexpr void sum_channels(const W* weights, T* to, index_t panel) {
    for_each_tap([&](const std::array<index_t, 3>& kernel) KILN_DETAIL_LAMBDA_INLINE {
      for (index_t i = 0; i < width; ++i) {
        const index_t offset = locate(panel, i, kernel);
        std::uint32_t total = 0;
        for (index_t c = 0; offset != absent && c < Layer::problem.shape.in_channels; ++c)
          total += weights[offset + c / Map.input_block * weights_at.sample + c % Map.input_block];
        *to++ = static_cast<T>(total);
      }
    });
  }

  /// Visits the taps in a panel's order, giving each one's index in the kernel.
  template <class F>
  KILN_DETAIL_INLINE static constexpr void for_each_tap(F body) {
    constexpr auto axes = [] {
      auto result = plan.axes;
      if (plan.by_rows) result[2] = split_phases({.kernel = result[2].kernel}, false);
      return result;
    }();
    constexpr index_t phases = axes[0].phases * axes[1].phases * axes[2].phases;
    for (index_t m = 0; m < phases; ++m) {
      const std::array<index_t, 3> first{m / axes[2].phases / axes[1].phases, m / axes[2].phases % axes[1].phases,
                                         m % axes[2].phases};
      const std::array<index_t, 3> count{axes[0].at(first[0]).taps, axes[1].at(first[1]).taps,
                                         axes[2].at(first[2]).taps};
      for (index_t d = 0; d < count[0]; ++d) {
        for (index_t h = 0; h < count[1]; ++h) {
          for (index_t w = 0; w < count[2]; ++w) {
            body({first[0] + d * axes[0].period, first[1] + h * axes[1].period, first[2] + w * axes[2].period});
          }
        }
      }
    }
  }

  /// Where the weight for the first input channel lies that belongs at place `i` of a panel's row.
  KILN_DETAIL_INLINE static constexpr index_t locate(index_t panel, index_t i, const std::array<index_t, 3>& kernel) {
    constexpr auto axes = plan.axes;
    constexpr index_t panels = plan.panels();
    constexpr index_t channel_blocks = plan.channel_blocks();
    constexpr index_t block_channels = plan.block_channels();
    constexpr index_t fold = plan.fold();
    const index_t column = panel % panels * width + i;
    const index_t group = panel / panels / channel_blocks;

    // Columns follow the output's order in memory: channels outermost for lanes of pixels, and innermost otherwise.
    constexpr bool channels_outside = plan.pixel_lanes();
    const index_t folded = channels_outside ? column % fold : column / block_channels;
    const index_t channel =
        panel / panels % channel_blocks * block_channels + (channels_outside ? column / fold : column % block_channels);
    const std::array<index_t, 3> k{kernel[0] + folded / axes[2].fold / axes[1].fold,
                                   kernel[1] + folded / axes[2].fold % axes[1].fold, kernel[2] + folded % axes[2].fold};
    if (folded >= fold || channel >= plan.out_channels) return absent;

    if (plan.use == lane_use::depthwise) return channel * Map.group + offset_of(weights_at, {0, 0, k});
    return group * Map.group + offset_of(weights_at, {0, channel, k});
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
