// A layer as Winograd sees it: tiles of positions, and on each side a tensor read as *components*.
//
// Along an axis, position p of component s is cell p * stride + origin + s of a tensor. The components of a
// deconvolution's output are its phases, and those of an adjoint's input are the same phases. Every pair of an input
// component and an output component is a dense correlation, so components count as channels, and each is transformed
// once. An axis with a tile of 1 is not transformed: every tap is then a component of the input.
//
// Long and dilated kernels become short and dense ones if a tile takes outputs that lie apart. Every second output of a
// kernel of 5 is a convolution of stride 2, whose two components have 3 taps and 2. Every d-th output of a kernel
// dilated by d is a dense one over every d-th input. The outputs that are taken together are a *residue*. All residues
// share their weights, so they count as further tiles.
#pragma once

#include <array>
#include <kiln/convolution/problem/geometry.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
/// F(tile, taps) along each axis.
struct tile_shape {
  int tile[3] = {1, 1, 1};
  int taps[3] = {1, 1, 1};
  int ways[3] = {1, 1, 1};  ///< The stride that shortens a long kernel.

  [[nodiscard]] constexpr int points(int axis) const { return tile[axis] + taps[axis] - 1; }
  [[nodiscard]] constexpr int points() const { return points(0) * points(1) * points(2); }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr std::array<int, 3> point_at(int u) const {
    return {u / points(2) / points(1), u / points(2) % points(1), u % points(2)};
  }
};

/// How many adjacent inputs a position reads.
constexpr index_t input_span(const conv_axis& a) { return ceil_div(a.kernel, a.output_stride); }

constexpr index_t dilation_of(const conv_axis& a) { return a.kernel > 1 ? a.dilation : 1; }

/// Into how many ways a kernel is split, to leave each at most 3 taps. Phases cannot be split further, since the stage
/// of one residue would cover the outputs of another.
constexpr int ways_of(const conv_axis& a) {
  constexpr index_t most_taps = 24;  // Each way transforms the inputs again.
  return a.output_stride == 1 && a.phase_taps() <= most_taps ? static_cast<int>(ceil_div(a.phase_taps(), 3)) : 1;
}

/// Those of one residue.
constexpr index_t positions_of(const conv_axis& a, int ways) {
  return ceil_div(a.out + a.before % a.output_stride, a.output_stride * ways * dilation_of(a));
}

/// The kernel index that joins two components at a tap of their correlation, or -1 if none does.
KILN_DETAIL_INLINE constexpr index_t kernel_index(const conv_axis& a, int ways, index_t in_component,
                                                  index_t out_component, index_t tap) {
  const index_t input = in_component + tap * a.input_stride * ways;
  const index_t k = out_component + (input_span(a) - 1 - input) * a.output_stride;
  return input < input_span(a) && k < a.kernel ? k : -1;
}

/// Position p of component s of residue r is cell (p * stride + s) * dilation + r * residue_step + origin.
struct side_axis {
  index_t size = 1;  ///< Of the tensor.
  index_t stride = 1;
  index_t origin = 0;
  index_t components = 1;
  index_t window = 1;  ///< The positions of a component that one tile covers.
  index_t dilation = 1;
  index_t residue_step = 1;
  index_t held = 1;  ///< The components in one part: 1 or all.

  /// Where the stride does not divide the kernel, the components from `long_components` on lack their outermost tap.
  /// Their weights are then zero at one point, and its products are skipped.
  index_t long_components = 1;
  int idle_point = -1;

  /// From one position to the next in a stage, which leaves out the components of other parts.
  [[nodiscard]] constexpr index_t stage_stride() const { return held > 1 ? stride : 1; }
  /// How many cells of the tensor apart those of a stage lie.
  [[nodiscard]] constexpr index_t gap() const { return (held > 1 ? 1 : stride) * dilation; }
  [[nodiscard]] constexpr index_t stage_cells(index_t positions) const {
    return (positions - 1) * stage_stride() + held;
  }
};

constexpr side_axis input_axis(const conv_axis& a, int tile, int taps, int ways) {
  const index_t span = input_span(a);
  const index_t stride = a.input_stride * ways;
  const index_t origin = a.before / a.output_stride - (span - 1) * dilation_of(a);
  side_axis result{a.in, stride, origin, taps > 1 ? stride : span, tile + taps - 1, dilation_of(a), a.input_stride};
  result.long_components = taps > 1 ? span - (taps - 1) * stride : span;
  if (result.long_components < result.components) result.idle_point = tile + taps - 2;
  return result;
}

constexpr side_axis output_axis(const conv_axis& a, int tile, int taps, int ways) {
  side_axis result{a.out, a.output_stride * ways, -(a.before % a.output_stride), a.output_stride, tile, dilation_of(a)};
  result.long_components = taps > 1 ? min(a.kernel - (taps - 1) * a.output_stride, a.output_stride) : a.output_stride;
  if (result.long_components < result.components) result.idle_point = 0;
  return result;
}

/// Some channels and components of one group.
struct part {
  index_t group;
  index_t channel;  ///< The first, within the group.
  index_t channels;
  std::array<index_t, 3> component;  ///< The first along each axis.
};

/// One of the two tensors, cut into parts. At each point, a tile of a part transforms to one row of `runs` runs. A
/// run is the channels of one component or, if the side is folded, of all the last axis's components, which fills
/// more lanes.
struct side {
  side_axis axes[3] = {};
  index_t channels = 1;       ///< Of one group.
  index_t channel_block = 1;  ///< Of one part.
  bool folded = false;

  // These follow from the above.
  int lanes = 1;
  index_t run = 1;
  index_t runs = 1;
  index_t run_vectors = 1;
  index_t parts = 1;  ///< Of one group.

  bool in_place = false;  ///< Whether tiles that lie wholly inside the tensor skip the stage.
  bool fetched = false;   ///< Whether a task fetches the cells that come next while it multiplies.
  index_t stage_channels = 1;
  index_t stage_tiles = 1;
  strides stage{};  ///< Channels-last. Its `sample` is its size.

  [[nodiscard]] constexpr index_t held_components() const { return axes[0].held * axes[1].held * axes[2].held; }
  [[nodiscard]] constexpr bool holds_all_components() const {
    return held_components() == axes[0].components * axes[1].components * axes[2].components;
  }

  /// Strip number `s` of a part, counted from its first.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr std::array<index_t, 3> component_at(index_t s) const {
    return {s / axes[2].held / axes[1].held, s / axes[2].held % axes[1].held, s % axes[2].held};
  }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr std::array<index_t, 3> first_component_of(index_t run_index) const {
    return component_at(folded ? run_index * axes[2].held : run_index);
  }

  [[nodiscard]] KILN_DETAIL_INLINE constexpr part part_at(index_t group, index_t index) const {
    part result{group, 0, 0, {}};
    KILN_DETAIL_UNROLL
    for (int i = 2; i >= 0; --i) {
      const index_t count = axes[i].components / axes[i].held;
      result.component[i] = index % count;
      index /= count;
    }
    result.channel = index * channel_block;
    result.channels = channels % channel_block == 0 ? channel_block : min(channel_block, channels - result.channel);
    return result;
  }

  /// Whether a run of a part has weights at the point `u`.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool is_live(const part& p, index_t run_index,
                                                          const std::array<int, 3>& u) const {
    const std::array<index_t, 3> s = first_component_of(run_index);
    bool live = true;
    KILN_DETAIL_UNROLL
    for (int i = 0; i < 3; ++i) {
      live = live &&
             (axes[i].idle_point < 0 || u[i] != axes[i].idle_point || p.component[i] + s[i] < axes[i].long_components);
    }
    return live;
  }
  [[nodiscard]] constexpr bool has_idle_runs() const {
    return axes[0].idle_point >= 0 || axes[1].idle_point >= 0 || axes[2].idle_point >= 0;
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
