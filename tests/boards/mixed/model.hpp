// A small network that uses no heap: a streaming 8-bit deconvolution, a batch norm, and a max pool with its gradient.
#pragma once

#include <cstdint>
#include <kiln/tensor.hpp>

namespace model {

using input = kiln::spec<std::int8_t, kiln::channels_last, 1, 16, 4>;  // 4 frames of 16 channels.
using upsampled = kiln::spec<std::int8_t, kiln::channels_last, 1, 8, 16>;
using tail = kiln::spec<std::int8_t, kiln::channels_last, 1, 8, 4>;
using features = upsampled::with_element<float>;

struct results {
  kiln::static_tensor<upsampled> frames;
  kiln::static_tensor<features> normalized;
  kiln::static_tensor<features> gradient;  ///< Of half the pooled features' sum of squares, by `normalized`.
};

/// Takes the first `frames` frames of a chunk through the deconvolution alone.
kiln::status upsample(kiln::const_view<input> chunk, kiln::index_t frames, kiln::view<upsampled> out);

/// Takes a whole chunk through every layer.
kiln::status step(kiln::const_view<input> chunk, results& out);

/// Ends the stream.
kiln::status finish(kiln::view<tail> out);

}  // namespace model
