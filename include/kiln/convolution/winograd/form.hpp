// A layer as Winograd sees it: tiles of positions, and on each side a tensor read as *strips*.
//
// Along an axis, position p of strip s is cell p * pace + origin + s of a tensor. The strips of a deconvolution's
// output are its phases, and those of an adjoint's input are the same phases. Every pair of an input strip and an
// output strip is a dense correlation, so strips count as channels, and each is transformed once. An axis with a tile
// of 1 is not transformed: every tap is then a strip of the input.
#pragma once

#include <array>
#include <kiln/convolution/front/config.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {

/// F(tile, taps) along each axis.
struct tile_shape {
  int tile[3] = {1, 1, 1};
  int taps[3] = {1, 1, 1};

  [[nodiscard]] constexpr int points(int axis) const { return tile[axis] + taps[axis] - 1; }
  [[nodiscard]] constexpr int points() const { return points(0) * points(1) * points(2); }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr std::array<int, 3> point_at(int u) const {
    return {u / points(2) / points(1), u / points(2) % points(1), u % points(2)};
  }
};

/// The most taps that a phase has.
constexpr index_t phase_taps(const deconv_axis& a) { return ceil_div(a.kernel, a.stride * a.pace); }

/// How many adjacent inputs a position reads.
constexpr index_t input_span(const deconv_axis& a) { return ceil_div(a.kernel, a.stride); }

constexpr index_t positions_of(const deconv_axis& a) { return ceil_div(a.out + a.before % a.stride, a.stride); }

/// The kernel index that joins two strips at a tap of their correlation, or -1 if none does.
KILN_DETAIL_INLINE constexpr index_t kernel_index(const deconv_axis& a, index_t in_strip, index_t out_strip,
                                                  index_t tap) {
  const index_t k = out_strip + (input_span(a) - 1 - in_strip - tap * a.pace) * a.stride;
  return in_strip + tap * a.pace < input_span(a) && k < a.kernel ? k : -1;
}

struct side_axis {
  index_t size = 1;  ///< Of the tensor.
  index_t pace = 1;
  index_t origin = 0;
  index_t strips = 1;
  index_t window = 1;  ///< The positions of a strip that one tile covers.
  index_t held = 1;    ///< The strips in one part: 1 or all.

  /// Where the stride does not divide the kernel, the strips from `long_strips` on lack their outermost tap. Their
  /// weights are then zero at one point, and its products are skipped.
  index_t long_strips = 1;
  int idle_point = -1;

  /// From one position to the next in a stage, which leaves out the strips of other parts.
  [[nodiscard]] constexpr index_t stage_pace() const { return held > 1 ? pace : 1; }
  /// How many cells of the tensor apart those of a stage lie.
  [[nodiscard]] constexpr index_t gap() const { return held > 1 ? 1 : pace; }
  [[nodiscard]] constexpr index_t stage_cells(index_t positions) const { return (positions - 1) * stage_pace() + held; }
};

constexpr side_axis input_axis(const deconv_axis& a, int tile, int taps) {
  const index_t span = input_span(a);
  side_axis result{a.in, a.pace, a.before / a.stride - (span - 1), taps > 1 ? a.pace : span, tile + taps - 1};
  result.long_strips = taps > 1 ? span - (taps - 1) * a.pace : span;
  if (result.long_strips < result.strips) result.idle_point = tile + taps - 2;
  return result;
}

constexpr side_axis output_axis(const deconv_axis& a, int tile, int taps) {
  side_axis result{a.out, a.stride, -(a.before % a.stride), a.stride, tile};
  result.long_strips = taps > 1 ? min(a.kernel - (taps - 1) * a.stride, a.stride) : a.stride;
  if (result.long_strips < result.strips) result.idle_point = 0;
  return result;
}

/// Some channels and strips of one group.
struct part {
  index_t group;
  index_t channel;  ///< The first, within the group.
  index_t channels;
  std::array<index_t, 3> strip;  ///< The first along each axis.
};

/// One of the two tensors, cut into parts. At each point, a tile of a part transforms to one row of `runs` runs. A run
/// is the channels of one strip or, if the side is folded, of all the last axis's strips, which fills more lanes.
struct side {
  side_axis axes[3] = {};
  index_t channels = 1;  ///< Of one group.
  index_t chunk = 1;     ///< Of one part.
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

  [[nodiscard]] constexpr index_t held_strips() const { return axes[0].held * axes[1].held * axes[2].held; }
  [[nodiscard]] constexpr bool holds_all_strips() const {
    return held_strips() == axes[0].strips * axes[1].strips * axes[2].strips;
  }

  /// Strip number `s` of a part, counted from its first.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr std::array<index_t, 3> strip_at(index_t s) const {
    return {s / axes[2].held / axes[1].held, s / axes[2].held % axes[1].held, s % axes[2].held};
  }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr std::array<index_t, 3> first_strip_of(index_t run_index) const {
    return strip_at(folded ? run_index * axes[2].held : run_index);
  }

  [[nodiscard]] KILN_DETAIL_INLINE constexpr part part_at(index_t group, index_t index) const {
    part result{group, 0, 0, {}};
    KILN_DETAIL_UNROLL
    for (int i = 2; i >= 0; --i) {
      const index_t count = axes[i].strips / axes[i].held;
      result.strip[i] = index % count;
      index /= count;
    }
    result.channel = index * chunk;
    result.channels = channels % chunk == 0 ? chunk : min(chunk, channels - result.channel);
    return result;
  }

  /// Whether a run of a part has weights at the point `u`.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool is_live(const part& p, index_t run_index,
                                                          const std::array<int, 3>& u) const {
    const std::array<index_t, 3> s = first_strip_of(run_index);
    bool live = true;
    KILN_DETAIL_UNROLL
    for (int i = 0; i < 3; ++i) {
      live = live && (axes[i].idle_point < 0 || u[i] != axes[i].idle_point || p.strip[i] + s[i] < axes[i].long_strips);
    }
    return live;
  }
  [[nodiscard]] constexpr bool has_idle_runs() const {
    return axes[0].idle_point >= 0 || axes[1].idle_point >= 0 || axes[2].idle_point >= 0;
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
