// Random convolutions against the reference: forward with every kind of epilogue, both gradients, and 8 bits.
#include <convolution/gradient_harness.hpp>
#include <convolution/quantized_harness.hpp>
#include <convolution/random_layer.hpp>

// Define these to search further than the regular tests have time for.
#if !defined(KILN_TEST_FIRST_SEED)
#define KILN_TEST_FIRST_SEED 0
#endif
#if !defined(KILN_TEST_SEEDS)
#define KILN_TEST_SEEDS 7
#endif

namespace {

// The builds that take only a share of the cases have seeds of their own.
constexpr int first = KILN_TEST_FIRST_SEED + (KILN_TEST_SHARE_COUNT > 1 ? 5000 : 4000);

template <int Seed>
constexpr kiln::algorithm algorithm_of = Seed % 3 == 1 ? kiln::algorithm::winograd : kiln::algorithm::automatic;

/// A drawn layer with an activation and a residual that follow from the seed.
template <class Drawn, int Seed>
struct fused {
  static constexpr auto config = [] {
    constexpr std::array activations{kiln::prelu, kiln::relu, kiln::snake, kiln::sigmoid, kiln::elu()};
    auto c = Drawn::config;
    c.activation = activations[Seed % 5];
    c.residual = c.accumulate ? kiln::residual::none : static_cast<kiln::residual>(Seed / 2 % 3);
    return c;
  }();
  using op = typename Drawn::template varied<
      decltype(test::operator_for<typename Drawn::src, config, typename Drawn::element, typename Drawn::dst_layout>())>;
};

}  // namespace

TEST_CASE("random layers with a fused activation and residual match the reference") {
  test::for_share_of<KILN_TEST_SEEDS + KILN_TEST_SEEDS / 2>([]<int I>() {
    constexpr int seed = first + I;
    INFO("seed " << seed);
    using config = std::conditional_t<(I < KILN_TEST_SEEDS), kiln::conv_config, kiln::deconv_config>;
    test::check_against_reference<
        typename fused<test::random_operator<config, seed, true, algorithm_of<seed>>, seed>::op>(seed);
  });
}

TEST_CASE("the gradients of random convolutions match the reference, in layouts of their own") {
  test::for_share_of<KILN_TEST_SEEDS>([]<int I>() {
    constexpr int seed = first + 300 + I;
    INFO("seed " << seed);
    using drawn = test::random_conv<seed, true, algorithm_of<seed>>;
    using own = typename drawn::automatic::template with_gradient_layouts<
        test::numbered_layout<seed % test::layout_count, drawn::layer.rank>,
        test::numbered_layout<seed / 2 % test::layout_count, drawn::layer.rank>>;
    test::check_gradients<std::conditional_t<seed % 2 == 0, own, typename drawn::automatic>>(seed);
  });
}

TEST_CASE("random 8-bit convolutions are exact") {
  test::for_share_of<KILN_TEST_SEEDS>([]<int I>() {
    constexpr int seed = first + 600 + I;
    INFO("seed " << seed);
    using drawn = test::random_conv<seed>;
    using src = typename drawn::src::template with_element<std::conditional_t<I % 2 == 0, std::uint8_t, std::int8_t>>;
    using dst_element = std::tuple_element_t<I / 2 % 3, std::tuple<std::uint8_t, std::int8_t, float>>;
    test::check_quantized<
        typename drawn::template varied<kiln::conv<src, drawn::config, dst_element, typename drawn::dst_layout>>>(seed);
  });
}
