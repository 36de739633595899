// The plan of a direct pass: a tile, the tasks that the layer is cut into, and their scratch.
//
// A task computes a *block* of positions for a *slice* of the output channels. Both follow from the shape alone, and
// every output is summed by one tile in one order, so the result does not depend on who runs the tasks.
#pragma once

#include <array>
#include <kiln/convolution/common/stage_layout.hpp>
#include <kiln/convolution/direct/cost.hpp>

#include <kiln/convolution/problem/algorithm.hpp>

namespace kiln::detail {

struct direct_plan : register_tile {
  conv_problem problem;
  double cost_per_sample = 0;

  index_t block_samples = 1;
  std::array<index_t, 3> block{};  ///< In positions; whole tiles.
  index_t slice_groups = 1;        ///< A slice is whole groups,
  index_t slice_blocks = 1;        ///< or some channel blocks of one group.

  /// Whether a task sweeps its block once for each panel and phase, so that those weights stay in cache. Otherwise all
  /// its weights fit, and it finishes each tile's outputs before it moves on.
  bool weight_stationary = false;
  bool splits_phases = false;  ///< Whether each phase is a task of its own,
  bool splits_panels = false;  ///< and whether each panel is.

  /// Whether plain weights are packed a slice at a time by the thread that uses them, and so never leave its cache.
  /// Otherwise all are packed first.
  bool packs_in_task = false;

  /// Whether a task fetches the next one's part of a tensor while it computes.
  bool prefetches_src = false;
  bool prefetches_dst = false;
  bool prefetches_planes = false;  ///< Whether a tile of pixels fetches the inputs of those after it.
  bool prefetches_tile = false;    ///< Whether a tile of channels fetches its own outputs.
  bool prefetches_row = false;     ///< Whether it fetches those further along its row.
  index_t prefetch_interval =
      0;  ///< If above 0, the row kernel fetches the next task's part after every so many input channels.

  [[nodiscard]] constexpr index_t blocks(int axis) const { return ceil_div(axes[axis].positions, block[axis]); }
  [[nodiscard]] constexpr index_t slices_per_group() const { return ceil_div(channel_blocks(), slice_blocks); }
  [[nodiscard]] constexpr index_t slices() const {
    return ceil_div(groups, slice_groups) * slices_per_group() * block_tasks();
  }
  /// The tasks that share a channel block and a block.
  [[nodiscard]] constexpr index_t block_tasks() const {
    return (splits_phases ? phases() : 1) * (splits_panels ? panels() : 1);
  }
  [[nodiscard]] constexpr index_t tasks(index_t batch) const {
    return ceil_div(batch, block_samples) * blocks(0) * blocks(1) * blocks(2) * slices();
  }
  [[nodiscard]] constexpr index_t block_positions() const { return block_samples * block[0] * block[1] * block[2]; }
  [[nodiscard]] constexpr index_t block_tiles() const { return block_positions() / (mr() * point_span(2)); }

  /// How often a whole task stops to prefetch.
  [[nodiscard]] constexpr index_t task_steps() const {
    const index_t tiles = block_tiles() * slice_groups * slice_blocks * panels();
    if (prefetch_interval > 0) return tiles * axes[0].taps * axes[1].taps * ceil_div(in_channels, prefetch_interval);
    return tiles * phases() / (pixel_lanes() || by_rows ? axes[2].phases : block_tasks());
  }

  [[nodiscard]] constexpr index_t slice_weights() const {
    return slice_groups * slice_blocks * panels() * panel_size();
  }
  [[nodiscard]] constexpr index_t slice_outputs() const {
    return slice_groups * min(slice_blocks * block_channels(), out_channels);
  }
  [[nodiscard]] constexpr index_t slice_inputs() const {
    return use == lane_use::depthwise ? slice_blocks * block_channels() : slice_groups * in_channels;
  }

  [[nodiscard]] constexpr stage_format format(bool spread) const {
    return {64 / problem.element_bytes(), pixel_lanes() ? lanes : 0, spread};
  }
  [[nodiscard]] constexpr input_stage inputs() const {
    return {axes, {block_samples, slice_inputs(), block}, format(true)};
  }

  /// From one tap to the next in what the kernel reads.
  [[nodiscard]] constexpr index_t source_step(int axis) const {
    return stages_src ? inputs().step(axis) : axes[axis].step;
  }

  [[nodiscard]] constexpr point dst_box() const {
    point box{block_samples, slice_outputs(), {}};
    for (int i = 0; i < 3; ++i) box.x[i] = min(block[i] * axes[i].output_stride, axes[i].out);
    return box;
  }

  [[nodiscard]] constexpr stage src_stage() const { return stages_src ? inputs().laid_out() : stage{problem.src}; }
  [[nodiscard]] constexpr stage dst_stage() const {
    return stages_dst ? format(pixel_lanes() || fold() == 1).lay_out(dst_box()) : stage{problem.dst};
  }

  /// The bias of every column, where folded phases repeat the channels within a vector.
  [[nodiscard]] constexpr index_t bias_size() const { return !pixel_lanes() && fold() > 1 ? panels() * width() : 0; }

  /// The scales of a slice of an 8-bit layer, laid out as the bias is.
  [[nodiscard]] constexpr index_t scales_size() const {
    return problem.quantized() ? max(bias_size(), slice_outputs()) : 0;
  }

  [[nodiscard]] constexpr index_t packed_bytes(index_t weights) const { return weights * problem.element_bytes(); }

  /// Where the parts of a thread's scratch start, in bytes. A `stage_contents` comes first.
  struct thread_layout {
    index_t src_stage, dst_stage, bias, alpha, scales, end;
  };
  [[nodiscard]] constexpr thread_layout thread_parts() const {
    const index_t element = problem.element_bytes();
    thread_layout at{};
    at.src_stage = stages_src ? round_up(sizeof(stage_contents), cache_line) : 0;
    at.dst_stage = at.src_stage + src_stage().size * element;
    at.bias = at.dst_stage + dst_stage().size * element;
    at.alpha = at.bias + bias_size() * element;
    at.scales = at.alpha + (takes_alpha(problem.post.activation) ? bias_size() * element : 0);
    at.end = at.scales + scales_size() * element;
    return at;
  }

  /// A thread that packs for itself also keeps the number of its slice, in a line, and then the slice.
  [[nodiscard]] constexpr scratch_need scratch(conv_job purpose) const {
    const index_t own = thread_parts().end;
    if (purpose == conv_job::packed) return {0, own};
    if (!packs_in_task) return {packed_bytes(packed_size()), own};
    return {0, round_up(own, cache_line) + index_t{cache_line} + packed_bytes(slice_weights())};
  }

  /// Whether the kernel can find a stream's history apart from its chunk: the row kernel finds each tap of an outer
  /// axis, and each tile of a row, by an offset of its own.
  [[nodiscard]] constexpr bool can_read_seam() const {
    const int axis = problem.stream.axis;
    return axis >= 0 && problem.stream.history > 0 && by_rows && !stages_src && axes[axis].input_stride == 1;
  }
  /// The first inputs after the seam, which tiles read along with the history, and so must follow it too.
  [[nodiscard]] constexpr index_t seam_overlap() const {
    return problem.stream.axis == 2 ? round_up(axes[2].halo, span(2)) : 0;
  }

  [[nodiscard]] constexpr variant_summary summary() const {
    const char* const held = pixel_lanes() ? "pixels" : use == lane_use::depthwise ? "groups" : "output channels";
    return {algorithm::direct,       held, mr(), nr, fold(), {1, 1, 1}, block_positions(), stages_src, stages_dst,
            by_rows ? "by rows" : ""};
  }
};

/// Grows a task from one tile until it is worth a call, wastes little on halos, and reuses the weights that it loads.
class task_planner {
 public:
  constexpr task_planner(const conv_problem& problem, const machine& target, const register_tile& chosen)
      : plan_{chosen, problem}, cache_bytes_(target.level2_bytes), batch_(problem.shape.planned_batch()) {
    plan_.cost_per_sample = chosen.cost / real(batch_);
    plan_.block_samples = plan_.samples;
    plan_.block = {plan_.span(0), plan_.span(1), plan_.span(2)};
    choose_slice();
    while (wants_more_positions() && grow_block()) {
    }
    while (task_cost() < least_task_cost && plan_.block_tasks() == 1 && grow_slice()) {
    }
    balance();
    choose_prefetching(target);
    choose_packing();
  }

  [[nodiscard]] constexpr direct_plan plan() const { return plan_; }

 private:
  static constexpr double least_task_cost = 16'000;
  static constexpr index_t batch_axis = 3;

  [[nodiscard]] static constexpr bool pixels_adjacent(const strides& s) { return s.channel > s.spatial[2]; }

  /// The bytes that a task returns to, and that should therefore stay in cache.
  [[nodiscard]] static constexpr index_t footprint(const direct_plan& p) {
    const bool rereads = !p.stages_src && (p.weight_stationary || p.pixel_lanes());
    return (p.src_stage().size + p.dst_stage().size + (rereads ? saturating_volume(p.inputs().box()) : 0)) *
           p.problem.element_bytes();
  }
  [[nodiscard]] constexpr bool fits(const direct_plan& p) const { return footprint(p) <= cache_bytes_ * 5 / 8; }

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
    plan_.weight_stationary = group_bytes > cache_bytes_ / 8 && plan_.use != lane_use::depthwise && !plan_.by_rows;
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
    if (!splits_enough(grown) || (!fits(grown) && footprint(grown) > footprint(plan_))) return false;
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
      if (grown.block_positions() > plan_.block_positions() && fits(grown) && splits_enough(grown)) {
        plan_ = grown;
        return true;
      }
    }
    return false;
  }

  /// A tensor that the cache cannot hold is fetched ahead. A long sum gives a tile time to fetch its own outputs.
  constexpr void choose_prefetching(const machine& target) {
    const auto exceeds_cache = [&](point extent) {
      extent.n = batch_;
      return saturating_volume(extent) > 2 * cache_bytes_ / plan_.problem.element_bytes();
    };
    const bool large_dst = exceeds_cache(plan_.problem.lane_shape().dst_extent());
    // The processor follows a kernel that runs along rows, but not one that gathers from many planes.
    const bool streams = plan_.by_rows && plan_.in_channels == 1 && !plan_.stages_src && !plan_.stages_dst;
    const bool looks_ahead = target.prefetches_to_level2 && !streams;
    const bool large_src = exceeds_cache(plan_.problem.lane_shape().src_extent());
    // A long tile would look ahead in bursts too large for the processor's buffers, but has time for a line a step.
    plan_.prefetches_planes = large_src && (!looks_ahead || uses_of_a_row(plan_) >= 12) && plan_.pixel_lanes() &&
                              !plan_.stages_src && plan_.in_channels > 8 && plan_.points[0] * plan_.points[1] == 1 &&
                              plan_.channel_blocks() <= 2;
    plan_.prefetches_src = looks_ahead && large_src && !plan_.prefetches_planes;
    plan_.prefetches_tile =
        large_dst && plan_.use == lane_use::outputs && !plan_.by_rows && !plan_.stages_dst && plan_.longest_sum() >= 16;
    plan_.prefetches_row = large_dst && plan_.by_rows && !plan_.pixel_lanes() && !plan_.stages_dst &&
                           (!target.prefetches_to_level2 || (streams && plan_.use == lane_use::outputs)) &&
                           target.has_vectors();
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

  /// Packing in tasks takes the slices in turn, so each stages the inputs again. That pays if the weights are larger.
  constexpr void choose_packing() {
    const index_t bytes = plan_.problem.element_bytes();
    point inputs = plan_.problem.lane_shape().src_extent();
    inputs.n = batch_;
    const bool restaging_pays = !plan_.stages_src ||
                                saturating_volume(inputs) < 2 * plan_.packed_size() / plan_.slices_per_group() ||
                                plan_.tasks(batch_) == plan_.slices();
    plan_.packs_in_task = plan_.weight_stationary && plan_.packed_size() > 2 * cache_bytes_ / bytes &&
                          plan_.slice_weights() <= 1024 * 1024 / bytes && restaging_pays;
  }

  /// Evens the blocks out, so that the last is not much smaller than the rest.
  constexpr void balance() {
    for (int i = 0; i < 3; ++i) {
      plan_.block[i] = round_up(ceil_div(plan_.axes[i].positions, plan_.blocks(i)), plan_.span(i));
    }
    plan_.slice_blocks = ceil_div(plan_.channel_blocks(), plan_.slices_per_group());
  }

  direct_plan plan_;
  index_t cache_bytes_;
  index_t batch_;
};

}  // namespace kiln::detail
