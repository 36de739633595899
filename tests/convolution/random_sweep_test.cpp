// Random layers against the reference.
#include <convolution/gradient_harness.hpp>
#include <convolution/random_layer.hpp>

// Define these to search further than the regular tests have time for.
#if !defined(KILN_TEST_FIRST_SEED)
#define KILN_TEST_FIRST_SEED 0
#endif
#if !defined(KILN_TEST_SEEDS)
#define KILN_TEST_SEEDS (KILN_TEST_SHARE_COUNT > 1 ? 21 : 14)
#endif

// The builds that take only a share of the cases have seeds of their own.
constexpr int first = KILN_TEST_FIRST_SEED + (KILN_TEST_SHARE_COUNT > 1 ? 1000 : 0);

TEST_CASE("random layers match the reference") {
  test::for_share_of<KILN_TEST_SEEDS>([]<int I>() {
    INFO("seed " << first + I);
    test::check_against_reference<typename test::random_deconv<first + I>::template varied<>>(first + I);
  });
}

TEST_CASE("the gradients of random layers match the reference") {
  test::for_share_of<KILN_TEST_SEEDS / 2>([]<int I>() {
    INFO("seed " << first + 500 + I);
    test::check_gradients<typename test::random_deconv<first + 500 + I, true>::automatic>(first + 500 + I);
  });
}
