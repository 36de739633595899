// What conv and conv_stream refuse at compile time, beyond the rules that they share with deconv.
#include <kiln/conv.hpp>

using config = kiln::conv_config;
using Src = kiln::spec<float, kiln::channels_last, 1, 4, 6>;
using Good = kiln::conv<Src, config{.out_channels = 4, .kernel = 3}>;

/// These use the operator as a program would, to show that no further error follows the first.
template <config Config>
void refuse() {
  using Op = kiln::conv<Src, Config>;
  kiln::tensor<typename Op::dst> y;
  kiln::check(Op::forward({.src = kiln::tensor<Src>(), .weights = kiln::tensor<typename Op::weights>(), .dst = y}));
}

template <config Config>
void refuse_stream() {
  using Stream = kiln::conv_stream<Src, Config>;
  kiln::tensor<typename Stream::dst> y;
  kiln::check(
      Stream().push({.src = kiln::tensor<Src>(), .weights = kiln::tensor<typename Stream::weights>(), .dst = y}));
}

extern kiln::tensor<Src> x;
extern kiln::tensor<Good::weights> w;
extern kiln::tensor<Good::dst> y;
extern kiln::tensor<Good::packed> packed;

void run() {
#if REFUSAL == 1  // expect: kiln: conv's input channels must be a multiple of .groups
  refuse<config{.out_channels = 3, .kernel = 3, .groups = 3}>();
#endif
#if REFUSAL == 2  // expect: kiln: conv's output size must be at least 1
  refuse<config{.out_channels = 2, .kernel = 3, .dilation = 3}>();
#endif
#if REFUSAL == 3  // expect: kiln: conv takes .accumulate or .residual
  kiln::conv<
      Src, config{.out_channels = 2, .kernel = 3, .accumulate = true, .residual = kiln::residual::after_activation}>();
#endif
#if REFUSAL == 4  // expect: kiln: conv needs more than its .scratch_budget
  refuse<config{.out_channels = 2, .kernel = 3, .scratch_budget = 10}>();
#endif
#if REFUSAL == 5  // expect: kiln: prelu and snake need .alpha
  refuse<config{.out_channels = 2, .kernel = 3, .activation = kiln::prelu}>();
#endif
#if REFUSAL == 6  // expect: kiln: only prelu and snake take .alpha
  kiln::check(Good::forward({.src = x, .weights = w, .residual = y, .dst = y}));
#endif
#if REFUSAL == 7  // expect: TFLite's OHWI ones are kiln::channels_last
  kiln::check(Good::pack(kiln::tensor<Good::weights::with_layout<kiln::ohwi>>(), packed));
#endif
#if REFUSAL == 8  // expect: kiln: conv_stream's chunk must be a multiple of its .stride
  refuse_stream<config{.out_channels = 2, .kernel = 4, .stride = 4}>();
#endif
#if REFUSAL == 9  // expect: kiln: conv_stream's padding before the first axis
  refuse_stream<config{.out_channels = 2, .kernel = 3, .padding = 3}>();
#endif
#if REFUSAL == 10  // expect: kiln: conv_stream takes no .padding_mode that rounds up
  refuse_stream<config{.out_channels = 2, .kernel = 3, .padding_mode = kiln::padding_mode::explicit_round_up}>();
#endif
}
