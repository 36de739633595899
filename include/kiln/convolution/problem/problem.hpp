// One pass of a layer, as a value. It is all that an algorithm is told, so no algorithm sees an operator.
#pragma once

#include <array>
#include <kiln/convolution/problem/arithmetic.hpp>
#include <kiln/convolution/problem/settings.hpp>
#include <kiln/core/activation.hpp>

namespace kiln::detail {

/// Where the weights lie.
struct weight_map {
  strides within;           ///< Of one group, whose `sample` is an input channel. Its spatial strides go by tap.
  index_t group = 0;        ///< From one group to the next.
  index_t input_block = 1;  ///< As `within.block` is for the outputs.
  bool flipped = false;  ///< Whether they are stored as a convolution's: by output first, and with the taps reversed.

  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t input(index_t c) const {
    return c / input_block * within.sample + c % input_block;
  }
};

/// The map of a tensor of weights with the strides `s`.
constexpr weight_map map_weights(const conv_geometry& g, const strides& s, bool flipped) {
  if (!flipped) return {s, g.in_channels * s.sample};
  weight_map result{
      {.sample = s.channel, .channel = s.sample, .origin = s.origin}, g.out_channels * s.sample, s.block, true};
  for (std::size_t i = 0; i < 3; ++i) {
    result.within.origin += (g.axes[i].kernel - 1) * s.spatial[i];
    result.within.spatial[i] = -s.spatial[i];
  }
  return result;
}

/// What is done to a sum before it is stored. See common/epilogue.hpp.
struct post_ops {
  bool bias = false;
  residual add = residual::none;
  bool addend_apart = false;  ///< Whether the addend is another tensor than dst. It lies as dst does.
  kiln::activation activation = {};
};

/// For a step of a stream. A call may then want only the first outputs along `axis`, and may hold the first `history`
/// inputs along it apart from the rest, if its plan can_read_seam().
struct stream_place {
  int axis = -1;
  index_t history = 0;
  index_t scratch = 0;  ///< What the stream itself takes of a budget.
};

struct conv_problem {
  conv_geometry shape;
  strides src;  ///< Not specs, so samples may overlap.
  strides dst;
  element_kind src_kind = element_kind::f32;
  element_kind dst_kind = element_kind::f32;
  element_kind weights_kind = element_kind::f32;
  product multiply = product::real;
  bool flipped = false;  ///< As for a weight_map.
  post_ops post = {};
  stream_place stream = {};
  algorithm allowed = algorithm::automatic;
  index_t scratch_budget = 0;         ///< 0 if the config gives none.
  std::array<int, 3> order{0, 1, 2};  ///< Which of the user's axes each axis here is.

  /// Of the type that sums are kept in.
  [[nodiscard]] constexpr int element_bytes() const { return weights_kind == element_kind::f64 ? 8 : 4; }
  [[nodiscard]] constexpr bool quantized() const { return src_kind >= element_kind::i8; }
  [[nodiscard]] constexpr bool converts_src() const { return bytes_of(src_kind) != element_bytes(); }
  [[nodiscard]] constexpr bool narrow_dst() const { return bytes_of(dst_kind) != element_bytes(); }
  /// Whether a store cannot convert in registers.
  [[nodiscard]] constexpr bool converts_dst() const {
    return (dst_kind == element_kind::f64) != (element_bytes() == 8);
  }
  [[nodiscard]] constexpr index_t weight_bytes() const { return shape.weights() * bytes_of(weights_kind); }

  /// The shape, with its input channels counted in the lanes that `multiply` takes.
  [[nodiscard]] constexpr conv_geometry lane_shape() const {
    conv_geometry g = shape;
    g.in_channels = ceil_div(g.in_channels, depth_of(multiply));
    return g;
  }

  /// Strides along the user's axes, as those along the problem's.
  [[nodiscard]] constexpr strides reordered(strides s) const {
    s.spatial = {s.spatial[order[0]], s.spatial[order[1]], s.spatial[order[2]]};
    return s;
  }

  [[nodiscard]] constexpr weight_map plain_weights() const {
    const point e = (flipped ? adjoint_of(shape) : shape).weights_extent();
    return map_weights(shape, channels_first::strides({e.n, e.c, 3, e.x}), flipped);
  }
};

/// Makes one long axis of neighbours that the kernel does not reach along, where both tensors have them so.
constexpr conv_problem with_pointwise_axes_joined(conv_problem p) {
  const auto pointwise = [](const conv_axis& a) {
    return a.kernel == 1 && a.input_stride == 1 && a.output_stride == 1 && a.before == 0 && a.in == a.out;
  };
  for (int i = 0; i < 2 && p.stream.axis < 0; ++i) {
    conv_axis& outer = p.shape.axes[i];
    conv_axis& inner = p.shape.axes[i + 1];
    const auto follows = [&](const strides& s) { return s.spatial[i] == inner.in * s.spatial[i + 1]; };
    if (!pointwise(outer) || !pointwise(inner) || !follows(p.src) || !follows(p.dst)) continue;
    inner.in = inner.out = inner.in * outer.in;
    outer = {};
  }
  return p;
}

/// Moves axes of a single cell to the front, since vectors of pixels run along the last axis.
constexpr conv_problem with_unit_axes_first(const conv_problem& given) {
  conv_problem result = given;
  int next = 0;
  for (const bool unit : {true, false}) {
    for (int i = 0; i < 3; ++i) {
      const conv_axis& a = given.shape.axes[i];
      if (unit != (a.in == 1 && a.out == 1 && a.kernel == 1)) continue;
      if (given.stream.axis == i) result.stream.axis = next;
      result.order[next] = i;
      result.shape.axes[next++] = a;
    }
  }
  result.src = result.reordered(given.src);
  result.dst = result.reordered(given.dst);
  return result;
}

/// The pass that takes the gradient of `p`'s output to that of its input, with the same plain weights.
constexpr conv_problem adjoint_of(conv_problem p) {
  p.shape = adjoint_of(p.shape);
  std::swap(p.src, p.dst);
  std::swap(p.src_kind, p.dst_kind);
  p.flipped = !p.flipped;
  p.post = {};
  return p;
}

}  // namespace kiln::detail
