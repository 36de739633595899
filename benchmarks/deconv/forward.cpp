// Forward with packed weights.
#include "deconv/candidates.hpp"

void bench::add_layer(session& target) {
  describe_kiln(target);
  for_plain_layouts([&]<class Layout>(const char* name) {
    deconv::add_forward<layer<Layout>>(target, {"forward", "kiln", name});
  });
  deconv::add_peers(target, deconv::forward_problem());
}
