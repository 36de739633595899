// The epilogue: all that happens to a sum before it is stored. Every algorithm finishes its outputs here.
#pragma once

#include <kiln/convolution/problem/problem.hpp>
#include <kiln/simd/activate.hpp>
#include <kiln/simd/memory.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// For an algorithm that starts its sums from the bias.
constexpr post_ops without_bias(post_ops ops) {
  ops.bias = false;
  return ops;
}

/// Reads the lanes `kept` at `addend` if `Ops` adds. `bias` and `alpha` are ignored unless it has them.
template <post_ops Ops, class V, class Pointer>
KILN_DETAIL_INLINE V finish(V sum, [[maybe_unused]] V bias, V alpha, [[maybe_unused]] Pointer addend,
                            [[maybe_unused]] interval kept = {0, V::lanes}) {
  if constexpr (Ops.bias) sum = sum + bias;
  if constexpr (Ops.add == residual::before_activation) sum = sum + load_lanes<V>(addend, kept.begin, kept.end);
  sum = activate<Ops.activation>(sum, alpha);
  if constexpr (Ops.add == residual::after_activation) sum = sum + load_lanes<V>(addend, kept.begin, kept.end);
  return sum;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
