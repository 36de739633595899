// What goes in a pooling's lanes, and which tensors are copied through tiles to make that possible.
// All passes of an operator share one plan, because it fixes the layout of the workspace.
#pragma once

#include <bit>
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
  slide,   ///< As reduce, for large maxima at a stride of 1, and without winners.
  gather,  ///< Each input reads the windows that cover it.
  refind,  ///< As gather, after searching those windows again.
};

constexpr bool writes_dst(pool_walk walk) { return walk != pool_walk::gather && walk != pool_walk::refind; }

/// A pooling, and how its tensors lie.
struct pool_problem {
  pool_geometry geometry;
  strides src;
  strides dst;
  strides diff_src;
  strides diff_dst;
  int lane_bytes;
  bool averages;
  bool quantized;  ///< 8-bit elements, which are never copied through tiles, nor read in vectors longer than a row.

  /// The same problem, with each window's rows joined into one wherever they follow each other in memory.
  [[nodiscard]] constexpr pool_problem with_rows_joined() const {
    const pool_axis& h = geometry.x[1];
    const pool_axis& w = geometry.x[2];
    const auto unbroken = [&](const strides& s) { return s.spatial[1] == w.input * s.spatial[2]; };
    const bool whole_rows = w.kernel == w.input && w.dilation == 1 && w.before == 0 && w.output == 1;
    if (!whole_rows || h.input == 1 || h.dilation > 1 || !unbroken(src) || !unbroken(diff_src)) return *this;
    if (saturating_mul(max(h.stride, h.kernel), w.input) > largest_pool_setting) return *this;

    pool_axis both = h;
    for (index_t* size : {&both.input, &both.kernel, &both.stride, &both.before, &both.counted.begin, &both.counted.end,
                          &both.tap_step})
      *size *= w.input;
    both.inverse = 1 % both.tap_step;
    pool_problem joined = *this;
    joined.geometry.x = {pool_axis{}, geometry.x[0], both};
    for (strides* s : {&joined.src, &joined.diff_src}) s->spatial = {0, s->spatial[0], s->spatial[2]};
    for (strides* s : {&joined.dst, &joined.diff_dst}) s->spatial = {0, s->spatial[0], s->spatial[1]};
    return joined.with_rows_joined();
  }
};

struct pool_plan {
  int lanes = 1;
  int span_lanes = 0;          ///< If not 0, windows go one at a time, and vectors this long lie along their rows.
  bool across_pixels = false;  ///< Lanes are neighbours in a row. Otherwise they are channels.
  index_t run = 0;             ///< How many channels are done at a pixel before the next pixel; 0 for all.
  bool stage_src = false;      ///< Whether tensors of the spec `src` go through tiles.
  bool stage_dst = false;

  /// Whether a kernel runs twice, along rows and across rows, with a tile between.
  bool separates_reduce = false;
  bool separates_gather = false;
  bool slides = false;    ///< Whether maxima without winners take that walk.
  bool scatters = false;  ///< Whether the walks that write `diff_src` send each gradient to its winner.

  [[nodiscard]] constexpr bool separates(pool_walk walk) const {
    const bool searches = walk == pool_walk::reduce || walk == pool_walk::refind;
    return walk == pool_walk::slide || (searches && separates_reduce) || (!writes_dst(walk) && separates_gather);
  }

  /// Whether the kernels can use a tensor of `count` channels as it lies.
  [[nodiscard]] constexpr bool serves(const strides& s, index_t count, bool windows_read_it) const {
    if (across_pixels || (span_lanes > 0 && windows_read_it)) return s.spatial[2] == 1;
    if (s.block > 1) return run > 0 && s.block % run == 0;
    // The last vector runs on into a block's unused lanes, or else moves back to end at the last channel. Not both.
    const bool runs_on = run > 0 && count > lanes && count % lanes != 0;
    return lanes == 1 || (s.channel == 1 && !runs_on);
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

constexpr pool_plan plan_channel_pool(const pool_problem& p, int lanes) {
  // Narrower vectors that fit a block are better than a copy.
  for (const index_t block : {p.src.block, p.dst.block}) {
    while (block > 1 && (p.quantized || block * p.lane_bytes % 16 == 0) && block % lanes != 0) lanes /= 2;
  }
  const auto block = [&](const strides& s) { return s.block > 1 && s.block % lanes == 0 ? s.block : 0; };
  pool_plan plan{.lanes = lanes, .run = std::gcd(block(p.src), block(p.dst))};
  plan.stage_src = !plan.serves(p.src, p.geometry.channels, true);
  plan.stage_dst = !plan.serves(p.dst, p.geometry.channels, false);
  return plan;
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

/// The most lanes that `count` elements fill.
constexpr int lanes_within(index_t count, int most) {
  return static_cast<int>(std::bit_floor(static_cast<std::size_t>(min(count, most))));
}

/// It ignores the gradients' layouts, so that they cannot change the workspace.
constexpr pool_plan plan_pool_lanes(pool_problem p, const machine& target) {
  const pool_geometry& g = p.geometry;
  const int most = target.lanes(p.lane_bytes);
  const pool_plan scalar = plan_scalar_pool(p.src, p.dst);
  if (most == 1 || (p.quantized && p.lane_bytes == 8)) return scalar;

  p.diff_src = p.src;
  const pool_axis span = p.with_rows_joined().geometry.x[2];
  const pool_plan in_spans{.span_lanes = lanes_within(span.kernel, most), .run = 1};
  const bool has_spans = p.src.spatial[2] == 1 && span.dilation == 1 && span.kernel >= 16;
  // Combining the lanes of a maximum costs as much as transposing some 32 elements, and overlaps are read again.
  const bool apart = span.output == 1 || span.kernel <= 4 * span.stride;
  if (has_spans && apart && (span.stride > 4 || span.output == 1) && (p.averages || span.kernel >= 32)) return in_spans;

  // Lanes of pixels cost shuffles that grow with the stride, and are wasted on short rows. A transposition is then
  // cheaper, if there are channels to fill its lanes.
  const pool_axis& w = g.x[2];
  const bool few = g.channels < 4;
  const bool rows = p.src.spatial[2] == 1 && p.dst.spatial[2] == 1 && w.extent() <= 4096;
  // So it is where long windows leave a row little but edges.
  const bool edges = w.kernel > 8 && w.output < 3 * w.kernel && g.channels >= most && !p.quantized &&
                     tiles_suffice(g, {.lanes = most}, p.lane_bytes);
  if (rows && !edges && w.stride <= (few ? 8 : 4) && w.output >= (few ? 2 : 4)) {
    const int lanes =
        p.quantized ? lanes_within(min(w.input, w.output), most) : target.lanes_for(w.output, p.lane_bytes);
    if (lanes > 1) return {.lanes = lanes, .across_pixels = true, .run = 1};
  }

  const pool_plan across_channels =
      plan_channel_pool(p, p.quantized ? lanes_within(g.channels, most) : target.lanes_for(g.channels, p.lane_bytes));
  const bool staged = across_channels.stage_src || across_channels.stage_dst;
  const bool vectors = g.channels > 1 && !(staged && (p.quantized || !tiles_suffice(g, across_channels, p.lane_bytes)));
  return vectors ? across_channels : has_spans ? in_spans : scalar;
}

constexpr bool suits_sliding(const pool_geometry& g, const pool_plan& plan, int lane_bytes) {
  // Fewer taps than this, or fewer windows to share them, are quicker taken one by one.
  const index_t least_side = plan.span_lanes > 0 ? 64 : 9;
  bool long_side = false;
  for (const pool_axis& a : g.x) {
    if (a.stride > 1 || a.dilation > 1) return false;
    long_side = long_side || min(a.kernel, a.output) >= least_side;
  }
  // The least that a tile must hold is one column of a window.
  const index_t column = saturating_mul(g.x[0].kernel * g.x[1].kernel, max(plan.run, plan.lanes) * lane_bytes);
  return long_side && column <= pool_tile_bytes;
}

constexpr pool_plan plan_pool(const pool_problem& p, const machine& target) {
  pool_plan plan = plan_pool_lanes(p, target);
  const pool_geometry g = (plan.span_lanes > 0 ? p.with_rows_joined() : p).geometry;
  // The gain must pay for the tile. A gather's taps are cheaper, so it needs more.
  const double gain = tiles_suffice(g, plan, p.lane_bytes) ? separation_gain(g) : 0;
  plan.separates_reduce = gain > 1.25;
  // A scatter takes one lane at a time, where a gather asks each window over an input.
  const index_t asked = gain > 1.4 ? g.x[0].overlap() * g.x[1].overlap() + g.x[2].overlap()
                                   : g.x[0].overlap() * g.x[1].overlap() * g.x[2].overlap();
  plan.scatters = !p.averages && plan.span_lanes == 0 && asked >= max(3 * plan.lanes, 12);
  plan.separates_gather = gain > 1.4 && plan.span_lanes == 0 && !plan.scatters;
  plan.slides = suits_sliding(g, plan, p.lane_bytes);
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
  return stretch % per_line == 0 && g.channels % src.block == 0;
}

}  // namespace kiln::detail
