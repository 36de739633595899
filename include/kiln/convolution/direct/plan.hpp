// The plan of a direct pass: a tile, the tasks that the layer is cut into, and their scratch.
//
// A task computes a *block* of positions for a *slice* of the output channels. Both follow from the shape alone, and
// every output is summed by one tile in one order, so the result does not depend on who runs the tasks.
#pragma once

#include <array>
#include <kiln/convolution/common/stage_layout.hpp>
#include <kiln/convolution/direct/tiling.hpp>

#include <kiln/convolution/problem/budget.hpp>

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
  /// Whether consecutive tasks share their slice, whose weights then reach the cache once. Otherwise they share their
  /// block.
  bool keeps_slice = false;

  /// Whether plain weights are packed a slice at a time by the thread that uses them, and so never leave its cache.
  /// Otherwise all are packed first.
  bool packs_in_task = false;

  /// Whether a task fetches the next one's part of a tensor while it computes.
  bool prefetches_src = false;
  bool prefetches_dst = false;
  bool prefetches_weights = false;  ///< Whether a sweep of the block fetches the next sweep's weights.
  bool prefetches_planes = false;   ///< Whether a tile of pixels fetches the inputs of those after it.
  bool prefetches_tile = false;     ///< Whether a tile of channels fetches its own outputs.
  bool prefetches_row = false;      ///< Whether it fetches those further along its row.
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
  [[nodiscard]] constexpr index_t block_count(index_t batch) const {
    return ceil_div(batch, block_samples) * blocks(0) * blocks(1) * blocks(2);
  }
  [[nodiscard]] constexpr index_t tasks(index_t batch) const { return block_count(batch) * slices(); }

  /// How many consecutive tasks share the work of fetching the next one's weights.
  [[nodiscard]] constexpr index_t weight_sharers() const {
    return keeps_slice ? block_count(problem.shape.planned_batch()) : 1;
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

/// Only a budget that the config gives denies a direct plan its packed copy of plain weights.
constexpr memory_limits direct_limits(const request& r, const machine& target) {
  memory_limits limits = limits_of(r, target);
  if (r.problem.scratch_budget == 0) limits.total = index_max;
  return limits;
}

/// The plan whose tasks are one tile each, which takes the least scratch.
constexpr direct_plan smallest_plan(const request& r, const register_tile& tile, const memory_limits& limits) {
  direct_plan p{tile, r.problem};
  p.block_samples = p.samples;
  p.block = {p.span(0), p.span(1), p.span(2)};
  const scratch_need whole_copy = p.scratch(r.purpose);
  p.packs_in_task = !limits.admit(whole_copy);
  p.packs_in_task = p.scratch(r.purpose).bytes(1) < whole_copy.bytes(1);
  return p;
}

}  // namespace kiln::detail
