// A study of forward in the 16-bit types. The tolerances cover the rounding of the inputs as well as of the output.
#include "convolution/candidates.hpp"

void bench::add_study(session& target) {
  for_plain_layouts([&]<class Layout>(const char* layout) {
    convolution::add_forward<layer<Layout, kiln::float16>>(target, {"forward", "kiln_float16", layout}, {2e-3F});
    convolution::add_forward<layer<Layout, kiln::bfloat16>>(target, {"forward", "kiln_bfloat16", layout}, {1.6e-2F});
  });
}
