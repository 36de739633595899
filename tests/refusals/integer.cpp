// What integer-only layers, and the operators between them, refuse at compile time.
#include <array>
#include <kiln/conv.hpp>
#include <kiln/integer.hpp>

using namespace kiln::integer;
using Src = kiln::spec<std::int8_t, kiln::channels_last, 1, 4, 6, 6>;
using Layer = kiln::conv<Src, kiln::conv_config{.out_channels = 2, .kernel = 2}>;
constexpr kiln::affine map{0.5F, 0};

extern kiln::tensor<Src> x;
extern kiln::tensor<Layer::prepared> p;
extern kiln::tensor<Layer::dst> y;
extern kiln::tensor<Src::with_element<float>> real;
extern std::array<float, 2> bias;

void run() {
#if REFUSAL == 1  // expect: Prepared weights hold that and the .bias
  kiln::check(Layer::forward({.src = x, .weights = p, .bias = bias, .dst = y}));
#endif
#if REFUSAL == 2  // expect: each size of integer::add's inputs must be 1 or dst's
  kiln::check(add<add_config{map, map, map}>(x, y, x));
#endif
#if REFUSAL == 3  // expect: take tensors of std::int8_t
  kiln::check(logistic<map>(real, x));
#endif
#if REFUSAL == 4  // expect: needs a finite .scale and .beta
  kiln::check(softmax<softmax_config{}>(x, x));
#endif
}
