// Convolution, with any stride, in 1D, 2D and 3D.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/convolution/front/operator.hpp>
#include <kiln/convolution/stream/operator.hpp>

namespace kiln::inline KILN_DETAIL_TARGET {

/// Along each axis, with Ci and Co the channels of one group g, and B the padding before:
///
///     dst[n, g Co + o, j] += src[n, g Ci + c, j * stride + k * dilation - B] * weights[g Co + o, c, k]
///
/// The bias is added to every output, and the activation comes last. A NaN reaches the outputs that it feeds. See
/// docs/convolution.md.
template <class Src, conv_config Config, class DstElement = typename Src::element,
          class DstLayout = typename Src::layout, class DiffSrcLayout = typename Src::layout,
          class DiffDstLayout = DstLayout>
struct conv : detail::convolution<Src, Config, DstElement, DstLayout, DiffSrcLayout, DiffDstLayout> {
  template <int Variant>
  using with_variant =
      conv<Src, detail::with_variant(Config, Variant), DstElement, DstLayout, DiffSrcLayout, DiffDstLayout>;
  template <class ForSrc, class ForDst>
  using with_gradient_layouts = conv<Src, Config, DstElement, DstLayout, ForSrc, ForDst>;
};

/// The same, chunk by chunk along the first spatial axis. See docs/streaming.md.
template <class Src, conv_config Config, class DstElement = typename Src::element,
          class DstLayout = typename Src::layout>
class conv_stream : public detail::convolution_stream<Src, Config, DstElement, DstLayout> {};

}  // namespace kiln::inline KILN_DETAIL_TARGET

#include <kiln/core/pop_macros.hpp>
