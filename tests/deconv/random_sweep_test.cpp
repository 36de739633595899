// Random layers against the reference.
#include <deconv/harness.hpp>
#include <deconv/random_layer.hpp>

// Define these to search further than the regular tests have time for.
#if !defined(KILN_TEST_FIRST_SEED)
#define KILN_TEST_FIRST_SEED 0
#endif
#if !defined(KILN_TEST_SEEDS)
#define KILN_TEST_SEEDS 48
#endif

TEST_CASE("random layers match the reference") {
  // Each share of the cases, and so each build of the CI matrix, has seeds of its own.
  constexpr int first = KILN_TEST_FIRST_SEED + (KILN_TEST_SHARE_COUNT > 1 ? 1000 : 0);
  test::for_share_of<KILN_TEST_SEEDS>([]<int I>() {
    INFO("seed " << first + I);
    test::check_against_reference<typename test::random_deconv<first + I>::type>(first + I);
  });
}
