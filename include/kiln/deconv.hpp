// Deconvolution, also called transposed convolution, in 1D, 2D and 3D.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/convolution/front/operator.hpp>
#include <kiln/convolution/stream/operator.hpp>

namespace kiln::inline KILN_DETAIL_TARGET {

/// Along each axis, with Ci and Co the channels of one group g, and B the padding before:
///
///     dst[n, g Co + o, i * stride + k * dilation - B] += src[n, g Ci + c, i] * weights[g Ci + c, o, k]
///
/// The bias is added to every output, and the activation comes last. A NaN reaches the outputs that it feeds. See
/// docs/convolution.md.
template <class Src, deconv_config Config, class DstElement = typename Src::element,
          class DstLayout = typename Src::layout, class DiffSrcLayout = typename Src::layout,
          class DiffDstLayout = DstLayout>
struct deconv : detail::convolution<Src, Config, DstElement, DstLayout, DiffSrcLayout, DiffDstLayout> {
  template <int Variant>
  using with_variant =
      deconv<Src, detail::with_variant(Config, Variant), DstElement, DstLayout, DiffSrcLayout, DiffDstLayout>;
  template <class ForSrc, class ForDst>
  using with_gradient_layouts = deconv<Src, Config, DstElement, DstLayout, ForSrc, ForDst>;
};

/// The same, chunk by chunk along the first spatial axis. See docs/streaming.md.
template <class Src, deconv_config Config, class DstElement = typename Src::element,
          class DstLayout = typename Src::layout>
class deconv_stream : public detail::convolution_stream<Src, Config, DstElement, DstLayout> {};

}  // namespace kiln::inline KILN_DETAIL_TARGET

#include <kiln/core/pop_macros.hpp>
