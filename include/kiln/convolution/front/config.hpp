// A deconvolution's settings, the sizes that follow from them, and the rules that they must keep.
#pragma once

#include <array>
#include <kiln/core/activation.hpp>
#include <kiln/core/element.hpp>
#include <kiln/core/integer.hpp>
#include <kiln/core/window.hpp>
#include <kiln/tensor/placement.hpp>

namespace kiln {

enum class algorithm { automatic, direct, winograd };

struct deconv_config {
  index_t out_channels = 0;  ///< Required.
  axes kernel = {};          ///< Required.
  axes stride = 1;
  axes padding = 0;
  axes pre_padding = {};   ///< If given, replaces `padding` at the start of each axis.
  axes post_padding = {};  ///< If given, replaces `padding` at the end.
  axes output_padding = 0;
  index_t groups = 1;
  axes dilation = 1;
  kiln::padding_mode padding_mode = kiln::padding_mode::explicit_round_down;
  bool accumulate = false;  ///< Whether forward adds to what dst holds, before the activation, as a residual needs.
  kiln::activation activation = {};
  kiln::algorithm algorithm = kiln::algorithm::automatic;
  int variant = -1;  ///< Which of the operator's `variants` runs forward. One out of range is ignored.
};

namespace detail {

/// One spatial axis: input i and tap k feed output i * stride + k * dilation - before.
struct conv_axis {
  index_t in = 1;
  index_t out = 1;
  index_t kernel = 1;
  index_t output_stride = 1;
  index_t dilation = 1;
  index_t before = 0;
  index_t input_stride =
      1;  ///< Above 1 only in an adjoint, which is a convolution that moves this many inputs an output.
};

enum class deconv_fault {
  none,
  no_axes,
  empty_input,
  out_channels,
  no_kernel,
  kernel_length,
  stride_length,
  padding_length,
  output_padding_length,
  dilation_length,
  kernel,
  stride,
  dilation,
  groups,
  groups_in,
  groups_out,
  padding,
  caffe_padding,
  output_padding,
  empty_output,
  too_large,
  activation,
  winograd,
};

/// A layer with three spatial axes, of which the leading ones may be of size 1.
/// After a fault it describes one element, so that no further error follows.
struct conv_geometry {
  deconv_fault fault = deconv_fault::none;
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
  [[nodiscard]] constexpr point weights_extent() const {
    return {groups * in_channels, out_channels, {axes[0].kernel, axes[1].kernel, axes[2].kernel}};
  }
};

/// The layer that maps the gradient of the output to that of the input, if its weights are flipped and transposed.
constexpr conv_geometry adjoint_of(const conv_geometry& g) {
  conv_geometry result{g.fault, g.batch, g.groups, g.out_channels, g.in_channels};
  for (int i = 0; i < 3; ++i) {
    const conv_axis& a = g.axes[i];
    result.axes[i] = {a.out, a.in, a.kernel, 1, a.dilation, (a.kernel - 1) * a.dilation - a.before, a.output_stride};
  }
  return result;
}

/// Whether every axis is dense, and the phases of one have up to 2 or 3 taps.
constexpr bool allows_winograd(const conv_geometry& g) {
  bool saves = false;
  for (const conv_axis& a : g.axes) {
    if (a.dilation != 1) return false;
    saves = saves || interval{2, 4}.holds(ceil_div(a.kernel, a.output_stride));
  }
  return saves;
}

/// The product of an extent's entries, with one sample if the batch is dynamic.
constexpr index_t saturating_volume(const point& p) {
  return saturating_mul(saturating_mul(saturating_mul(max(p.n, 1), p.c), saturating_mul(p.x[0], p.x[1])), p.x[2]);
}

/// The first rule broken among those that need no arithmetic on sizes.
constexpr deconv_fault find_setting_fault(const deconv_config& c, const point& src, int rank) {
  using enum deconv_fault;
  if (rank < 1) return no_axes;
  if (saturating_volume(src) == 0) return empty_input;
  if (c.out_channels < 1) return out_channels;
  if (c.kernel.count == 0) return no_kernel;
  if (!fits_rank(c.kernel, rank)) return kernel_length;
  if (!fits_rank(c.stride, rank)) return stride_length;
  for (const axes& side : {c.padding, c.pre_padding, c.post_padding}) {
    if (!fits_rank(side, rank)) return padding_length;
    if (!at_least(side, 0)) return padding;
  }
  if (!fits_rank(c.output_padding, rank)) return output_padding_length;
  if (!fits_rank(c.dilation, rank)) return dilation_length;
  if (!at_least(c.kernel, 1)) return kernel;
  if (!at_least(c.stride, 1)) return stride;
  if (!at_least(c.dilation, 1)) return dilation;
  if (c.groups < 1) return groups;
  if (src.c % c.groups != 0) return groups_in;
  if (c.out_channels % c.groups != 0) return groups_out;
  return none;
}

constexpr conv_geometry make_geometry(const deconv_config& c, const point& src, int rank) {
  using enum deconv_fault;
  if (const deconv_fault fault = find_setting_fault(c, src, rank); fault != none) return {fault};
  if (!is_valid(c.activation)) return {activation};

  conv_geometry result{none, src.n, c.groups, src.c / c.groups, c.out_channels / c.groups};
  for (int i = 0; i < rank; ++i) {
    conv_axis& a = result.axes[3 - rank + i];
    a = {src.x[3 - rank + i], 1, c.kernel[i], value_or(c.stride, i, 1), value_or(c.dilation, i, 1)};
    const index_t extra = value_or(c.output_padding, i, 0);
    if (extra < 0 || extra >= max(a.output_stride, a.dilation)) return {output_padding};

    const index_t extent = saturating_add(saturating_mul(a.kernel - 1, a.dilation), 1);
    const index_t uncropped = saturating_add(saturating_add(saturating_mul(a.in - 1, a.output_stride), extent), extra);
    if (max(uncropped, a.output_stride) > index_max / 1024) return {too_large};  // With room for a tile past the end.

    const detail::padding crop = resolve_padding(c, i, max(extent - a.output_stride, 0));
    if (is_caffe_mode(c.padding_mode) && crop.before != crop.after) return {caffe_padding};
    if (saturating_add(crop.before, crop.after) >= uncropped) return {empty_output};
    a.before = crop.before;
    a.out = uncropped - crop.before - crop.after;
  }
  if (c.algorithm == algorithm::winograd && !allows_winograd(result)) return {winograd};
  const index_t largest = max(saturating_volume(result.dst_extent()), saturating_volume(result.weights_extent()));
  return largest > index_max / index_t{sizeof(double)} ? conv_geometry{too_large} : result;
}

/// Instantiating this turns a fault into one error that names the setting and the rule.
template <deconv_fault Fault>
struct deconv_rules {
  using enum deconv_fault;
  static_assert(Fault != no_axes, "kiln: deconv needs an input with 1 to 3 spatial axes");
  static_assert(Fault != empty_input, "kiln: deconv's input sizes must be at least 1");
  static_assert(Fault != out_channels, "kiln: deconv needs .out_channels, of at least 1");
  static_assert(Fault != no_kernel, "kiln: deconv needs .kernel");
  static_assert(Fault != kernel_length, "kiln: deconv's .kernel must be one number, or one for each spatial axis");
  static_assert(Fault != stride_length, "kiln: deconv's .stride must be one number, or one for each spatial axis");
  static_assert(Fault != padding_length,
                "kiln: deconv's .padding, .pre_padding and .post_padding must be one number, or one for each spatial "
                "axis");
  static_assert(Fault != output_padding_length,
                "kiln: deconv's .output_padding must be one number, or one for each spatial axis");
  static_assert(Fault != dilation_length, "kiln: deconv's .dilation must be one number, or one for each spatial axis");
  static_assert(Fault != kernel, "kiln: deconv's .kernel must be at least 1");
  static_assert(Fault != stride, "kiln: deconv's .stride must be at least 1");
  static_assert(Fault != dilation, "kiln: deconv's .dilation must be at least 1, which is dense");
  static_assert(Fault != groups, "kiln: deconv's .groups must be at least 1");
  static_assert(Fault != groups_in, "kiln: deconv's input channels must be a multiple of .groups");
  static_assert(Fault != groups_out, "kiln: deconv's .out_channels must be a multiple of .groups");
  static_assert(Fault != padding, "kiln: deconv's .padding, .pre_padding and .post_padding must not be negative");
  static_assert(Fault != caffe_padding,
                "kiln: in a caffe .padding_mode, deconv's .pre_padding and .post_padding must be equal");
  static_assert(Fault != output_padding,
                "kiln: deconv's .output_padding must be at least 0, and below the larger of .stride and .dilation");
  static_assert(Fault != empty_output, "kiln: deconv's output size must be at least 1; the .padding crops all of it");
  static_assert(Fault != too_large, "kiln: deconv's output or weights are too large for kiln::index_t");
  static_assert(Fault != activation,
                "kiln: deconv's .activation needs a finite slope, and a lower bound that is not above the upper");
  static_assert(Fault != winograd,
                "kiln: deconv's .algorithm = winograd needs a .dilation of 1, and an axis on which .kernel over "
                ".stride, rounded up, is 2 or 3");
};

template <class Src, class Dst, bool SumsFit, bool Winograd>
struct deconv_element_rules {
  static constexpr bool quantized = quantized_element<Src>;
  static_assert(quantized || floating_element<Dst>,
                "kiln: deconv with a floating-point input needs a floating-point output");
  static_assert(!quantized || quantized_element<Dst> || std::is_same_v<Dst, float>,
                "kiln: deconv with an 8-bit input needs an output of float, std::int8_t or std::uint8_t");
  static_assert(!quantized || SumsFit,
                "kiln: an 8-bit deconv could overflow 32 bits: at most 65793 products may go into one output");
  static_assert(!quantized || !Winograd, "kiln: deconv's .algorithm = winograd needs floating-point elements");
};

template <bool Linear, bool Floating>
struct differentiable {
  static_assert(Floating, "kiln: deconv's backward passes need floating-point elements");
  static_assert(Linear || !Floating, "kiln: deconv's backward passes need an operator without an .activation");
};

}  // namespace detail
}  // namespace kiln
