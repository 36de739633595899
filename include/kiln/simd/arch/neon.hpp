// NEON on AArch64, with the dot product where the flags have it.
#pragma once

#include <cstdint>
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

template <full_width V>
KILN_DETAIL_INLINE V concealed_value(V v) {
  auto raw = v.raw;
  asm("" : "+w"(raw));
  return {raw};
}

template <class T, int N>
requires full_width<vec<T, N>> KILN_DETAIL_INLINE vec<T, N> exact_quotient(vec<T, N> a, vec<T, N> b) {
  auto raw = a.raw;
  if constexpr (N == 4) asm("fdiv %0.4s, %0.4s, %1.4s" : "+w"(raw) : "w"(b.raw));
  if constexpr (N == 2) asm("fdiv %0.2d, %0.2d, %1.2d" : "+w"(raw) : "w"(b.raw));
  return {raw};
}

KILN_DETAIL_INLINE unsigned bits_of_flags(i32x4 flags) {
  return static_cast<unsigned>(vaddvq_s32(flags.raw & int32x4_t{1, 2, 4, 8}));
}

KILN_DETAIL_INLINE f32x4 widen_float16(u16x4 half) { return {vcvt_f32_f16(vreinterpret_f16_u16(half.raw))}; }

/// The instruction follows the rounding mode, which is quick to read and slow to write.
KILN_DETAIL_INLINE u16x4 narrow_to_float16(f32x4 v) {
  constexpr std::uint64_t mode = 3U << 22U;
  std::uint64_t control;
  u16x4::raw_type half;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  if ((control & mode) != 0) [[unlikely]] {
    asm volatile("msr fpcr, %0" : : "r"(control & ~mode));
  }
  asm volatile("fcvtn %0.4h, %1.4s" : "=w"(half) : "w"(v.raw));
  if ((control & mode) != 0) [[unlikely]] {
    asm volatile("msr fpcr, %0" : : "r"(control));
  }
  return {half};
}

KILN_DETAIL_INLINE i32x4 nearest_within(f32x4 v, f32x4 low, f32x4 high) {
  return {vcvtnq_s32_f32(vminq_f32(high.raw, vmaxq_f32(low.raw, v.raw)))};
}

#if defined(__ARM_FEATURE_DOTPROD)
template <product Product, class V>
requires(Product == product::signed_quads) KILN_DETAIL_INLINE V add_product(V input, V weight, V sum) {
  return {vdotq_s32(sum.raw, vreinterpretq_s8_s32(weight.raw), vreinterpretq_s8_s32(input.raw))};
}
#endif

KILN_DETAIL_INLINE vec<std::uint64_t, 2> lower_products(vec<std::uint64_t, 2> a, vec<std::uint64_t, 2> b) {
  return {vmull_u32(vmovn_u64(a.raw), vmovn_u64(b.raw))};
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
