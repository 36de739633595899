// The smallest use of kiln from another project.
#include <array>
#include <kiln/kiln.hpp>

bool layer_is_optimized() {
#if defined(__OPTIMIZE__)
  return true;
#else
  return false;
#endif
}

bool layer_is_right() {
  using src = kiln::spec<float, kiln::channels_first, 1, 1, 2>;
  using up = kiln::deconv<src, kiln::deconv_config{.out_channels = 1, .kernel = 3, .stride = 2}>;
  const std::array<float, 2> x{1, 10};
  const std::array<float, 3> weights{1, 2, 3};
  std::array<float, 5> y{};
  const bool ran = up::forward({.src = x, .weights = weights, .dst = y}).ok();
  return ran && y == std::array<float, 5>{1, 2, 13, 20, 30};
}
