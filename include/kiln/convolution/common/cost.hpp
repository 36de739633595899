// What the cost models of all algorithms share.
//
// The unit of cost is the time of one vector multiply-add at full throughput. A model needs only to rank plans.
#pragma once

#include <kiln/convolution/problem/budget.hpp>
#include <kiln/convolution/problem/phases.hpp>
#include <numeric>

namespace kiln::detail {

/// A pass that costs more than this is cut into at least `least_tasks` tasks, so that many cores can share it.
inline constexpr double large_pass_cost = 1.5e6;
inline constexpr index_t least_tasks = 64;

/// How many tasks a pass of this cost is cut into, where each has a price of its own.
KILN_DETAIL_INLINE constexpr index_t tasks_worth(double cost) {
  return cost > large_pass_cost ? least_tasks : max(static_cast<index_t>(cost / 100'000), 1);
}

/// Rounds `n` elements up to an odd number of cache lines. Rows so far apart spread over the sets of the cache.
constexpr index_t round_to_odd_lines(index_t n, index_t line) { return (ceil_div(n, line) | 1) * line; }

/// How many lines are prefetched at once. Many more would fill the processor's buffers, and stall it.
inline constexpr index_t burst_lines = 8;

constexpr double real(index_t x) { return static_cast<double>(x); }
constexpr double larger(double a, double b) { return a < b ? b : a; }

/// The work along one axis, or along several, for one size of the box of points.
struct coverage {
  double tiles = 1;
  double taps = 1;    ///< Live taps, summed over tiles and phases.
  double inside = 1;  ///< Those of them whose points all read real inputs.
  double whole = 1;   ///< The tiles whose points all have outputs.

  [[nodiscard]] constexpr double cropped() const { return 1 - whole / tiles; }
  constexpr coverage operator*(const coverage& o) const {
    return {tiles * o.tiles, taps * o.taps, inside * o.inside, whole * o.whole};
  }
};

constexpr coverage cover(const phased_axis& a, index_t span) {
  coverage result{real(ceil_div(a.positions, span)), 0, 0,
                  real(max((a.out + a.lead) / a.output_stride / span - min(a.lead, 1), 0))};
  const index_t covered = round_up(a.positions, span);
  const index_t probes = min(a.taps, 4);  // Evenly spaced taps stand for all.
  for (index_t i = 0; i < probes; ++i) {
    const index_t shift = a.highest - (a.halo * i + (probes - 1) / 2) / max(probes - 1, 1);
    const interval live =
        intersect({-floor_div(shift, a.input_stride), -floor_div(shift - a.in, a.input_stride)}, {0, covered});
    if (live.empty()) continue;
    result.taps += real(ceil_div(live.end, span) - live.begin / span) * real(a.taps) / real(probes);
    result.inside += real(max(live.end / span - ceil_div(live.begin, span), 0)) * real(a.taps) / real(probes);
  }
  return result;
}

/// How many sets of a first cache of 8 ways of 4 KiB hold lines that lie `pitch` bytes apart.
constexpr index_t cache_sets(index_t pitch) { return 4096 / max(std::gcd(pitch, index_t{4096}), 64); }

}  // namespace kiln::detail
