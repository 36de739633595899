// Helium with floating point, on the Cortex-M55 and M85. Only the direct convolution's tiles use its vectors of float.
#pragma once

#include <arm_mve.h>

#include <cstdint>
#include <kiln/simd/register.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

using f32x4 = vec<float, 4>;

/// Whether the compiler knows that the lanes are alike.
KILN_DETAIL_INLINE bool is_known_broadcast(f32x4 v) {
  const auto bits = reinterpret_lanes<std::int32_t>(v).raw;
  const bool alike = ((bits[0] ^ bits[1]) | (bits[0] ^ bits[2]) | (bits[0] ^ bits[3])) == 0;
  return __builtin_constant_p(alike) && alike;
}

/// VFMA can take one factor from a scalar register, which saves a broadcast. GCC 12 does not find that form itself.
KILN_DETAIL_INLINE f32x4 fma(f32x4 a, f32x4 b, f32x4 c) {
  if (is_known_broadcast(b)) return {vfmaq_n_f32(c.raw, a.raw, b.raw[0])};
  if (is_known_broadcast(a)) return {vfmaq_n_f32(c.raw, b.raw, a.raw[0])};
  return {vfmaq_f32(c.raw, a.raw, b.raw)};
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
