// What deconv_stream refuses at compile time.
#include <kiln/deconv.hpp>

using config = kiln::deconv_config;
using Chunk = kiln::spec<float, kiln::channels_last, 1, 4, 1, 6>;

/// Uses the stream as a program would, to show that no further error follows the first.
template <class S, config Config>
void refuse(kiln::const_view<S> x) {
  using Stream = kiln::deconv_stream<S, Config>;
  kiln::tensor<typename Stream::dst> y;
  kiln::check(Stream().push({.src = x, .weights = kiln::tensor<typename Stream::weights>(), .dst = y}));
}

void run() {
#if REFUSAL == 1  // expect: deconv_stream needs a fixed N
  using Any = kiln::spec<float, kiln::channels_last, kiln::dynamic, 4, 6>;
  refuse<Any, config{.out_channels = 2, .kernel = 3}>(kiln::tensor<Any>(1));
#endif
#if REFUSAL == 2  // expect: needs .kernel
  refuse<Chunk, config{.out_channels = 2}>(kiln::tensor<Chunk>());
#endif
#if REFUSAL == 3  // expect: .output_padding must be at least 0
  refuse<Chunk, config{.out_channels = 2, .kernel = 3, .padding = {9, 0}, .output_padding = {0, 1}}>(
      kiln::tensor<Chunk>());
#endif
#if REFUSAL == 4  // expect: the .padding crops all of it
  refuse<Chunk, config{.out_channels = 2, .kernel = 3, .padding = {0, 4}}>(kiln::tensor<Chunk>());
#endif
#if REFUSAL == 5  // expect: needs an input with 1 to 3 spatial axes
  using Flat = kiln::spec<float, kiln::channels_first, 1, 4>;
  refuse<Flat, config{.out_channels = 2, .kernel = 3}>(kiln::tensor<Flat>());
#endif
#if REFUSAL == 6  // expect: a pass that this operator does not have
  using Stream = kiln::deconv_stream<Chunk, config{.out_channels = 2, .kernel = 3}>;
  static_cast<void>(kiln::scratch_bytes<Stream, kiln::pass::backward_data>());
#endif
}
