// The cost of every tile of the microkernel that fits the registers.
#pragma once

#include <array>
#include <kiln/convolution/direct/cost.hpp>

namespace kiln::detail {

/// Searches the tiles of one family: those that agree on the use of lanes and on which axes fold.
class microkernel_search {
 public:
  constexpr microkernel_search(const conv_problem& problem, const machine& target, const register_tile& family)
      : problem_(problem), target_(target), family_(family), batch_(problem.shape.planned_batch()) {
    find_boxes();
    point src = problem.lane_shape().src_extent();
    point dst = problem.lane_shape().dst_extent();
    src.n = dst.n = batch_;
    const int lanes = target.lanes(problem.element_bytes());
    src_staging_ = staging_cost(problem.src, src, family, lanes);
    dst_staging_ = staging_cost(problem.dst, dst, family, lanes);
  }

  constexpr void search(tile_contest& contest) const {
    register_tile t = family_;
    const index_t step = t.pixel_lanes() ? t.fold() : 1;
    const index_t useful = ceil_div(t.out_channels * t.fold(), t.pixel_lanes() ? 1 : t.lanes);
    for (t.nr = step; t.nr <= min(useful, t.pixel_lanes() ? 16 : t.use == lane_use::depthwise ? 4 : 12); t.nr += step) {
      t.stages_dst = !can_write(problem_, t);
      const bool readable = can_read(problem_, t, target_);
      const bool gathers = !readable && contest.strict && can_gather(problem_, t);
      const double panels = real(t.groups * t.channel_blocks() * t.panels());
      int tried = 0;
      // Small boxes never beat the larger ones that also cover the positions well.
      for (index_t count = most_mr; count >= 1 && tried < 8; --count) {
        const box& b = boxes_[count];
        if (b.samples == 0 || !fits(t, count)) continue;

        t.samples = b.samples;
        t.points = b.points;
        bool admitted = false;
        for (const bool staged : {false, true}) {
          if (!staged && !readable && !gathers) continue;
          t.stages_src = staged;
          t.cost = cost(t, count, b.work, panels) * (gathers && !staged ? gathering_factor : 1);
          admitted |= contest.offer(t, t.cost > large_pass_cost ? t.cost * split_penalty(t, count, b.work) : t.cost);
        }
        tried += admitted ? 1 : 0;
      }
    }
  }

 private:
  static constexpr double gathering_factor = 2;  ///< A guess, which need only make a stage that fits the better choice.

  struct box {
    index_t samples = 0;  ///< 0 if no box has this many points.
    std::array<index_t, 3> points{};
    coverage work;
  };

  /// Finds the box with the least work for each count of points: a run along the last axis, times one along another.
  constexpr void find_boxes() {
    const index_t limit = family_.pixel_lanes() ? 8 : most_mr;
    const coverage single_d = cover(family_.axes[0], 1);
    const coverage single_h = cover(family_.axes[1], 1);
    const coverage single_n{real(batch_), real(batch_), real(batch_), real(batch_)};
    const index_t runs = min(limit, ceil_div(family_.axes[2].positions, family_.point_span(2)));
    std::array<coverage, most_mr + 1> along{};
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
      if (k <= batch_ && (problem_.shape.batch != dynamic || !fills)) {
        const double tiles = real(ceil_div(batch_, k));
        offer(k, 1, 1, coverage{tiles, tiles, real(batch_ / k), real(batch_ / k)} * single_d * single_h);
      }
    }
  }

  [[nodiscard]] constexpr bool single_input() const {
    return family_.axes[0].in * family_.axes[1].in * family_.axes[2].in == 1;
  }

  /// Beside the sums, the kernel holds the shorter side of the tile, and one value of the longer.
  [[nodiscard]] constexpr bool fits(const register_tile& t, index_t mr) const {
    const index_t held = t.use == lane_use::depthwise ? 1 : min(mr, t.nr);
    // A tile of pixels keeps the phases of the last axis on the stack until it can interleave them.
    const index_t kept = t.pixel_lanes() ? t.axes[2].phases * mr * t.nr * t.lanes * problem_.element_bytes() : 0;
    return mr * t.nr + held <= target_.tile_registers(problem_.multiply) && kept <= 6 * 1024;
  }

  [[nodiscard]] constexpr double cost(const register_tile& t, index_t count, const coverage& work,
                                      double panels) const {
    const double mr = real(count);
    const double nr = real(t.nr);
    const double sums = mr * nr;
    const double bytes = real(t.lanes * problem_.element_bytes());

    // One input channel of one tap. It takes eight independent sums to hide the latency of a multiply-add.
    double loads = mr + nr;
    if (t.use == lane_use::depthwise) loads = sums + nr;
    if (t.use == lane_use::pixels && t.axes[2].halo > 0) loads += mr * bytes / 64;  // They cross cache lines.
    double step = larger(larger(sums, loads), t.in_channels > 1 ? 8 : 1) + 0.1 * loads + 0.3;
    step += (loads - nr) * widening_cost(problem_, t);
    const double phase_bytes = real(t.panel_size()) * problem_.element_bytes() / real(t.phases());
    if (phase_bytes > real(target_.near_bytes()) / 2 && work.tiles > 1)
      step *= 1 + phase_bytes / real(target_.near_bytes()) / 16;

    step *= streaming_factor(t, target_) * target_.width_cost(t.lanes, problem_.element_bytes());

    double per_tap = real(t.in_channels) * step + 6;
    double per_edge = 0;
    if (!t.stages_src) {
      per_edge = mr * (t.pixel_lanes() ? 6 + real(t.in_channels) * target_.masked_load_cost : 3);
      if (t.use == lane_use::outputs && count > 10) per_edge += real(t.in_channels) * (mr - 10);  // Pointers spill.
      if (thrashes(t, count)) per_tap *= 1.5;
    }
    const double per_sum = !t.pixel_lanes() || t.axes[2].output_stride == 1 ? 2 : t.axes[2].phases == 1 ? 3 : 6;
    // Beyond 16 vectors, a tile's stores fill the store queue. A cropped tile goes through the stack.
    const double stores =
        sums * (per_sum + (problem_.quantized() ? 6 : 0) + (t.pixel_lanes() ? 10 : 4) * work.cropped()) +
        4 * larger(sums - 16, 0);
    const double per_tile = real(t.phases()) * (stores + 100);
    const double panel_bytes = real(t.panel_size()) * problem_.element_bytes();
    const double weights = panel_bytes / (panel_bytes * panels > 16 * real(target_.near_bytes()) ? 8 : 32);

    const double summing = work.taps * per_tap + (work.taps - work.inside) * per_edge + work.tiles * per_tile;
    return panels * larger(summing + weights / 4, weights + summing / 8) + (t.stages_src ? src_staging_ + 100 : 0) +
           (t.stages_dst ? dst_staging_ + 50 : 0);
  }

  /// Tasks that share a panel each read it again, so a small map needs narrow panels to split well.
  [[nodiscard]] constexpr double split_penalty(const register_tile& t, index_t count, const coverage& work) const {
    const index_t panels = can_split_panels(problem_, t, target_.near_bytes()) ? t.panels() : 1;
    const double slices = real(t.groups * t.channel_blocks() * panels) * (t.pixel_lanes() ? 1 : real(t.phases()));
    const double tasks = slices * larger(work.tiles * real(count * t.point_span(2)) / 32, 1);
    if (slices * work.tiles < real(least_tasks)) return 1.6;
    return tasks < real(least_tasks) ? 1.4 - 0.2 * tasks / real(least_tasks) : 1;
  }

  /// Whether reading the input as it lies would defeat the cache or its prefetchers.
  [[nodiscard]] constexpr bool thrashes(const register_tile& t, index_t count) const {
    if (t.pixel_lanes()) return planes_thrash(problem_, t);
    return count > (t.use == lane_use::depthwise ? 4 : 6) &&
           t.axes[2].input_stride * problem_.src.spatial[2] * problem_.element_bytes() % 1024 == 0;
  }

  conv_problem problem_;
  machine target_;
  register_tile family_;
  index_t batch_;
  std::array<box, most_mr + 1> boxes_{};
  double src_staging_ = 0;
  double dst_staging_ = 0;
};

}  // namespace kiln::detail
