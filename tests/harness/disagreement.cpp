// A layer for the benchmark harness in which a peer is slightly wrong, or NaN, in its last element only.
#include <limits>

#include "support/session.hpp"

void bench::add_layer(session& target) {
  const auto returning = [](float last) {
    return candidate{.run = [] {}, .results = [=] { return std::vector<values>{{1, -1, last}}; }};
  };
  target.add({"forward", "kiln", "right"}, returning(0.5F));
  target.add({"forward", "onednn", "close"}, returning(0.50001F));
  target.add({"forward", "onednn", "wrong"}, returning(0.501F));
  target.add({"forward", "onednn", "nan"}, returning(std::numeric_limits<float>::quiet_NaN()));
}
