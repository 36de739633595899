// The autoencoder. Its code has as many numbers as the patch pooled by 2, so the two can be compared.
#pragma once

#include "layers.hpp"
#include "pictures.hpp"

namespace autoencoder {

/// N is dynamic because the ranks' shares of a batch differ.
using patches = kiln::spec<real, kiln::channels_last, kiln::dynamic, 3, patch_side, patch_side>;

constexpr kiln::conv_config halving(int channels) {
  return {.out_channels = channels, .kernel = 4, .stride = 2, .padding = 1};
}
constexpr kiln::conv_config mixing(int channels) { return {.out_channels = channels, .kernel = 3, .padding = 1}; }
constexpr kiln::deconv_config doubling(int channels) {
  return {.out_channels = channels, .kernel = 4, .stride = 2, .padding = 1};
}

struct model {
  static constexpr int width = 16;

  explicit model(context& all) : shared(all) {}

  context& shared;
  signal<patches> input{shared};

  conv_layer<patches, halving(width), false> shrink{shared, input};
  norm_layer<decltype(shrink)::dst> encoder_norm{shared, shrink.out};
  conv_layer<decltype(encoder_norm)::dst, mixing(3), true> encode{shared, encoder_norm.out};

  deconv_layer<decltype(encode)::dst, doubling(width), false> enlarge{shared, encode.out};
  norm_layer<decltype(enlarge)::dst> decoder_norm{shared, enlarge.out};
  conv_layer<decltype(decoder_norm)::dst, mixing(3), true> paint{shared, decoder_norm.out};

  signal<patches>& output = paint.out;

  static_assert(4 * decltype(encode)::dst::size(1) == patches::size(1));

  void forward() {
    shrink.forward();
    encoder_norm.forward();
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
    encoder_norm.backward();
    shrink.backward_weights();  // Nothing needs the gradient of the picture.
  }
};

}  // namespace autoencoder
