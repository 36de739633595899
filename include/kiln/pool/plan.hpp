// What goes in a pooling's lanes, and which tensors are copied through tiles to make that possible.
// All passes of an operator share one plan, because it fixes the layout of the workspace.
#pragma once

#include <kiln/pool/config.hpp>
#include <kiln/simd/machine.hpp>
#include <kiln/tensor/placement.hpp>
#include <numeric>

namespace kiln::detail {

/// The usual limit of one tile, so that a task's tiles stay in L2. It has up to five, and very large windows may triple
/// them.
inline constexpr index_t pool_tile_bytes = 128 * 1024;

constexpr double volume(const point& p) {
  double result = static_cast<double>(p.n) * static_cast<double>(p.c);
  for (const index_t size : p.x) result *= static_cast<double>(size);
  return result;
}

enum class pool_walk {
  reduce,  ///< Each output reads its window.
  match,   ///< As reduce, but each looks for a value of its own, so rows have nothing to share.
  gather,  ///< Each input reads the windows that cover it.
  refind,  ///< As gather, after searching those windows again.
};

constexpr bool writes_dst(pool_walk walk) { return walk == pool_walk::reduce || walk == pool_walk::match; }

struct pool_plan {
  int lanes = 1;
  bool across_pixels = false;  ///< Lanes are neighbours in a row. Otherwise they are channels.
  index_t run = 0;             ///< How many channels are done at a pixel before the next pixel; 0 for all.
  bool stage_src = false;      ///< Whether tensors of the spec `src` go through tiles.
  bool stage_dst = false;

  /// Whether a kernel runs twice, along rows and across rows, with a tile between.
  bool separates_reduce = false;
  bool separates_gather = false;

  [[nodiscard]] constexpr bool separates(pool_walk walk) const {
    const bool searches = walk == pool_walk::reduce || walk == pool_walk::refind;
    return (searches && separates_reduce) || (!writes_dst(walk) && separates_gather);
  }

  /// How many pixels, and how many channels, one vector holds.
  [[nodiscard]] constexpr index_t pixels() const { return across_pixels ? lanes : 1; }
  [[nodiscard]] constexpr index_t channels() const { return across_pixels ? 1 : lanes; }

  /// How many inputs of a row the gradient gives each lane at once: a stride's worth, if registers can hold them.
  [[nodiscard]] constexpr index_t phases(const pool_axis& w) const {
    return across_pixels || w.stride <= 4 ? w.stride : 1;
  }

  /// The layout of workspaces and tiles. It follows the order of the kernels, and has room for whole vectors.
  [[nodiscard]] constexpr strides packed(const point& extent) const {
    strides result{.channel = 1, .block = max(run, 1), .origin = pixels() - 1};
    result.spatial[2] = run > 0 ? run : max(extent.c, lanes);
    result.spatial[1] = result.spatial[2] * round_up(extent.x[2], pixels());
    result.spatial[0] = result.spatial[1] * extent.x[1];
    result.sample = result.spatial[0] * extent.x[0];
    if (run > 0) {
      result.channel = result.sample;
      result.sample *= ceil_div(extent.c, run);
    }
    result.sample += 2 * result.origin;  // A vector of pixels may hang over either end.
    return result;
  }
};

/// One element at a time, which serves any strides as they lie.
constexpr pool_plan plan_scalar_pool(const strides& src, const strides& dst) {
  const index_t run = std::gcd(src.block > 1 ? src.block : 0, dst.block > 1 ? dst.block : 0);
  return {.run = run == 0 && src.channel >= src.spatial[2] ? 1 : run};
}

constexpr pool_plan plan_channel_pool(const pool_geometry& g, const strides& src, const strides& dst, int lanes,
                                      int lane_bytes) {
  // Narrower vectors that fit a block are better than a copy.
  for (const index_t block : {src.block, dst.block}) {
    while (block > 1 && block * lane_bytes % 16 == 0 && block % lanes != 0) lanes /= 2;
  }
  const auto in_blocks = [&](const strides& s) { return s.block > 1 && s.block % lanes == 0; };
  const index_t run = std::gcd(in_blocks(src) ? src.block : 0, in_blocks(dst) ? dst.block : 0);

  // The last vector runs on into a block's unused lanes, or else moves back to end at the last channel. Not both.
  const bool runs_on = run > 0 && g.channels > lanes && g.channels % lanes != 0;
  const auto usable = [&](const strides& s) { return in_blocks(s) || (s.block == 1 && s.channel == 1 && !runs_on); };
  return {.lanes = lanes, .run = run, .stage_src = !usable(src), .stage_dst = !usable(dst)};
}

/// Whether tiles can hold the least that a task may need: all that the windows over one place read.
constexpr bool tiles_suffice(const pool_geometry& g, const pool_plan& plan, int lane_bytes) {
  index_t bytes = max(plan.run, plan.lanes) * lane_bytes;
  for (const pool_axis& a : g.x)
    bytes = saturating_mul(bytes, max(a.most_inputs(a.most_outputs(1)), a.most_outputs(1)));
  return bytes <= 2 * pool_tile_bytes;
}

/// Windows that overlap across rows can share the result of each row. This is how many times fewer taps that takes.
constexpr double separation_gain(const pool_geometry& g) {
  const auto rows_per_output = [](const pool_axis& a) {
    return static_cast<double>(a.input) / static_cast<double>(a.output);
  };
  const double along = rows_per_output(g.x[0]) * rows_per_output(g.x[1]) * static_cast<double>(g.x[2].kernel);
  const auto across = static_cast<double>(g.x[0].kernel * g.x[1].kernel);
  return static_cast<double>(g.cells()) / (along + across);
}

constexpr pool_plan plan_pool_lanes(const pool_geometry& g, const strides& src, const strides& dst,
                                    const machine& target, int lane_bytes) {
  if (target.lanes(lane_bytes) == 1) return plan_scalar_pool(src, dst);

  // Lanes of pixels cost shuffles that grow with the stride, and are wasted on short rows. A transposition is then
  // cheaper, if there are channels to fill its lanes.
  const pool_axis& w = g.x[2];
  const bool few = g.channels < 4;
  const bool rows = src.spatial[2] == 1 && dst.spatial[2] == 1 && w.extent() <= 4096;
  if (rows && w.stride <= (few ? 8 : 4) && w.output >= (few ? 2 : 4)) {
    return {.lanes = target.lanes_for(w.output, lane_bytes), .across_pixels = true, .run = 1};
  }
  if (g.channels == 1) return plan_scalar_pool(src, dst);

  const pool_plan plan = plan_channel_pool(g, src, dst, target.lanes_for(g.channels, lane_bytes), lane_bytes);
  const bool staged = plan.stage_src || plan.stage_dst;
  return staged && !tiles_suffice(g, plan, lane_bytes) ? plan_scalar_pool(src, dst) : plan;
}

constexpr pool_plan plan_pool(const pool_geometry& g, const strides& src, const strides& dst, const machine& target,
                              int lane_bytes) {
  pool_plan plan = plan_pool_lanes(g, src, dst, target, lane_bytes);
  // The gain must pay for the tile. A gather's taps are cheaper, so it needs more.
  const double gain = tiles_suffice(g, plan, lane_bytes) ? separation_gain(g) : 0;
  plan.separates_reduce = gain > 1.25;
  plan.separates_gather = gain > 1.4;
  return plan;
}

/// Whether a tensor of the spec `src` has outgrown a core's usual share of the last cache. A dynamic batch counts as 8.
constexpr bool outgrows_cache(const pool_geometry& g, index_t element_bytes) {
  return volume(g.inputs(g.batch == dynamic ? 8 : g.batch)) * static_cast<double>(element_bytes) >= 12 << 20;
}

/// Whether the kernels write such a tensor only in whole cache lines, if it starts on one.
constexpr bool writes_whole_lines(const pool_geometry& g, const pool_plan& plan, const strides& src, index_t per_line) {
  const index_t stretch = plan.across_pixels ? g.x[2].input : std::gcd(g.channels, plan.run);
  for (const index_t step : {src.sample, src.channel, src.spatial[0], src.spatial[1], src.spatial[2]}) {
    if (step != 1 && step % per_line != 0) return false;
  }
  return !plan.stage_src && stretch % per_line == 0 && g.channels % src.block == 0;
}

}  // namespace kiln::detail
