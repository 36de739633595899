// Stages: boxes of a tensor, copied to scratch in the layout and type that a kernel wants.
#pragma once

#include <array>
#include <kiln/convolution/problem/phases.hpp>
#include <kiln/tensor/placement.hpp>

namespace kiln::detail {

struct stage {
  strides layout;
  index_t size = 0;  ///< In elements, rounded up to whole cache lines.
};

struct stage_format {
  index_t line = 16;      ///< The elements of a cache line.
  index_t row_lanes = 0;  ///< 0 for channels-last. Otherwise channels-first, with rows of whole vectors.
  bool spread = true;     ///< Whether to pad, so that a kernel's loads do not all fall in one set of the cache.

  [[nodiscard]] constexpr index_t pitch(index_t n) const { return spread && n % (8 * line) == 0 ? n + line : n; }

  [[nodiscard]] constexpr stage lay_out(const point& box) const {
    strides s;
    if (row_lanes > 0) {
      const index_t row = round_up(box.x[2], row_lanes);
      s = {.channel = pitch(box.x[0] * box.x[1] * row), .spatial = {box.x[1] * row, row, 1}};
      s.sample = box.c * s.channel;
    } else {
      const index_t pixel = pitch(box.c);
      s = {.channel = 1, .spatial = {box.x[1] * box.x[2] * pixel, box.x[2] * pixel, pixel}};
      s.sample = box.x[0] * s.spatial[0];
    }
    return {s, round_up(box.n * s.sample, line)};
  }
};

inline namespace KILN_DETAIL_TARGET {
/// What a stage holds. The next block may need the same inputs, or at least the same zeros.
struct stage_contents {
  point first{-1, -1, {}};
  std::array<interval, 3> real{};  ///< Which inputs exist, counted from `first`.
};
}  // namespace KILN_DETAIL_TARGET

/// The stage of all that a block of positions reads, with zeros where that lies beyond the tensor.
struct input_stage {
  std::array<phased_axis, 3> axes;
  point block;  ///< Samples, channels and positions.
  stage_format format;

  /// From one tap to the next. The inputs that a wide dilation skips are left out.
  [[nodiscard]] constexpr index_t step(int axis) const {
    return axes[axis].output_stride == 1 ? min(axes[axis].step, axes[axis].reach(block.x[axis])) : axes[axis].step;
  }
  [[nodiscard]] constexpr index_t halo(int axis) const {
    return axes[axis].output_stride == 1 ? (axes[axis].kernel - 1) * step(axis) : axes[axis].halo;
  }

  /// Where inputs are left out, each tap has a piece of the stage to itself.
  [[nodiscard]] constexpr index_t pieces(int axis) const {
    return step(axis) < axes[axis].step ? axes[axis].kernel : 1;
  }

  [[nodiscard]] constexpr point box() const {
    point result = block;
    for (int i = 0; i < 3; ++i) result.x[i] = axes[i].reach(block.x[i]) + halo(i);
    return result;
  }

  /// The size of the box of a tensor with `channels` channels that a block reads.
  [[nodiscard]] constexpr point read_extent(index_t channels) const {
    point result{block.n, min(block.c, channels), {}};
    for (int i = 0; i < 3; ++i) result.x[i] = min(axes[i].reach(block.x[i]) + axes[i].halo, axes[i].in);
    return result;
  }

  /// Where the window of the position `first` starts, which may be outside the tensor.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr point first_cell(point first) const {
    for (int i = 0; i < 3; ++i) first.x[i] = first.x[i] * axes[i].input_stride + axes[i].highest - axes[i].halo;
    return first;
  }

  /// Where the box that is read starts, for the block at `first`.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr point first_read(point first) const {
    first = first_cell(first);
    for (int i = 0; i < 3; ++i) first.x[i] = max(first.x[i], 0);
    return first;
  }

  [[nodiscard]] constexpr stage laid_out() const { return format.lay_out(box()); }
};

}  // namespace kiln::detail
