// NEON on AArch64, with the dot product where the flags have it.
#pragma once

#include <kiln/core/element.hpp>
#include <kiln/simd/arch/batch.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

KILN_DETAIL_INLINE f32x4 fma(f32x4 a, f32x4 b, f32x4 c) { return {vfmaq_f32(c.raw, a.raw, b.raw)}; }
KILN_DETAIL_INLINE f64x2 fma(f64x2 a, f64x2 b, f64x2 c) { return {vfmaq_f64(c.raw, a.raw, b.raw)}; }

/// GCC would move up so many loads that sums spill.
template <full_width V>
KILN_DETAIL_INLINE V settled(V v) {
  auto raw = v.raw;
  asm volatile("" : "+w"(raw) : : "memory");
  return {raw};
}

KILN_DETAIL_INLINE unsigned bits_of_flags(i32x4 flags) {
  return static_cast<unsigned>(vaddvq_s32(flags.raw & int32x4_t{1, 2, 4, 8}));
}

KILN_DETAIL_INLINE f32x4 widen_float16(u16x4 half) { return {vcvt_f32_f16(vreinterpret_f16_u16(half.raw))}; }
KILN_DETAIL_INLINE u16x4 narrow_to_float16(f32x4 v) { return {vreinterpret_u16_f16(vcvt_f16_f32(v.raw))}; }

KILN_DETAIL_INLINE i32x4 nearest_within(f32x4 v, f32x4 low, f32x4 high) {
  return {vcvtnq_s32_f32(vminq_f32(high.raw, vmaxq_f32(low.raw, v.raw)))};
}

#if defined(__ARM_FEATURE_DOTPROD)
template <product Product, class V>
requires(Product == product::signed_quads) KILN_DETAIL_INLINE V add_product(V input, V weight, V sum) {
  return {vdotq_s32(sum.raw, vreinterpretq_s8_s32(weight.raw), vreinterpretq_s8_s32(input.raw))};
}
#endif

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
