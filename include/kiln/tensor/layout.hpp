// Layouts: tags that turn a shape into strides. A user's own layout is written just as these are.
#pragma once

#include <array>
#include <kiln/core/integer.hpp>

namespace kiln {

/// The sizes of a tensor. Only the first `axes` entries of `spatial` count.
struct shape {
  index_t batch;
  index_t channels;
  int axes;
  std::array<index_t, 3> spatial;
};

/// Element (n, c, x...) lies at origin + n * sample + (c / block) * channel + c % block + sum of x[i] * spatial[i].
struct strides {
  index_t sample = 0;
  index_t channel = 0;
  std::array<index_t, 3> spatial{};
  index_t block = 1;
  index_t origin = 0;

  constexpr bool operator==(const strides&) const = default;
};

namespace detail {

/// Lays the spatial axes from `first` on out in row-major order, over cells of `cell` elements. Returns their size.
KILN_DETAIL_INLINE constexpr index_t lay_out_spatial(strides& result, const shape& s, index_t cell, int first = 0) {
  for (auto i = static_cast<std::size_t>(s.axes); i-- > static_cast<std::size_t>(first);) {
    result.spatial[i] = cell;
    cell *= s.spatial[i];
  }
  return cell;
}

template <index_t Block>
struct block_rule {
  static_assert(Block == 4 || Block == 8 || Block == 16, "kiln: blocked<B> needs a B of 4, 8 or 16");
};

}  // namespace detail

/// N, C, spatial...: NCHW, as in PyTorch and ONNX.
struct channels_first {
  KILN_DETAIL_INLINE static constexpr kiln::strides strides(shape s) {
    kiln::strides result;
    result.channel = detail::lay_out_spatial(result, s, 1);
    result.sample = result.channel * s.channels;
    return result;
  }
};

/// N, spatial..., C: NHWC, as in TensorFlow.
struct channels_last {
  KILN_DETAIL_INLINE static constexpr kiln::strides strides(shape s) {
    kiln::strides result{.channel = 1};
    result.sample = detail::lay_out_spatial(result, s, s.channels);
    return result;
  }
};

/// N, C / Block, spatial..., Block: oneDNN's nChw16c for a Block of 16.
template <index_t Block>
struct blocked {
  static_assert(sizeof(detail::block_rule<Block>) > 0);

  KILN_DETAIL_INLINE static constexpr kiln::strides strides(shape s) {
    kiln::strides result{.block = detail::max(Block, 1)};
    result.channel = detail::lay_out_spatial(result, s, result.block);
    result.sample = result.channel * detail::ceil_div(s.channels, result.block);
    return result;
  }
};

/// N, D, C / 16, H, W, 16: Ascend's layout for three spatial axes.
struct ndc1hwc0 {
  KILN_DETAIL_INLINE static constexpr kiln::strides strides(shape s) {
    kiln::strides result{.block = 16};
    result.channel = detail::lay_out_spatial(result, s, result.block, 1);
    result.spatial[0] = result.channel * detail::ceil_div(s.channels, result.block);
    result.sample = result.spatial[0] * s.spatial[0];
    return result;
  }
};

/// For deconvolution weights: kernel..., output channel, input channel, as in Keras.
struct hwoi {
  KILN_DETAIL_INLINE static constexpr kiln::strides strides(shape s) {
    kiln::strides result{.sample = 1, .channel = s.batch};
    detail::lay_out_spatial(result, s, s.batch * s.channels);
    return result;
  }
};

/// For convolution weights: kernel..., input channel, output channel, as in Keras. TFLite's are channels_last.
struct hwio : hwoi {};

/// For deconvolution weights: output channel, kernel..., input channel, as in TFLite.
struct ohwi {
  KILN_DETAIL_INLINE static constexpr kiln::strides strides(shape s) {
    kiln::strides result{.sample = 1};
    result.channel = detail::lay_out_spatial(result, s, s.batch);
    return result;
  }
};

}  // namespace kiln
