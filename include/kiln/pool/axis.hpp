// One spatial axis of a pooling: which inputs a window covers, and which windows cover an input.
#pragma once

#include <kiln/core/integer.hpp>

namespace kiln::detail {

/// The windows that cover one input. The j-th is `output - j * output_step`, with its tap `tap + j * tap_step`.
struct window_cover {
  index_t output;
  index_t tap;
  index_t count;
};

/// Tap k of window o lies on input `o * stride - before + k * dilation`. Kernels call these members on constants, so
/// whatever an axis does not need folds away.
struct pool_axis {
  index_t input = 1;
  index_t output = 1;
  index_t kernel = 1;
  index_t stride = 1;
  index_t dilation = 1;
  index_t before = 0;
  interval counted{0, 1};  ///< The positions that an average's divisor counts.

  index_t tap_step = 1;     ///< stride / gcd(stride, dilation)
  index_t output_step = 1;  ///< dilation / gcd(stride, dilation)
  index_t inverse = 0;      ///< Of output_step, modulo tap_step.

  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t extent() const { return (kernel - 1) * dilation + 1; }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t start(index_t o) const { return o * stride - before; }

  /// An axis of `size` cells along which nothing is pooled.
  static constexpr pool_axis identity(index_t size) { return {.input = size, .output = size, .counted = {0, size}}; }

  /// Whether some window reaches outside `bounds`.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool overhangs(interval bounds) const {
    return start(0) < bounds.begin || start(output - 1) + extent() > bounds.end;
  }

  /// The windows that lie wholly within `bounds`.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr interval windows_within(interval bounds) const {
    return {ceil_div(bounds.begin + before, stride),
            min(floor_div(bounds.end + before - extent(), stride) + 1, output)};
  }

  [[nodiscard]] KILN_DETAIL_INLINE constexpr interval taps_within(index_t o, interval bounds) const {
    if (!overhangs(bounds)) return {0, kernel};
    return {ceil_div(max(bounds.begin - start(o), 0), dilation),
            min(ceil_div(max(bounds.end - start(o), 0), dilation), kernel)};
  }

  /// The taps of window `o` that lie on inputs.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr interval taps(index_t o) const { return taps_within(o, {0, input}); }

  /// This axis's factor of the divisor of average `o`.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t divisor(index_t o) const { return taps_within(o, counted).size(); }

  /// From the first to the last input that some windows may read.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr interval inputs_of(interval outputs) const {
    return {max(start(outputs.begin), 0), min(start(outputs.end - 1) + extent(), input)};
  }

  /// From the first to the last window that may read some inputs.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr interval outputs_of(interval inputs) const {
    return {max(floor_div(inputs.begin + before - extent(), stride) + 1, 0),
            min((inputs.end - 1 + before) / stride + 1, output)};
  }

  /// The most inputs that `count` neighbouring windows span, and the most windows that span `count` inputs.
  [[nodiscard]] constexpr index_t most_inputs(index_t count) const {
    return min((count - 1) * stride + extent(), input);
  }
  [[nodiscard]] constexpr index_t most_outputs(index_t count) const {
    return min((count + extent() - 2) / stride + 1, output);
  }

  /// The most windows that cover one input.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t overlap() const { return ceil_div(kernel, tap_step); }

  /// The windows that would cover input `i` >= 0 if they went on for ever in both directions.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr window_cover endless_cover(index_t i) const {
    // Unsigned, because dividing by a constant is then cheaper.
    const auto position = static_cast<std::size_t>(i + before);
    const auto period = static_cast<std::size_t>(tap_step);
    const auto unit = static_cast<std::size_t>(stride / tap_step);
    const auto tap = static_cast<index_t>(position / unit % period * static_cast<std::size_t>(inverse) % period);
    const index_t first =
        dilation == 1 ? static_cast<index_t>(position / period) : (i + before - tap * dilation) / stride;
    return {first, tap, position % unit != 0 ? 0 : kernel / tap_step + (tap < kernel % tap_step ? 1 : 0)};
  }

  /// Those of them that exist.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr window_cover cover(index_t i) const {
    if (kernel == 1 && stride == 1) return {i, 0, 1};
    const window_cover all = endless_cover(i);

    // Most axes need only one of the two limits.
    const index_t skipped =
        input + before <= output * stride ? 0 : ceil_div(max(all.output - output + 1, 0), output_step);
    const index_t count =
        extent() - before <= stride ? all.count : min(all.count, floor_div(all.output, output_step) + 1);
    return {all.output - skipped * output_step, all.tap + skipped * tap_step, count - skipped};
  }
};

}  // namespace kiln::detail
