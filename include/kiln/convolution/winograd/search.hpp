// Cutting a layer into parts and blocks for one shape of tile: a cost model, and a search.
//
// Costs are in the cost of the direct form's model, so the two can be compared.
#pragma once

#include <kiln/convolution/winograd/plan.hpp>
#include <kiln/convolution/winograd/shapes.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {

class planner {
 public:
  constexpr planner(const request& r, const machine& target, const tile_shape& shape)
      : request_(r),
        target_(target),
        limits_(limits_of(r, target)),
        bytes_(r.problem.element_bytes()),
        cache_(real(target.near_bytes() / bytes_)),
        points_(shape.points()),
        transform_(transform_cost(shape) * target.overhead_cost) {
    const conv_geometry& g = r.problem.shape;
    trial_.shape = shape;
    trial_.groups = g.groups;
    trial_.line = 64 / bytes_;
    trial_.in.channels = g.in_channels;
    trial_.out.channels = g.out_channels;
    for (int i = 0; i < 3; ++i) {
      trial_.in.axes[i] = input_axis(g.axes[i], shape.tile[i], shape.taps[i], shape.ways[i]);
      trial_.out.axes[i] = output_axis(g.axes[i], shape.tile[i], shape.taps[i], shape.ways[i]);
      const index_t each = ceil_div(positions_of(g.axes[i], shape.ways[i]), shape.tile[i]);
      if (i == 2 && trial_.residues(i) > 1) trial_.turn[i] = turn_of(each);
      trial_.tiles[i] = round_up(each, trial_.turn[i]) * trial_.residues(i);
      kernel_size_ *= g.axes[i].kernel;
    }
    tiles_ = g.planned_batch() * trial_.sample_tiles();
    weights_ = g.weights();
    search();
  }

  [[nodiscard]] constexpr pass_plan best() const { return {best_, request_.problem}; }

 private:
  struct costed_side {
    side cut;
    double cost = 0;      ///< To transform one tile of one part.
    double live = 1;      ///< The share of its runs that are not idle.
    double cells = 0;     ///< The elements of the tensor in one tile of one part.
    double far_cost = 0;  ///< To wait for one of them, if the tensor is larger than the cache.
  };

  struct side_list {
    costed_side entries[16] = {};
    int count = 0;
  };

  /// Residues share their cache lines, so their turns are short. This one wastes the fewest of a residue's tiles.
  static constexpr index_t turn_of(index_t tiles) {
    index_t best = min(tiles, 12);
    for (index_t turn = best - 1; turn >= 4; --turn) best = round_up(tiles, turn) < round_up(tiles, best) ? turn : best;
    return best;
  }

  constexpr void search() {
    const side_list ins = cuts_of(trial_.in, false);
    const side_list outs = cuts_of(trial_.out, true);
    for (int o = 0; o < outs.count; ++o) {
      // Only backward_weights gains from cutting the inputs further than scratch demands.
      const int most_tries = request_.purpose == conv_job::gradient ? 5 : request_.purpose == conv_job::plain ? 3 : 2;
      for (int i = 0, tries = 0; i < ins.count && tries < most_tries; ++i)
        tries += try_pair(ins.entries[i], outs.entries[o]) ? 1 : 0;
    }
    if (best_.score < over_budget) return;
    // The smallest plan of all says what the least is. It is too slow to win, but may be the only one allowed.
    take_cuts(ins.entries[ins.count - 1].cut, outs.entries[outs.count - 1].cut);
    trial_.block = trial_.partitions = 1;
    trial_.weight_stationary = trial_.packs_in_task = true;
    choose_registers(1);
    offer(over_budget, 1);
  }

  /// The ways to cut a side, larger parts first. The last holds one component and one vector, which always fits.
  [[nodiscard]] constexpr side_list cuts_of(side s, bool output) const {
    const index_t lanes = target_.lanes(bytes_);
    side_list result;
    index_t previous = 0;
    for (int split = 0; split <= 3; split += split == 0 ? 2 : 1) {
      for (int i = 0; i < 3; ++i) s.axes[i].held = i < split ? 1 : s.axes[i].components;
      const index_t components = s.held_components();
      if (components == previous || (components > 1 && components * lanes > longest_row)) continue;
      previous = components;

      // A folded run may overhang into the next position, whose old value must survive if it is added to.
      const index_t run = s.axes[2].held * s.channels;
      if (s.axes[2].held > 1 && s.channels % lanes != 0 && s.channels < 8 * lanes &&
          components * s.channels <= longest_row &&
          !(output && request_.problem.post.add != residual::none &&
            run % target_.lanes_to_multiply(run, bytes_) != 0)) {
        result.entries[result.count++] = make_side(s, s.channels, true, output);
      }
      const index_t widest = min(s.channels, max((output ? 64 * lanes : longest_row) / components / lanes, 1) * lanes);
      index_t last = 0;
      // Strips are split to go beyond what whole ones allow, so few of those cuts are of use.
      const index_t narrowest = result.count > 1 ? 2 * lanes : widest;
      for (index_t count = ceil_div(s.channels, min(widest, narrowest)), n = 0; last == 0 || last > lanes; ++n) {
        const index_t even = min(round_up(ceil_div(s.channels, count), lanes), s.channels);
        const index_t channel_block = n >= 6 ? min(lanes, s.channels) : even;
        if (channel_block != last) result.entries[result.count++] = make_side(s, channel_block, false, output);
        last = channel_block;
        count *= 2;
      }
    }
    return result;
  }

  [[nodiscard]] constexpr costed_side make_side(side s, index_t channel_block, bool folded, bool output) const {
    const strides& tensor = output ? request_.problem.dst : request_.problem.src;
    const side_axis& last = s.axes[2];
    s.channel_block = channel_block;
    s.folded = folded;
    s.run = folded ? last.held * channel_block : channel_block;
    s.runs = s.held_components() / (folded ? last.held : 1);
    s.lanes = target_.lanes_to_multiply(s.run, bytes_);
    s.run_vectors = ceil_div(s.run, s.lanes);
    s.parts = ceil_div(s.channels, channel_block);
    double live = 1;
    for (int i = 0; i < 3; ++i) {
      const side_axis& a = s.axes[i];
      s.parts *= a.components / a.held;
      if (!folded || i < 2)
        live *= 1 - real(a.components - a.long_components) / real(a.components * trial_.shape.points(i));
    }

    const bool adjacent = tensor.block > 1 || tensor.channel == 1 || s.channels * trial_.groups == 1;
    const bool whole =
        folded ? s.run % s.lanes == 0 && tensor.spatial[2] * last.dilation == s.channels : s.channels % s.lanes == 0;
    s.in_place = adjacent && tensor.block == 1 && whole &&
                 !(output ? request_.problem.converts_dst() : request_.problem.converts_src());

    // A stage stays in the first cache. It takes long runs of whichever the tensor keeps together.
    s.stage_channels = folded ? channel_block : min(channel_block, adjacent ? 4 * trial_.line : trial_.line);
    const index_t pixel = folded ? channel_block : round_up(s.stage_channels, s.lanes);
    const index_t height = s.axes[1].stage_cells(s.axes[1].window);
    const index_t rows = s.axes[0].stage_cells(s.axes[0].window) * height;
    const index_t step = trial_.shape.tile[2] * last.stage_stride();
    const index_t most = max(stage_bytes / bytes_ / (rows * pixel * step), 1);
    s.stage_tiles = ceil_div(trial_.row_tiles(), ceil_div(trial_.row_tiles(), most));
    const index_t cells = last.stage_cells((s.stage_tiles - 1) * trial_.shape.tile[2] + last.window);
    const index_t row = trial_.odd_lines(cells * pixel + (folded ? s.lanes : 0));
    s.stage = {.sample = rows * row, .channel = 1, .spatial = {height * row, row, pixel}};

    const double vectors = real(s.runs * s.run_vectors);
    const bool thinned = last.gap() > 1;
    const double pixel_vectors = real(ceil_div(channel_block, s.lanes));
    const double per_cell = adjacent  ? 3 * pixel_vectors
                            : thinned ? 2 * real(channel_block)
                                      : 6 * (channel_block <= 6 ? real(channel_block) / s.lanes : pixel_vectors);
    const double per_row =
        real(cells) * per_cell + 30 * real(ceil_div(channel_block, adjacent ? s.stage_channels : s.lanes));
    const double staging = (real(rows) * per_row + 100) / real(s.stage_tiles);
    point whole_tensor = output ? request_.problem.shape.dst_extent() : request_.problem.shape.src_extent();
    whole_tensor.n = tiles_ / trial_.sample_tiles();
    const double size = real(saturating_volume(whole_tensor));
    return {s,
            vectors * transform_ * (1 + target_.width_cost(s.lanes, bytes_)) / 2 +
                staging * (s.in_place ? border_share(s) : 1),
            live, real(rows * step * channel_block), size > cache_ ? 2 * streamed_byte_cost(size) * bytes_ : 0};
  }

  /// Roughly the share of the tiles that overhang the tensor.
  [[nodiscard]] constexpr double border_share(const side& s) const {
    double inside = 1;
    for (int i = 0; i < 3; ++i) {
      if (s.axes[i].size > 1) inside *= larger(1 - 1.5 / real(trial_.tiles[i] / trial_.residues(i)), 0);
    }
    return 1 - inside;
  }

  /// Runs abut only if the vector that transforms the last stays within those of the products.
  constexpr void take_cuts(const side& in, const side& out) {
    const index_t columns = out.runs * out.run;
    const int lanes = target_.lanes_for(columns, bytes_);
    trial_.in = in;
    trial_.out = out;
    trial_.abutting =
        can_abut(request_, target_, out.run, columns) && columns - out.run + out.lanes <= round_up(columns, lanes);
    trial_.lanes = trial_.abutting ? lanes : out.lanes;
  }

  /// Chooses the register tile for `count` rows, and gives the cost of one row of all panels for one step of the sum.
  constexpr double choose_registers(index_t count) {
    const index_t vectors = ceil_div(trial_.columns(), trial_.lanes);
    const int registers = target_.tile_registers();
    double least = 1e300;
    for (int columns = trial_.abutting ? static_cast<int>(vectors) : 1; columns <= min(vectors, 4); ++columns) {
      const index_t most = min(registers / columns - 1, 12);
      if (most < columns) break;
      const index_t rows = max(ceil_div(count, ceil_div(count, most)), 2);
      const double height = real(min(rows, count));
      const double loads = height + columns;
      const double loading = columns == 1 && target_.fuses_broadcasts ? loads : 1.1 * loads;
      const double step = larger(larger(height * columns, loading), 8) + 0.1 * loads + 0.3;
      const bool straddles = trial_.out.has_idle_runs() && !trial_.abutting && trial_.out.run_vectors % columns != 0;
      const double cost = real(ceil_div(vectors, columns)) * step / height * (straddles ? 1.1 : 1);
      if (cost >= least) continue;
      least = cost;
      trial_.mr = static_cast<int>(rows);
      trial_.nr = columns;
    }
    return least * target_.width_cost(trial_.lanes, bytes_);
  }

  /// Tries blocks for a cut of each side, and says whether any fits.
  constexpr bool try_pair(const costed_side& in, const costed_side& out) {
    take_cuts(in.cut, out.cut);
    const index_t tile_size = points_ * (trial_.depth() + round_up(trial_.columns(), trial_.lanes));
    const index_t most = min(limits_.thread / bytes_ * 7 / 8 / tile_size, tiles_);
    if (most < 1) return false;
    if (request_.purpose == conv_job::gradient) return try_gradient(in, out, most);

    bool fits = false;
    const index_t slices = trial_.groups * out.cut.parts;
    const double products = real(tiles_ * points_ * slices * in.cut.parts) *
                            real(trial_.depth() * ceil_div(trial_.columns(), trial_.lanes));
    const double estimate = products * in.live * out.live * 1.3 + real(tiles_ * slices) * (in.cost + out.cost);
    const index_t enough = max(tiles_ / ceil_div(tasks_for(estimate), slices), 1);
    index_t previous = 0;
    for (const index_t size : {most_block / 8, most_block / 4, most_block / 2, most_block}) {
      const index_t block = ceil_div(tiles_, ceil_div(tiles_, min(min(size, enough), most)));
      if (block != previous) fits = try_block(in, out, block) || fits;
      previous = block;
    }
    return fits;
  }

  /// How many tasks a pass needs, so that many cores can share it. Each transforms its inputs or reads its weights
  /// again, so they are larger than the direct form's. A partition of a gradient does neither.
  [[nodiscard]] constexpr index_t tasks_for(double cost) const {
    const double share = cost / ((request_.purpose == conv_job::gradient ? 4 : 8) * large_pass_cost);
    return share >= 1 ? least_tasks
                      : static_cast<index_t>(share * (share < 0.25 ? 4 * share : 1) * real(least_tasks)) + 1;
  }

  /// The cost to transform the weights of one weight block, or to transform their gradient back.
  [[nodiscard]] constexpr double weight_block_cost() const {
    const double vectors = real(trial_.depth() * trial_.out.runs * trial_.out.run_vectors);
    const double taps = trial_.shape.taps[0] * trial_.shape.taps[1] * trial_.shape.taps[2];
    const double gathering = transposes_kernels(trial_, kernel_size_) ? 6 : 4 * trial_.out.lanes;
    return vectors * (taps * gathering + 3 * real(points_) + 10);
  }

  /// The share of its uses for which something comes from the third cache, if so many elements pass between them.
  [[nodiscard]] constexpr double misses(double passing) const {
    return passing > 1.25 * cache_ ? 1 : larger(passing / cache_ * 4 / 3 - 2.0 / 3, 0);
  }

  /// The cost to move a block of a side to or from its tensor, beyond those of its transform. A tensor that the cache
  /// cannot hold is fetched during the products, if the block can then stay until it is used.
  constexpr double choose_fetching(side& s, const costed_side& costed, double passing) const {
    const double cells = costed.cells * real(trial_.block);
    s.fetched = costed.far_cost > 0 && cells < cache_ / 2;
    return cells * costed.far_cost * (s.fetched ? 0.25 + 0.25 * misses(passing + cells) : 1);
  }

  constexpr bool try_block(const costed_side& in, const costed_side& out, index_t block) {
    trial_.block = block;
    const double row = choose_registers(block);
    const index_t inputs = points_ * trial_.in_plane();
    const index_t outputs = points_ * trial_.out_plane();
    const index_t weight_block = trial_.weight_block_size();
    const index_t own = inputs + outputs + trial_.stage_size() + out.cut.run;
    if (own * bytes_ > limits_.thread) return false;

    const double blocks = real(ceil_div(tiles_, block));
    const double slices = real(trial_.groups * out.cut.parts);
    const double parts = real(in.cut.parts);
    const double weight_blocks = slices * parts;
    const double tiles = real(tiles_);
    const double live = in.live * (trial_.abutting ? 1 : out.live);
    const double packed = weight_blocks * real(weight_block);
    const double sweeps = real(ceil_div(trial_.depth(), longest_sum)) * (in.live < 1 ? 1.3 : 1);
    const double products =
        real(points_) * weight_blocks * live *
        (tiles * row * (real(trial_.depth()) + 2 * sweeps) + blocks * real(trial_.panels()) * 50 * sweeps);

    const double passing = real(inputs + outputs + weight_block);
    const double spilled = misses(passing) * real(bytes_) * far_byte_cost;
    const double read =
        tiles * in.cost + blocks * (choose_fetching(trial_.in, in, passing) + 2 * spilled * real(inputs));
    const double write = tiles * out.cost + blocks * (choose_fetching(trial_.out, out, passing) + 300);
    const double common = products + slices * write + blocks * weight_blocks * spilled * real(inputs + 2 * outputs);
    const bool shares_fit = (packed + real(own)) * real(bytes_) <= real(limits_.total);
    const bool weight_block_fits = (own + weight_block) * bytes_ <= limits_.thread;

    for (const bool weight_stationary : {false, true}) {
      trial_.weight_stationary = weight_stationary;
      trial_.packs_in_task = false;
      const bool holds_inputs = parts == 1 && (!weight_stationary || blocks == 1);
      const double cost = common + read * (holds_inputs ? real(trial_.groups) : weight_blocks);
      const double cold = misses(real(inputs + outputs) + (weight_stationary ? parts * real(weight_block) : packed));
      const double first = packed > cache_ ? streamed_byte_cost(packed) : 0;
      const double again = (blocks - 1) * cold * (weight_stationary ? streamed_byte_cost(0) : first);
      const double streamed = (first + again) * packed * live * real(bytes_);
      const double shared = cost + larger(streamed - 0.7 * products, 0) + 0.25 * streamed;
      trial_.prefetches_weights = streamed > 0;
      if (request_.purpose == conv_job::packed) {
        offer(shared, blocks * slices);
        continue;
      }
      if (shares_fit)
        offer(shared + weight_blocks * weight_block_cost() + 1.5 * first * packed * real(bytes_), blocks * slices);
      if (!weight_stationary || !weight_block_fits) continue;
      trial_.packs_in_task = true;
      trial_.prefetches_weights = spilled > 0;
      const double packs = weight_blocks * (parts == 1 ? 1 : blocks);
      offer(cost + packs * weight_block_cost() + (2 * packs + weight_blocks * blocks) * spilled * real(weight_block) +
                1e4,
            blocks * slices);
    }
    return request_.purpose == conv_job::packed || shares_fit || weight_block_fits;
  }

  constexpr bool try_gradient(const costed_side& in, const costed_side& out, index_t most) {
    const double row = choose_registers(trial_.depth());
    const index_t sums = points_ * trial_.gradient_plane();
    const index_t weight_blocks = trial_.weight_blocks();
    const index_t spare = limits_.total - min(limits_.thread / 2, target_.near_bytes());
    const index_t most_partitions = min(1 + spare / (round_up(weights_, trial_.line) * bytes_), tiles_);
    const double tiles = real(tiles_);
    const double products = real(points_ * weight_blocks * trial_.depth()) * out.live * row;
    const index_t tasks = tasks_for(1.5 * tiles * (products + real(weight_blocks) * (in.cost + out.cost)));
    trial_.partitions = min(ceil_div(tasks, weight_blocks), most_partitions);
    const double partitions = real(trial_.partitions);

    bool fits = false;
    const index_t share = ceil_div(tiles_, trial_.partitions);
    for (const index_t size : {32, 64, 128}) {
      trial_.block = ceil_div(share, ceil_div(share, min(size, most)));
      const index_t blocked = points_ * (trial_.in_plane() + trial_.out_plane());
      if ((blocked + sums + trial_.stage_size()) * bytes_ > limits_.thread) break;
      fits = true;
      const double blocks = real(ceil_div(share, trial_.block)) * partitions;
      const double passing = real(blocked + sums);
      const double moving = choose_fetching(trial_.in, in, passing) + choose_fetching(trial_.out, out, passing);
      const double per_weight_block = tiles * (in.cost + out.cost) + partitions * (weight_block_cost() + 500) +
                                      blocks * (moving + misses(passing) * 2 * passing * real(bytes_) * far_byte_cost);
      const double merging = (partitions - 1) * real(weights_ * bytes_) * 0.3;
      offer(products * (tiles + 5 * blocks) + real(weight_blocks) * per_weight_block + merging,
            real(weight_blocks) * partitions);
      if (size >= share) break;
    }
    return fits;
  }

  constexpr void offer(double cost, double tasks) {
    const double wanted = real(tasks_for(cost));
    double score = tasks < wanted ? cost * (2 - tasks / wanted) : cost;
    if (score >= best_.score) return;
    score = limits_.judge(score, pass_plan{trial_, request_.problem}.scratch(request_.purpose),
                          trial_.packed_size() * bytes_);
    if (score >= best_.score) return;
    best_ = trial_;
    best_.score = score;
    best_.cost_per_sample = cost * real(trial_.sample_tiles()) / real(tiles_);
  }

  /// Weights that are too many for the third cache come from memory.
  [[nodiscard]] constexpr double streamed_byte_cost(double elements) const {
    return elements > 32 * cache_ ? 0.45 : 0.15;
  }

  static constexpr double far_byte_cost = 0.04;
  static constexpr index_t longest_row = 4096;
  static constexpr index_t stage_bytes = 20 * 1024;

  request request_;
  machine target_;
  memory_limits limits_;
  int bytes_;
  double cache_;  ///< The elements of the second cache.
  index_t points_;
  double transform_;
  index_t kernel_size_ = 1;
  index_t tiles_ = 1;  ///< Of a batch.
  index_t weights_ = 1;
  plan trial_;
  plan best_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
