// The plans of the unfolded form, for maps so small that packing the weights would be most of the work.
//
// Plain weights are a matrix of channels by *items*, where an item is an output channel and a tap. The *map* is src as
// channels by pixels, and the *windows* are the cells of dst that each pixel feeds, as pixels by items. Every pass is
// the product of two of these, and touches each weight once, where it lies.
#pragma once

#include <kiln/convolution/common/gemm.hpp>
#include <kiln/convolution/direct/cost.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::unfolded {

inline constexpr index_t most_pixels = 64;

struct matrices {
  index_t channels;
  index_t items;
  index_t pixels;  ///< Of the whole batch.
  index_t line;    ///< The elements of a cache line.

  [[nodiscard]] constexpr index_t item_pitch() const { return round_to_odd_lines(items, line); }
  [[nodiscard]] constexpr index_t map_size() const { return round_up(channels * pixels, line); }
};

constexpr matrices matrices_of(const deconv_geometry& g, int element_bytes) {
  return {g.in_channels, saturating_volume(g.weights_extent()) / g.in_channels,
          saturating_volume(g.src_extent()) / g.in_channels, 64 / element_bytes};
}

/// The limits keep the scratch of a pass within a few MiB, and its sums short enough to be accurate.
constexpr bool can_unfold(const deconv_geometry& g, const machine& target, int element_bytes) {
  if (target.vector_bytes == 0 || g.groups > 1 || g.batch == dynamic || g.in_channels < 32) return false;
  point outputs = g.dst_extent();
  outputs.c = 1;
  const matrices m = matrices_of(g, element_bytes);
  return m.pixels <= most_pixels && m.channels <= 4096 && m.items <= 32'768 && saturating_volume(outputs) <= 4096 &&
         m.items % target.lanes(element_bytes) == 0 && round_up(m.pixels, 16) * m.items * element_bytes <= 4 << 20;
}

struct plan {
  int lanes = 1;
  int rows = 2;  ///< The register tile.
  int columns = 1;
  index_t shares = 1;  ///< Of the channels.
  index_t ranges = 1;  ///< Of the panels of items.
  double slots = 1e300;

  [[nodiscard]] constexpr index_t width() const { return index_t{columns} * lanes; }
};

class planner {
 public:
  constexpr planner(const deconv_geometry& g, const machine& target, int element_bytes)
      : m_(matrices_of(g, element_bytes)), target_(target), bytes_(element_bytes) {}

  /// Pixels by items, summed over a share of the channels. A task reads a page of each row of weights.
  [[nodiscard]] constexpr plan forward() const {
    plan p{.lanes = target_.lanes(bytes_)};
    choose_tile(p, m_.pixels, m_.pixels, m_.items / p.lanes, true);
    p.ranges = min(ceil_div(m_.items * bytes_, 4096), m_.items / p.width());
    const index_t room = (index_t{6} << 20) / (m_.pixels * m_.item_pitch() * bytes_);
    p.shares = min(min(ceil_div(tasks(), p.ranges), room), m_.channels / 32);
    p.ranges = min(max(p.ranges, ceil_div(tasks(), p.shares)), m_.items / p.width());
    p.slots = 1.15 * p.slots * real(m_.pixels * m_.channels) + moving_slots() * (1.5 + 0.1 * real(p.shares));
    return p;
  }

  /// Channels by pixels, summed over the items.
  [[nodiscard]] constexpr plan backward_data() const {
    plan p{.lanes = target_.lanes_for(m_.pixels, bytes_), .shares = min(tasks(), m_.channels / 6)};
    choose_tile(p, m_.channels / p.shares, ceil_div(m_.channels, p.shares), ceil_div(m_.pixels, p.lanes), false);
    p.slots =
        p.slots * real(m_.channels * m_.items) * (p.lanes * bytes_ < target_.vector_bytes ? 0.6 : 1) + moving_slots();
    return p;
  }

  /// Channels by items, summed over the pixels.
  [[nodiscard]] constexpr plan backward_weights() const {
    plan p{.lanes = target_.lanes(bytes_), .shares = min(tasks(), m_.channels / 12)};
    choose_tile(p, m_.channels / p.shares, ceil_div(m_.channels, p.shares), m_.items / p.lanes, true);
    p.ranges = min(ceil_div(tasks(), p.shares), m_.items / p.width());
    p.slots = p.slots * real(m_.channels * (m_.pixels + 2)) + moving_slots();
    return p;
  }

 private:
  [[nodiscard]] constexpr index_t tasks() const {
    return tasks_worth(real(m_.channels * m_.items / target_.lanes(bytes_)) * real(m_.pixels + 4));
  }

  /// To fill the map and the windows, or to empty them.
  [[nodiscard]] constexpr double moving_slots() const { return 2 * real(m_.pixels * (m_.items + m_.channels)) + 500; }

  /// Chooses a tile that covers both counts of rows exactly, and sets the slots of one row for one step of the sum.
  constexpr void choose_tile(plan& p, index_t fewest, index_t most, index_t vectors, bool whole_panels) const {
    for (int columns = 1; columns <= min(vectors, 6); ++columns) {
      if (whole_panels && vectors % columns != 0) continue;
      // Rows of weights may all fall in one set of the cache, which has eight ways.
      for (int rows = 2; rows <= 8; ++rows) {
        if (rows * columns + min(rows, columns) + (target_.fused ? 1 : 2) > target_.registers) break;
        if (!tiles_exactly(fewest, rows) || !tiles_exactly(most, rows)) continue;
        const double height = real(most) / real(ceil_div(most, rows));
        const double loads = height + columns;
        const double step = larger(larger(height * columns, loads), 6) + 0.1 * loads;
        if (const double slots = real(ceil_div(vectors, columns)) * step / height; slots < p.slots) {
          p.rows = rows;
          p.columns = columns;
          p.slots = slots;
        }
      }
    }
  }

  matrices m_;
  machine target_;
  int bytes_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::unfolded
