// The plan of the compact algorithm: 8-bit layers in little code and scratch, for processors without wide vectors.
//
// Each phase of a layer is a product of matrices. Its *rows* are the windows of the input, one for each position, and
// its *columns* are the output channels. A few rows at a time are staged in scratch (im2col), and then multiplied by
// every *panel*, which is the weights of a few columns. So the weights are read in order, and can stay in flash.
//
// Windows that are too long for the scratch are cut into *blocks* of input channels. The sums of a *band* of panels
// then wait in scratch from one block to the next.
//
// No tile is ragged: a last panel or block starts early, and so overlaps the one before it. A depthwise layer has no
// staging, and one row, and its columns each read their own input channel.
#pragma once

#include <array>
#include <kiln/convolution/common/cost.hpp>
#include <kiln/convolution/problem/algorithm.hpp>
#include <kiln/convolution/problem/phases.hpp>
#include <kiln/simd/byte_machine.hpp>
#include <numeric>

namespace kiln::detail::compact {

/// The scratch that a plan keeps within, unless the layer's own budget is less. Beyond it there is little to gain.
inline constexpr index_t usual_scratch_bytes = 2048;

constexpr bool has_adjacent_channels(const strides& s) { return s.block == 1 && s.channel == 1; }

struct plan {
  conv_problem problem;
  byte_machine machine;
  std::array<phased_axis, 3> axes{};
  index_t groups = 1;  ///< A depthwise layer counts as one group, of one input and all outputs.
  index_t in_channels = 1;
  index_t out_channels = 1;
  bool depthwise = false;

  int rows = 1;
  int columns = 1;
  index_t block = 1;  ///< In input channels.
  index_t band = 1;   ///< In panels.
  /// Whether a tap's channels are whole steps. Otherwise a window is first gathered into a *line* of bytes.
  bool stages_taps = false;
  double cost = 0;  ///< Instructions for one sample, roughly.

  [[nodiscard]] constexpr index_t panels() const { return ceil_div(out_channels, columns); }
  [[nodiscard]] constexpr index_t blocks() const { return ceil_div(in_channels, block); }
  [[nodiscard]] constexpr index_t phases() const { return axes[0].phases * axes[1].phases * axes[2].phases; }

  /// Along an axis, the first phase has the most taps, and the last the fewest.
  [[nodiscard]] constexpr index_t most_taps(int axis) const { return axes[axis].at(0).taps; }
  [[nodiscard]] constexpr index_t fewest_taps(int axis) const { return axes[axis].at(axes[axis].phases - 1).taps; }
  [[nodiscard]] constexpr index_t most_taps() const { return most_taps(0) * most_taps(1) * most_taps(2); }

  /// What an input is when it is multiplied. Staging makes it signed.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr int multiplied_value(int input) const {
    return problem.src_kind == element_kind::u8 && !depthwise ? input - 128 : input;
  }

  /// Whether any window reaches past the input.
  [[nodiscard]] constexpr bool has_border() const {
    for (const phased_axis& a : axes) {
      if (a.inner_positions().size() < a.positions) return true;
    }
    return false;
  }

  /// The steps of one block, in a phase of `taps` taps, and the words of weights in each.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t steps(index_t taps) const {
    return depthwise ? taps : ceil_div(taps * block, machine.depth);
  }
  [[nodiscard]] constexpr index_t step_words() const { return columns * (depthwise ? 1 : machine.depth) / 4; }

  /// A panel is a word for each column, from which its sum starts, and then the steps of each block.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t panel_words(index_t taps) const {
    return columns + blocks() * steps(taps) * step_words();
  }

  /// Calls `f(taps, phases)` for each count of taps that some phases have.
  template <class F>
  constexpr void for_each_tap_count(F f) const {
    const auto kinds = [&](int axis) {
      const phased_axis& a = axes[axis];
      const index_t fed = min(a.period, a.phases);
      const index_t longer = a.kernel % fed;
      using kind = std::array<index_t, 2>;
      return std::array{kind{a.kernel / fed + 1, longer}, kind{a.kernel / fed, fed - longer}, kind{0, a.phases - fed}};
    };
    for (const auto& d : kinds(0)) {
      for (const auto& h : kinds(1)) {
        for (const auto& w : kinds(2)) {
          if (d[1] * h[1] * w[1] > 0) f(d[0] * h[0] * w[0], d[1] * h[1] * w[1]);
        }
      }
    }
  }

  /// The words of all the panels, which lie by group and then by phase.
  [[nodiscard]] constexpr index_t packed_size() const {
    index_t words = 0;
    for_each_tap_count([&](index_t taps, index_t count) { words += count * panel_words(taps); });
    return groups * panels() * words;
  }

  /// The steps in one trip of the inner loop. It divides those of every phase.
  [[nodiscard]] constexpr int unrolled_steps() const {
    index_t common = 0;
    for_each_tap_count([&](index_t taps, index_t /*count*/) { common = std::gcd(common, steps(taps)); });
    int result = depthwise ? 9 : machine.unrolled_steps;
    while (common % result != 0) --result;
    return result;
  }

  // The scratch, in bytes: the staged rows, the line, and the waiting sums. A depthwise layer has a pointer to each
  // tap's inputs in place of the first, and its line holds the zero point.
  [[nodiscard]] constexpr index_t line_at() const {
    return steps(most_taps()) * (depthwise ? index_t{sizeof(void*)} : 4 * machine.staged_words * rows);
  }
  [[nodiscard]] constexpr index_t sums_at() const {
    if (depthwise) return line_at() + (has_border() ? out_channels : 0);
    return line_at() + (stages_taps ? 0 : steps(most_taps()) * machine.depth);
  }
  [[nodiscard]] constexpr scratch_need scratch(conv_job purpose = conv_job::packed) const {
    return {purpose == conv_job::plain ? 4 * packed_size() : 0,
            sums_at() + (blocks() > 1 ? 4 * band * rows * columns : 0)};
  }
  [[nodiscard]] constexpr bool fits(index_t budget) const { return static_cast<index_t>(scratch().bytes(1)) <= budget; }

  [[nodiscard]] constexpr variant_summary summary() const {
    return {algorithm::direct, depthwise ? "groups" : "outputs", rows, columns, 1, {1, 1, 1}, rows, !depthwise, false,
            "compact"};
  }
};

/// The instructions of a plan that is not depthwise, for `positions` positions in each phase.
constexpr double cost_of(const plan& p, index_t positions, bool adjacent_src) {
  const byte_machine& m = p.machine;
  constexpr index_t loop_cost = 12;  // Around a window, or a tile.
  const index_t sums = p.rows * p.columns;
  const index_t step_cost = p.rows * m.row_cost + p.columns * m.column_cost + sums * m.sum_cost;
  const index_t finish_cost = sums * (m.vectors && p.columns == 4 ? 4 : 8);
  const index_t trip_cost = 3;
  const int unrolled = p.unrolled_steps();
  double total = 0;
  p.for_each_tap_count([&](index_t taps, index_t phases) {
    const index_t steps = p.steps(taps);
    const index_t lining = p.stages_taps ? 0 : taps * (adjacent_src ? 2 + p.block / 2 : 4 * p.block);
    const auto window = real(steps * m.staging_cost + lining + loop_cost);
    const auto tile = real(steps * step_cost + steps / unrolled * trip_cost + 2 * sums + loop_cost);
    const auto windows = real(p.rows * ceil_div(p.panels(), p.band));
    const auto panels = real(p.panels());
    total += real(phases) * (real(p.blocks()) * (windows * window + panels * tile) + panels * real(finish_cost));
  });
  return total * real(p.groups) * real(ceil_div(positions, p.rows));
}

/// The cheapest plan that keeps within the budget, or else the smallest.
constexpr plan make_plan(const conv_problem& problem, const byte_machine& machine) {
  const conv_geometry& g = problem.shape;
  const index_t budget =
      problem.scratch_budget > 0 ? min(problem.scratch_budget, usual_scratch_bytes) : usual_scratch_bytes;
  plan p{.problem = problem,
         .machine = machine,
         .groups = g.groups,
         .in_channels = g.in_channels,
         .out_channels = g.out_channels};
  index_t positions = g.planned_batch();
  for (int i = 0; i < 3; ++i) {
    p.axes[i] = split_phases(g.axes[i], false);
    positions *= p.axes[i].positions;
  }
  const bool adjacent = has_adjacent_channels(problem.src);

  if (g.is_depthwise() && g.groups >= 4 && adjacent) {
    plan lanes{.problem = problem, .machine = machine, .axes = p.axes, .out_channels = g.groups, .depthwise = true};
    int quads = machine.quads;
    while (4 * quads > g.groups || ceil_div(g.groups, 4) % quads != 0) --quads;
    lanes.columns = 4 * quads;
    lanes.cost = real(positions / g.planned_batch()) * real(g.groups) * real(p.phases() * (3 * p.most_taps() + 8));
    if (lanes.fits(budget)) return lanes;
  }

  plan best = p;
  const auto consider = [&] {
    p.stages_taps = adjacent && p.block % machine.depth == 0;
    p.cost = cost_of(p, positions, adjacent) / real(g.planned_batch());
    const bool better =
        best.fits(budget) ? p.fits(budget) && p.cost < best.cost : p.scratch().per_thread < best.scratch().per_thread;
    if (best.cost == 0 || better) best = p;
  };
  // Eight sums leave room for the operands, among Arm's 14 registers.
  constexpr std::array<std::array<int, 2>, 6> tiles{{{4, 2}, {2, 4}, {4, 1}, {1, 4}, {1, 2}, {1, 1}}};
  for (const auto& [rows, columns] : tiles) {
    if (columns > g.out_channels || (machine.vectors && rows == 4 && columns == 2)) continue;
    p.rows = rows, p.columns = columns, p.block = g.in_channels, p.band = p.panels();
    consider();
    if (p.fits(budget)) continue;
    for (const index_t share : {4, 2}) {  // Of the budget, for the waiting sums.
      const index_t widest = max(budget / share / (4 * rows * columns), 1);
      p.band = ceil_div(p.panels(), ceil_div(p.panels(), widest));
      for (const index_t grain : {index_t{machine.depth}, index_t{1}}) {
        // The most grains that fit, by bisection, and then equal blocks of no more.
        interval grains{1, ceil_div(g.in_channels, grain)};
        while (grains.size() > 1) {
          p.block = (grains.begin + grains.end) / 2 * grain;
          p.stages_taps = adjacent && grain > 1;
          (p.fits(budget) ? grains.begin : grains.end) = p.block / grain;
        }
        const index_t blocks = ceil_div(g.in_channels, grains.begin * grain);
        for (const index_t more : {0, 1}) {
          p.block = min(round_up(ceil_div(g.in_channels, blocks + more), grain), g.in_channels);
          if (p.blocks() > 1) consider();
        }
      }
    }
  }
  return best;
}

}  // namespace kiln::detail::compact
