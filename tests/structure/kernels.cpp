// A layer for each kernel that keeps a tile of sums in registers. check_spills.py reads their assembly.
#include <kiln/conv.hpp>
#include <kiln/deconv.hpp>

using kiln::algorithm, kiln::channels_first, kiln::channels_last, kiln::const_view, kiln::spec, kiln::view;

template <class Op>
struct calls {
  static kiln::status forward(const_view<typename Op::src> x, const_view<typename Op::packed> w,
                              view<typename Op::dst> y) {
    return Op::forward({.src = x, .weights = w, .dst = y});
  }
};

constexpr kiln::conv_config down{
    .out_channels = 128, .kernel = 3, .stride = 2, .padding = 1, .algorithm = algorithm::direct};
using microkernel = kiln::conv<spec<float, channels_last, 1, 128, 56, 56>, down>;

template struct calls<microkernel>;
template struct calls<kiln::deconv<spec<float, channels_first, 1, 24, 120, 240>,
                                   kiln::deconv_config{.out_channels = 4, .kernel = 2, .stride = 2}>>;
template struct calls<kiln::conv<spec<float, channels_last, 1, 64, 56, 56>,
                                 kiln::conv_config{.out_channels = 64, .kernel = 7, .padding = 3, .groups = 64}>>;
template struct calls<
    kiln::conv<spec<float, channels_last, 1, 128, 512>,
               kiln::conv_config{.out_channels = 128, .kernel = 3, .algorithm = algorithm::winograd}>>;
template struct calls<kiln::conv<spec<float, channels_last, 1, 2, 9000>,
                                 kiln::conv_config{.out_channels = 3, .kernel = 256, .stride = 16}>>;

kiln::status gradient(const_view<microkernel::src> x, const_view<microkernel::dst> dy,
                      view<microkernel::diff_weights> dw) {
  return microkernel::backward_weights({.src = x, .diff_dst = dy, .diff_weights = dw});
}
