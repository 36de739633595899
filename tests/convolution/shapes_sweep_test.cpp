// Layers chosen to reach what small random ones do not: many tasks, large strides, long sums and wide dilations.
#include <convolution/gradient_harness.hpp>
#include <support/layouts.hpp>
#include <tuple>

namespace {

using kiln::deconv;
using kiln::deconv_config;
using kiln::dynamic;
using kiln::spec;
using first = kiln::channels_first;
using last = kiln::channels_last;

using layers = std::tuple<
    // One output channel whose phases fill several vectors: its channel stride must not come into it.
    deconv<spec<float, first, 1, 5, 20>,
           deconv_config{.out_channels = 1, .kernel = 1024, .stride = 256, .padding = 384}>,
    // Weights too large to keep, so that tasks split the channels and share a stage.
    deconv<spec<float, first, 2, 150, 5, 9>,
           deconv_config{.out_channels = 130, .kernel = 4, .stride = 2, .padding = 1}>,
    // More input channels than one segment, and a box across a dynamic batch.
    deconv<spec<float, last, dynamic, 1100, 1, 1>, deconv_config{.out_channels = 40, .kernel = 3}>,
    // Many blocks of a staged input, which keep their zeros from one task to the next.
    deconv<spec<float, last, 2, 40, 70, 150>, deconv_config{.out_channels = 2, .kernel = 3, .stride = 2, .padding = 1}>,
    // Taps further apart than a block is long.
    deconv<spec<float, kiln::blocked<4>, 1, 3, 12000>,
           deconv_config{.out_channels = 5, .kernel = 3, .padding = 5000, .dilation = 5000}>,
    deconv<spec<kiln::bfloat16, first, 1, 6, 11, 33>,
           deconv_config{.out_channels = 6, .kernel = 3, .padding = {10, 1}, .groups = 6, .dilation = {5, 1}}>,
    // A dilation that shares a factor with the stride leaves phases without taps.
    deconv<spec<float, first, 1, 3, 6, 40>,
           deconv_config{.out_channels = 2, .kernel = 3, .stride = {6, 4}, .padding = 3, .dilation = {4, 6}}>,
    // Padding beyond the kernel, and an output shorter than the stride.
    deconv<spec<float, last, 1, 3, 9, 2>,
           deconv_config{.out_channels = 17, .kernel = 2, .stride = {2, 9}, .padding = {7, 4}}>,
    // Large enough to be prefetched.
    deconv<spec<float, last, 1, 40, 130, 110>,
           deconv_config{.out_channels = 40, .kernel = 2, .stride = 2, .groups = 40}>,
    // Blocked tensors used as they lie, with unused lanes to zero.
    deconv<spec<float, kiln::blocked<16>, 1, 37, 5, 13>, deconv_config{.out_channels = 61, .kernel = 3, .padding = 1}>,
    deconv<spec<float, kiln::ndc1hwc0, 1, 37, 3, 4, 9>,
           deconv_config{.out_channels = 37, .kernel = 3, .stride = 2, .groups = 37}>,
    // Weights larger than the cache on a small map: phases are tasks, and each task packs for itself.
    deconv<spec<float, first, 1, 700, 5, 4>, deconv_config{.out_channels = 100, .kernel = 4, .stride = 2, .padding = 1},
           float, kiln::blocked<8>>,
    // Another element type and layout on the way out.
    deconv<spec<float, first, 1, 4, 7, 20>, deconv_config{.out_channels = 3, .kernel = 4, .stride = 2}, double, last>,
    // A 16-bit input that backward_weights could otherwise read as it lies.
    deconv<spec<kiln::float16, last, 1, 64, 40>, deconv_config{.out_channels = 4, .kernel = 5}>,
    // Folded phases whose weights exceed the cache: panels are tasks, and the last is not full.
    deconv<spec<float, last, 1, 290, 90>,
           deconv_config{.out_channels = 3, .kernel = 404, .stride = 101, .padding = 7, .accumulate = true}>,
    // Axes that the kernel does not reach along: all are joined, the outer two, and none, as a halo lies between rows.
    deconv<spec<float, first, 2, 5, 3, 7, 6>, deconv_config{.out_channels = 7, .kernel = 1}, float, last>,
    deconv<spec<float, last, 1, 5, 3, 7, 6>,
           deconv_config{.out_channels = 7, .kernel = {1, 1, 3}, .stride = {1, 1, 2}}>,
    deconv<spec<float, first, 1, 5, 7, 6>, deconv_config{.out_channels = 7, .kernel = 1}, float, test::halo>>;

}  // namespace

TEST_CASE("chosen layers match the reference") {
  test::for_share_of<std::tuple_size_v<layers>>([]<int I>() {
    INFO("layer " << I);
    test::check_against_reference<std::tuple_element_t<I, layers>>(I, 5);
  });
}

TEST_CASE("the gradients of chosen layers match the reference") {
  static constexpr std::array chosen{0, 1, 3, 4, 7, 8, 11, 13, 15, 16};
  test::for_share_of<chosen.size()>([]<int I>() {
    INFO("layer " << chosen[I]);
    test::check_gradients<std::tuple_element_t<chosen[I], layers>>(I, 5);
  });
}
