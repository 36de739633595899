// The cost of every tile of the row kernel that fits the registers.
#pragma once

#include <kiln/convolution/direct/cost.hpp>

namespace kiln::detail {

/// Searches the tiles of one family that work by rows.
class row_kernel_search {
 public:
  constexpr row_kernel_search(const conv_problem& problem, const machine& target, const register_tile& family)
      : problem_(problem),
        target_(target),
        family_(family),
        src_(problem.lane_shape().src_extent()),
        dst_(problem.lane_shape().dst_extent()) {
    family_.by_rows = true;
    src_.n = dst_.n = problem.shape.planned_batch();
  }

  constexpr void search(tile_contest& contest) const {
    search(contest, false);
    const phased_axis& last = family_.axes[2];
    if (!family_.pixel_lanes() && last.halo >= 2 * last.input_stride - 1 && last.halo <= most_taps)
      search(contest, true);
  }

 private:
  static constexpr index_t most_taps = 16;
  static constexpr index_t most_steps = 64;
  static constexpr index_t most_border_tiles = 3;

  constexpr void search(tile_contest& contest, bool holds_taps) const {
    register_tile t = family_;
    t.holds_taps = holds_taps;
    const phased_axis& last = t.axes[2];
    const index_t group_bytes = t.taps() * t.fold() * t.in_channels * t.out_channels * problem_.element_bytes();
    if (last.fold > 1 || last.kernel > most_taps || t.longest_sum() > longest_plain_sum ||
        (group_bytes > target_.near_bytes() / 8 && t.use != lane_use::depthwise)) {
      return;
    }
    const coverage outer = cover(t.axes[0], 1) * cover(t.axes[1], 1);
    const int lanes = target_.lanes(problem_.element_bytes());
    const double src_staging = staging_cost(problem_.src, src_, t, lanes) + 100;
    const double dst_staging = staging_cost(problem_.dst, dst_, t, lanes) + 50;
    const double per_row = !t.pixel_lanes() ? 10 : t.axes[1].phases > 1 ? 40 : 20;  // Without phases, rows repeat.
    const index_t step = t.pixel_lanes() ? t.fold() : 1;
    const index_t useful = ceil_div(t.out_channels * t.fold(), t.pixel_lanes() ? 1 : t.lanes);
    const index_t row_points = ceil_div(last.positions, t.point_span(2));
    for (t.nr = step; t.nr <= min(useful, 12); t.nr += step) {
      if (t.channel_blocks() > 1 && t.out_channels % t.block_channels() != 0 && !can_mask(t)) continue;
      t.stages_dst = !can_write(problem_, t);
      const bool readable = can_read(problem_, t, target_);
      const double panels = real(t.groups * t.channel_blocks() * src_.n);
      const index_t most = min(most_points(t), row_points);
      for (t.points[2] = most; t.points[2] >= max(most - 6, 1); --t.points[2]) {
        for (const bool staged : {false, true}) {
          t.stages_src = staged;
          if ((!staged && !readable) || !fits(t)) continue;
          const index_t rest = row_points % t.points[2];
          const double row = real(row_points / t.points[2]) * tile_cost(t, t.points[2], outer) +
                             (rest > 0 ? tile_cost(t, rest, outer) : 0);
          t.cost = panels * (row + per_row * outer.tiles * real(t.phases() / last.output_stride)) +
                   (staged ? src_staging : 0) + (t.stages_dst ? dst_staging : 0);
          const double tasks = panels * outer.tiles * real(ceil_div(row_points, t.points[2]));
          const double score = t.cost > large_pass_cost && tasks < real(least_tasks) ? t.cost * 1.6 : t.cost;
          contest.offer(t, score);
          if (!t.pixel_lanes()) break;
        }
      }
    }
  }

  /// Whether the last channel block may be partial. Every block then takes a mask.
  [[nodiscard]] constexpr bool can_mask(const register_tile& t) const {
    return t.use == lane_use::depthwise && t.nr == 1 && target_.masked_load_cost < 1;
  }

  /// Whether a tile of groups has so few taps that it waits for the third cache, and takes a whole line of each pixel.
  [[nodiscard]] constexpr bool waits_for_lines(const register_tile& t) const {
    const index_t bytes = problem_.element_bytes();
    return t.use == lane_use::depthwise && t.longest_sum() <= 16 && t.axes[2].halo <= 3 && t.lanes * bytes == 64 &&
           t.out_channels > t.lanes && can_read(problem_, t, target_) && !problem_.converts_src() && !t.stages_dst &&
           saturating_add(saturating_volume(src_), saturating_volume(dst_)) > 2 * target_.near_bytes() / bytes;
  }

  /// Lines arrive soonest if they are asked for nearly in the order in which they lie, as small tiles do.
  [[nodiscard]] constexpr index_t most_points(const register_tile& t) const {
    const index_t point_sums = t.axes[2].output_stride * t.nr;
    const index_t useful = !waits_for_lines(t) ? most_mr : point_sums <= 3 ? 4 : max(8 / point_sums, t.nr == 1 ? 1 : 0);
    return min(useful, (target_.registers - held(t)) / point_sums);
  }

  /// The weights that a tile holds if it holds_taps.
  [[nodiscard]] static constexpr index_t held(const register_tile& t) {
    return t.holds_taps ? t.axes[2].kernel * (t.use == lane_use::depthwise ? 1 : t.nr) : 0;
  }

  /// The weights that one input meets.
  [[nodiscard]] static constexpr index_t side(const register_tile& t) {
    const phased_axis& a = t.axes[2];
    return min(ceil_div(a.output_stride, a.dilation), a.kernel) * (t.use == lane_use::depthwise ? 1 : t.nr);
  }

  [[nodiscard]] constexpr bool fits(const register_tile& t) const {
    const index_t sums = t.points[2] * t.axes[2].output_stride * t.nr;
    const int registers = target_.tile_registers(problem_.multiply) - target_.hoisted_loads;
    if (sums + (t.holds_taps ? held(t) + 1 : min(t.points[2], side(t))) > registers) return false;
    if (t.holds_taps && t.axes[2].reach(t.points[2]) + t.axes[2].halo > most_steps) return false;
    const index_t segments = ceil_div(t.in_channels, t.segment(t.stages_src ? strides{} : problem_.src));
    const auto [head, tail] = t.border_tiles();
    return head + tail <= most_border_tiles && segments * t.axes[0].at(0).taps * t.axes[1].at(0).taps <= most_steps;
  }

  /// What a load of groups costs beyond its slot. Parts of a line are fetched again for the next columns, and pixels
  /// that lie far apart crowd a few sets of the first cache.
  [[nodiscard]] constexpr double reload_share(const register_tile& t, index_t count) const {
    const phased_axis& a = t.axes[2];
    const index_t sets = cache_sets(problem_.src.spatial[2] * problem_.element_bytes());
    const double crowding = real((a.reach(count) + a.halo) * t.axes[1].at(0).taps) / real(8 * sets);
    const double lines = t.channel_blocks() > 1 ? 64 / real(t.width() * problem_.element_bytes()) : 0;
    return 0.1 + 0.25 * lines + 0.25 * larger(crowding - 1, 0);
  }

  /// The cost of a tile of `count` points, over all rows of one sample.
  [[nodiscard]] constexpr double tile_cost(const register_tile& t, index_t count, const coverage& outer) const {
    const phased_axis& a = t.axes[2];
    const double mr = real(count);
    const double weights = real(a.kernel * t.nr);
    const double shifts = real(min(a.kernel, a.halo + 1));
    const double sums = mr * real(a.output_stride * t.nr);
    const double bytes = real(t.lanes * problem_.element_bytes());

    double inputs = shifts * mr * (t.use == lane_use::depthwise ? real(t.nr) : 1);
    if (t.pixel_lanes()) inputs += (shifts - 1) * mr * bytes / 64;  // They cross cache lines.
    if (t.holds_taps) inputs *= real(a.reach(count) + a.halo) / (shifts * mr);
    const double loads = inputs + weights;
    // Each tap of a phase waits for the one before. Tiles with few channels overlap one another instead.
    const double latency = (t.in_channels > 8 ? 8 : 4) * real(a.at(0).taps);
    double step =
        larger(larger(mr * weights, loads), latency) + 0.15 * loads + 0.5 + inputs * widening_cost(problem_, t);
    if (t.pixel_lanes() && !t.stages_src && planes_thrash(problem_, t)) step *= 1.5;
    if (t.use == lane_use::depthwise && !t.stages_src) step += inputs * reload_share(t, count);
    step *= streaming_factor(t, target_) * target_.width_cost(t.lanes, problem_.element_bytes());
    double per_sum = (t.pixel_lanes() && a.output_stride > 1 ? 3.5 : 2) + (problem_.quantized() ? 6 : 0);
    if (!t.pixel_lanes() && t.channel_blocks() > 1 && t.width() * problem_.element_bytes() % 64 != 0)
      per_sum += 1;  // Parts of lines.
    if (t.use == lane_use::depthwise && !t.stages_dst) {
      const double crowding =
          mr * real(a.output_stride) / real(8 * cache_sets(problem_.dst.spatial[2] * problem_.element_bytes()));
      per_sum += 3 * larger(crowding - 0.4, 0);
    }
    const double rows = outer.tiles * real(t.axes[0].phases * t.axes[1].phases);
    return outer.taps * (real(t.in_channels) * step + 3) + rows * (sums * per_sum + 10);
  }

  conv_problem problem_;
  machine target_;
  register_tile family_;
  point src_;
  point dst_;
};

}  // namespace kiln::detail
