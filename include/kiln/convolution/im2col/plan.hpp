// The plans of im2col.
#pragma once

#include <kiln/convolution/common/cost.hpp>
#include <kiln/convolution/common/gemm.hpp>
#include <kiln/convolution/common/stage_layout.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col {

inline constexpr index_t most_pixels = 64;

struct matrices {
  index_t channels;
  index_t columns;
  index_t pixels;  ///< Of the whole batch.
  index_t line;    ///< The elements of a cache line.

  [[nodiscard]] constexpr index_t column_pitch() const { return round_to_odd_lines(columns, line); }
  [[nodiscard]] constexpr index_t map_size() const { return round_up(channels * pixels, line); }
  /// Whether the weights are so many that they must be fetched well ahead.
  [[nodiscard]] constexpr bool are_far(index_t element_bytes, const machine& target) const {
    return channels * columns * element_bytes > 4 * target.near_bytes();
  }
};

/// The geometry whose input is the map.
constexpr conv_geometry from_map(const conv_problem& p) { return p.flipped ? adjoint_of(p.shape) : p.shape; }

constexpr matrices matrices_of(const conv_problem& p) {
  const conv_geometry g = from_map(p);
  return {g.in_channels, g.weights() / g.in_channels, saturating_volume(g.src_extent()) / g.in_channels,
          64 / p.element_bytes()};
}

/// The limits keep the sums short enough to be accurate.
constexpr bool suits(const request& r, const machine& target) {
  const conv_problem& p = r.problem;
  const conv_geometry g = from_map(p);
  const int element_bytes = p.element_bytes();
  if (bytes_of(p.weights_kind) != element_bytes) return false;
  if (!target.has_vectors() || g.groups > 1 || g.batch == dynamic) return false;
  if (g.in_channels < (r.purpose == conv_job::gradient ? 32 : 2)) return false;
  point outputs = g.dst_extent();
  outputs.c = 1;
  const matrices m = matrices_of(p);
  return m.pixels <= most_pixels && m.channels <= 4096 && m.columns <= 32'768 && saturating_volume(outputs) <= 4096 &&
         m.columns % target.lanes(element_bytes) == 0;
}

/// The windows are moved for this many of their channels at a time.
inline constexpr index_t channel_block = 16;

struct plan {
  conv_problem problem{};
  int lanes = 1;
  int mr = 2;  ///< The register tile.
  int nr = 1;
  index_t partitions = 1;  ///< Of the channels.
  index_t ranges = 1;      ///< Of the panels of columns.
  double cost = 1e300;

  [[nodiscard]] static constexpr border_leak leak() { return border_leak::non_finite; }
  [[nodiscard]] constexpr index_t width() const { return index_t{nr} * lanes; }

  /// Room for the channels of a task of gather.
  [[nodiscard]] constexpr index_t task_channels() const {
    return round_up(ceil_div(ceil_div(matrices_of(problem).channels, mr), partitions) * mr, lanes);
  }

  /// The output channels that a task of scatter finishes. A dense layer has so little to do for each that it takes
  /// more.
  [[nodiscard]] constexpr index_t task_outputs() const {
    const point e = problem.shape.dst_extent();
    return problem.shape.taps() == 1 && e.n * e.x[0] * e.x[1] * e.x[2] <= 16 ? 6 * channel_block : channel_block;
  }

  /// Where it sums them.
  [[nodiscard]] constexpr stage outputs_stage() const {
    return stage_format{64 / problem.element_bytes(), 0, false}.lay_out(
        {problem.shape.batch, task_outputs(), problem.shape.dst_extent().x});
  }

  [[nodiscard]] constexpr scratch_need scratch(conv_job purpose) const {
    const matrices m = matrices_of(problem);
    const index_t bytes = problem.element_bytes();
    if (purpose == conv_job::gradient) return {(m.map_size() + m.pixels * m.column_pitch()) * bytes, 0};
    if (!problem.flipped) {
      const index_t stages = problem.post.add == residual::after_activation ? 2 : 1;
      return {(m.map_size() + partitions * m.pixels * m.column_pitch()) * bytes, stages * outputs_stage().size * bytes};
    }
    const index_t maps = problem.post.add == residual::none ? 1 : 2;
    return {m.pixels * m.column_pitch() * bytes, maps * m.pixels * task_channels() * bytes};
  }
};

class planner {
 public:
  constexpr planner(const request& r, const machine& target)
      : request_(r), m_(matrices_of(r.problem)), target_(target), bytes_(r.problem.element_bytes()) {}

  [[nodiscard]] constexpr plan best() const {
    plan p = request_.purpose == conv_job::gradient ? gradient() : request_.problem.flipped ? gather() : scatter();
    p.problem = request_.problem;
    return p;
  }

 private:
  /// Pixels by columns, summed over a partition of the channels. A task reads a page of each row of weights.
  [[nodiscard]] constexpr plan scatter() const {
    plan p{.lanes = target_.lanes(bytes_)};
    choose_tile(p, m_.pixels, m_.pixels, m_.columns / p.lanes);
    p.ranges = min(ceil_div(m_.columns * bytes_, 4096), m_.columns / p.width());
    const index_t room = max(limits_of(request_, target_).total * 3 / 4 / (m_.pixels * m_.column_pitch() * bytes_), 1);
    p.partitions = min(min(ceil_div(tasks(), p.ranges), room), max(m_.channels / 32, 1));
    p.ranges = min(max(p.ranges, ceil_div(tasks(), p.partitions)), m_.columns / p.width());
    p.cost = 1.15 * p.cost * real(m_.pixels * m_.channels) + moving_cost() * (1.5 + 0.1 * real(p.partitions));
    return p;
  }

  /// Channels by pixels, summed over the columns.
  [[nodiscard]] constexpr plan gather() const {
    plan p{.lanes = target_.lanes(bytes_), .partitions = max(min(tasks(), m_.channels / 16), 1)};
    p.mr = min(p.lanes, 4);
    const index_t widest = (target_.tile_registers() - target_.hoisted_loads) / (p.mr + 1);
    const index_t tiles = ceil_div(m_.pixels, widest);
    p.nr = static_cast<int>(ceil_div(m_.pixels, tiles));
    const double sums = real(p.mr * m_.pixels);
    const double step = larger(sums, 8) + 0.3 * real(tiles * p.mr + m_.pixels);
    p.cost = real(ceil_div(m_.channels, p.mr)) * (real(m_.columns / p.lanes) * step + 5 * sums + 20 * real(tiles)) +
             moving_cost();
    return p;
  }

  /// Channels by columns, summed over the pixels.
  [[nodiscard]] constexpr plan gradient() const {
    plan p{.lanes = target_.lanes(bytes_), .partitions = min(tasks(), m_.channels / 12)};
    choose_tile(p, m_.channels / p.partitions, ceil_div(m_.channels, p.partitions), m_.columns / p.lanes);
    p.ranges = min(ceil_div(tasks(), p.partitions), m_.columns / p.width());
    p.cost = p.cost * real(m_.channels * (m_.pixels + 2)) + moving_cost();
    return p;
  }

  [[nodiscard]] constexpr index_t tasks() const {
    return tasks_worth(real(m_.channels * m_.columns / target_.lanes(bytes_)) * real(m_.pixels + 4));
  }

  /// To fill the map and the windows, or to empty them.
  [[nodiscard]] constexpr double moving_cost() const { return 2 * real(m_.pixels * (m_.columns + m_.channels)) + 500; }

  /// Chooses a tile that covers both counts of rows exactly, and sets the cost of one row for one step of the sum.
  constexpr void choose_tile(plan& p, index_t fewest, index_t most, index_t vectors) const {
    for (int nr = 1; nr <= min(vectors, 6); ++nr) {
      if (vectors % nr != 0) continue;
      // Rows of weights may all fall in one set of the cache, which has eight ways.
      for (int mr = 2; mr <= 8; ++mr) {
        if (mr * nr + min(mr, nr) > target_.tile_registers()) break;
        if (!tiles_exactly(fewest, mr) || !tiles_exactly(most, mr)) continue;
        const double height = real(most) / real(ceil_div(most, mr));
        const double loads = height + nr;
        const double step = larger(larger(height * nr, loads), 6) + 0.1 * loads;
        if (const double cost = real(ceil_div(vectors, nr)) * step / height; cost < p.cost) {
          p.mr = mr;
          p.nr = nr;
          p.cost = cost;
        }
      }
    }
  }

  request request_;
  matrices m_;
  machine target_;
  int bytes_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col
