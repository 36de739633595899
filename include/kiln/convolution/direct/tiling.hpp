// The register tile of a deconvolution, and what follows from it: how weights are packed and which tensors are staged.
//
// A tile holds `mr` by `nr` vectors of sums. The points are a small box of positions. The columns are output
// channels, and the phases of folded axes. A *channel block* is the output channels of a group that share *panels*, and
// a panel is the weights of one tile's columns for all phases, taps and input channels, in the order that the kernel
// reads.
#pragma once

#include <array>

#include <kiln/convolution/problem/phases.hpp>
#include <kiln/convolution/problem/problem.hpp>

namespace kiln::detail {

/// What the lanes of a vector hold.
enum class lane_use {
  outputs,    ///< Columns. An input is broadcast, and the weights are vectors.
  depthwise,  ///< Groups of one channel. Inputs and weights are both vectors.
  pixels,     ///< Positions along the last axis. A weight is broadcast, and the inputs are vectors.
};

struct register_tile {
  lane_use use = lane_use::outputs;
  int lanes = 1;
  index_t groups = 1;  ///< With lane_use::depthwise there is one group, of one input and all outputs.
  index_t in_channels = 1;
  index_t out_channels = 1;
  std::array<phased_axis, 3> axes{};

  index_t nr = 1;
  index_t samples = 1;                     ///< The box of points along the batch,
  std::array<index_t, 3> points{1, 1, 1};  ///< and along each axis.

  /// Whether a tile lies within one row, and holds all the phases of the last axis at once. See row_kernel.hpp.
  bool by_rows = false;
  /// Whether such a tile holds the weights of all the row's taps in registers, and so loads each input once.
  bool holds_taps = false;

  bool sums_weights =
      false;                ///< Whether a panel ends with a row for each tap, of its weights summed over the channels.
  bool stages_src = false;  ///< Whether the kernel reads a copy in scratch, with zeros around it.
  bool stages_dst = false;  ///< Whether it writes to scratch.

  double cost = 0;  ///< Of the whole pass, with packed weights.

  [[nodiscard]] constexpr bool pixel_lanes() const { return use == lane_use::pixels; }
  [[nodiscard]] constexpr index_t mr() const { return samples * points[0] * points[1] * points[2]; }
  [[nodiscard]] constexpr index_t fold() const { return axes[0].fold * axes[1].fold * axes[2].fold; }
  [[nodiscard]] constexpr index_t phases() const { return axes[0].phases * axes[1].phases * axes[2].phases; }
  [[nodiscard]] constexpr index_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }

  /// The positions in one point, and in one tile, along an axis.
  [[nodiscard]] constexpr index_t point_span(int axis) const { return axis == 2 && pixel_lanes() ? lanes : 1; }
  [[nodiscard]] constexpr index_t span(int axis) const { return points[axis] * point_span(axis); }

  /// The weights that a tile reads for one tap and input channel.
  [[nodiscard]] constexpr index_t width() const { return pixel_lanes() ? nr : nr * lanes; }

  [[nodiscard]] constexpr index_t block_channels() const {
    if (pixel_lanes()) return nr / fold();
    return fold() > 1 ? out_channels : width();
  }
  [[nodiscard]] constexpr index_t channel_blocks() const { return ceil_div(out_channels, block_channels()); }
  [[nodiscard]] constexpr index_t panels() const { return ceil_div(block_channels() * fold(), width()); }

  /// The rows of a panel from one tap to the next. Packing writes all taps in turn, so a spare row keeps them from
  /// falling in one set of the cache.
  [[nodiscard]] constexpr index_t tap_rows() const {
    const bool crowds = lanes > 1 && !by_rows && taps() > 4 && in_channels >= 32 && in_channels * width() % 256 == 0;
    return in_channels + (crowds ? 1 : 0);
  }
  [[nodiscard]] constexpr index_t panel_size() const {
    return taps() * (tap_rows() + (sums_weights ? 1 : 0)) * width();
  }
  [[nodiscard]] constexpr index_t packed_size() const { return groups * channel_blocks() * panels() * panel_size(); }

  /// The most products that go into one output.
  [[nodiscard]] constexpr index_t longest_sum() const {
    return in_channels * axes[0].at(0).taps * axes[1].at(0).taps * axes[2].at(0).taps;
  }

  /// How many input channels are walked at one stride. Neighbouring taps of a tile of pixels read the same cache lines,
  /// so unless it takes them together, its segments are short enough to keep those in the first cache.
  [[nodiscard]] constexpr index_t segment(const strides& source) const {
    if (source.block > 1) return min(in_channels, source.block);
    const bool taps_share_lines = pixel_lanes() && !by_rows && longest_sum() != in_channels;
    return ceil_div(in_channels, ceil_div(in_channels, taps_share_lines ? 16 : 1024));
  }

  /// How many tiles of a row reach beyond its start, and its end, in what they read or write.
  [[nodiscard]] constexpr std::array<index_t, 2> border_tiles() const {
    const phased_axis& a = axes[2];
    const index_t tiles = ceil_div(a.positions, span(2));
    interval inside{0, a.out / a.output_stride};
    if (!stages_src)
      inside = intersect(inside, {-floor_div(a.highest - a.halo, a.input_stride),
                                  floor_div(a.in - 1 - a.highest, a.input_stride) + 1});
    const index_t head = min(ceil_div(inside.begin, span(2)), tiles);
    return {head, tiles - min(max(max(inside.end, 0) / span(2), head), tiles)};
  }

  /// Whether a tile can straddle the border of the input along an axis. Taps that miss it wholly are skipped.
  [[nodiscard]] constexpr bool straddles(int axis) const {
    return span(axis) > 1 && !axes[axis].stays_inside(0, round_up(axes[axis].positions, span(axis)));
  }
};

/// Where the taps of a phase start in a panel, counted in taps.
KILN_DETAIL_INLINE constexpr index_t taps_before(const std::array<phased_axis, 3>& axes, const phase& d, const phase& h,
                                                 const phase& w) {
  return d.earlier_taps * axes[1].taps * axes[2].taps +
         d.taps * (h.earlier_taps * axes[2].taps + h.taps * w.earlier_taps);
}

/// Whether every channel block's vectors of channels lie whole in memory, at the same offsets from its first channel.
constexpr bool holds_channel_vectors(const strides& s, const register_tile& t) {
  if (s.block == 1) return s.channel == 1 || t.lanes == 1;
  const bool groups_align = t.groups == 1 || t.out_channels % s.block == 0;
  return s.block % t.lanes == 0 && groups_align && (t.channel_blocks() == 1 || t.block_channels() % s.block == 0);
}

constexpr bool holds_pixel_vectors(const strides& s) { return s.block == 1 && s.spatial[2] == 1; }

/// Whether the kernel can read the input as it lies.
constexpr bool can_read(const conv_problem& p, const register_tile& t, const machine& target) {
  const bool widens = target.widens_on_load && bytes_of(p.src_kind) == 2 && p.element_bytes() == 4;
  if (p.converts_src() && (!widens || t.use == lane_use::outputs)) return false;
  if (t.use == lane_use::pixels) return holds_pixel_vectors(p.src);
  if (t.use == lane_use::depthwise) return holds_channel_vectors(p.src, t);
  if (p.src.block > 1) return t.groups == 1 || t.in_channels % p.src.block == 0;
  return p.src.channel == 1 || t.in_channels == 1 || t.lanes == 1;
}

/// Whether it can do so at all, slowly, when a stage would be too large: it broadcasts each input by itself, from any
/// distance and from 16 bits too.
constexpr bool can_gather(const conv_problem& p, const register_tile& t) {
  return t.use == lane_use::outputs && !p.quantized() && bytes_of(p.src_kind) <= p.element_bytes() &&
         (t.groups == 1 || t.in_channels % p.src.block == 0);
}

/// Whether the kernel can write the output as it lies.
constexpr bool can_write(const conv_problem& p, const register_tile& t) {
  if (p.converts_dst()) return false;
  if (t.use == lane_use::pixels) return holds_pixel_vectors(p.dst);
  if (t.fold() == 1) return holds_channel_vectors(p.dst, t);
  return p.dst.block == 1 && p.dst.spatial[2] == t.out_channels && (p.dst.channel == 1 || t.out_channels == 1);
}

}  // namespace kiln::detail
