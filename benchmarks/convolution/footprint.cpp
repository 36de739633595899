// A user's file with one layer, for measuring compile time and code size: pack the weights, and run forward.
#include <cstddef>
#include <span>

#include "layer.hpp"

using op = layer<kiln::KILN_BENCH_LAYOUT>;

kiln::status pack(kiln::const_view<op::weights> weights, kiln::view<op::packed> packed) {
  return op::pack(weights, packed);
}

kiln::status forward(kiln::const_view<op::src> src, kiln::const_view<op::packed> weights,
                     kiln::const_view<op::bias> bias, kiln::view<op::dst> dst, std::span<std::byte> scratch) {
  return op::forward({.src = src, .weights = weights, .bias = bias, .dst = dst, .scratch = scratch});
}
