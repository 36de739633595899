// From a config to the sizes of its layer. This is all that tells conv from deconv.
#pragma once

#include <kiln/convolution/front/config.hpp>
#include <kiln/convolution/problem/geometry.hpp>
#include <type_traits>

namespace kiln::detail {

template <class Config>
inline constexpr bool is_transposed = std::is_same_v<std::remove_cv_t<Config>, deconv_config>;

enum class conv_fault {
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
  two_addends,
  budget,
};

/// After a fault it describes one element, so that no further error follows.
struct checked_geometry {
  conv_fault fault = conv_fault::none;
  conv_geometry shape{};
};

/// The first rule broken among those that need no arithmetic on sizes.
template <class Config>
constexpr conv_fault find_setting_fault(const Config& c, const point& src, int rank) {
  using enum conv_fault;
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
  if constexpr (is_transposed<Config>) {
    if (!fits_rank(c.output_padding, rank)) return output_padding_length;
  }
  if (!fits_rank(c.dilation, rank)) return dilation_length;
  if (!at_least(c.kernel, 1)) return kernel;
  if (!at_least(c.stride, 1)) return stride;
  if (!at_least(c.dilation, 1)) return dilation;
  if (c.groups < 1) return groups;
  if (src.c % c.groups != 0) return groups_in;
  if (c.out_channels % c.groups != 0) return groups_out;
  if (!is_valid(c.activation)) return activation;
  if (c.accumulate && c.residual != residual::none) return two_addends;
  return c.scratch_budget < 0 ? budget : none;
}

/// No axis is longer, with its padding. That leaves room for a tile past the end.
inline constexpr index_t longest_axis = index_max / 1024;

/// Completes `a`, which has its input, kernel and dilation, from entry `i` of the settings.
constexpr conv_fault resolve_axis(conv_axis& a, const deconv_config& c, int i) {
  a.output_stride = value_or(c.stride, i, 1);
  const index_t extra = value_or(c.output_padding, i, 0);
  if (extra < 0 || extra >= max(a.output_stride, a.dilation)) return conv_fault::output_padding;
  const index_t uncropped =
      saturating_add(saturating_add(saturating_mul(a.in - 1, a.output_stride), a.extent()), extra);
  if (max(uncropped, a.output_stride) > longest_axis) return conv_fault::too_large;

  const padding crop = resolve_padding(c, i, max(a.extent() - a.output_stride, 0));
  if (is_caffe_mode(c.padding_mode) && crop.before != crop.after) return conv_fault::caffe_padding;
  if (saturating_add(crop.before, crop.after) >= uncropped) return conv_fault::empty_output;
  a.before = crop.before;
  a.out = uncropped - crop.before - crop.after;
  return conv_fault::none;
}

constexpr bool rounds_up(padding_mode m) {
  return m == padding_mode::explicit_round_up || m == padding_mode::caffe_round_up;
}

constexpr conv_fault resolve_axis(conv_axis& a, const conv_config& c, int i) {
  const index_t stride = a.input_stride = value_or(c.stride, i, 1);
  if (max(max(a.in, a.extent()), stride) > longest_axis) return conv_fault::too_large;
  const padding pad = resolve_padding(c, i, max((ceil_div(a.in, stride) - 1) * stride + a.extent() - a.in, 0));
  if (is_caffe_mode(c.padding_mode) && pad.before != pad.after) return conv_fault::caffe_padding;
  const index_t padded = saturating_add(a.in, saturating_add(pad.before, pad.after));
  if (padded > longest_axis) return conv_fault::too_large;

  // As in pooling, rounding up adds no window that starts beyond the input.
  const bool up = rounds_up(c.padding_mode);
  a.out = floor_div(padded - a.extent() + (up ? stride - 1 : 0), stride) + 1;
  if (up && (a.out - 1) * stride - pad.before >= a.in) --a.out;
  a.before = a.extent() - 1 - pad.before;
  return a.out < 1 ? conv_fault::empty_output : conv_fault::none;
}

/// For an input whose last `rank` spatial axes are its own.
template <class Config>
constexpr checked_geometry make_geometry(const Config& c, const point& src, int rank) {
  if (const conv_fault fault = find_setting_fault(c, src, rank); fault != conv_fault::none) return {fault};
  conv_geometry g{src.n, c.groups, src.c / c.groups, c.out_channels / c.groups};
  for (int i = 0; i < rank; ++i) {
    conv_axis& a = g.axes[3 - rank + i];
    a = {.in = src.x[3 - rank + i], .kernel = c.kernel[i], .dilation = value_or(c.dilation, i, 1)};
    if (const conv_fault fault = resolve_axis(a, c, i); fault != conv_fault::none) return {fault};
  }
  if (c.algorithm == algorithm::winograd && !allows_winograd(g)) return {conv_fault::winograd};
  if (max(saturating_volume(g.dst_extent()), g.weights()) > index_max / index_t{sizeof(double)})
    return {conv_fault::too_large};
  return {conv_fault::none, g};
}

}  // namespace kiln::detail
