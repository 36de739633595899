// What the cost models of all plans share.
//
// Costs are in *cost*, the time of one vector multiply-add at full throughput. A model needs only to rank plans.
#pragma once

#include <kiln/convolution/direct/tiling.hpp>
#include <numeric>

namespace kiln::detail {

/// The batch that plans are made for when it is dynamic.
inline constexpr index_t typical_batch = 4;

/// A pass of more cost than this is cut into at least `least_tasks` tasks, so that many cores can share it.
inline constexpr double large_pass_cost = 1.5e6;
inline constexpr index_t least_tasks = 64;

/// How many tasks a pass of so many cost is cut into, where each has a price of its own.
constexpr index_t tasks_worth(double cost) {
  return cost > large_pass_cost ? least_tasks : max(static_cast<index_t>(cost / 100'000), 1);
}

/// Rounds `n` elements up to an odd number of cache lines. Rows so far apart spread over the sets of the cache.
constexpr index_t round_to_odd_lines(index_t n, index_t line) { return (ceil_div(n, line) | 1) * line; }

inline constexpr int most_mr = 14;

/// How many lines are prefetched at once. Many more would fill the processor's buffers, and stall it.
inline constexpr index_t burst_lines = 8;

/// A sum in float of more terms than this is formed in parts.
inline constexpr index_t longest_plain_sum = 8192;

struct costed_tiling {
  tiling tile;
  double cost = 0;
  double score = 1e300;  ///< The cost, and a penalty if the tile does not split into enough tasks.
};

constexpr double real(index_t x) { return static_cast<double>(x); }
constexpr double larger(double a, double b) { return a < b ? b : a; }

/// The work along one axis, or along several, for one size of the box of points.
struct coverage {
  double tiles = 1;
  double taps = 1;    ///< Live taps, summed over tiles and phases.
  double inside = 1;  ///< Those of them whose points all read real inputs.
  double whole = 1;   ///< The tiles whose points all have outputs.

  [[nodiscard]] constexpr double cropped() const { return 1 - whole / tiles; }
  constexpr coverage operator*(const coverage& o) const {
    return {tiles * o.tiles, taps * o.taps, inside * o.inside, whole * o.whole};
  }
};

constexpr coverage cover(const phased_axis& a, index_t span) {
  coverage result{real(ceil_div(a.positions, span)), 0, 0,
                  real(max((a.out + a.lead) / a.output_stride / span - min(a.lead, 1), 0))};
  const index_t covered = round_up(a.positions, span);
  const index_t probes = min(a.taps, 4);  // Evenly spaced taps stand for all.
  for (index_t i = 0; i < probes; ++i) {
    const index_t shift = a.highest - (a.halo * i + (probes - 1) / 2) / max(probes - 1, 1);
    const interval live =
        intersect({-floor_div(shift, a.input_stride), -floor_div(shift - a.in, a.input_stride)}, {0, covered});
    if (live.empty()) continue;
    result.taps += real(ceil_div(live.end, span) - live.begin / span) * real(a.taps) / real(probes);
    result.inside += real(max(live.end / span - ceil_div(live.begin, span), 0)) * real(a.taps) / real(probes);
  }
  return result;
}

/// The cost to copy a tensor of `channels` by rows of `pixels` to or from a stage.
constexpr double staging_cost(const strides& tensor, const point& extent, const tiling& t, int lanes) {
  const bool channels_adjacent = tensor.block > 1 || tensor.channel == 1;
  const double rows = real(extent.n) * real(extent.x[0]) * real(extent.x[1]);
  const double pixel_vectors = real(ceil_div(extent.x[2], lanes));
  const double channel_vectors = real(ceil_div(extent.c, lanes));
  if (t.pixel_lanes() && holds_pixel_vectors(tensor)) return rows * real(extent.c) * (3 * pixel_vectors + 4);
  if (!t.pixel_lanes() && channels_adjacent) return rows * real(extent.x[2]) * (3 * channel_vectors + 1);
  if (extent.c == 1 || !(channels_adjacent || holds_pixel_vectors(tensor))) {
    return rows * real(extent.c) * real(extent.x[2]) * 1.5;
  }
  const index_t side = extent.c <= 8 && extent.x[2] >= lanes ? extent.c : round_up(extent.c, lanes);
  return rows * (pixel_vectors * real(side) * 8 + 20);
}

/// How much longer a sum takes if it is so long that one of its factors never stays in the first cache.
constexpr double streaming_factor(const tiling& t, const machine& target) {
  const bool streams = t.pixel_lanes() ? t.in_channels > 32 : t.longest_sum() >= 1024;
  return streams ? 1 + 0.3 * target.streamed_vector_cost : 1;
}

/// What a vector of inputs costs more if the kernel widens it.
constexpr double widening_cost(const conv_problem& p, const tiling& t) {
  return p.widens_src && !t.stages_src ? 0.1 : 0;
}

/// Whether tasks may take one panel each, so that a few positions do not have to sweep more than the cache holds.
constexpr bool can_split_panels(const conv_problem& p, const tiling& t, index_t cache_bytes) {
  return !t.stages_dst && t.panels() > 1 && t.panels() * t.panel_size() > cache_bytes / p.element_bytes;
}

/// How many sets of a first cache of 8 ways of 4 KiB hold lines that lie `pitch` bytes apart.
constexpr index_t cache_sets(index_t pitch) { return 4096 / max(std::gcd(pitch, index_t{4096}), 64); }

/// The multiply-adds that a tile of pixels does with each vector of inputs that it reads from a row.
constexpr index_t uses_of_a_row(const tiling& t) {
  return t.nr * (t.by_rows ? t.axes[2].kernel : t.axes[2].at(0).taps);
}

/// Whether a tile of pixels waits for its planes: they fall in too few sets of the first cache, or are
/// so many that they leave it between one channel block and the next. The second cache keeps up with a tile that reads
/// whole lines and makes much of each.
constexpr bool planes_thrash(const conv_problem& p, const tiling& t) {
  const index_t pitch = p.src.channel * p.element_bytes;
  if (t.lanes * p.element_bytes == 64 && uses_of_a_row(t) >= 12) return false;
  return min(t.in_channels, 64) > 8 * cache_sets(pitch) ||
         (t.in_channels > 16 && t.channel_blocks() > 2 && pitch > 256);
}

constexpr double width_factor(const tiling& t, int element_bytes, const machine& target) {
  return t.lanes < target.lanes(element_bytes) ? target.narrow_vector_cost : 1;
}

}  // namespace kiln::detail
