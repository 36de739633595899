// What deconv refuses at compile time.
#include <kiln/deconv.hpp>

using config = kiln::deconv_config;
using Src = kiln::spec<float, kiln::channels_last, 1, 4, 6, 6>;
using Good = kiln::deconv<Src, config{.out_channels = 2, .kernel = 3}>;

/// Uses the operator as a program would, to show that no further error follows the first.
template <class S, config Config>
void refuse() {
  using Op = kiln::deconv<S, Config>;
  kiln::tensor<typename Op::dst> y;
  kiln::check(Op::forward({.src = kiln::tensor<S>(), .weights = kiln::tensor<typename Op::weights>(), .dst = y}));
}

extern kiln::tensor<Src> x;
extern kiln::tensor<Good::weights> w;
extern kiln::tensor<Good::dst> y;

void run() {
#if REFUSAL == 1  // expect: needs an input with 1 to 3 spatial axes
  refuse<kiln::spec<float, kiln::channels_first, 1, 4>, config{.out_channels = 2, .kernel = 3}>();
#endif
#if REFUSAL == 2  // expect: input sizes must be at least 1
  refuse<kiln::spec<float, kiln::channels_first, 1, 4, 0>, config{.out_channels = 2, .kernel = 3}>();
#endif
#if REFUSAL == 3  // expect: needs .out_channels
  refuse<Src, config{.kernel = 3}>();
#endif
#if REFUSAL == 4  // expect: needs .kernel
  refuse<Src, config{.out_channels = 2}>();
#endif
#if REFUSAL == 5  // expect: .kernel must be one number
  refuse<Src, config{.out_channels = 2, .kernel = {3, 3, 3, 3}}>();
#endif
#if REFUSAL == 6  // expect: .stride must be one number
  refuse<Src, config{.out_channels = 2, .kernel = 3, .stride = {1, 2, 3}}>();
#endif
#if REFUSAL == 7  // expect: .post_padding must be one number
  refuse<Src, config{.out_channels = 2, .kernel = 3, .post_padding = {1, 2, 3}}>();
#endif
#if REFUSAL == 8  // expect: .output_padding must be one number
  refuse<Src, config{.out_channels = 2, .kernel = 3, .output_padding = {0, 0, 0}}>();
#endif
#if REFUSAL == 9  // expect: .dilation must be one number
  refuse<Src, config{.out_channels = 2, .kernel = 3, .dilation = {1, 1, 1}}>();
#endif
#if REFUSAL == 10  // expect: .kernel must be at least 1
  refuse<Src, config{.out_channels = 2, .kernel = {3, 0}}>();
#endif
#if REFUSAL == 11  // expect: .stride must be at least 1
  refuse<Src, config{.out_channels = 2, .kernel = 3, .stride = 0}>();
#endif
#if REFUSAL == 12  // expect: .dilation must be at least 1
  refuse<Src, config{.out_channels = 2, .kernel = 3, .dilation = 0}>();
#endif
#if REFUSAL == 13  // expect: .groups must be at least 1
  refuse<Src, config{.out_channels = 2, .kernel = 3, .groups = 0}>();
#endif
#if REFUSAL == 14  // expect: input channels must be a multiple of .groups
  refuse<Src, config{.out_channels = 3, .kernel = 3, .groups = 3}>();
#endif
#if REFUSAL == 15  // expect: .out_channels must be a multiple of .groups
  refuse<Src, config{.out_channels = 2, .kernel = 3, .groups = 4}>();
#endif
#if REFUSAL == 16  // expect: must not be negative
  refuse<Src, config{.out_channels = 2, .kernel = 3, .pre_padding = {0, -1}}>();
#endif
#if REFUSAL == 17  // expect: must be equal
  refuse<Src,
         config{
             .out_channels = 2, .kernel = 3, .pre_padding = 1, .padding_mode = kiln::padding_mode::caffe_round_up}>();
#endif
#if REFUSAL == 18  // expect: .output_padding must be at least 0
  refuse<Src, config{.out_channels = 2, .kernel = 3, .stride = 2, .output_padding = 2}>();
#endif
#if REFUSAL == 19  // expect: .output_padding must be at least 0
  refuse<Src, config{.out_channels = 2, .kernel = 3, .output_padding = -1}>();
#endif
#if REFUSAL == 20  // expect: output size must be at least 1
  refuse<Src, config{.out_channels = 2, .kernel = 3, .padding = 4}>();
#endif
#if REFUSAL == 21  // expect: too large for kiln::index_t
  refuse<Src, config{.out_channels = 2, .kernel = 3, .stride = 1LL << 40}>();
#endif
#if REFUSAL == 22  // expect: .activation needs a finite slope
  refuse<Src, config{.out_channels = 2, .kernel = 3, .activation = kiln::clamp(1, 0)}>();
#endif
#if REFUSAL == 23  // expect: needs a floating-point output
  static_cast<void>(sizeof(kiln::deconv<Src, config{.out_channels = 2, .kernel = 3}, std::uint8_t>));
#endif
#if REFUSAL == 24  // expect: kiln: scratch_bytes names a pass
  static_cast<void>(kiln::scratch_bytes<Good, kiln::pass::grad_grad>());
#endif
#if REFUSAL == 25  // expect: kiln: deconv's pack needs
  kiln::tensor<Good::packed> p;
  kiln::check(Good::pack(x, p));
#endif
#if REFUSAL == 26  // expect: kiln: the range's length
  kiln::check(Good::forward({.src = x, .weights = std::array<float, 5>(), .dst = y}));
#endif
#if REFUSAL == 27  // expect: any
  kiln::check(Good::forward({.src = x, .dst = y}));
#endif
#if REFUSAL == 28  // expect: any
  kiln::check(Good::forward({.src = y, .weights = w, .dst = x}));
#endif
#if REFUSAL == 29  // expect: kiln: deconv's backward passes need an operator without an .activation
  using Fused = kiln::deconv<Src, config{.out_channels = 2, .kernel = 3, .activation = kiln::relu}>;
  kiln::check(Fused::backward_data({.diff_dst = y, .weights = w, .diff_src = x}));
  kiln::check(Fused::backward_weights({.src = x, .diff_dst = y, .diff_weights = w}));
#endif
#if REFUSAL == 30  // expect: .algorithm = winograd needs
  refuse<Src, config{.out_channels = 2, .kernel = 2, .stride = 2, .algorithm = kiln::algorithm::winograd}>();
#endif
#if REFUSAL == 31  // expect: .algorithm = winograd needs
  refuse<Src, config{.out_channels = 2, .kernel = 3, .dilation = {1, 2}, .algorithm = kiln::algorithm::winograd}>();
#endif
}
