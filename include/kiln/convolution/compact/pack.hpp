// Packing the panels of the compact algorithm, at run time or at compile time.
#pragma once

#include <bit>
#include <kiln/convolution/compact/windows.hpp>
#include <kiln/simd/bytes.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The first of the channels that piece `number` of `Size` holds, out of `Channels`. The last piece starts early.
template <index_t Size, index_t Channels>
KILN_DETAIL_INLINE constexpr index_t start_of_piece(index_t number) {
  return Channels % Size == 0 ? number * Size : min(number * Size, Channels - Size);
}

/// Compilers count every statement and operation of a constant expression, so the loop over the weights holds one
/// statement, and calls nothing.
template <class Layer, weight_map Map>
class compact_packer {
  static constexpr const compact::plan& plan = Layer::plan;
  using windows = compact_windows<Layer>;
  static constexpr index_t depth = plan.depthwise ? 1 : plan.machine.depth;
  static constexpr index_t columns = plan.columns;
  static constexpr index_t block = plan.block;
  static constexpr index_t step_words = plan.step_words();

  /// For each input of a step, the word and the bit at which a column's weight lies.
  struct places {
    index_t word[depth];
    int bit[depth];
  };

  static constexpr places places_of(index_t column) {
    places result{};
    for (int k = 0; k < depth; ++k) {
      const auto byte =
          static_cast<int>(plan.depthwise ? column : byte_unit::weight_place(k, static_cast<int>(column), columns));
      result.word[k] = byte / 4;
      result.bit[k] = 8 * (std::endian::native == std::endian::little ? byte % 4 : 3 - byte % 4);
    }
    return result;
  }

  /// Where a tap lies among the plain weights.
  template <int Axis>
  static constexpr index_t tap_offset(index_t phase, index_t taps, index_t tap) {
    constexpr index_t period = plan.axes[Axis].period;
    return (windows::template index_along<Axis>(phase) + (taps - 1 - tap) * period) * Map.within.spatial[Axis];
  }

  /// Packs one column of a phase into steps that hold zeros, and gives the sum of its weights.
  static constexpr std::int32_t pack_column(const std::int8_t* weights, index_t origin, index_t channel, index_t phase,
                                            const places& at, std::int32_t* to) {
    constexpr index_t blocks = plan.blocks();
    constexpr index_t stride = Map.within.sample;
    constexpr index_t input_block = Map.input_block;
    const auto f = windows::phase_at(phase);
    origin += plan.depthwise ? channel * Map.group : channel_offset<Map.within>(channel);
    std::int32_t sum = 0;
    std::int8_t weight = 0;
    for (index_t b = 0; b < blocks; ++b, to += plan.steps(windows::taps(windows::taps_of(f))) * step_words) {
      const index_t first = start_of_piece<block, plan.in_channels>(b);
      const index_t repeated = b * block - first;  // These channels are in the block before, too.
      std::size_t k = 0;
      for (index_t d = 0; d < f[0].taps; ++d) {
        for (index_t h = 0; h < f[1].taps; ++h) {
          const index_t line = origin + tap_offset<0>(phase, f[0].taps, d) + tap_offset<1>(phase, f[1].taps, h);
          for (index_t w = 0, cells = f[2].taps; w < cells; ++w) {
            const index_t from = line + tap_offset<2>(phase, cells, w);
            index_t c = first + repeated;
            const std::size_t end = k + block;
            for (k += static_cast<std::size_t>(repeated); k < end; sum += weight, ++c, ++k)
              to[k / depth * step_words + at.word[k % depth]] |=
                  ((weight = weights[from + c / input_block * stride + c % input_block]) & 0xff) << at.bit[k % depth];
          }
        }
      }
    }
    return sum;
  }

 public:
  /// A column starts with the word `start(channel, fill)`. `fill()` fills in its weights, which are otherwise zero, and
  /// gives their sum.
  template <class F>
  KILN_DETAIL_NOINLINE static constexpr void pack(const std::int8_t* weights, std::int32_t* to, F start) {
    constexpr index_t panels = plan.panels();
    constexpr index_t phases = plan.phases();
    places at[columns]{};
    for (index_t j = 0; j < columns; ++j) at[j] = places_of(j);
    for (index_t group = 0; group < plan.groups; ++group) {
      for (index_t phase = 0; phase < phases; ++phase) {
        const index_t words = plan.panel_words(windows::taps(windows::taps_of(windows::phase_at(phase))));
        for (index_t panel = 0; panel < panels; ++panel, to += words) {
          for (index_t i = 0; i < words; ++i) to[i] = 0;
          for (index_t j = 0; j < columns; ++j) {
            const index_t channel = start_of_piece<columns, plan.out_channels>(panel) + j;
            const index_t origin = Map.within.origin + group * Map.group;
            to[j] = start(group * plan.out_channels + channel,
                          [&] { return pack_column(weights, origin, channel, phase, at[j], to + columns); });
          }
        }
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
