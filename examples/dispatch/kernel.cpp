// Compiled once for each instruction set, with KERNEL naming the object to define.
#include <kiln/deconv.hpp>

#include "layer.hpp"

namespace {

using op = kiln::deconv<layer::src, layer::config>;
using element = op::packed::element;

kiln::status pack(kiln::const_view<layer::weights> from, void* packed) {
  return op::pack(from, kiln::view<op::packed>(static_cast<element*>(packed)));
}

kiln::status forward(kiln::const_view<layer::src> x, const void* packed, kiln::view<layer::dst> y) {
  return op::forward(
      {.src = x, .weights = kiln::const_view<op::packed>(static_cast<const element*>(packed)), .dst = y});
}

}  // namespace

// constinit, since an initializer that ran at start-up would run on every processor.
constinit const layer::kernel layer::KERNEL{kiln::isa, op::packed::size() * sizeof(element), pack, forward};
