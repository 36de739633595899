// The phases of a deconvolution along one axis.
//
// Outputs that lie a stride apart receive the same taps, so each of the `output_stride` phases is a dense convolution
// over *positions*: position p of a phase is output p * output_stride + phase.output, and its tap j reads input p *
// input_stride + phase.input - j * step. Nothing is scattered, and no zeros are inserted.
//
// A *folded* axis computes all its phases at once, as though they were output channels. This is the sub-pixel
// form of a convolution: the phases share their inputs, and fill the lanes when channels are few.
#pragma once

#include <kiln/convolution/problem/geometry.hpp>
#include <kiln/core/integer.hpp>
#include <numeric>

namespace kiln::detail {

struct phase {
  index_t output;        ///< The output of position 0.
  index_t input;         ///< The input that tap 0 reads for position 0.
  index_t taps;          ///< Tap j of phase m is kernel index m + j * period.
  index_t earlier_taps;  ///< Those of the phases before it.
};

struct phased_axis : conv_axis {
  index_t fold = 1;       ///< The phases computed at once: 1 or the stride.
  index_t phases = 1;     ///< The phases computed in turn: the stride or 1.
  index_t lead = 0;       ///< How far position 0 starts before output 0.
  index_t positions = 1;  ///< Enough to cover the output.
  index_t taps = 1;       ///< Of all phases together.
  index_t period = 1;     ///< From one tap of a phase to the next, in the kernel.
  index_t step = 1;       ///< The same in the input.
  index_t highest = 0;    ///< Position p reads input p * input_stride + highest, and up to `halo` before it.
  index_t halo = 0;

  /// Phases are numbered by their first kernel index, so those that no tap reaches come last.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr phase at(index_t m) const {
    if (phases == 1) return {-lead, highest, taps, 0};
    const index_t first = period == output_stride ? m : m % period;
    const index_t lands = first * dilation - before;
    const index_t input = -floor_div(lands, output_stride);
    const index_t output = lands + input * output_stride;
    if (m != first) return {(output + m / period) % output_stride, 0, 0, taps};
    const index_t whole = kernel / period;
    const index_t rest = kernel % period;
    return {output, input, rest > 0 && m < rest ? whole + 1 : whole, m * whole + (rest > 0 ? min(m, rest) : 0)};
  }

  /// From the input of the first of `count` positions to just past that of the last.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t reach(index_t count) const {
    return (count - 1) * input_stride + 1;
  }

  /// The taps of a phase whose inputs, for `count` positions from `first` on, do not lie wholly beyond a border.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr interval live_taps(const phase& f, index_t first, index_t count) const {
    const index_t input = first * input_stride + f.input;
    return {max(floor_div(input - in, step) + 1, 0), min(floor_div(input + reach(count) - 1, step) + 1, f.taps)};
  }

  /// The positions whose input is real, where position 0 reads input `first`.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr interval reading_inside(index_t first) const {
    return intersect({-floor_div(first, input_stride), -floor_div(first - in, input_stride)}, {0, positions});
  }

  /// Those for which that holds at every tap.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr interval inner_positions() const {
    const interval both = intersect(reading_inside(highest - halo), reading_inside(highest));
    return both.empty() ? interval{} : both;
  }

  /// Whether every tap of `count` positions from `first` on reads a real input.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool stays_inside(index_t first, index_t count) const {
    return first * input_stride + highest >= halo && first * input_stride + highest + reach(count) <= in;
  }
};

/// Where the stride does not divide the kernel, a folded phase would have zero weights. They would carry a NaN or an
/// infinity to outputs that it does not feed.
constexpr bool suits_subpixel(const conv_axis& a) {
  return a.output_stride > 1 && a.dilation == 1 && a.kernel % a.output_stride == 0;
}

constexpr phased_axis split_phases(const conv_axis& a, bool folded) {
  phased_axis result{a};
  const index_t common = std::gcd(a.output_stride, a.dilation);
  result.period = a.output_stride / common;
  result.step = a.dilation / common;
  if (folded) {
    result.fold = a.output_stride;
    result.lead = a.before % a.output_stride;
    result.taps = a.kernel / a.output_stride;
    result.highest = a.before / a.output_stride;
    result.halo = result.taps - 1;
  } else {
    result.phases = a.output_stride;
    result.taps = a.kernel;
    result.highest = -floor_div(-a.before, a.output_stride);
    result.halo = result.highest + floor_div((a.kernel - 1) * a.dilation - a.before, a.output_stride);
  }
  result.positions = ceil_div(a.out + result.lead, a.output_stride);
  return result;
}

}  // namespace kiln::detail
