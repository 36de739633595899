// What specs, views and reorder refuse at compile time.
#include <kiln/tensor.hpp>

using kiln::channels_first;
using kiln::spec;
using Small = spec<float, channels_first, 1, 2, 3>;

template <kiln::index_t Sample, kiln::index_t Channel, kiln::index_t Pixel>
struct fixed {
  static constexpr kiln::strides strides(kiln::shape /*unused*/) {
    return {.sample = Sample, .channel = Channel, .spatial = {Pixel}};
  }
};

static_assert(spec<float, fixed<6, 3, 1>, kiln::dynamic, 2, 3>::size(2) == 12);

#if REFUSAL == 1  // expect: kiln: a spec has at most 3 spatial axes
kiln::tensor<spec<float, channels_first, 1, 1, 1, 1, 1, 1>> x;
#endif
#if REFUSAL == 2  // expect: kiln: a spec's N and C must be at least 1
kiln::tensor<spec<float, channels_first, 1, 0, 3>> x;
#endif
#if REFUSAL == 3  // expect: only N may be dynamic
kiln::tensor<spec<float, channels_first, 1, 2, kiln::dynamic>> x;
#endif
#if REFUSAL == 4  // expect: kiln: the tensor is too large
kiln::tensor<spec<float, channels_first, 1, 1 << 30, 1 << 30, 1 << 30>> x;
#endif
#if REFUSAL == 5  // expect: kiln: a spec's element must be
kiln::tensor<spec<int, channels_first, 1, 2, 3>> x;
#endif
#if REFUSAL == 6  // expect: kiln: a layout must have
kiln::tensor<spec<float, int, 1, 2, 3>> x;
#endif
#if REFUSAL == 7  // expect: kiln: the layout ndc1hwc0 needs 3 spatial axes
kiln::tensor<Small::with_layout<kiln::ndc1hwc0>> x;
#endif
#if REFUSAL == 8  // expect: kiln: blocked<B> needs
kiln::tensor<Small::with_layout<kiln::blocked<5>>> x;
#endif
#if REFUSAL == 9  // expect: kiln: a layout's strides and origin must not be negative
kiln::tensor<Small::with_layout<fixed<6, 3, -1>>> x;
#endif
#if REFUSAL == 10  // expect: kiln: sorted by stride
kiln::tensor<Small::with_layout<fixed<6, 2, 1>>> x;
#endif
#if REFUSAL == 11  // expect: kiln: with a dynamic N
kiln::tensor<spec<float, kiln::hwoi, kiln::dynamic, 2, 3>> x(1);
#endif
#if REFUSAL == 12  // expect: kiln: the range's length must equal
float five[5];
kiln::view<Small> x = five;
#endif
#if REFUSAL == 13  // expect: kiln: reorder needs tensors of equal dims
kiln::tensor<spec<float, channels_first, 1, 3, 2>> x;
kiln::status s = kiln::reorder(kiln::tensor<Small>(), x);
#endif
#if REFUSAL == 14  // expect: kiln: reorder converts elements only between floating-point types
kiln::tensor<Small::with_element<std::int8_t>> x;
kiln::status s = kiln::reorder(kiln::tensor<Small>(), x);
#endif
#if REFUSAL == 15  // expect: kiln: a static_tensor needs a fixed N
kiln::static_tensor<spec<float, channels_first, kiln::dynamic, 2>> x;
#endif
#if REFUSAL == 16  // expect: kiln: an element is named by
kiln::index_t x = Small::offset(0, 0);
#endif
#if REFUSAL == 17  // expect: kiln: a layout's strides() must be constexpr
struct late {
  static kiln::strides strides(kiln::shape);
};
kiln::tensor<Small::with_layout<late>> x;
#endif
