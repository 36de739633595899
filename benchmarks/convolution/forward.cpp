// Forward with packed weights.
#include "convolution/candidates.hpp"

void bench::add_layer(session& target) {
  describe_kiln(target);
  for_plain_layouts([&]<class Layout>(const char* name) {
    convolution::add_forward<layer<Layout>>(target, {"forward", "kiln", name});
  });
  convolution::add_peers(target, convolution::forward_problem());
}
