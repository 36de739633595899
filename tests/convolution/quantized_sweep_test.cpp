// Random 8-bit layers, and random layers that add to their output, against the reference.
#include <convolution/quantized_harness.hpp>
#include <convolution/random_layer.hpp>

// Define these to search further than the regular tests have time for.
#if !defined(KILN_TEST_FIRST_SEED)
#define KILN_TEST_FIRST_SEED 0
#endif
#if !defined(KILN_TEST_SEEDS)
#define KILN_TEST_SEEDS (KILN_TEST_SHARE_COUNT > 1 ? 21 : 12)
#endif

namespace {

// The builds that take only a share of the cases have seeds of their own.
constexpr int first = KILN_TEST_FIRST_SEED + (KILN_TEST_SHARE_COUNT > 1 ? 3000 : 2000);

/// The random layer of a seed, with other elements.
template <int Seed, class SrcElement, class DstElement, bool Accumulates>
struct retyped {
  using drawn = test::random_deconv<Seed>;
  static constexpr kiln::deconv_config config = [] {
    kiln::deconv_config c = drawn::config;
    c.accumulate = Accumulates;
    return c;
  }();
  using automatic = kiln::deconv<typename drawn::src::template with_element<SrcElement>, config, DstElement,
                                 test::numbered_layout<drawn::layer.dst_layout, drawn::layer.rank>>;
  using op = typename drawn::template varied<automatic>;
};

template <class Op>
void check_accumulation(int seed) {
  using element = typename Op::src::element;
  const auto x = test::random_values<element>(test::dims_of<typename Op::src>(3), seed);
  const auto w = test::random_values<element>(test::dims_of<typename Op::weights>(), seed + 1000);
  const auto old = test::random_values<element>(test::dims_of<typename Op::dst>(3), seed + 2000);
  test::values wanted = test::reference_forward(x, w, nullptr, Op::config, Op::src::axes);
  for (std::size_t i = 0; i < wanted.data.size(); ++i) wanted.data[i] += old.data[i];
  const double allowed = wanted.largest() * test::accuracy<element>;
  for (double& y : wanted.data) y = test::activated(y, Op::config.activation);

  const test::buffer<typename Op::src> src(x);
  const test::buffer<typename Op::weights> weights(w);
  const test::buffer<typename Op::dst> dst(old);
  test::require_ok(
      Op::forward({.src = src.view(), .weights = weights.view(), .dst = dst.view()}, test::reversed_threads{3}));
  test::require_no_fault(dst.fault(wanted, allowed));
}

}  // namespace

TEST_CASE("random 8-bit layers are exact") {
  test::for_share_of<KILN_TEST_SEEDS>([]<int I>() {
    INFO("seed " << first + I);
    using src_element = std::conditional_t<I % 2 == 0, std::uint8_t, std::int8_t>;
    using dst_element = std::tuple_element_t<I / 2 % 3, std::tuple<std::uint8_t, std::int8_t, float>>;
    test::check_quantized<typename retyped<first + I, src_element, dst_element, I % 5 == 4>::op>(first + I);
  });
}

TEST_CASE("random layers add to what their output holds") {
  test::for_share_of<KILN_TEST_SEEDS / 3>([]<int I>() {
    INFO("seed " << first + 500 + I);
    using element = typename test::random_deconv<first + 500 + I>::element;
    check_accumulation<typename retyped<first + 500 + I, element, element, true>::op>(first + 500 + I);
  });
}
