// Cutting a direct pass into tasks, for a chosen tile.
#pragma once

#include <kiln/convolution/direct/cost.hpp>

namespace kiln::detail {

/// Grows a task from one tile until it is worth a call, wastes little on halos, and reuses the weights that it loads.
class task_planner {
 public:
  constexpr task_planner(const request& r, const machine& target, const register_tile& chosen)
      : limits_(direct_limits(r, target)),
        purpose_(r.purpose),
        plan_(smallest_plan(r, chosen, limits_)),
        cache_bytes_(target.near_bytes()),
        batch_(r.problem.shape.planned_batch()) {
    plan_.cost_per_sample = chosen.cost / real(batch_);
    choose_slice();
    while (wants_more_positions() && grow_block()) {
    }
    while (task_cost() < least_task_cost && plan_.block_tasks() == 1 && grow_slice()) {
    }
    balance();
    choose_prefetching(target);
    choose_order();
    // A single tile reads the weights as one long run.
    plan_.prefetches_weights =
        plan_.weight_stationary && (plan_.block_tiles() * plan_.weight_sharers() > 1 || target.prefetches_runs);
    choose_packing();
  }

  [[nodiscard]] constexpr direct_plan plan() const { return plan_; }

 private:
  static constexpr double least_task_cost = 16'000;
  static constexpr index_t batch_axis = 3;

  [[nodiscard]] static constexpr bool pixels_adjacent(const strides& s) { return s.channel > s.spatial[2]; }

  [[nodiscard]] constexpr index_t elements_of(point extent) const {
    extent.n = batch_;
    return saturating_volume(extent);
  }
  [[nodiscard]] constexpr index_t input_elements() const {
    return elements_of(plan_.problem.lane_shape().src_extent());
  }

  /// The bytes that a task returns to, and that should therefore stay in cache.
  [[nodiscard]] static constexpr index_t footprint(const direct_plan& p) {
    const bool rereads = !p.stages_src && (p.weight_stationary || p.pixel_lanes());
    return (p.src_stage().size + p.dst_stage().size + (rereads ? saturating_volume(p.inputs().box()) : 0)) *
           p.problem.element_bytes();
  }
  [[nodiscard]] constexpr bool fits(const direct_plan& p) const { return footprint(p) <= cache_bytes_ * 5 / 8; }

  [[nodiscard]] constexpr bool affords(const direct_plan& p) const {
    return limits_.admit(p.scratch(purpose_)) || p.scratch(purpose_).bytes(1) <= plan_.scratch(purpose_).bytes(1);
  }
  [[nodiscard]] constexpr bool is_large() const { return plan_.cost_per_sample * real(batch_) > large_pass_cost; }
  [[nodiscard]] constexpr bool splits_enough(const direct_plan& p) const {
    return !is_large() || p.tasks(batch_) >= min(least_tasks, plan_.tasks(batch_));
  }

  [[nodiscard]] constexpr double task_cost() const {
    double share = real(plan_.block_samples) / real(plan_.slices());
    for (int i = 0; i < 3; ++i) share /= real(plan_.blocks(i));
    return plan_.cost_per_sample * share;
  }

  constexpr void choose_slice() {
    const index_t group_bytes = plan_.packed_size() / plan_.groups * plan_.problem.element_bytes();
    const bool few_tasks =
        is_large() && !plan_.pixel_lanes() && plan_.tasks(batch_) < least_tasks;  // Phases can split.
    plan_.weight_stationary =
        (group_bytes > cache_bytes_ / 8 || few_tasks) && plan_.use != lane_use::depthwise && !plan_.by_rows;
    if (plan_.weight_stationary) {
      const index_t positions = batch_ * plan_.axes[0].positions * plan_.axes[1].positions * plan_.axes[2].positions;
      const auto tasks = [&](index_t block) { return plan_.slices() * ceil_div(positions, block); };
      // A stage's phases are copied out one element at a time, which only a long sum repays.
      plan_.splits_phases = is_large() && !plan_.pixel_lanes() && tasks(plan_.stages_dst ? 32 : 256) < least_tasks;
      plan_.splits_panels =
          is_large() && can_split_panels(plan_.problem, plan_, cache_bytes_) && tasks(256) < least_tasks;
      // Enough channels to fill the vectors of a transposition.
      while (plan_.stages_dst && plan_.slice_outputs() < 2 * plan_.lanes && tasks(64) >= 2 * least_tasks &&
             grow_slice()) {
      }
      return;
    }
    // Take whole pixels where a tensor keeps them together. Where planes lie apart, take few, and long runs of each.
    const bool planar = pixels_adjacent(plan_.problem.src) && pixels_adjacent(plan_.problem.dst);
    const bool shares_inputs = plan_.use != lane_use::depthwise;
    while ((!planar || (shares_inputs && plan_.slice_blocks < plan_.channel_blocks())) && grow_slice()) {
    }
  }

  constexpr bool grow_slice() {
    direct_plan grown = plan_;
    if (plan_.slice_blocks < plan_.channel_blocks()) {
      grown.slice_blocks = min(2 * plan_.slice_blocks, plan_.channel_blocks());
    } else if (plan_.slice_groups < plan_.groups && plan_.bias_size() == 0) {
      grown.slice_groups = min(2 * plan_.slice_groups, plan_.groups);
    } else {
      return false;
    }
    if (!splits_enough(grown) || !affords(grown) || (!fits(grown) && footprint(grown) > footprint(plan_))) return false;
    plan_ = grown;
    return true;
  }

  /// How much more a stage holds along an axis than the block's own positions.
  [[nodiscard]] constexpr double halo_share(int axis) const {
    return plan_.stages_src && plan_.blocks(axis) > 1
               ? real(plan_.inputs().halo(axis)) / real(plan_.axes[axis].reach(plan_.block[axis]))
               : 0;
  }

  [[nodiscard]] constexpr bool wants_more_positions() const {
    const bool planar = pixels_adjacent(plan_.problem.src) || pixels_adjacent(plan_.problem.dst);
    return task_cost() < least_task_cost || halo_share(0) + halo_share(1) + halo_share(2) > 0.15 ||
           ((plan_.weight_stationary || planar) && plan_.block_positions() < 256);
  }

  /// Doubles the block along the first axis on which it still fits: rows first, as they are contiguous.
  constexpr bool grow_block() {
    std::array<index_t, 4> order{2, 1, 0, batch_axis};
    if (plan_.block[2] >= 64 && halo_share(1) > halo_share(2) + 0.1) order = {1, 2, 0, batch_axis};
    if (plan_.block[2] >= 64 && halo_share(0) > halo_share(1) + halo_share(2) + 0.1) order = {0, 2, 1, batch_axis};
    for (const index_t axis : order) {
      direct_plan grown = plan_;
      if (axis == batch_axis) {
        const index_t limit = plan_.problem.shape.batch == dynamic ? 4 * typical_batch : batch_;
        grown.block_samples = min(2 * plan_.block_samples, round_up(limit, plan_.samples));
      } else {
        const index_t whole = round_up(plan_.axes[axis].positions, plan_.span(static_cast<int>(axis)));
        grown.block[axis] = min(2 * plan_.block[axis], whole);
      }
      if (grown.block_positions() > plan_.block_positions() && fits(grown) && affords(grown) && splits_enough(grown)) {
        plan_ = grown;
        return true;
      }
    }
    return false;
  }

  /// A tensor that the cache cannot hold is fetched ahead. A long sum gives a tile time to fetch its own outputs.
  constexpr void choose_prefetching(const machine& target) {
    const index_t large = 2 * cache_bytes_ / plan_.problem.element_bytes();
    const bool large_dst = elements_of(plan_.problem.lane_shape().dst_extent()) > large;
    // The processor follows a kernel that runs along rows, unless it gathers from many planes or does little but write.
    const bool streams = plan_.by_rows && plan_.use != lane_use::outputs && plan_.in_channels == 1 &&
                         !plan_.stages_src && !plan_.stages_dst;
    const bool looks_ahead = target.prefetches_to_level2 && !streams;
    const bool large_src = input_elements() > large;
    // A long tile would look ahead in bursts too large for the processor's buffers, but has time for a line a step.
    plan_.prefetches_planes = large_src && (!looks_ahead || uses_of_a_row(plan_) >= 12) && plan_.pixel_lanes() &&
                              !plan_.stages_src && plan_.in_channels > 8 && plan_.points[0] * plan_.points[1] == 1 &&
                              plan_.channel_blocks() <= 2;
    plan_.prefetches_src = looks_ahead && large_src && !plan_.prefetches_planes;
    plan_.prefetches_tile =
        large_dst && plan_.use == lane_use::outputs && !plan_.by_rows && !plan_.stages_dst && plan_.longest_sum() >= 16;
    plan_.prefetches_row = large_dst && plan_.by_rows && !plan_.pixel_lanes() && !plan_.stages_dst &&
                           !target.prefetches_to_level2 && target.has_vectors();
    plan_.prefetches_dst = looks_ahead && large_dst && !plan_.prefetches_tile;
    if (plan_.by_rows && plan_.in_channels >= 16) choose_prefetch_interval();
  }

  constexpr void choose_prefetch_interval() {
    const index_t fetched =
        (plan_.prefetches_src ? saturating_volume(plan_.inputs().box()) / plan_.slices_per_group() : 0) +
        (plan_.prefetches_dst ? saturating_volume(plan_.dst_box()) : 0);
    const index_t lines = fetched * plan_.problem.element_bytes() / 64;
    if (lines <= 2 * burst_lines * plan_.task_steps()) return;
    plan_.prefetch_interval = plan_.segment(plan_.src_stage().layout);
    while (plan_.prefetch_interval >= 8 && plan_.prefetch_interval % 2 == 0 && lines > burst_lines * plan_.task_steps())
      plan_.prefetch_interval /= 2;
  }

  /// Of weights that the cache cannot hold and inputs that it can, the inputs are the ones to read again.
  constexpr void choose_order() {
    const index_t cache = cache_bytes_ / plan_.problem.element_bytes();
    plan_.keeps_slice = plan_.weight_stationary && !plan_.pixel_lanes() && plan_.block_count(batch_) > 1 &&
                        plan_.packed_size() > 2 * cache && input_elements() <= cache / 2 && !plan_.prefetches_dst;
  }

  /// Packing in tasks takes the slices in turn, so each stages the inputs again. That pays if the weights are larger.
  constexpr void choose_packing() {
    const index_t bytes = plan_.problem.element_bytes();
    const bool restaging_pays = !plan_.stages_src ||
                                input_elements() < 2 * plan_.packed_size() / plan_.slices_per_group() ||
                                plan_.tasks(batch_) == plan_.slices();
    direct_plan own = plan_;
    own.packs_in_task = true;
    if (plan_.weight_stationary && plan_.packed_size() > cache_bytes_ / bytes &&
        plan_.slice_weights() <= 1024 * 1024 / bytes && restaging_pays && limits_.admit(own.scratch(conv_job::plain))) {
      plan_ = own;
    }
  }

  /// Evens the blocks out, so that the last is not much smaller than the rest.
  constexpr void balance() {
    const direct_plan uneven = plan_;
    for (int i = 0; i < 3; ++i) {
      plan_.block[i] = round_up(ceil_div(plan_.axes[i].positions, plan_.blocks(i)), plan_.span(i));
    }
    plan_.slice_blocks = ceil_div(plan_.channel_blocks(), plan_.slices_per_group());
    if (!limits_.admit(plan_.scratch(purpose_))) plan_ = uneven;  // A smaller stage may be padded more.
  }

  memory_limits limits_;
  conv_job purpose_;
  direct_plan plan_;
  index_t cache_bytes_;
  index_t batch_;
};

}  // namespace kiln::detail
