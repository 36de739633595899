// Specs and the built-in layouts, against offsets worked out from their definitions.
#include <kiln/tensor.hpp>
#include <string_view>
#include <support/catch.hpp>
#include <support/layouts.hpp>

using kiln::spec;

TEST_CASE("a spec names its sizes in one order") {
  using S = spec<float, kiln::channels_last, 2, 3, 4, 5>;
  STATIC_REQUIRE(S::axes == 2);
  STATIC_REQUIRE(S::dims == std::array<kiln::index_t, 4>{2, 3, 4, 5});
  STATIC_REQUIRE(S::size() == 120);
  STATIC_REQUIRE(std::is_same_v<S::with_element<double>, spec<double, kiln::channels_last, 2, 3, 4, 5>>);
  STATIC_REQUIRE(std::is_same_v<S::with_layout<kiln::hwoi>, spec<float, kiln::hwoi, 2, 3, 4, 5>>);
}

TEST_CASE("the built-in layouts follow their names") {
  STATIC_REQUIRE(spec<float, kiln::channels_first, 2, 3, 4, 5>::offset(1, 1, 2, 3) == ((1 * 3 + 1) * 4 + 2) * 5 + 3);
  STATIC_REQUIRE(spec<float, kiln::channels_last, 2, 3, 4, 5>::offset(1, 1, 2, 3) == ((1 * 4 + 2) * 5 + 3) * 3 + 1);
  STATIC_REQUIRE(spec<float, kiln::blocked<8>, 2, 19, 5>::offset(1, 10, 3) == ((1 * 3 + 1) * 5 + 3) * 8 + 2);
  STATIC_REQUIRE(spec<float, kiln::blocked<8>, 2, 19, 5>::size() == 2 * 3 * 5 * 8);
  STATIC_REQUIRE(spec<float, kiln::ndc1hwc0, 2, 20, 3, 4, 5>::offset(1, 17, 2, 1, 3) ==
                 ((((1 * 3 + 2) * 2 + 1) * 4 + 1) * 5 + 3) * 16 + 1);
  // Weights are (input channel, output channel, kernel...).
  STATIC_REQUIRE(spec<float, kiln::hwoi, 2, 3, 4, 5>::offset(1, 1, 2, 3) == ((2 * 5 + 3) * 3 + 1) * 2 + 1);
  STATIC_REQUIRE(spec<float, kiln::ohwi, 2, 3, 4, 5>::offset(1, 1, 2, 3) == ((1 * 4 + 2) * 5 + 3) * 2 + 1);
  STATIC_REQUIRE(spec<float, kiln::channels_first, 2, 3>::offset(1, 2) == 5);
}

TEST_CASE("a size covers the whole buffer") {
  STATIC_REQUIRE(spec<float, test::halo, 2, 3, 4, 5>::size() == 2 * 3 * 6 * 7);
  STATIC_REQUIRE(spec<float, test::halo, 2, 3, 4, 5>::offset(0, 0, 0, 0) == 8);
  STATIC_REQUIRE(spec<float, test::slice, 1, 2, 10>::size() == 60);
  STATIC_REQUIRE(spec<float, kiln::channels_last, kiln::dynamic, 3, 4>::size(5) == 60);
  STATIC_REQUIRE(spec<float, kiln::channels_last, kiln::dynamic, 3, 4>::size(0) == 0);
  STATIC_REQUIRE(spec<float, kiln::channels_first, 2, 3, 0, 4>::size() == 0);
}

TEST_CASE("offsets pass 2^31") {
  using S = spec<float, kiln::ndc1hwc0, 1, 32, 416, 416, 416>;
  STATIC_REQUIRE(S::size() == 2'303'721'472);
  STATIC_REQUIRE(S::offset(0, 31, 415, 415, 415) == S::size() - 1);
}

TEST_CASE("isa names the instruction set of the flags") {
#if defined(KILN_DETAIL_PORTABLE_BYTES)
  const std::string_view expected = "portable";
#elif defined(KILN_NO_SIMD)
  const std::string_view expected = "scalar";
#elif defined(__AVX512BW__)
  const std::string_view expected = "avx512";
#elif defined(__AVX2__)
  const std::string_view expected = "avx2";
#elif defined(__aarch64__)
  const std::string_view expected = "neon";
#else
  const std::string_view expected = "sse2";
#endif
  REQUIRE(std::string(kiln::isa) == std::string(expected));
}
