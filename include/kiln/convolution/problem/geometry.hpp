// The sizes of a pass. One description serves a convolution, a deconvolution and the data gradients of both.
#pragma once

#include <array>
#include <kiln/core/integer.hpp>
#include <kiln/tensor/placement.hpp>

namespace kiln::detail {

/// One spatial axis. Input i and tap k feed output j where
///
///     i * output_stride + k * dilation - before = j * input_stride
///
/// A deconvolution has an input stride of 1. A convolution has an output stride of 1, and counts its taps backwards.
struct conv_axis {
  index_t in = 1;
  index_t out = 1;
  index_t kernel = 1;
  index_t output_stride = 1;
  index_t dilation = 1;
  index_t before = 0;
  index_t input_stride = 1;

  /// From the first tap to just past the last.
  [[nodiscard]] constexpr index_t extent() const { return saturating_add(saturating_mul(kernel - 1, dilation), 1); }
  /// The most taps that a phase has. See phases.hpp.
  [[nodiscard]] constexpr index_t phase_taps() const { return ceil_div(kernel, output_stride * input_stride); }
};

/// The batch that plans are made for when it is dynamic.
inline constexpr index_t typical_batch = 4;

/// The product of an extent's entries, with one sample if the batch is dynamic.
constexpr index_t saturating_volume(const point& p) {
  return saturating_mul(saturating_mul(saturating_mul(max(p.n, 1), p.c), saturating_mul(p.x[0], p.x[1])), p.x[2]);
}

/// Three spatial axes, of which the leading ones may be of size 1.
struct conv_geometry {
  index_t batch = 1;  ///< May be `dynamic`.
  index_t groups = 1;
  index_t in_channels = 1;   ///< Of one group.
  index_t out_channels = 1;  ///< Of one group.
  std::array<conv_axis, 3> axes{};

  [[nodiscard]] constexpr point src_extent() const {
    return {batch, groups * in_channels, {axes[0].in, axes[1].in, axes[2].in}};
  }
  [[nodiscard]] constexpr point dst_extent() const {
    return {batch, groups * out_channels, {axes[0].out, axes[1].out, axes[2].out}};
  }
  /// As a deconvolution stores them.
  [[nodiscard]] constexpr point weights_extent() const {
    return {groups * in_channels, out_channels, {axes[0].kernel, axes[1].kernel, axes[2].kernel}};
  }
  [[nodiscard]] constexpr index_t weights() const { return saturating_volume(weights_extent()); }
  [[nodiscard]] constexpr index_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  [[nodiscard]] constexpr index_t planned_batch() const { return batch == dynamic ? typical_batch : batch; }
  [[nodiscard]] constexpr bool is_depthwise() const { return groups > 1 && in_channels == 1 && out_channels == 1; }
};

/// The axis of the pass that runs the other way, with the kernel flipped.
constexpr conv_axis adjoint_of(const conv_axis& a) {
  return {a.out, a.in, a.kernel, a.input_stride, a.dilation, a.extent() - 1 - a.before, a.output_stride};
}

constexpr conv_geometry adjoint_of(const conv_geometry& g) {
  const auto& [d, h, w] = g.axes;
  return {g.batch, g.groups, g.out_channels, g.in_channels, {adjoint_of(d), adjoint_of(h), adjoint_of(w)}};
}

/// Whether every axis is dense, and the phases of one have up to 2 or 3 taps.
constexpr bool allows_winograd(const conv_geometry& g) {
  bool saves = false;
  for (const conv_axis& a : g.axes) {
    if (a.dilation != 1) return false;
    saves = saves || interval{2, 4}.holds(a.phase_taps());
  }
  return saves;
}

}  // namespace kiln::detail
