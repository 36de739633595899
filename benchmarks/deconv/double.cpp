// A study of forward in `double`.
#include "deconv/candidates.hpp"

void bench::add_study(session& target) {
  for_plain_layouts([&]<class Layout>(const char* layout) {
    deconv::add_forward<layer<Layout, double>>(target, {"forward", "kiln_double", layout});
  });
}
