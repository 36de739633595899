// What 8-bit deconvolution, quantize and dequantize refuse at compile time.
#include <array>
#include <kiln/deconv.hpp>

constexpr kiln::deconv_config config{.out_channels = 2, .kernel = 2};
using Src = kiln::spec<std::uint8_t, kiln::channels_last, 1, 4, 6>;
using Real = Src::with_element<float>;
using Good = kiln::deconv<Src, config>;
using ToFloat = kiln::deconv<Src, config, float>;

extern kiln::tensor<Src> x;
extern kiln::tensor<Good::weights> w;
extern kiln::tensor<Good::dst> y;
extern kiln::tensor<ToFloat::dst> real_y;
extern std::array<float, 1> scales;

void run() {
#if REFUSAL == 1  // expect: needs a floating-point output
  static_cast<void>(sizeof(kiln::deconv<Real, config, std::int8_t>));
#endif
#if REFUSAL == 2  // expect: needs an output of float, std::int8_t or std::uint8_t
  static_cast<void>(sizeof(kiln::deconv<Src, config, kiln::float16>));
#endif
#if REFUSAL == 3  // expect: could overflow 32 bits
  static_cast<void>(sizeof(kiln::deconv<kiln::spec<std::int8_t, kiln::channels_last, 1, 32897, 6>, config>));
#endif
#if REFUSAL == 4  // expect: winograd needs floating-point elements
  static_cast<void>(sizeof(
      kiln::deconv<Src, kiln::deconv_config{.out_channels = 2, .kernel = 2, .algorithm = kiln::algorithm::winograd}>));
#endif
#if REFUSAL == 5  // expect: backward passes need floating-point elements
  kiln::check(Good::backward_data({.diff_dst = y, .weights = w, .diff_src = x}));
#endif
#if REFUSAL == 6  // expect: any
  kiln::check(Good::forward({.src = x, .weights = w, .dst = y}));
#endif
#if REFUSAL == 7  // expect: any
  kiln::check(Good::forward(
      {.src = x, .weights = w, .dst = y, .quantization = {.src = {.scale = 1}, .weight_scales = scales}}));
#endif
#if REFUSAL == 8  // expect: any
  kiln::check(ToFloat::forward({.src = x,
                                .weights = w,
                                .dst = real_y,
                                .quantization = {.src = {.scale = 1}, .weight_scales = scales, .dst = {.scale = 1}}}));
#endif
#if REFUSAL == 9  // expect: kiln: quantize goes from floating-point elements to 8-bit ones
  kiln::check(kiln::quantize(x, x, {}));
#endif
#if REFUSAL == 10  // expect: kiln: quantize and dequantize need tensors of equal dims
  kiln::check(kiln::dequantize(x, real_y, {}));
#endif
}
