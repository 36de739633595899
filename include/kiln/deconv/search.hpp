// Choosing a register tile: a cost model, and a search of every tile that fits the registers.
//
// Costs are in *slots*, the time of one vector multiply-add at full throughput. The model needs only to rank tiles.
#pragma once

#include <array>
#include <kiln/deconv/tiling.hpp>
#include <numeric>

namespace kiln::detail {

/// The batch that plans are made for when it is dynamic.
inline constexpr index_t typical_batch = 4;

/// A pass of more slots than this is cut into at least `least_tasks` tasks, so that many cores can share it.
inline constexpr double large_pass_slots = 1.5e6;
inline constexpr index_t least_tasks = 64;

inline constexpr int most_points = 14;

/// A sum in float of more terms than this is formed in parts.
inline constexpr index_t longest_plain_sum = 8192;

struct costed_tiling {
  tiling tile;
  double slots = 0;
  double cost = 1e300;  ///< The slots, and a penalty if the tile does not split into enough tasks.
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
                  real(max((a.out + a.lead) / a.stride / span - min(a.lead, 1), 0))};
  const index_t covered = round_up(a.positions, span);
  const index_t probes = min(a.taps, 4);  // Evenly spaced taps stand for all.
  for (index_t i = 0; i < probes; ++i) {
    const index_t shift = a.highest - (a.halo * i + (probes - 1) / 2) / max(probes - 1, 1);
    const interval live = intersect({-floor_div(shift, a.pace), -floor_div(shift - a.in, a.pace)}, {0, covered});
    if (live.empty()) continue;
    result.taps += real(ceil_div(live.end, span) - live.begin / span) * real(a.taps) / real(probes);
    result.inside += real(max(live.end / span - ceil_div(live.begin, span), 0)) * real(a.taps) / real(probes);
  }
  return result;
}

/// The slots to copy a tensor of `channels` by rows of `pixels` to or from a stage.
constexpr double staging_slots(const strides& tensor, const point& extent, const tiling& t, int lanes) {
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

/// Whether the planes that a tile of pixels reads fall in too few sets of a first cache of 8 ways of 4 KiB, or are so
/// many that they leave it between one chunk and the next.
constexpr bool planes_thrash(const deconv_problem& p, const tiling& t) {
  const index_t pitch = p.src.channel * p.element_bytes;
  const index_t sets = 4096 / max(std::gcd(pitch, index_t{4096}), 64);
  return min(t.in_channels, 64) > 8 * sets || (t.in_channels > 16 && t.chunks() > 2 && pitch > 256);
}

/// Searches the tiles of one family: those that agree on the use of lanes and on which axes fold.
class tile_search {
 public:
  constexpr tile_search(const deconv_problem& problem, const machine& target, const tiling& family)
      : problem_(problem), target_(target), family_(family), batch_(problem.geometry.batch) {
    if (batch_ == dynamic) batch_ = typical_batch;
    find_boxes();
    point src = problem.geometry.src_extent();
    point dst = problem.geometry.dst_extent();
    src.n = dst.n = batch_;
    const int lanes = target.lanes(problem.element_bytes);
    src_staging_ = staging_slots(problem.src, src, family, lanes);
    dst_staging_ = staging_slots(problem.dst, dst, family, lanes);
  }

  [[nodiscard]] constexpr costed_tiling best() const {
    costed_tiling result;
    tiling t = family_;
    const index_t step = t.pixel_lanes() ? t.fold() : 1;
    const index_t useful = ceil_div(t.out_channels * t.fold(), t.pixel_lanes() ? 1 : t.lanes);
    for (t.columns = step; t.columns <= min(useful, t.pixel_lanes()                ? 16
                                                    : t.use == lane_use::depthwise ? 4
                                                                                   : 12);
         t.columns += step) {
      t.stages_dst = !can_write(problem_, t);
      const bool readable = can_read(problem_, t);
      const double panels = real(t.groups * t.chunks() * t.panels());
      int tried = 0;
      // Small boxes never beat the larger ones that also cover the positions well.
      for (index_t count = most_points; count >= 1 && tried < 8; --count) {
        const box& b = boxes_[count];
        if (b.samples == 0 || !fits(t, count)) continue;
        ++tried;
        t.samples = b.samples;
        t.points = b.points;
        for (const bool staged : {false, true}) {
          if (!staged && !readable) continue;
          t.stages_src = staged;
          const double time = slots(t, count, b.work, panels);
          const double cost = time > large_pass_slots ? time * split_penalty(t, count, b.work) : time;
          if (cost < result.cost) result = {t, time, cost};
        }
      }
    }
    return result;
  }

 private:
  struct box {
    index_t samples = 0;  ///< 0 if no box has this many points.
    std::array<index_t, 3> points{};
    coverage work;
  };

  /// Finds the box with the least work for each count of points: a run along the last axis, times one along another.
  constexpr void find_boxes() {
    const index_t limit = family_.pixel_lanes() ? 8 : most_points;
    const coverage single_d = cover(family_.axes[0], 1);
    const coverage single_h = cover(family_.axes[1], 1);
    const coverage single_n{real(batch_), real(batch_), real(batch_), real(batch_)};
    const index_t runs = min(limit, ceil_div(family_.axes[2].positions, family_.point_span(2)));
    std::array<coverage, most_points + 1> along{};
    for (index_t w = 1; w <= runs; ++w) along[w] = cover(family_.axes[2], w * family_.point_span(2));

    const auto offer = [&](index_t n, index_t d, index_t h, const coverage& across) {
      for (index_t w = 1; w <= runs && n * d * h * w <= limit; ++w) {
        box& b = boxes_[n * d * h * w];
        const coverage work = across * along[w];
        if (b.samples == 0 || work.taps + work.tiles < 0.98 * (b.work.taps + b.work.tiles)) b = {n, {d, h, w}, work};
      }
    };
    offer(1, 1, 1, single_n * single_d * single_h);
    for (index_t k = 2; k <= limit; ++k) {
      if (k <= family_.axes[1].positions) offer(1, 1, k, single_n * single_d * cover(family_.axes[1], k));
      if (k <= family_.axes[0].positions) offer(1, k, 1, single_n * cover(family_.axes[0], k) * single_h);
      // A box across samples would waste its work on a dynamic batch of 1, so it is only for maps too small to fill
      // one.
      const bool fills = runs * family_.axes[1].positions * family_.axes[0].positions >= 4 && !single_input();
      if (k <= batch_ && (problem_.geometry.batch != dynamic || !fills)) {
        const double tiles = real(ceil_div(batch_, k));
        offer(k, 1, 1, coverage{tiles, tiles, real(batch_ / k), real(batch_ / k)} * single_d * single_h);
      }
    }
  }

  [[nodiscard]] constexpr bool single_input() const {
    return family_.axes[0].in * family_.axes[1].in * family_.axes[2].in == 1;
  }

  /// Beside the sums, the kernel holds the shorter side of the tile, and one value of the longer.
  [[nodiscard]] constexpr bool fits(const tiling& t, index_t points) const {
    const index_t held = t.use == lane_use::depthwise ? 1 : min(points, t.columns);
    // A tile of pixels keeps the phases of the last axis on the stack until it can interleave them.
    const index_t kept = t.pixel_lanes() ? t.axes[2].phases * points * t.columns * t.lanes * problem_.element_bytes : 0;
    const bool fused = target_.fused && problem_.arithmetic != product::pairs;
    return points * t.columns + held + (fused ? 1 : 2) <= target_.registers && kept <= 6 * 1024;
  }

  [[nodiscard]] constexpr double slots(const tiling& t, index_t count, const coverage& work, double panels) const {
    const double points = real(count);
    const double columns = real(t.columns);
    const double sums = points * columns;
    const double bytes = real(t.lanes * problem_.element_bytes);

    // One input channel of one tap. It takes eight independent sums to hide the latency of a multiply-add.
    double loads = points + columns;
    if (t.use == lane_use::depthwise) loads = sums + columns;
    if (t.use == lane_use::pixels && t.axes[2].halo > 0) loads += points * bytes / 64;  // They cross cache lines.
    double step = larger(larger(sums, loads), t.in_channels > 1 ? 8 : 1) + 0.1 * loads + 0.3;
    const double phase_bytes = real(t.panel_size()) * problem_.element_bytes / real(t.phases());
    if (phase_bytes > real(target_.level2_bytes()) / 2 && work.tiles > 1)
      step *= 1 + phase_bytes / real(target_.level2_bytes()) / 16;

    double per_tap = real(t.in_channels) * step + 6;
    double per_edge = 0;
    if (!t.stages_src) {
      per_edge = points * (t.pixel_lanes() ? 6 + real(t.in_channels) * (target_.vector_bytes < 64 ? 2 : 0.2) : 3);
      if (t.use == lane_use::outputs && count > 10) per_edge += real(t.in_channels) * (points - 10);  // Pointers spill.
      if (thrashes(t, count)) per_tap *= 1.5;
    }
    const double per_sum = !t.pixel_lanes() || t.axes[2].stride == 1 ? 2 : t.axes[2].phases == 1 ? 3 : 6;
    // Beyond 16 vectors, a tile's stores fill the store queue. A cropped tile goes through the stack.
    const double stores =
        sums * (per_sum + (problem_.quantized ? 6 : 0) + 4 * work.cropped()) + 4 * larger(sums - 16, 0);
    const double per_tile = real(t.phases()) * (stores + 100);
    const double panel_bytes = real(t.panel_size()) * problem_.element_bytes;
    const double weights = panel_bytes / (panel_bytes * panels > 16 * real(target_.level2_bytes()) ? 8 : 32);

    const double summing = work.taps * per_tap + (work.taps - work.inside) * per_edge + work.tiles * per_tile;
    return panels * larger(summing + weights / 4, weights + summing / 8) + (t.stages_src ? src_staging_ + 100 : 0) +
           (t.stages_dst ? dst_staging_ + 50 : 0);
  }

  /// Tasks that share a panel each read it again, so a small map needs narrow panels to split well.
  [[nodiscard]] static constexpr double split_penalty(const tiling& t, index_t count, const coverage& work) {
    const double slices = real(t.groups * t.chunks()) * (t.pixel_lanes() ? 1 : real(t.phases()));
    const double tasks = slices * larger(work.tiles * real(count * t.point_span(2)) / 32, 1);
    if (slices * work.tiles < real(least_tasks)) return 1.6;
    return tasks < real(least_tasks) ? 1.4 - 0.2 * tasks / real(least_tasks) : 1;
  }

  /// Whether reading the input as it lies would defeat the cache or its prefetchers.
  [[nodiscard]] constexpr bool thrashes(const tiling& t, index_t count) const {
    if (t.pixel_lanes()) return planes_thrash(problem_, t);
    return count > (t.use == lane_use::depthwise ? 4 : 6) &&
           t.axes[2].pace * problem_.src.spatial[2] * problem_.element_bytes % 1024 == 0;
  }

  deconv_problem problem_;
  machine target_;
  tiling family_;
  index_t batch_;
  std::array<box, most_points + 1> boxes_{};
  double src_staging_ = 0;
  double dst_staging_ = 0;
};

/// Searches the tiles of one family that work by rows.
class row_search {
 public:
  constexpr row_search(const deconv_problem& problem, const machine& target, const tiling& family)
      : problem_(problem),
        target_(target),
        family_(family),
        src_(problem.geometry.src_extent()),
        dst_(problem.geometry.dst_extent()) {
    family_.by_rows = true;
    if (src_.n == dynamic) src_.n = dst_.n = typical_batch;
  }

  [[nodiscard]] constexpr costed_tiling best() const {
    costed_tiling result;
    tiling t = family_;
    const phased_axis& last = t.axes[2];
    const index_t group_bytes = t.taps() * t.fold() * t.in_channels * t.out_channels * problem_.element_bytes;
    if (last.fold > 1 || last.kernel > most_taps || t.longest_sum() > longest_plain_sum ||
        (group_bytes > target_.level2_bytes() / 8 && t.use != lane_use::depthwise)) {
      return result;
    }
    const coverage outer = cover(t.axes[0], 1) * cover(t.axes[1], 1);
    const int lanes = target_.lanes(problem_.element_bytes);
    const double src_staging = staging_slots(problem_.src, src_, t, lanes) + 100;
    const double dst_staging = staging_slots(problem_.dst, dst_, t, lanes) + 50;
    const index_t step = t.pixel_lanes() ? t.fold() : 1;
    const index_t useful = ceil_div(t.out_channels * t.fold(), t.pixel_lanes() ? 1 : t.lanes);
    const index_t row_points = ceil_div(last.positions, t.point_span(2));
    for (t.columns = step; t.columns <= min(useful, 12); t.columns += step) {
      if (t.chunks() > 1 && t.out_channels % t.chunk_channels() != 0) continue;
      t.stages_dst = !can_write(problem_, t);
      const bool readable = can_read(problem_, t);
      const double panels = real(t.groups * t.chunks() * src_.n);
      const index_t most = min(min(most_points, row_points), target_.registers / (last.stride * t.columns));
      for (t.points[2] = most; t.points[2] >= max(most - 4, 1); --t.points[2]) {
        for (const bool staged : {false, true}) {
          t.stages_src = staged;
          if ((!staged && !readable) || !fits(t)) continue;
          const index_t rest = row_points % t.points[2];
          const double row = real(row_points / t.points[2]) * tile_slots(t, t.points[2], outer) +
                             (rest > 0 ? tile_slots(t, rest, outer) : 0);
          const double time =
              panels * (row + (t.pixel_lanes() ? 40 : 10) * outer.tiles * real(t.phases() / last.stride)) +
              (staged ? src_staging : 0) + (t.stages_dst ? dst_staging : 0);
          const double tasks = panels * outer.tiles * real(ceil_div(row_points, t.points[2]));
          const double cost = time > large_pass_slots && tasks < real(least_tasks) ? time * 1.6 : time;
          if (cost < result.cost) result = {t, time, cost};
          if (!t.pixel_lanes()) break;
        }
      }
    }
    return result;
  }

 private:
  static constexpr index_t most_taps = 16;
  static constexpr index_t most_steps = 64;
  static constexpr index_t most_border_tiles = 3;

  /// The weights that one input meets.
  [[nodiscard]] static constexpr index_t side(const tiling& t) {
    const phased_axis& a = t.axes[2];
    return min(ceil_div(a.stride, a.dilation), a.kernel) * (t.use == lane_use::depthwise ? 1 : t.columns);
  }

  [[nodiscard]] constexpr bool fits(const tiling& t) const {
    const bool fused = target_.fused && problem_.arithmetic != product::pairs;
    const index_t sums = t.points[2] * t.axes[2].stride * t.columns;
    if (sums + min(t.points[2], side(t)) + (fused ? 1 : 2) > target_.registers) return false;
    const index_t segments = ceil_div(t.in_channels, t.segment(t.stages_src ? strides{} : problem_.src));
    const auto [head, tail] = t.border_tiles();
    return head + tail <= most_border_tiles && segments * t.axes[0].at(0).taps * t.axes[1].at(0).taps <= most_steps;
  }

  /// The slots of a tile of `count` points, over all rows of one sample.
  [[nodiscard]] constexpr double tile_slots(const tiling& t, index_t count, const coverage& outer) const {
    const phased_axis& a = t.axes[2];
    const double points = real(count);
    const double weights = real(a.kernel * t.columns);
    const double shifts = real(min(a.kernel, a.halo + 1));
    const double sums = points * real(a.stride * t.columns);
    const double bytes = real(t.lanes * problem_.element_bytes);

    double inputs = shifts * points * (t.use == lane_use::depthwise ? real(t.columns) : 1);
    if (t.pixel_lanes()) inputs += (shifts - 1) * points * bytes / 64;  // They cross cache lines.
    const double loads = inputs + weights;
    // Each tap of a phase waits for the one before. Tiles with few channels overlap one another instead.
    const double latency = (t.in_channels > 4 ? 8 : 4) * real(a.at(0).taps);
    double step = larger(larger(points * weights, loads), latency) + 0.15 * loads + 0.5;
    if (t.pixel_lanes() && !t.stages_src && planes_thrash(problem_, t)) step *= 1.5;
    double per_sum = (t.pixel_lanes() && a.stride > 1 ? 3.5 : 2) + (problem_.quantized ? 6 : 0);
    if (!t.pixel_lanes() && t.chunks() > 1 && t.width() * problem_.element_bytes % 64 != 0)
      per_sum += 1;  // Parts of lines.
    const double rows = outer.tiles * real(t.axes[0].phases * t.axes[1].phases);
    return outer.taps * (real(t.in_channels) * step + 3) + rows * (sums * per_sum + 10);
  }

  deconv_problem problem_;
  machine target_;
  tiling family_;
  point src_;
  point dst_;
};

/// A family of tiles, with the axes whose bits are set in `folds` folded. Its lanes are 0 if it cannot serve the layer.
constexpr tiling make_family(const deconv_problem& p, const machine& target, lane_use use, unsigned folds) {
  const deconv_geometry& g = p.geometry;
  tiling t{use, 0, g.groups, g.in_channels, g.out_channels};
  t.sums_weights = depth_of(p.arithmetic) == 4;
  for (unsigned i = 0; i < 3; ++i) {
    const bool folded = (folds >> i & 1U) != 0;
    if (folded && !can_fold(g.axes[i])) return t;
    t.axes[i] = split_phases(g.axes[i], folded);
  }
  const bool scalar = target.vector_bytes == 0;
  const bool depthwise = is_depthwise(g);
  if (use == lane_use::depthwise && depthwise && folds == 0) {
    t.groups = 1;
    t.out_channels = g.groups;
    t.lanes = target.lanes_for(g.groups, p.element_bytes);
  } else if (use == lane_use::outputs && !depthwise && (folds == 0 || (folds == 4 && !scalar))) {
    t.lanes = target.lanes_for(g.out_channels * t.fold(), p.element_bytes);
  } else if (use == lane_use::pixels && !scalar && t.axes[2].pace == 1 && t.axes[2].stride <= 16 && t.fold() <= 16) {
    t.lanes = target.lanes_for(t.axes[2].positions, p.element_bytes);
  }
  return t;
}

/// The best tile of each family that can serve a layer, cheapest first. These are an operator's variants.
struct ranked_tilings {
  std::array<costed_tiling, 16> entries{};
  int count = 0;
};

constexpr ranked_tilings rank_tilings(const deconv_problem& p, const machine& target) {
  ranked_tilings result;
  for (const lane_use use : {lane_use::outputs, lane_use::depthwise, lane_use::pixels}) {
    for (unsigned folds = 0; folds < 8; ++folds) {
      const tiling family = make_family(p, target, use, folds);
      if (family.lanes == 0) continue;
      for (const costed_tiling& found : {tile_search(p, target, family).best(), row_search(p, target, family).best()}) {
        if (found.slots == 0) continue;
        int at = result.count++;
        for (; at > 0 && found.cost < result.entries[at - 1].cost; --at) result.entries[at] = result.entries[at - 1];
        result.entries[at] = found;
      }
    }
  }
  return result;
}

}  // namespace kiln::detail
