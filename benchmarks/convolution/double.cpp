// A study of forward in `double`.
#include "convolution/candidates.hpp"

void bench::add_study(session& target) {
  for_plain_layouts([&]<class Layout>(const char* layout) {
    convolution::add_forward<layer<Layout, double>>(target, {"forward", "kiln_double", layout});
  });
}
