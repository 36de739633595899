// Cutting a pass into tasks, by shape alone. Each task owns a box of the tensor that the pass writes.
#pragma once

#include <kiln/pool/plan.hpp>

namespace kiln::detail {

struct pool_box {
  point at;
  point extent;

  [[nodiscard]] KILN_DETAIL_INLINE constexpr interval along(std::size_t axis) const {
    return {at.x[axis], at.x[axis] + extent.x[axis]};
  }
  KILN_DETAIL_INLINE constexpr void set(std::size_t axis, interval range) {
    at.x[axis] = range.begin;
    extent.x[axis] = range.size();
  }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool empty() const {
    return extent.x[0] <= 0 || extent.x[1] <= 0 || extent.x[2] <= 0;
  }
};

/// What all the boxes of a tiling have in common, so that a kernel need not find it out at run time.
struct box_traits {
  bool whole_rows;
  index_t channels;  ///< 0 if they differ.
};

struct pool_tiling {
  point whole;   ///< The tensor that is cut.
  point step;    ///< From one box to the next.
  point pieces;  ///< Within one group of `step.n` samples.
  point src;     ///< The most that a task touches of tensors of the spec `src`,
  point dst;     ///< and of the spec `dst`.

  /// The same between the two halves of a separated pass: rows of inputs, pooled along their length.
  [[nodiscard]] constexpr point middle() const { return {src.n, src.c, {src.x[0], src.x[1], dst.x[2]}}; }

  /// The largest box.
  [[nodiscard]] constexpr point largest() const { return {step.n, src.c, step.x}; }

  /// And once the rows of each slice have been pooled too.
  [[nodiscard]] constexpr point slices() const { return {src.n, src.c, {src.x[0], dst.x[1], dst.x[2]}}; }

  [[nodiscard]] constexpr box_traits traits() const {
    return {pieces.x[2] == 1, pieces.c == 1 ? whole.c : whole.c % step.c == 0 ? step.c : 0};
  }

  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t tasks(index_t batch) const {
    return ceil_div(batch, step.n) * pieces.c * pieces.x[0] * pieces.x[1] * pieces.x[2];
  }

  [[nodiscard]] KILN_DETAIL_INLINE constexpr pool_box box(index_t task, index_t batch) const {
    pool_box result{};
    KILN_DETAIL_UNROLL
    for (std::size_t axis = 2; axis < 3; --axis) {
      const index_t begin = task % pieces.x[axis] * step.x[axis];
      result.set(axis, {begin, min(begin + step.x[axis], whole.x[axis])});
      task /= pieces.x[axis];
    }
    result.at.c = task % pieces.c * step.c;
    result.extent.c = task % pieces.c == pieces.c - 1 ? whole.c - result.at.c : step.c;
    result.at.n = task / pieces.c * step.n;
    result.extent.n = min(step.n, batch - result.at.n);
    return result;
  }
};

/// Finds the tiling of one walk, by halving a box along whichever axis costs least.
class pool_cutter {
 public:
  constexpr pool_cutter(const pool_geometry& g, const pool_plan& plan, pool_walk walk, bool channels_inside,
                        index_t lane_bytes)
      : g_(g), plan_(plan), walk_(walk), channels_inside_(channels_inside), lane_bytes_(lane_bytes) {}

  [[nodiscard]] constexpr pool_tiling cut() const {
    point step = whole();
    step.c = round_up(step.c, channel_unit());
    step.x[2] = round_up(step.x[2], pixel_unit());
    pool_tiling best = with_step(step);
    if (work(best) < least_work()) {
      const auto samples = static_cast<index_t>(least_work() / work(best));
      step.n = g_.batch == dynamic ? samples : ceil_div(g_.batch, ceil_div(g_.batch, samples));
      best = with_step(step);
    }
    if (walk_ == pool_walk::slide || scatters()) return cut_in_windows(best);
    while (true) {
      const pool_tiling next = halve(best);
      const bool few = best.tasks(max(g_.batch, 1)) < enough_tasks && work(best) >= 2 * least_work();
      const bool wanted =
          few || largest_tile(best) > pool_tile_bytes || max(bytes(best.src), bytes(best.dst)) > cached_bytes;
      // Under very large windows, half a box is nearly as much work as all of it.
      const bool pays = work(next) < 0.8 * work(best);
      if (volume(next.step) == volume(best.step) || !((wanted && pays) || largest_tile(best) > 3 * pool_tile_bytes))
        break;
      best = next;
    }
    return best;
  }

 private:
  static constexpr index_t enough_tasks = 64;

  /// Even without a tile, what a box reads more than once should stay in the cache.
  static constexpr index_t cached_bytes = 1 << 20;

  [[nodiscard]] constexpr point whole() const { return writes_dst(walk_) ? g_.outputs(1) : g_.inputs(1); }
  [[nodiscard]] constexpr index_t channel_unit() const { return plan_.run > 0 ? plan_.run : plan_.lanes; }
  [[nodiscard]] constexpr index_t pixel_unit() const {
    return plan_.pixels() * (writes_dst(walk_) ? 1 : plan_.phases(g_.x[2]));
  }

  /// Whether what neighbouring boxes share is copied or searched twice, rather than only read twice.
  [[nodiscard]] constexpr bool repeats_work() const {
    return plan_.stage_src || plan_.stage_dst || plan_.separates(walk_) || walk_ == pool_walk::refind;
  }

  /// In elements moved. A smaller task would not repay its setting up.
  [[nodiscard]] constexpr double least_work() const { return repeats_work() ? 32768 : 16384; }
  [[nodiscard]] constexpr double work(const pool_tiling& t) const {
    const double share = volume(t.step) / volume(whole()) * volume(g_.outputs(1));
    const double windows = walk_ == pool_walk::refind ? volume(t.dst) : share;
    return volume(t.src) + volume(t.dst) +
           windows * static_cast<double>(walk_ == pool_walk::slide ? 8 : g_.cells()) / 4;
  }

  [[nodiscard]] constexpr index_t bytes(const point& p) const {
    const index_t pixels = saturating_mul(saturating_mul(p.x[0], p.x[1]), round_up(p.x[2], plan_.pixels()));
    return saturating_mul(pixels, saturating_mul(p.n * p.c, lane_bytes_));
  }

  [[nodiscard]] constexpr bool scatters() const { return plan_.scatters && !writes_dst(walk_); }

  [[nodiscard]] constexpr index_t largest_tile(const pool_tiling& t) const {
    index_t most = max(plan_.stage_src ? bytes(t.src) : 0, plan_.stage_dst ? bytes(t.dst) : 0);
    if (plan_.separates(walk_)) most = max(most, bytes(t.middle()));
    if (walk_ == pool_walk::slide) most = max(most, bytes(t.slices()));
    return scatters() ? max(most, saturating_mul(bytes(t.largest()), 8 / lane_bytes_)) : most;
  }

  [[nodiscard]] constexpr pool_tiling with_step(const point& step) const {
    pool_tiling t{.whole = whole(), .step = step, .pieces = step, .src = step, .dst = step};
    // A last vector that moves back must not reach into another task's channels, so a short rest joins the last box.
    t.pieces.c = plan_.run > 0 ? ceil_div(g_.channels, step.c) : max(g_.channels - plan_.lanes, 0) / step.c + 1;
    t.src.c = t.dst.c = round_up(max(step.c, g_.channels - (t.pieces.c - 1) * step.c), channel_unit());
    for (std::size_t i = 0; i < 3; ++i) {
      t.pieces.x[i] = ceil_div(t.whole.x[i], step.x[i]);
      if (!writes_dst(walk_)) t.dst.x[i] = g_.x[i].most_outputs(step.x[i]);
      if (writes_dst(walk_)) t.src.x[i] = g_.x[i].most_inputs(step.x[i]);
      if (walk_ == pool_walk::refind) t.src.x[i] = max(g_.x[i].most_inputs(t.dst.x[i]), step.x[i]);
    }
    if (!writes_dst(walk_)) t.dst.x[2] += plan_.pixels() - 1;                  // Tiles start at a whole vector.
    if (plan_.across_pixels && plan_.stage_src) t.src.x[2] += g_.x[2].stride;  // A last tap loads a whole stride.
    return t;
  }

  /// All that the tasks touch, made dearer where it lies in short stretches of memory.
  [[nodiscard]] constexpr double cost(const pool_tiling& t) const {
    auto stretch = static_cast<double>(channels_inside_ ? t.step.c : max(plan_.run, 1));
    bool unbroken = !channels_inside_ || t.pieces.c == 1;
    double shared = 1;
    for (std::size_t i = 2; i < 3; --i) {
      const bool reduces = writes_dst(walk_);
      const pool_axis& a = g_.x[i];
      const index_t inputs = reduces ? t.step.x[i] * a.stride : t.step.x[i];
      const index_t rim = t.pieces.x[i] > 1 ? max(a.extent() - a.stride, 0) : 0;
      shared *= 1 + static_cast<double>(rim) / static_cast<double>(inputs);
      if (unbroken) stretch *= static_cast<double>(inputs);
      unbroken = unbroken && t.pieces.x[i] == 1;
    }
    // What starting a stretch costs, in elements. From memory, it is the time that a prefetcher takes to catch on.
    const double start = repeats_work() && !outgrows_cache(g_, lane_bytes_) ? 16 : 256;
    return (repeats_work() ? shared : 7 + shared) * (unbroken ? 1 : 1 + start / stretch);
  }

  [[nodiscard]] constexpr pool_tiling halve(const pool_tiling& t) const {
    pool_tiling best = t;
    if (t.step.n > 1) return with_step({ceil_div(t.step.n, 2), t.step.c, t.step.x});
    for (std::size_t axis = 0; axis < 4; ++axis) {
      point step = t.step;
      index_t& size = axis == 0 ? step.c : step.x[axis - 1];
      const index_t unit = axis == 0 ? channel_unit() : axis == 3 ? pixel_unit() : 1;
      if (size == unit) continue;
      size = ceil_div(size / unit, 2) * unit;
      const pool_tiling next = with_step(step);
      // The last piece takes the channels that fill no unit, so a smaller step may still leave one piece.
      if (next.tasks(1) == t.tasks(1)) continue;
      if (volume(best.step) == volume(t.step) || cost(next) < cost(best)) best = next;
    }
    return best;
  }

  /// Sliding and scattering are only quick in boxes that are several windows long. So the channels are cut first, and
  /// then whichever side is the most windows long.
  [[nodiscard]] constexpr pool_tiling cut_in_windows(pool_tiling t) const {
    // A layer with one tile may give it the room of several.
    const index_t most_bytes =
        (plan_.stage_src || plan_.stage_dst || g_.x[0].kernel > 1 || walk_ == pool_walk::refind ? 3 : 8) *
        pool_tile_bytes;
    const index_t line = round_up(max(64 / lane_bytes_, 1), channel_unit());
    while (true) {
      const bool too_large = largest_tile(t) > most_bytes;
      const bool few = t.tasks(max(g_.batch, 1)) < enough_tasks && work(t) >= 2 * least_work();
      if (!few && largest_tile(t) <= pool_tile_bytes) return t;

      point step = t.step;
      const auto windows = [&](std::size_t i) {
        return step.x[i] <= (i == 2 ? pixel_unit() : 1)
                   ? 0
                   : static_cast<double>(step.x[i]) / static_cast<double>(g_.x[i].extent());
      };
      std::size_t side = 0;
      for (std::size_t i = 1; i < 3; ++i) side = windows(i) > windows(side) ? i : side;
      if (step.n > 1) {
        step.n = ceil_div(step.n, 2);
      } else if (step.c > (channels_inside_ && !too_large ? line : channel_unit())) {
        step.c = round_up(ceil_div(step.c, 2), channel_unit());
      } else if (windows(side) >= 8 || (too_large && windows(side) > 0)) {
        step.x[side] = round_up(ceil_div(step.x[side], 2), side == 2 ? pixel_unit() : 1);
      } else {
        return t;
      }
      t = with_step(step);
    }
  }

  pool_geometry g_;
  pool_plan plan_;
  pool_walk walk_;
  bool channels_inside_;
  index_t lane_bytes_;
};

}  // namespace kiln::detail
