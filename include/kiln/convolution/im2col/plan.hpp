// The plans of the im2col form, for maps so small that packing the weights would be most of the work.
//
// Plain weights are a matrix of channels by *columns*, where a column is an output channel and a tap. The *map* is src
// as channels by pixels, and the *windows* are the cells of dst that each pixel feeds, as pixels by columns. Every pass
// is the product of two of these, and touches each weight once, where it lies.
#pragma once

#include <kiln/convolution/common/gemm.hpp>
#include <kiln/convolution/direct/cost.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::im2col {

inline constexpr index_t most_pixels = 64;

struct matrices {
  index_t channels;
  index_t columns;
  index_t pixels;  ///< Of the whole batch.
  index_t line;    ///< The elements of a cache line.

  [[nodiscard]] constexpr index_t column_pitch() const { return round_to_odd_lines(columns, line); }
  [[nodiscard]] constexpr index_t map_size() const { return round_up(channels * pixels, line); }
};

constexpr matrices matrices_of(const conv_geometry& g, int element_bytes) {
  return {g.in_channels, saturating_volume(g.weights_extent()) / g.in_channels,
          saturating_volume(g.src_extent()) / g.in_channels, 64 / element_bytes};
}

/// The limits keep the scratch of a pass within a few MiB, and its sums short enough to be accurate.
constexpr bool suits_im2col(const conv_geometry& g, const machine& target, int element_bytes) {
  if (!target.has_vectors() || g.groups > 1 || g.batch == dynamic || g.in_channels < 32) return false;
  point outputs = g.dst_extent();
  outputs.c = 1;
  const matrices m = matrices_of(g, element_bytes);
  return m.pixels <= most_pixels && m.channels <= 4096 && m.columns <= 32'768 && saturating_volume(outputs) <= 4096 &&
         m.columns % target.lanes(element_bytes) == 0 && round_up(m.pixels, 16) * m.columns * element_bytes <= 4 << 20;
}

struct plan {
  int lanes = 1;
  int mr = 2;  ///< The register tile.
  int nr = 1;
  index_t partitions = 1;  ///< Of the channels.
  index_t ranges = 1;      ///< Of the panels of columns.
  double cost = 1e300;

  [[nodiscard]] constexpr index_t width() const { return index_t{nr} * lanes; }
};

class planner {
 public:
  constexpr planner(const conv_geometry& g, const machine& target, int element_bytes)
      : m_(matrices_of(g, element_bytes)), target_(target), bytes_(element_bytes) {}

  /// Pixels by columns, summed over a partition of the channels. A task reads a page of each row of weights.
  [[nodiscard]] constexpr plan forward() const {
    plan p{.lanes = target_.lanes(bytes_)};
    choose_tile(p, m_.pixels, m_.pixels, m_.columns / p.lanes, true);
    p.ranges = min(ceil_div(m_.columns * bytes_, 4096), m_.columns / p.width());
    const index_t room = (index_t{6} << 20) / (m_.pixels * m_.column_pitch() * bytes_);
    p.partitions = min(min(ceil_div(tasks(), p.ranges), room), m_.channels / 32);
    p.ranges = min(max(p.ranges, ceil_div(tasks(), p.partitions)), m_.columns / p.width());
    p.cost = 1.15 * p.cost * real(m_.pixels * m_.channels) + moving_cost() * (1.5 + 0.1 * real(p.partitions));
    return p;
  }

  /// Channels by pixels, summed over the columns.
  [[nodiscard]] constexpr plan backward_data() const {
    plan p{.lanes = target_.lanes_for(m_.pixels, bytes_), .partitions = min(tasks(), m_.channels / 6)};
    choose_tile(p, m_.channels / p.partitions, ceil_div(m_.channels, p.partitions), ceil_div(m_.pixels, p.lanes),
                false);
    p.cost =
        p.cost * real(m_.channels * m_.columns) * (p.lanes * bytes_ < target_.vector_bytes ? 0.6 : 1) + moving_cost();
    return p;
  }

  /// Channels by columns, summed over the pixels.
  [[nodiscard]] constexpr plan backward_weights() const {
    plan p{.lanes = target_.lanes(bytes_), .partitions = min(tasks(), m_.channels / 12)};
    choose_tile(p, m_.channels / p.partitions, ceil_div(m_.channels, p.partitions), m_.columns / p.lanes, true);
    p.ranges = min(ceil_div(tasks(), p.partitions), m_.columns / p.width());
    p.cost = p.cost * real(m_.channels * (m_.pixels + 2)) + moving_cost();
    return p;
  }

 private:
  [[nodiscard]] constexpr index_t tasks() const {
    return tasks_worth(real(m_.channels * m_.columns / target_.lanes(bytes_)) * real(m_.pixels + 4));
  }

  /// To fill the map and the windows, or to empty them.
  [[nodiscard]] constexpr double moving_cost() const { return 2 * real(m_.pixels * (m_.columns + m_.channels)) + 500; }

  /// Chooses a tile that covers both counts of rows exactly, and sets the cost of one row for one step of the sum.
  constexpr void choose_tile(plan& p, index_t fewest, index_t most, index_t vectors, bool whole_panels) const {
    for (int nr = 1; nr <= min(vectors, 6); ++nr) {
      if (whole_panels && vectors % nr != 0) continue;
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

  matrices m_;
  machine target_;
  int bytes_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::unfolded
