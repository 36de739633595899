// For check.py: a call of each pass, on layers chosen for the largest arrays that the kernels keep on the stack.
#include <cstdint>
#include <kiln/kiln.hpp>

using kiln::channels_first, kiln::channels_last, kiln::spec;
using config = kiln::deconv_config;

// Never defined, so that the optimizer knows nothing of the arguments.
extern "C" void* unknown_buffer();

namespace {

template <class Spec>
kiln::view<Spec> any() {
  return kiln::view<Spec>(static_cast<typename Spec::element*>(unknown_buffer()));
}

std::span<std::byte> scratch() { return {static_cast<std::byte*>(unknown_buffer()), 1 << 30}; }

template <class Op>
bool forward() {
  return Op::forward({.src = any<typename Op::src>(),
                      .weights = any<typename Op::weights>(),
                      .bias = any<typename Op::bias>(),
                      .dst = any<typename Op::dst>(),
                      .scratch = scratch()})
      .ok();
}

// Phases that cannot fold wait on the stack, beside the parts of a long sum.
using Phases = kiln::deconv<spec<float, channels_first, 1, 4200, 200>,
                            config{.out_channels = 3, .kernel = 16, .stride = 8, .dilation = 3}>;
using Wide = kiln::deconv<spec<kiln::float16, channels_first, 2, 96, 13, 13>,
                          config{.out_channels = 96, .kernel = 4, .stride = 2, .algorithm = kiln::algorithm::winograd}>;
using Bytes = kiln::deconv_stream<spec<std::uint8_t, channels_first, 1, 64, 100>,
                                  config{.out_channels = 2, .kernel = 16, .stride = 8, .dilation = 3}>;
using Norm =
    kiln::batch_norm<spec<float, channels_last, 4, 67, 9, 9>, kiln::batch_norm_config{.activation = kiln::relu},
                     spec<kiln::bfloat16, channels_first, 4, 67, 9, 9>>;
using Pool = kiln::max_pool<spec<float, channels_first, 1, 3, 20, 200>, kiln::pool_config{.kernel = 5, .stride = 4}>;

}  // namespace

extern "C" {

bool call_deconv_forward() { return forward<Phases>(); }
bool call_winograd_forward() { return forward<Wide>(); }

bool call_deconv_backward_data() {
  return Wide::backward_data({.diff_dst = any<Wide::dst>(),
                              .weights = any<Wide::weights>(),
                              .diff_src = any<Wide::src>(),
                              .scratch = scratch()})
      .ok();
}

bool call_deconv_backward_weights() {
  return Wide::backward_weights({.src = any<Wide::src>(),
                                 .diff_dst = any<Wide::dst>(),
                                 .diff_weights = any<Wide::diff_weights>(),
                                 .diff_bias = any<Wide::bias>(),
                                 .scratch = scratch()})
      .ok();
}

bool call_stream_push(Bytes& stream, kiln::index_t frames, std::span<const float> scales, kiln::affine map) {
  return stream
      .push({.src = any<Bytes::src>(),
             .weights = any<Bytes::weights>(),
             .dst = any<Bytes::dst>(),
             .quantization = {.src = map, .weight_scales = scales, .dst = map},
             .frames = frames,
             .scratch = scratch()})
      .ok();
}

bool call_batch_norm_training() {
  return Norm::forward_training({.src = any<Norm::src>(),
                                 .dst = any<Norm::dst>(),
                                 .batch_mean = any<Norm::channel>(),
                                 .workspace = any<Norm::workspace>(),
                                 .scratch = scratch()})
      .ok();
}

bool call_batch_norm_backward() {
  return Norm::backward({.src = any<Norm::src>(),
                         .mean = any<Norm::channel>(),
                         .variance = any<Norm::channel>(),
                         .scale = any<Norm::channel>(),
                         .workspace = any<Norm::workspace>(),
                         .diff_dst = any<Norm::diff>(),
                         .diff_src = any<Norm::diff>(),
                         .epsilon = 1e-5,
                         .scratch = scratch()})
      .ok();
}

bool call_max_pool_backward() {
  return Pool::backward({.src = any<Pool::src>(),
                         .diff_dst = any<Pool::dst>(),
                         .diff_src = any<Pool::src>(),
                         .scratch = scratch()})
      .ok();
}
}
