// What the cost models of the microkernel and the row kernel share.
#pragma once

#include <kiln/convolution/common/cost.hpp>
#include <kiln/convolution/direct/plan.hpp>

namespace kiln::detail {

/// Two families of channels and eight of pixels, and by rows only those whose last axis is not folded.
using ranked_tiles = ranking<register_tile, 2 + 8 + 1 + 4>;
struct costed_tile {
  register_tile tile;
  double score = 1e300;  ///< Its cost, and a penalty if it does not split into enough tasks.
};

/// Keeps the best tile that a search offers. Weighing a tile's memory is slow, so a first search does without, and only
/// if its winner is too large does a `strict` one follow.
struct tile_contest {
  request asked;
  memory_limits limits;
  bool strict = false;
  costed_tile best{};

  [[nodiscard]] constexpr double judge(const register_tile& t, double score) const {
    const direct_plan p = smallest_plan(asked, t, limits);
    return limits.judge(score, p.scratch(asked.purpose), p.packed_bytes(p.packed_size()));
  }

  /// Says whether the tile was small enough, as far as is known.
  constexpr bool offer(const register_tile& t, double score) {
    if (strict && score < best.score) score = judge(t, score);
    if (score < best.score) best = {t, score};
    return score < over_budget;
  }
};

inline constexpr int most_mr = 14;

/// A sum in float of more terms than this is formed in parts.
inline constexpr index_t longest_plain_sum = 8192;

/// The cost to copy a tensor of `channels` by rows of `pixels` to or from a stage.
constexpr double staging_cost(const strides& tensor, const point& extent, const register_tile& t, int lanes) {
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
constexpr double streaming_factor(const register_tile& t, const machine& target) {
  const bool streams = t.pixel_lanes() ? t.in_channels > 32 : t.longest_sum() >= 1024;
  return streams ? 1 + 0.3 * target.streamed_vector_cost : 1;
}

/// What a vector of inputs costs more if the kernel widens it.
constexpr double widening_cost(const conv_problem& p, const register_tile& t) {
  return p.converts_src() && !t.stages_src ? 0.1 : 0;
}

/// Whether tasks may take one panel each, so that a few positions do not have to sweep more than the cache holds.
constexpr bool can_split_panels(const conv_problem& p, const register_tile& t, index_t cache_bytes) {
  return !t.stages_dst && t.panels() > 1 && t.panels() * t.panel_size() > cache_bytes / p.element_bytes();
}

/// The multiply-adds that a tile of pixels does with each vector of inputs that it reads from a row.
constexpr index_t uses_of_a_row(const register_tile& t) {
  return t.nr * (t.by_rows ? t.axes[2].kernel : t.axes[2].at(0).taps);
}

/// Whether a tile of pixels waits for its planes: they fall in too few sets of the first cache, or are
/// so many that they leave it between one channel block and the next. The second cache keeps up with a tile that reads
/// whole lines and makes much of each.
constexpr bool planes_thrash(const conv_problem& p, const register_tile& t) {
  const index_t pitch = p.src.channel * p.element_bytes();
  if (t.lanes * p.element_bytes() == 64 && uses_of_a_row(t) >= 12) return false;
  return min(t.in_channels, 64) > 8 * cache_sets(pitch) ||
         (t.in_channels > 16 && t.channel_blocks() > 2 && pitch > 256);
}

}  // namespace kiln::detail
