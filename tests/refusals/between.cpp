// What the operators between layers refuse at compile time.
#include <kiln/elementwise.hpp>
#include <kiln/pixels.hpp>
#include <kiln/rearrange.hpp>
#include <kiln/reduce.hpp>

using Small = kiln::spec<float, kiln::channels_first, 1, 6, 3>;
kiln::tensor<Small> x, y;
kiln::tensor<Small::with_layout<kiln::blocked<4>>> blocks;
kiln::tensor<kiln::spec<float, kiln::channels_first, 1, 6, 6>> wide;

#if REFUSAL == 1  // expect: kiln: an input's sizes must each be the output's or 1
kiln::status s = kiln::add(x, wide, y);
#endif
#if REFUSAL == 2  // expect: kiln: an output must be writable
kiln::status s = kiln::fill(1, kiln::tensor<Small>());
#endif
#if REFUSAL == 3  // expect: kiln: elementwise takes a function, tensors or numbers
kiln::status s = kiln::elementwise([](auto v) { return v; }, "x", y);
#endif
#if REFUSAL == 4  // expect: kiln: prelu and snake take an alpha
kiln::status s = kiln::activate<kiln::prelu>(x, y);
#endif
#if REFUSAL == 5  // expect: kiln: an activation's numbers must be finite
kiln::status s = kiln::activate<kiln::clamp(1, 0)>(x, y);
#endif
#if REFUSAL == 6  // expect: kiln: a slice must lie inside its tensor
kiln::status s = kiln::fill(1, kiln::slice<2, 2, 2>(x));
#endif
#if REFUSAL == 7  // expect: kiln: a slice of channels must hold whole blocks
kiln::status s = kiln::fill(1, kiln::slice<1, 0, 2>(blocks));
#endif
#if REFUSAL == 8  // expect: kiln: permute must name each
kiln::status s = kiln::fill(1, kiln::permute<0, 1, 1>(x));
#endif
#if REFUSAL == 9  // expect: kiln: permute cannot move
kiln::status s = kiln::fill(1, kiln::permute<0, 2, 1>(blocks));
#endif
#if REFUSAL == 10  // expect: kiln: pad's dst must have the sizes
kiln::status s = kiln::pad<kiln::pad_config{.before = 1}>(x, wide);
#endif
#if REFUSAL == 11  // expect: kiln: pad's .before and .after are one number
kiln::status s = kiln::pad<kiln::pad_config{.before = -1, .after = 4}>(x, wide);
#endif
#if REFUSAL == 12  // expect: kiln: crop takes a first index
kiln::status s = kiln::crop<0, 0, 4>(wide, y);
#endif
#if REFUSAL == 13  // expect: kiln: resize's .scales must be
kiln::status s = kiln::resize<kiln::resize_config{.scales = {3}}>(x, wide);
#endif
#if REFUSAL == 14  // expect: kiln: a pixel shuffle multiplies
kiln::status s = kiln::pixel_shuffle<2>(x, wide);
#endif
#if REFUSAL == 15  // expect: kiln: softmax and the norms need a dst
kiln::status s = kiln::softmax(x, wide);
#endif
#if REFUSAL == 16  // expect: kiln: an axis of softmax or layer_norm
kiln::status s = kiln::layer_norm<3>(x, 1, 0, y);
#endif
#if REFUSAL == 17  // expect: kiln: group_norm's channels must be a multiple
kiln::status s = kiln::group_norm<4>(x, 1, 0, y);
#endif
#if REFUSAL == 18  // expect: kiln: the sizes of a sum or mean
kiln::status s = kiln::mean(wide, y);
#endif
#if REFUSAL == 19  // expect: kiln: pixels need a tensor of 2 spatial axes
kiln::status s = kiln::from_pixels({}, 0, 1, 0, y);
#endif
