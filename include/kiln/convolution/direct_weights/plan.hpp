// The plan of backward_weights.
//
// A register tile sums some channels by some columns over a block of pixels. A task sums a *slice* of the weights over
// a partition of the blocks, and the partitions are added in order, so the bits do not depend on who runs the tasks.
#pragma once

#include <kiln/convolution/common/cost.hpp>
#include <kiln/convolution/common/pixel_blocks.hpp>
#include <kiln/convolution/common/stage_layout.hpp>

namespace kiln::detail {

enum class gradient_lanes {
  channels,   ///< Channels of src. A column is broadcast.
  columns,    ///< Adjacent columns. A channel of src is broadcast.
  depthwise,  ///< Groups of one channel, on both sides.
};

/// Its axes are the adjoint's, so a position is a pixel of src, and an input one of diff_dst.
struct gradient_plan {
  conv_problem problem{};
  std::array<phased_axis, 3> axes{};
  index_t groups = 1;    ///< With gradient_lanes::depthwise there is one, of all channels and one output.
  index_t channels = 1;  ///< Of src, in one group.
  index_t outputs = 1;   ///< The channels of diff_dst, in one group.
  index_t line = 16;

  gradient_lanes use = gradient_lanes::channels;
  int lanes = 1;
  index_t nr = 1;       ///< Registers along the channels of src, or if depthwise, along its pixels.
  index_t mr = 1;       ///< Registers along the columns.
  index_t vectors = 1;  ///< Of channels, in a depthwise tile.

  index_t slice_groups = 1;  ///< A slice is whole groups, or some channels by some outputs of one.
  index_t slice_channels = 1;
  index_t slice_outputs = 1;
  index_t partitions = 1;
  pixel_blocks blocks{};
  bool stages_src = true;  ///< Otherwise the kernel reads the tensor as it lies.
  bool stages_diff = true;
  bool clips = false;             ///< Whether it does so although windows overhang diff_dst.
  bool prefetches = false;        ///< Whether a task fetches its next block while it sums one,
  index_t prefetch_interval = 1;  ///< and after how many pixels of a tile it asks for a few more lines.
  double cost_per_sample = 1e300;

  [[nodiscard]] constexpr border_leak leak() const { return stages_diff ? border_leak::non_finite : border_leak::none; }
  [[nodiscard]] constexpr bool depthwise() const { return use == gradient_lanes::depthwise; }
  [[nodiscard]] constexpr index_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  [[nodiscard]] constexpr index_t weights() const { return groups * channels * outputs * taps(); }
  [[nodiscard]] constexpr index_t slices() const {
    return ceil_div(groups, slice_groups) * ceil_div(channels, slice_channels) * ceil_div(outputs, slice_outputs);
  }

  /// The channels of src in one tile.
  [[nodiscard]] constexpr index_t width() const {
    return depthwise() ? vectors * lanes : use == gradient_lanes::columns ? nr : nr * lanes;
  }

  /// How many taps of the last axis make one *run* of adjacent columns with their outputs.
  [[nodiscard]] constexpr index_t run_taps() const {
    const bool fills_more = use == gradient_lanes::columns && slice_outputs % lanes != 0;
    return fills_more && axes[2].step == 1 && slice_groups == 1 ? axes[2].kernel : 1;
  }
  [[nodiscard]] constexpr index_t run_registers() const {
    return use == gradient_lanes::columns ? ceil_div(run_taps() * slice_outputs, lanes) : slice_outputs;
  }
  /// The registers that a slice's columns fill.
  [[nodiscard]] constexpr index_t column_registers() const { return taps() / run_taps() * run_registers(); }

  [[nodiscard]] constexpr index_t slice_tiles() const {
    return slice_groups * ceil_div(slice_channels, width()) * ceil_div(column_registers(), mr);
  }

  /// How often the tiles of a block stop to prefetch. Those that clip go by rows.
  [[nodiscard]] constexpr index_t block_intervals() const {
    const index_t run = clips ? blocks.block.x[2] : pixel_blocks::pixels(blocks.block);
    return slice_tiles() * pixel_blocks::pixels(blocks.block) / run * ceil_div(run, prefetch_interval);
  }

  /// Both stages are channels-last. Vectors may reach past their last channel, into lanes that nothing keeps.
  [[nodiscard]] constexpr stage src_stage() const {
    return stages_src ? stage_format{line}.lay_out({blocks.block.n, slice_groups * slice_channels, blocks.block.x})
                      : stage{};
  }
  [[nodiscard]] constexpr input_stage diff_stage() const {
    const index_t count = depthwise() ? slice_channels : slice_groups * slice_outputs;
    return {axes, {blocks.block.n, count, blocks.block.x}, {line, 0, run_taps() == 1}};
  }
  [[nodiscard]] constexpr index_t diff_stage_size() const { return stages_diff ? diff_stage().laid_out().size : 0; }
  [[nodiscard]] constexpr index_t overhang() const { return round_up(max(width(), lanes), line); }

  /// The steps through what the kernel reads, be that a stage or a tensor.
  [[nodiscard]] constexpr index_t src_pitch() const {
    return (stages_src ? src_stage().layout : problem.src).spatial[2];
  }
  [[nodiscard]] constexpr strides diff_layout() const {
    const strides s = stages_diff ? diff_stage().laid_out().layout : problem.dst;
    return {.sample = s.sample, .channel = 1, .spatial = s.spatial};
  }
  [[nodiscard]] constexpr std::array<index_t, 3> tap_steps() const {
    const auto step = [&](int axis) { return stages_diff ? diff_stage().step(axis) : axes[axis].step; };
    return {step(0), step(1), step(2)};
  }

  /// The sums of one group of a slice, by output, tap and channel, or with lanes of columns by channel, tap and output.
  [[nodiscard]] constexpr index_t sums_pitch() const {
    return stage_format{line}.pitch(round_up(slice_channels, width()));
  }
  [[nodiscard]] constexpr index_t group_sums() const { return sums_pitch() * slice_outputs * taps(); }
  [[nodiscard]] constexpr index_t slice_sums() const { return round_up(slice_groups * group_sums(), line); }

  /// A thread's scratch, in elements: a `stage_contents`, the two stages, the sums, and spare room. That is for some of
  /// the sums in the order of the weights, and for those of one block of a depthwise layer.
  [[nodiscard]] constexpr index_t src_at() const {
    return round_up(sizeof(stage_contents), cache_line) / problem.element_bytes();
  }
  [[nodiscard]] constexpr index_t diff_at() const { return src_at() + src_stage().size + overhang(); }
  [[nodiscard]] constexpr index_t sums_at() const { return diff_at() + diff_stage_size() + overhang(); }
  [[nodiscard]] constexpr index_t spare_rows() const { return min(slice_channels, 16); }
  [[nodiscard]] constexpr index_t spare_size() const {
    return depthwise() ? slice_sums() : spare_rows() * slice_outputs * taps();
  }
  [[nodiscard]] constexpr scratch_need scratch(conv_job /*purpose*/ = conv_job::gradient) const {
    return {(partitions > 1 ? partitions * slices() * slice_sums() : 0) * problem.element_bytes(),
            (sums_at() + slice_sums() + spare_size()) * problem.element_bytes()};
  }
};

/// Tries tiles and then slices against a cost model, in cost.
class gradient_planner {
 public:
  constexpr gradient_planner(const request& r, const machine& target)
      : problem_(adjoint_of(r.problem)),
        target_(target),
        limits_(limits_of(r, target)),
        extent_(problem_.shape.dst_extent()) {
    extent_.n = problem_.shape.planned_batch();
  }

  [[nodiscard]] constexpr gradient_plan best() const {
    gradient_plan result{};
    for (const auto use : {gradient_lanes::channels, gradient_lanes::columns, gradient_lanes::depthwise}) {
      if ((use == gradient_lanes::depthwise) != problem_.shape.is_depthwise()) continue;
      if (use == gradient_lanes::columns && !target_.has_vectors()) continue;
      const gradient_plan found = best_slices(best_tile(use));
      if (found.cost_per_sample + 100 < result.cost_per_sample) result = found;  // Close calls go to the first.
    }
    choose_prefetching(result);
    return result;
  }

 private:
  /// Each row has a pointer of its own, and x86 has few registers for those.
  static constexpr index_t most_mr = 10;
  static constexpr index_t most_pixels = 512;

  /// Of src and diff_dst together.
  [[nodiscard]] constexpr index_t elements() const {
    point diff = problem_.shape.src_extent();
    diff.n = extent_.n;
    return saturating_add(saturating_volume(extent_), saturating_volume(diff));
  }

  /// The processor follows a depthwise kernel unaided.
  constexpr void choose_prefetching(gradient_plan& p) const {
    p.prefetches = target_.prefetches_to_level2 && !p.depthwise() &&
                   elements() > 2 * target_.near_bytes() / problem_.element_bytes();
    const index_t pixels = pixel_blocks::pixels(p.blocks.block);
    const index_t fetched = pixels * p.slice_groups * p.slice_channels + saturating_volume(p.diff_stage().box());
    p.prefetch_interval =
        p.prefetches ? min(max(burst_lines * p.line * pixels * p.slice_tiles() / fetched, 8), pixels) : pixels;
  }

  /// The cost of one slice for one pixel, and the number of its tiles.
  struct work {
    double cost;
    double tiles;
  };

  /// A depthwise tile of `pixels`, for one vector of channels.
  [[nodiscard]] constexpr double depthwise_cost(const gradient_plan& p, index_t pixels) const {
    const phased_axis& a = p.axes[2];
    const index_t cells = min(a.reach(pixels) + (p.mr - 1) * a.step, pixels * p.mr);
    const index_t rows = p.taps() / a.kernel * ceil_div(a.kernel, p.mr);
    return real(pixels + 2) + real(rows) * (larger(real(pixels * p.mr), real(cells + 2 * p.mr)) + 2);
  }

  [[nodiscard]] constexpr work slice_work(const gradient_plan& p) const {
    if (p.depthwise()) {
      const index_t row = extent_.x[2];
      const double cost = real(row / p.nr) * depthwise_cost(p, p.nr) + real(row % p.nr) * depthwise_cost(p, 1);
      return {(real(ceil_div(p.slice_channels, p.lanes)) * cost + 20 * real(row / p.nr + row % p.nr)) / real(row), 0};
    }
    const double sums = real(p.mr * p.nr);
    const double loads = real(p.mr + p.nr);
    const double tiles = real(p.slice_tiles());
    const double unaligned = p.use == gradient_lanes::columns ? real(p.mr) : 0;
    const index_t vectors = p.use == gradient_lanes::columns ? p.mr : p.nr;
    const double streamed = pixel_blocks::pixels(extent_) > 64
                                ? target_.streamed_vector_cost * (0.6 * real(vectors) + 0.3 * larger(loads - 6, 0))
                                : 0;
    // With few columns, src is read in place even if its pixels crowd the cache, and each tile fetches it anew.
    const bool crowded = p.use == gradient_lanes::channels && p.taps() * p.outputs <= 64 &&
                         cache_sets(problem_.dst.spatial[2] * problem_.element_bytes()) <= 4;
    const double refetched = crowded && target_.fast_level2 ? real(p.nr) : 0;
    const double narrow = target_.width_cost(p.lanes, problem_.element_bytes());
    return {narrow * tiles * (larger(larger(sums, loads + unaligned), 6) + 0.1 * loads + 0.5 + streamed + refetched),
            tiles};
  }

  /// The sets of the first cache that a channel of src falls in. A stage is padded to fall in all.
  [[nodiscard]] constexpr index_t src_sets() const {
    return cache_sets(problem_.dst.channel == 1 ? problem_.dst.spatial[2] * problem_.element_bytes() : 64);
  }

  /// Lines that crowd a few sets may be gone by the next vector, so a depthwise tile then takes two.
  [[nodiscard]] constexpr index_t vectors_of(const gradient_plan& p) const {
    const bool returns = p.depthwise() && p.lanes > 1 && p.lanes < p.line && p.channels % (2 * index_t{p.lanes}) == 0;
    return returns && src_sets() <= 4 ? 2 : 1;
  }

  [[nodiscard]] constexpr index_t most_nr(const gradient_plan& p) const {
    if (p.depthwise()) return min(min(extent_.x[2], 8), src_sets() <= 2 ? max(p.axes[2].kernel / 2, 3) : 8);
    return p.use == gradient_lanes::columns ? min(p.channels, 14) : min(ceil_div(p.channels, p.lanes), 4);
  }

  [[nodiscard]] constexpr gradient_plan best_tile(gradient_lanes use) const {
    const conv_geometry& g = problem_.shape;
    gradient_plan p{adjoint_of(problem_),          {}, g.groups, g.out_channels, g.in_channels,
                    64 / problem_.element_bytes(), use};
    for (int i = 0; i < 3; ++i) p.axes[i] = split_phases(g.axes[i], false);
    if (p.depthwise()) {
      p.channels = g.groups;
      p.groups = 1;
    }
    p.slice_channels = p.channels;
    p.slice_outputs = p.outputs;
    const index_t run = (p.axes[2].step == 1 ? p.axes[2].kernel : 1) * p.outputs;
    p.lanes = target_.lanes_to_multiply(use == gradient_lanes::columns ? run : p.channels, problem_.element_bytes());

    p.vectors = vectors_of(p);

    gradient_plan result = p;
    double least = 1e300;
    const index_t useful = most_nr(p);
    for (p.nr = 1; p.nr <= useful; ++p.nr) {
      for (p.mr = 1; p.mr <= (p.depthwise() ? min(p.axes[2].kernel, 8) : min(p.column_registers(), most_mr)); ++p.mr) {
        if ((p.depthwise() ? (p.mr + p.nr) * p.vectors : p.mr * p.nr + min(p.mr, p.nr)) > target_.tile_registers())
          break;
        if (const double cost = slice_work(p).cost; cost < least) {
          least = cost;
          result = p;
        }
      }
    }
    return result;
  }

  /// Halves the slice along each side in turn. Smaller slices stage the tensors more often, and need fewer partitions.
  [[nodiscard]] constexpr gradient_plan best_slices(gradient_plan p) const {
    const double total = slice_work(p).cost * real(p.groups) * real(pixel_blocks::pixels(extent_)) +
                         real(p.weights()) / 2 + real(elements()) * 0.6;
    const index_t tasks = tasks_worth(total);
    gradient_plan result{};
    const auto offer = [&](index_t groups, index_t channels, index_t outputs) {
      p.slice_groups = groups;
      p.slice_channels = channels;
      p.slice_outputs = outputs;
      gradient_plan costed = with_blocks(p, tasks, index_max);
      if (costed.cost_per_sample >= over_budget && costed.partitions > 1) costed = with_blocks(p, tasks, 1);
      if (costed.cost_per_sample < result.cost_per_sample) result = costed;
    };
    for (index_t groups = p.groups; groups > 1; groups = ceil_div(groups, 2)) offer(groups, p.channels, p.outputs);
    const auto halved = [](index_t size, index_t unit) { return size <= unit ? 0 : round_up(ceil_div(size, 2), unit); };
    for (index_t channels = p.channels; channels > 0; channels = halved(channels, p.width())) {
      for (index_t outputs = p.outputs; outputs > 0; outputs = halved(outputs, outputs > p.lanes ? p.lanes : 1)) {
        offer(1, channels, outputs);
      }
    }
    return result;
  }

  /// Chooses the partitions and blocks for a slice, and costs the whole.
  [[nodiscard]] constexpr gradient_plan with_blocks(gradient_plan p, index_t tasks, index_t most_partitions) const {
    const index_t bytes = problem_.element_bytes();
    const index_t pixels = pixel_blocks::pixels(extent_);
    const index_t cache = target_.near_bytes() / bytes;
    const index_t sums = p.slice_sums();
    p.stages_src = !reads_src_in_place(p);
    // A thread's stages get what its sums leave of the budget, and the partitions what the thread leaves.
    const index_t fixed = sums + p.spare_size() + 2 * p.overhang() + 6 * p.line;
    const index_t own =
        min(fixed + cache * 3 / 8, limits_.thread / bytes * (limits_.total > limits_.thread ? 2 : 1) / 2);
    most_partitions = min(most_partitions, max((limits_.total / bytes - own) / sums / p.slices(), 1));
    p.partitions = min(min(ceil_div(tasks, p.slices()), most_partitions), pixels);
    const index_t shared = p.partitions > 1 ? p.partitions * p.slices() * sums : 0;
    const index_t room = min(cache * 3 / 8, min(limits_.thread / bytes, limits_.total / bytes - shared) - fixed);

    // With few tiles to a block, staging is much of the work, and is faster if the block stays in the first cache.
    const bool light = p.slice_tiles() <= 16 && p.slice_groups * max(p.slice_channels, p.slice_outputs) >= 16 &&
                       p.axes[1].halo < p.axes[1].input_stride && !p.depthwise();
    // Pixels a multiple of 1 KiB apart share few sets of the caches, which then hold only a short block of them.
    const auto crowds = [&](const strides& s) { return s.channel == 1 && s.spatial[2] * bytes % 1024 == 0; };
    const bool crowded =
        target_.streamed_vector_cost > 0 && !p.depthwise() && (crowds(problem_.src) || crowds(problem_.dst));
    index_t most = min(light ? 96 : crowded ? 128 : most_pixels, pixels / p.partitions);
    index_t staged = 0;
    for (;; most /= 2) {
      p.blocks = cut_pixels(extent_, most);
      staged = saturating_volume(p.blocks.block) * p.slice_groups * p.slice_channels + p.diff_stage().laid_out().size;
      if (most == 1 || staged <= room) break;
    }
    const index_t blocks = p.blocks.count(extent_.n);
    const work w = slice_work(p);
    const point diff = p.diff_stage().box();
    const double staging = copy_cost(problem_.src, diff.c, diff);
    const double in_place = 0.4 * staging + clipping_cost(p, w);
    p.stages_diff = !can_read_diff(p) || (in_place > staging && limits_.admit(p.scratch()));
    p.clips = !p.stages_diff && overhangs(p);
    const double per_block =
        copy_cost(problem_.dst, p.slice_groups * p.slice_channels, p.blocks.block) * (p.stages_src ? 1 : 0.4) +
        (p.stages_diff ? staging : in_place) +
        (p.depthwise() ? real(4 * sums / p.lanes) : w.tiles * real(p.mr * (4 * p.nr + 8) + 30)) + 200;
    const double per_partition = real(sums) * (0.6 / real(p.partitions) + (p.partitions > 1 ? 0.5 : 0)) + 200;
    double cost =
        real(p.slices()) * (w.cost * real(pixels) + per_block * real(blocks) + per_partition * real(p.partitions));

    // Where memory limits the partitions, a quarter of the tasks are better than slices that stage everything again.
    const index_t got = p.slices() * p.partitions;
    const bool lacks_room = shared * bytes > limits_.total / 2 && 4 * got >= tasks;
    if (got < tasks && !lacks_room) cost *= 2 - 0.5 * real(got) / real(tasks);
    if (sums > cache * 3 / 8) cost *= 1 + real(sums) / real(cache);
    if (staged > cache / 2) cost *= 1 + real(staged) / real(cache);
    p.cost_per_sample = limits_.judge(cost / real(extent_.n), p.scratch());
    return p;
  }

  /// Whether a tensor's channels are adjacent, at a pitch that does not crowd a few sets of the cache with lines that
  /// other tiles need too.
  [[nodiscard]] constexpr bool is_fit_to_read(const gradient_plan& p, const strides& s, index_t channels,
                                              index_t input_stride) const {
    return s.block == 1 && (s.channel == 1 || channels == 1) &&
           (s.spatial[2] * input_stride * problem_.element_bytes() % 2048 != 0 || p.depthwise() || target_.fast_level2);
  }

  /// The kernel steps through src at one pitch.
  [[nodiscard]] constexpr bool reads_src_in_place(const gradient_plan& p) const {
    const strides& s = problem_.dst;
    index_t pitch = s.spatial[2];
    for (int i = 2; i >= 0; --i) {
      if (extent_.x[i] > 1 && s.spatial[i] != pitch) return false;
      pitch *= extent_.x[i];
    }
    const bool repays_a_copy = s.spatial[2] * problem_.element_bytes() % 1024 == 0 && p.column_registers() > 16 * p.mr;
    return !problem_.narrow_dst() && is_fit_to_read(p, s, extent_.c, 1) && !repays_a_copy &&
           (extent_.n == 1 || s.sample == pitch) && reads_all_channels(p);
  }

  /// A depthwise tile may be partial.
  [[nodiscard]] constexpr bool reads_all_channels(const gradient_plan& p) const {
    return p.channels % p.width() == 0 || (p.depthwise() && target_.masked_load_cost < 1);
  }

  [[nodiscard]] static constexpr bool overhangs(const gradient_plan& p) {
    for (const phased_axis& a : p.axes) {
      if (!a.stays_inside(0, a.positions)) return true;
    }
    return false;
  }

  /// What a block costs more if the kernel minds the borders: a little for each row, and a lot for a pixel at one.
  [[nodiscard]] constexpr double clipping_cost(const gradient_plan& p, const work& w) const {
    if (!overhangs(p) || p.depthwise()) return 0;
    double inside = 1;
    double live = 1;
    for (const phased_axis& a : p.axes) {
      inside *= real(a.inner_positions().size()) / real(a.positions);
      live *= cover(a, 1).taps / real(a.positions * a.taps);
    }
    const double pixels = real(pixel_blocks::pixels(p.blocks.block));
    const double singly = w.tiles * real(p.mr) * larger(2 * target_.overhead_cost * real(p.nr), 5);
    return pixels * (larger(live - inside, 0) * singly - (1 - inside) * w.cost) +
           pixels / real(p.blocks.block.x[2]) * w.tiles * real((4 + p.nr) * p.mr + 10);
  }

  /// Every register of columns must be whole, and one that holds several taps cannot be clipped.
  [[nodiscard]] constexpr bool can_read_diff(const gradient_plan& p) const {
    const strides& s = problem_.src;
    const point extent = problem_.shape.src_extent();
    if (p.run_taps() > 1 && overhangs(p)) return false;
    const bool runs_are_whole =
        p.run_taps() * p.slice_outputs % p.lanes == 0 && (p.run_taps() == 1 || s.spatial[2] == p.slice_outputs);
    const bool whole = p.depthwise()
                           ? reads_all_channels(p)
                           : p.outputs % p.slice_outputs == 0 && (p.use == gradient_lanes::channels || runs_are_whole);
    return !problem_.converts_src() && is_fit_to_read(p, s, extent.c, p.axes[2].input_stride) && whole;
  }

  /// The cost to stage `channels` of the pixels of `box`. Parts of cache lines cost as much as whole ones.
  [[nodiscard]] constexpr double copy_cost(const strides& tensor, index_t channels, const point& box) const {
    const index_t line = 64 / problem_.element_bytes();
    const double rows = real(box.n * box.x[0] * box.x[1]);
    if (tensor.block > 1 || tensor.channel == 1) {
      const double lines =
          channels == tensor.spatial[2] ? real(channels) / real(line) : real(ceil_div(channels, line)) + 1;
      return rows * (real(box.x[2]) * lines * 5 + 10);
    }
    return rows * real(ceil_div(box.x[2], line)) * real(channels <= 8 ? channels : round_up(channels, line)) * 9;
  }

  conv_problem problem_;
  machine target_;
  memory_limits limits_;
  point extent_;
};

}  // namespace kiln::detail
