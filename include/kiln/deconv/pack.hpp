// Packing weights into panels, at run time or at compile time.
#pragma once

#include <kiln/deconv/plan.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// `Layer::plan` is the plan, and `Weights` the strides of the plain weights, with the plan's order of axes.
template <class Layer, strides Weights>
class packer {
  static constexpr const deconv_plan& plan = Layer::plan;
  static constexpr index_t width = plan.width();
  static constexpr index_t absent = -1;
  using T = typename Layer::compute;

 public:
  static constexpr index_t panel_count = plan.groups * plan.chunks() * plan.panels();

  template <class W>
  static constexpr void pack_all(const W* weights, T* packed) {
    for (index_t panel = 0; panel < panel_count; ++panel) pack_panel(weights, packed, panel);
  }

  template <class W>
  KILN_DETAIL_NOINLINE static constexpr void pack_panel(const W* weights, T* packed, index_t panel) {
    constexpr index_t panel_size = plan.panel_size();
    // A few input channels at a time, so that their weights stay in cache while the taps are picked from them.
    constexpr index_t at_once = 16;
    for (index_t first = 0; first < plan.in_channels; first += at_once) {
      const index_t count = min(at_once, plan.in_channels - first);
      T* to = packed + panel * panel_size + first * width;
      for_each_tap([&](const std::array<index_t, 3>& kernel) KILN_DETAIL_LAMBDA_INLINE {
        index_t offsets[width];
        for (index_t i = 0; i < width; ++i) offsets[i] = locate(panel, i, kernel);
        for (index_t c = 0; c < count; ++c) {
          const W* const from = weights + (first + c) * Weights.sample;
          for (index_t i = 0; i < width; ++i) {
            to[c * width + i] = offsets[i] == absent ? T{} : static_cast<T>(from[offsets[i]]);
          }
        }
        to += plan.in_channels * width;
      });
    }
  }

 private:
  /// Visits the taps in a panel's order, giving each one's index in the kernel.
  template <class F>
  KILN_DETAIL_INLINE static constexpr void for_each_tap(F body) {
    constexpr auto axes = plan.axes;
    constexpr index_t phases = plan.phases();
    for (index_t m = 0; m < phases; ++m) {
      const std::array<index_t, 3> first{m / axes[2].phases / axes[1].phases, m / axes[2].phases % axes[1].phases,
                                         m % axes[2].phases};
      const std::array<index_t, 3> taps{axes[0].at(first[0]).taps, axes[1].at(first[1]).taps,
                                        axes[2].at(first[2]).taps};
      for (index_t d = 0; d < taps[0]; ++d) {
        for (index_t h = 0; h < taps[1]; ++h) {
          for (index_t w = 0; w < taps[2]; ++w) {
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
    constexpr index_t chunks = plan.chunks();
    constexpr index_t chunk_channels = plan.chunk_channels();
    constexpr index_t fold = plan.fold();
    const index_t column = panel % panels * width + i;
    const index_t group = panel / panels / chunks;

    // Columns follow the output's order in memory: channels outermost for lanes of pixels, and innermost otherwise.
    constexpr bool channels_outside = plan.pixel_lanes();
    const index_t folded = channels_outside ? column % fold : column / chunk_channels;
    const index_t channel =
        panel / panels % chunks * chunk_channels + (channels_outside ? column / fold : column % chunk_channels);
    const std::array<index_t, 3> k{kernel[0] + folded / axes[2].fold / axes[1].fold,
                                   kernel[1] + folded / axes[2].fold % axes[1].fold, kernel[2] + folded % axes[2].fold};
    if (folded >= fold || channel >= plan.out_channels) return absent;
    if (k[0] >= axes[0].kernel || k[1] >= axes[1].kernel || k[2] >= axes[2].kernel) return absent;
    if (plan.use == lane_use::depthwise) return offset_of(Weights, {channel, 0, k});
    return offset_of(Weights, {group * plan.in_channels, channel, k});
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
