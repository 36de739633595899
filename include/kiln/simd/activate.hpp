// Activations on vectors.
#pragma once

#include <kiln/core/activation.hpp>
#include <kiln/simd/vec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Compares and selects, because what min and max do with NaN differs between machines and xsimd releases.
template <activation Activation, class T, int N>
KILN_DETAIL_INLINE vec<T, N> activate(vec<T, N> x) {
  using V = vec<T, N>;
  if constexpr (Activation.kind == activation_kind::relu) {
    return select(x < V{}, V{}, x);
  } else if constexpr (Activation.kind == activation_kind::leaky_relu) {
    return select(x > V{}, x, x * broadcast<V>(static_cast<T>(Activation.slope)));
  } else if constexpr (Activation.kind == activation_kind::clamp) {
    const V low = broadcast<V>(static_cast<T>(Activation.low));
    const V high = broadcast<V>(static_cast<T>(Activation.high));
    const V raised = select(x < low, low, x);
    return select(raised > high, high, raised);
  } else {
    return x;
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
