// kiln::pool_config, the geometry that follows from it, and what is wrong with one that is refused.
#pragma once

#include <array>
#include <kiln/core/window.hpp>
#include <kiln/pool/axis.hpp>
#include <kiln/tensor/placement.hpp>
#include <numeric>

namespace kiln {

/// The settings of max_pool and avg_pool.
struct pool_config {
  axes kernel = {};  ///< Required.
  axes stride = {};  ///< If not given, the kernel.
  axes padding = 0;
  axes pre_padding = {};   ///< If given, replaces `padding` before the input.
  axes post_padding = {};  ///< If given, replaces `padding` after the input.
  axes dilation = 1;
  kiln::padding_mode padding_mode = kiln::padding_mode::explicit_round_down;
  bool count_padding = true;  ///< Whether an average's divisor counts padded positions.
};

namespace detail {

enum class pool_fault {
  none,
  not_a_spec,
  no_axes,
  empty_input,
  no_kernel,
  wrong_length,
  below_one,
  negative_padding,
  too_large,
  uneven_caffe_padding,
  no_output,
  empty_window,
};

/// A pooling of any rank, as one of three axes. After a fault it describes one cell, so that no further error follows.
struct pool_geometry {
  pool_fault fault = pool_fault::none;
  index_t batch = 1;  ///< May be `dynamic`.
  index_t channels = 1;
  std::array<pool_axis, 3> x{};

  [[nodiscard]] constexpr point inputs(index_t n) const { return {n, channels, {x[0].input, x[1].input, x[2].input}}; }
  [[nodiscard]] constexpr point outputs(index_t n) const {
    return {n, channels, {x[0].output, x[1].output, x[2].output}};
  }

  /// The size of a window.
  [[nodiscard]] constexpr index_t cells() const {
    return saturating_mul(saturating_mul(x[0].kernel, x[1].kernel), x[2].kernel);
  }
};

/// No setting, and no window's size, may exceed this. It keeps all index arithmetic from overflowing.
inline constexpr index_t largest_pool_setting = sizeof(index_t) >= 8 ? 0x7fffffff : 0x7fff;
inline constexpr index_t largest_pool_window = 0x7fffffff;

constexpr pool_fault settings_fault(const pool_config& c, int rank) {
  if (c.kernel.count == 0) return pool_fault::no_kernel;
  for (const axes& setting : {c.kernel, c.stride, c.padding, c.pre_padding, c.post_padding, c.dilation}) {
    if (!fits_rank(setting, rank)) return pool_fault::wrong_length;
    for (const index_t value : setting.values) {
      if (value > largest_pool_setting) return pool_fault::too_large;
    }
  }
  if (!at_least(c.kernel, 1) || !at_least(c.stride, 1) || !at_least(c.dilation, 1)) return pool_fault::below_one;
  if (!at_least(c.padding, 0) || !at_least(c.pre_padding, 0) || !at_least(c.post_padding, 0)) {
    return pool_fault::negative_padding;
  }
  return pool_fault::none;
}

/// The x below `modulus` with `value * x % modulus == 1`, by Euclid's algorithm. The two have no common factor.
constexpr index_t modular_inverse(index_t value, index_t modulus) {
  value %= modulus;
  if (value <= 1) return value;
  return modulus - (modulus * modular_inverse(modulus, value) - 1) / value;
}

constexpr bool has_empty_window(const pool_axis& a) {
  if (a.taps(0).empty() || a.taps(a.output - 1).empty()) return true;
  // Between those two, taps can only step over the whole input. If `input + 1` windows do not, their pattern repeats.
  for (index_t o = 1; a.dilation > a.input && o < min(a.output, a.input + 1); ++o) {
    if (a.taps(o).empty()) return true;
  }
  return false;
}

/// Fills in `a`, of which the input is set, from entry `axis` of the settings.
constexpr pool_fault resolve_axis(pool_axis& a, const pool_config& c, int axis) {
  a.kernel = c.kernel[axis];
  a.stride = value_or(c.stride, axis, a.kernel);
  a.dilation = value_or(c.dilation, axis, 1);
  const padding pad =
      resolve_padding(c, axis, max((ceil_div(a.input, a.stride) - 1) * a.stride + a.extent() - a.input, 0));
  if (is_caffe_mode(c.padding_mode) && pad.before != pad.after) return pool_fault::uneven_caffe_padding;
  a.before = pad.before;
  a.counted = c.count_padding ? interval{-pad.before, a.input + pad.after} : interval{0, a.input};

  const bool up = c.padding_mode == padding_mode::explicit_round_up || c.padding_mode == padding_mode::caffe_round_up;
  a.output = floor_div(a.input + pad.before + pad.after - a.extent() + (up ? a.stride - 1 : 0), a.stride) + 1;
  if (up && a.start(a.output - 1) >= a.input) --a.output;
  if (a.output < 1) return pool_fault::no_output;

  const index_t common = std::gcd(a.stride, a.dilation);
  a.tap_step = a.stride / common;
  a.output_step = a.dilation / common;
  a.inverse = modular_inverse(a.output_step, a.tap_step);
  return has_empty_window(a) ? pool_fault::empty_window : pool_fault::none;
}

/// For an input whose last `rank` spatial axes are its own.
constexpr pool_geometry resolve_pool(const pool_config& config, const point& input, int rank) {
  if (rank == 0) return {pool_fault::no_axes};
  if (input.x[0] == 0 || input.x[1] == 0 || input.x[2] == 0) return {pool_fault::empty_input};
  if (const pool_fault fault = settings_fault(config, rank); fault != pool_fault::none) return {fault};
  pool_geometry result{.batch = input.n, .channels = input.c};
  for (int axis = 0; axis < rank; ++axis) {
    const auto slot = static_cast<std::size_t>(3 - rank) + static_cast<std::size_t>(axis);
    result.x[slot].input = input.x[slot];
    if (const pool_fault fault = resolve_axis(result.x[slot], config, axis); fault != pool_fault::none) return {fault};
  }
  return result.cells() > largest_pool_window ? pool_geometry{pool_fault::too_large} : result;
}

}  // namespace detail
}  // namespace kiln
