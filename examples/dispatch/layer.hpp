// A layer that is built for several instruction sets. Everything here is the same type in every unit.
#pragma once

#include <cstddef>
#include <kiln/convolution/front/config.hpp>
#include <kiln/tensor.hpp>

namespace layer {

inline constexpr kiln::deconv_config config{.out_channels = 24, .kernel = 4, .stride = 2, .padding = 1};

using src = kiln::spec<float, kiln::channels_last, 1, 16, 9, 11>;
using weights = kiln::spec<float, kiln::channels_first, 16, 24, 4, 4>;
using dst = kiln::spec<float, kiln::channels_last, 1, 24, 18, 22>;

/// One instruction set's build. Packed weights differ from set to set, so here they are only memory, aligned as
/// operator new gives it.
struct kernel {
  const char* isa;
  std::size_t packed_bytes;
  kiln::status (*pack)(kiln::const_view<weights> from, void* packed);
  kiln::status (*forward)(kiln::const_view<src> x, const void* packed, kiln::view<dst> y);
};

extern const kernel sse2, avx2, avx512;

}  // namespace layer
