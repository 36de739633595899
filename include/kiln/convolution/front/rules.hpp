// What conv and deconv refuse at compile time. Each set of rules is a class of its own, because Clang drops every
// member of one whose assertion fails, and reports each use of them.
#pragma once

#include <kiln/convolution/front/geometry.hpp>
#include <kiln/core/element.hpp>
#include <type_traits>

/// An assertion whose message starts with the operator's name.
#define KILN_DETAIL_RULE(holds, text)                         \
  static_assert(!Transposed || (holds), "kiln: deconv" text); \
  static_assert(Transposed || (holds), "kiln: conv" text)

namespace kiln::detail {

/// Instantiating this turns a fault into one error that names the setting and the rule.
template <bool Transposed, conv_fault Fault>
struct conv_rules {
  using enum conv_fault;
  KILN_DETAIL_RULE(Fault != no_axes, " needs an input with 1 to 3 spatial axes");
  KILN_DETAIL_RULE(Fault != empty_input, "'s input sizes must be at least 1");
  KILN_DETAIL_RULE(Fault != out_channels, " needs .out_channels, of at least 1");
  KILN_DETAIL_RULE(Fault != no_kernel, " needs .kernel");
  KILN_DETAIL_RULE(Fault != kernel_length, "'s .kernel must be one number, or one for each spatial axis");
  KILN_DETAIL_RULE(Fault != stride_length, "'s .stride must be one number, or one for each spatial axis");
  KILN_DETAIL_RULE(Fault != padding_length,
                   "'s .padding, .pre_padding and .post_padding must be one number, or one for each spatial "
                   "axis");
  KILN_DETAIL_RULE(Fault != output_padding_length,
                   "'s .output_padding must be one number, or one for each spatial axis");
  KILN_DETAIL_RULE(Fault != dilation_length, "'s .dilation must be one number, or one for each spatial axis");
  KILN_DETAIL_RULE(Fault != kernel, "'s .kernel must be at least 1");
  KILN_DETAIL_RULE(Fault != stride, "'s .stride must be at least 1");
  KILN_DETAIL_RULE(Fault != dilation, "'s .dilation must be at least 1, which is dense");
  KILN_DETAIL_RULE(Fault != groups, "'s .groups must be at least 1");
  KILN_DETAIL_RULE(Fault != groups_in, "'s input channels must be a multiple of .groups");
  KILN_DETAIL_RULE(Fault != groups_out, "'s .out_channels must be a multiple of .groups");
  KILN_DETAIL_RULE(Fault != padding, "'s .padding, .pre_padding and .post_padding must not be negative");
  KILN_DETAIL_RULE(Fault != caffe_padding, "'s .pre_padding and .post_padding must be equal in a caffe .padding_mode");
  KILN_DETAIL_RULE(Fault != output_padding,
                   "'s .output_padding must be at least 0, and below the larger of .stride and .dilation");
  static_assert(Fault != empty_output || !Transposed,
                "kiln: deconv's output size must be at least 1; the .padding crops all of it");
  static_assert(Fault != empty_output || Transposed,
                "kiln: conv's output size must be at least 1; the dilated .kernel is longer than the padded input");
  KILN_DETAIL_RULE(Fault != two_addends, " takes .accumulate or .residual, and not both");
  KILN_DETAIL_RULE(Fault != budget, "'s .scratch_budget must not be negative");
  KILN_DETAIL_RULE(Fault != too_large, "'s output or weights are too large for kiln::index_t");
  KILN_DETAIL_RULE(Fault != activation,
                   "'s .activation needs a finite slope, and a lower bound that is not above the upper");
  KILN_DETAIL_RULE(Fault != winograd,
                   "'s .algorithm = winograd needs a .dilation of 1, and an axis on which .kernel over "
                   ".stride, rounded up, is 2 or 3");
};

template <bool Transposed, class Src, class Dst, bool SumsFit, bool Winograd>
struct conv_element_rules {
  static constexpr bool quantized = quantized_element<Src>;
  KILN_DETAIL_RULE(quantized || floating_element<Dst>, " with a floating-point input needs a floating-point output");
  KILN_DETAIL_RULE((!quantized || quantized_element<Dst> || std::is_same_v<Dst, float>),
                   " with an 8-bit input needs an output of float, std::int8_t or std::uint8_t");
  KILN_DETAIL_RULE(!quantized || SumsFit,
                   " on 8 bits could overflow 32 bits: at most 65793 products may go into one output");
  KILN_DETAIL_RULE(!quantized || !Winograd, "'s .algorithm = winograd needs floating-point elements");
};

template <bool Transposed, bool Linear, bool Floating>
struct differentiable {
  KILN_DETAIL_RULE(Floating, "'s backward passes need floating-point elements");
  KILN_DETAIL_RULE(Linear || !Floating, "'s backward passes need an operator without an .activation");
};

/// The layouts that name the axes of one operator's weights would silently exchange the channels of the other's.
template <bool Transposed, bool Matches, class Layout>
struct weights_rules {
  static constexpr bool misnamed =
      Transposed ? std::is_same_v<Layout, hwio> : std::is_same_v<Layout, hwoi> || std::is_same_v<Layout, ohwi>;
  static_assert(Matches || !Transposed,
                "kiln: deconv's pack needs the dims and element of its `weights`: C_in, C_out / groups, kernel...");
  static_assert(Matches || Transposed,
                "kiln: conv's pack needs the dims and element of its `weights`: C_out, C_in / groups, kernel...");
  static_assert(!Matches || !misnamed || !Transposed,
                "kiln: hwio names a convolution's axes; deconv's weights from Keras are kiln::hwoi");
  static_assert(!Matches || !misnamed || Transposed,
                "kiln: hwoi and ohwi name a deconvolution's axes; conv's weights from Keras are kiln::hwio, and "
                "TFLite's OHWI ones are kiln::channels_last");
};

/// The compiler prints `LeastBytes` with the error.
template <bool Transposed, index_t Budget, index_t LeastBytes>
struct scratch_budget_rules {
  KILN_DETAIL_RULE(Budget == 0 || LeastBytes <= Budget,
                   " needs more than its .scratch_budget; the least is the last number of scratch_budget_rules<...>");
};

template <bool Transposed, bool FixedBatch, bool WholeStrides, bool ShortPadding, bool RoundsDown>
struct stream_rules {
  KILN_DETAIL_RULE(FixedBatch, "_stream needs a fixed N, since it holds its history inline");
  static_assert(WholeStrides, "kiln: conv_stream's chunk must be a multiple of its .stride on the first axis");
  static_assert(ShortPadding, "kiln: conv_stream's padding before the first axis must be below the dilated .kernel");
  static_assert(RoundsDown, "kiln: conv_stream takes no .padding_mode that rounds up");
};

}  // namespace kiln::detail

#undef KILN_DETAIL_RULE
