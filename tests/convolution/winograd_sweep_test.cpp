// Winograd on chosen and random layers, against the reference. It is held to the accuracy that `automatic` promises.
#include <convolution/gradient_harness.hpp>
#include <convolution/random_layer.hpp>
#include <tuple>

// Define these to search further than the regular tests have time for.
#if !defined(KILN_TEST_FIRST_SEED)
#define KILN_TEST_FIRST_SEED 0
#endif
#if !defined(KILN_TEST_SEEDS)
#define KILN_TEST_SEEDS 7
#endif

namespace {

using kiln::deconv_config;
using kiln::dynamic;
using kiln::spec;
using first = kiln::channels_first;
using last = kiln::channels_last;

constexpr deconv_config with_winograd(deconv_config config) {
  config.algorithm = kiln::algorithm::winograd;
  return config;
}

template <class Src, deconv_config Config, class... Dst>
struct layer {
  static constexpr deconv_config config = with_winograd(Config);
  using op = kiln::deconv<Src, config, Dst...>;
};

using layers = std::tuple<
    // Phases of two taps and of one, in place but for the border.
    layer<spec<float, last, dynamic, 32, 13, 22>,
          deconv_config{.out_channels = 32, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1}>,
    // Weights beyond the cache, in ragged slices and several sums.
    layer<spec<float, first, 2, 300, 5, 7>, deconv_config{.out_channels = 83, .kernel = 4, .stride = 2, .padding = 1}>,
    // Folded phases that overhang their vectors.
    layer<spec<float, first, 1, 19, 21, 70>, deconv_config{.out_channels = 3, .kernel = 5, .stride = 2, .padding = 2}>,
    // Nine phases of one channel, which share the vectors of a product.
    layer<spec<float, last, 2, 23, 14, 31>,
          deconv_config{.out_channels = 1, .kernel = {8, 9}, .stride = 3, .padding = 4, .output_padding = 2}>,
    // Three axes, in groups, with unused lanes to zero.
    layer<spec<kiln::bfloat16, kiln::blocked<8>, 1, 18, 6, 7, 9>,
          deconv_config{.out_channels = 10, .kernel = {4, 3, 4}, .stride = {2, 1, 2}, .groups = 2}>,
    // An axis with more phases than a part holds, and one with many taps.
    layer<spec<double, last, 1, 3, 4, 5>, deconv_config{.out_channels = 2, .kernel = {9, 2100}, .stride = {1, 1100}}>,
    // More input channels than scratch holds at once.
    layer<spec<float, last, 1, 4501, 9>, deconv_config{.out_channels = 5, .kernel = 3}>,
    // Phases without taps, padding beyond the kernel, and a residual.
    layer<spec<float, test::halo, 2, 5, 6, 30>,
          deconv_config{.out_channels = 7, .kernel = {2, 3}, .stride = {3, 1}, .padding = {4, 5}, .accumulate = true},
          kiln::float16, test::slice>>;

// The builds that take only a share of the cases have seeds of their own.
constexpr int first_seed = KILN_TEST_FIRST_SEED + (KILN_TEST_SHARE_COUNT > 1 ? 1000 : 0);

}  // namespace

#if !defined(KILN_TEST_ONLY_RANDOM)
TEST_CASE("Winograd's three passes match the reference on chosen layers") {
  test::for_share_of<std::tuple_size_v<layers>>([]<int I>() {
    INFO("layer " << I);
    using Op = typename std::tuple_element_t<I, layers>::op;
    test::check_against_reference<Op>(I);
    test::check_gradients<Op>(I);
  });
}
#endif

TEST_CASE("Winograd's three passes match the reference on random layers") {
  test::for_share_of<KILN_TEST_SEEDS>([]<int I>() {
    constexpr int seed = first_seed + I;
    INFO("seed " << seed);
    using drawn = test::random_deconv<seed, seed % 2 == 0, kiln::algorithm::winograd>;
    test::check_against_reference<typename drawn::template varied<>>(seed);
    if constexpr (seed % 2 == 0) test::check_gradients<typename drawn::automatic>(seed);
  });
}
