// The autoencoder. Its code has as many numbers as the patch pooled by 2, so the two can be compared.
#pragma once

#include "layers.hpp"
#include "pictures.hpp"

namespace autoencoder {

/// N is dynamic because the ranks' shares of a batch differ.
using patches = kiln::spec<real, kiln::channels_last, kiln::dynamic, 3, patch_side, patch_side>;

/// With a stride of 1, a deconvolution is a convolution with its weights flipped. Learned weights do not care.
constexpr kiln::deconv_config convolution(int channels) {
  return {.out_channels = channels, .kernel = 3, .padding = 1};
}
constexpr kiln::deconv_config doubling(int channels) {
  return {.out_channels = channels, .kernel = 4, .stride = 2, .padding = 1};
}

struct model {
  static constexpr int width = 16;

  explicit model(context& all) : shared(all) {}

  context& shared;
  signal<patches> input{shared};

  deconv_layer<patches, convolution(width), false> analyse{shared, input};
  norm_layer<decltype(analyse)::dst> encoder_norm{shared, analyse.out};
  pool_layer<decltype(encoder_norm)::dst> shrink{shared, encoder_norm.out};
  deconv_layer<decltype(shrink)::dst, convolution(3), true> encode{shared, shrink.out};

  deconv_layer<decltype(encode)::dst, doubling(width), false> enlarge{shared, encode.out};
  norm_layer<decltype(enlarge)::dst> decoder_norm{shared, enlarge.out};
  deconv_layer<decltype(decoder_norm)::dst, convolution(3), true> paint{shared, decoder_norm.out};

  signal<patches>& output = paint.out;

  static_assert(decltype(encode)::dst::size(1) == kiln::avg_pool<patches, halving>::dst::size(1));

  void forward() {
    analyse.forward();
    encoder_norm.forward();
    shrink.forward();
    encode.forward();
    enlarge.forward();
    decoder_norm.forward();
    paint.forward();
  }

  /// From output.gradient to this rank's share of every parameter's gradient.
  void backward() {
    paint.backward();
    decoder_norm.backward();
    enlarge.backward();
    encode.backward();
    shrink.backward();
    encoder_norm.backward();
    analyse.backward_weights();  // Nothing needs the gradient of the picture.
  }
};

}  // namespace autoencoder
