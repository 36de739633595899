// The plan of a forward pass: a tile, the tasks that the layer is cut into, and their scratch.
//
// A task computes a *block* of positions for a *slice* of the output channels. Both follow from the shape alone, and
// every output is summed by one tile in one order, so the result does not depend on who runs the tasks.
#pragma once

#include <array>
#include <kiln/deconv/search.hpp>
#include <kiln/deconv/tiling.hpp>

namespace kiln::detail {

/// A box of a tensor, copied to scratch in the layout that the kernel wants.
struct stage {
  strides layout;
  index_t size = 0;  ///< In elements, rounded up to whole cache lines.
};

struct deconv_plan : tiling {
  deconv_problem problem;
  double slots_per_sample = 0;

  index_t block_samples = 1;
  std::array<index_t, 3> block{};  ///< In positions; whole tiles.
  index_t slice_groups = 1;        ///< A slice is whole groups,
  index_t slice_chunks = 1;        ///< or some chunks of one group.

  /// Whether a task sweeps its block once for each panel and phase, so that those weights stay in cache. Otherwise all
  /// its weights fit, and it finishes each tile's outputs before it moves on.
  bool weights_stay = false;

  /// Whether a task fetches the next one's part of a tensor while it computes.
  bool prefetches_src = false;
  bool prefetches_dst = false;
  bool prefetches_tile = false;  ///< Whether a tile of channels fetches its own outputs.

  [[nodiscard]] constexpr index_t blocks(int axis) const { return ceil_div(axes[axis].positions, block[axis]); }
  [[nodiscard]] constexpr index_t slices_per_group() const { return ceil_div(chunks(), slice_chunks); }
  [[nodiscard]] constexpr index_t slices() const { return ceil_div(groups, slice_groups) * slices_per_group(); }
  [[nodiscard]] constexpr index_t block_positions() const { return block_samples * block[0] * block[1] * block[2]; }
  [[nodiscard]] constexpr index_t block_tiles() const { return block_positions() / (point_count() * point_span(2)); }

  /// How often a whole task calls the kernel.
  [[nodiscard]] constexpr index_t task_steps() const {
    return block_tiles() * slice_groups * slice_chunks * panels() * phases() / (pixel_lanes() ? axes[2].phases : 1);
  }

  [[nodiscard]] constexpr index_t slice_outputs() const {
    return slice_groups * min(slice_chunks * chunk_channels(), out_channels);
  }
  [[nodiscard]] constexpr index_t slice_inputs() const {
    return use == lane_use::depthwise ? slice_chunks * chunk_channels() : slice_groups * in_channels;
  }

  /// From one tap to the next in what the kernel reads. A stage leaves out the inputs that a wide dilation skips.
  [[nodiscard]] constexpr index_t source_step(int axis) const {
    return stages_src && axes[axis].stride == 1 ? min(axes[axis].step, block[axis]) : axes[axis].step;
  }
  [[nodiscard]] constexpr index_t source_halo(int axis) const {
    return axes[axis].stride == 1 ? (axes[axis].kernel - 1) * source_step(axis) : axes[axis].halo;
  }

  [[nodiscard]] constexpr point src_box() const {
    return {block_samples,
            slice_inputs(),
            {block[0] + source_halo(0), block[1] + source_halo(1), block[2] + source_halo(2)}};
  }
  [[nodiscard]] constexpr point dst_box() const {
    point box{block_samples, slice_outputs(), {}};
    for (int i = 0; i < 3; ++i) box.x[i] = min(block[i] * axes[i].stride, axes[i].out);
    return box;
  }

  [[nodiscard]] constexpr stage src_stage() const { return stages_src ? lay_out(src_box(), true) : stage{problem.src}; }
  [[nodiscard]] constexpr stage dst_stage() const {
    return stages_dst ? lay_out(dst_box(), pixel_lanes() || fold() == 1) : stage{problem.dst};
  }

  /// The bias of every column, where folded phases repeat the channels within a vector.
  [[nodiscard]] constexpr index_t bias_size() const { return !pixel_lanes() && fold() > 1 ? panels() * width() : 0; }

 private:
  /// Channels-first for lanes of pixels, and channels-last otherwise. If `spread`, the step between the vectors that a
  /// kernel holds at once is kept from mapping them all to one set of the cache.
  [[nodiscard]] constexpr stage lay_out(const point& box, bool spread) const {
    const index_t line = 64 / problem.element_bytes;
    const auto pitch = [&](index_t n) { return spread && n % (8 * line) == 0 ? n + line : n; };
    strides s;
    if (pixel_lanes()) {
      const index_t row = round_up(box.x[2], lanes);
      s = {.channel = pitch(box.x[0] * box.x[1] * row), .spatial = {box.x[1] * row, row, 1}};
      s.sample = box.c * s.channel;
    } else {
      const index_t pixel = pitch(box.c);
      s = {.channel = 1, .spatial = {box.x[1] * box.x[2] * pixel, box.x[2] * pixel, pixel}};
      s.sample = box.x[0] * s.spatial[0];
    }
    return {s, round_up(box.n * s.sample, line)};
  }
};

/// Grows a task from one tile until it is worth a call, wastes little on halos, and reuses the weights that it loads.
class task_planner {
 public:
  constexpr task_planner(const deconv_problem& problem, const machine& target, const costed_tiling& chosen)
      : plan_{chosen.tile, problem}, cache_bytes_(target.level2_bytes()) {
    batch_ = problem.geometry.batch == dynamic ? typical_batch : problem.geometry.batch;
    plan_.slots_per_sample = chosen.slots / real(batch_);
    plan_.block_samples = plan_.samples;
    plan_.block = {plan_.span(0), plan_.span(1), plan_.span(2)};
    choose_slice();
    while (wants_more_positions() && grow_block()) {
    }
    while (task_slots() < least_task_slots && grow_slice()) {
    }
    balance();
    choose_prefetching();
  }

  [[nodiscard]] constexpr deconv_plan plan() const { return plan_; }

 private:
  static constexpr double least_task_slots = 16'000;
  static constexpr index_t batch_axis = 3;

  [[nodiscard]] static constexpr bool pixels_adjacent(const strides& s) { return s.channel > s.spatial[2]; }

  /// The bytes that a task returns to, and that should therefore stay in cache.
  [[nodiscard]] static constexpr index_t footprint(const deconv_plan& p) {
    const bool rereads = !p.stages_src && (p.weights_stay || p.pixel_lanes());
    return (p.src_stage().size + p.dst_stage().size + (rereads ? saturating_volume(p.src_box()) : 0)) *
           p.problem.element_bytes;
  }
  [[nodiscard]] constexpr bool fits(const deconv_plan& p) const { return footprint(p) <= cache_bytes_ * 5 / 8; }

  [[nodiscard]] constexpr double task_slots() const {
    double share = real(plan_.block_samples) / real(plan_.slices());
    for (int i = 0; i < 3; ++i) share /= real(plan_.blocks(i));
    return plan_.slots_per_sample * share;
  }

  constexpr void choose_slice() {
    const index_t group_bytes = plan_.packed_size() / plan_.groups * plan_.problem.element_bytes;
    plan_.weights_stay = group_bytes > cache_bytes_ / 8 && plan_.use != lane_use::depthwise;
    if (plan_.weights_stay) {
      // Enough channels to fill the vectors of a transposition.
      while (plan_.stages_dst && plan_.slice_outputs() < 2 * plan_.lanes && grow_slice()) {
      }
      return;
    }
    // Take whole pixels where a tensor keeps them together. Where planes lie apart, take few, and long runs of each.
    const bool planar = pixels_adjacent(plan_.problem.src) && pixels_adjacent(plan_.problem.dst);
    const bool shares_inputs = plan_.use != lane_use::depthwise;
    while ((!planar || (shares_inputs && plan_.slice_chunks < plan_.chunks())) && grow_slice()) {
    }
  }

  constexpr bool grow_slice() {
    deconv_plan grown = plan_;
    if (plan_.slice_chunks < plan_.chunks()) {
      grown.slice_chunks = min(2 * plan_.slice_chunks, plan_.chunks());
    } else if (plan_.slice_groups < plan_.groups && plan_.bias_size() == 0) {
      grown.slice_groups = min(2 * plan_.slice_groups, plan_.groups);
    } else {
      return false;
    }
    if (!fits(grown) && footprint(grown) > footprint(plan_)) return false;
    plan_ = grown;
    return true;
  }

  /// How much more a stage holds along an axis than the block's own positions.
  [[nodiscard]] constexpr double halo_share(int axis) const {
    return plan_.stages_src && plan_.blocks(axis) > 1 ? real(plan_.source_halo(axis)) / real(plan_.block[axis]) : 0;
  }

  [[nodiscard]] constexpr bool wants_more_positions() const {
    const bool planar = pixels_adjacent(plan_.problem.src) || pixels_adjacent(plan_.problem.dst);
    return task_slots() < least_task_slots || halo_share(0) + halo_share(1) + halo_share(2) > 0.15 ||
           ((plan_.weights_stay || planar) && plan_.block_positions() < 256);
  }

  /// Doubles the block along the first axis on which it still fits: rows first, as they are contiguous.
  constexpr bool grow_block() {
    std::array<index_t, 4> order{2, 1, 0, batch_axis};
    if (plan_.block[2] >= 64 && halo_share(1) > halo_share(2) + 0.1) order = {1, 2, 0, batch_axis};
    if (plan_.block[2] >= 64 && halo_share(0) > halo_share(1) + halo_share(2) + 0.1) order = {0, 2, 1, batch_axis};
    for (const index_t axis : order) {
      deconv_plan grown = plan_;
      if (axis == batch_axis) {
        const index_t limit = plan_.problem.geometry.batch == dynamic ? 4 * typical_batch : batch_;
        grown.block_samples = min(2 * plan_.block_samples, round_up(limit, plan_.samples));
      } else {
        const index_t whole = round_up(plan_.axes[axis].positions, plan_.span(static_cast<int>(axis)));
        grown.block[axis] = min(2 * plan_.block[axis], whole);
      }
      if (grown.block_positions() > plan_.block_positions() && fits(grown)) {
        plan_ = grown;
        return true;
      }
    }
    return false;
  }

  /// A tensor that the cache cannot hold is fetched ahead. A long sum gives a tile time to fetch its own outputs.
  constexpr void choose_prefetching() {
    const auto is_large = [&](point extent) {
      extent.n = batch_;
      return saturating_volume(extent) > 2 * cache_bytes_ / plan_.problem.element_bytes;
    };
    const bool large_dst = is_large(plan_.problem.geometry.dst_extent());
    plan_.prefetches_src = is_large(plan_.problem.geometry.src_extent());
    plan_.prefetches_tile =
        large_dst && plan_.use == lane_use::outputs && !plan_.stages_dst && plan_.longest_sum() >= 16;
    plan_.prefetches_dst = large_dst && !plan_.prefetches_tile;
  }

  /// Evens the blocks out, so that the last is not much smaller than the rest.
  constexpr void balance() {
    for (int i = 0; i < 3; ++i) {
      plan_.block[i] = round_up(ceil_div(plan_.axes[i].positions, plan_.blocks(i)), plan_.span(i));
    }
    plan_.slice_chunks = ceil_div(plan_.chunks(), plan_.slices_per_group());
  }

  deconv_plan plan_;
  index_t cache_bytes_;
  index_t batch_ = 1;
};

constexpr deconv_plan make_plan(const deconv_problem& problem, const machine& target, const ranked_tilings& ranked,
                                int variant) {
  return task_planner(problem, target, ranked.entries[variant >= 0 && variant < ranked.count ? variant : 0]).plan();
}

}  // namespace kiln::detail
