// Multiply-adds whose lanes may hold several narrow integers. xsimd has none of these.
#pragma once

#include <cstdint>
#include <kiln/simd/convert.hpp>
#include <kiln/simd/vec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Part `i` of every lane, where lanes are cut into parts of `Bits` bits.
template <int Bits, bool Signed, int N>
KILN_DETAIL_INLINE auto part_of_lanes(vec<std::int32_t, N> v, int i) {
  const auto top = reinterpret_lanes<std::uint32_t>(v).raw << (32 - Bits * (i + 1));
  if constexpr (Signed) return reinterpret_lanes<std::int32_t>(vec<std::uint32_t, N>{top}).raw >> (32 - Bits);
  return reinterpret_lanes<std::int32_t>(vec<std::uint32_t, N>{top >> (32 - Bits)}).raw;
}

/// sum + input * weight, lane by lane. Integers are exact: no step saturates.
template <product Product, class V>
KILN_DETAIL_INLINE V add_product(V input, V weight, V sum) {
  if constexpr (Product == product::real) {
    return fma(weight, input, sum);
  } else if constexpr (Product == product::singles) {
    return {input.raw * weight.raw + sum.raw};
  } else if constexpr (Product == product::pairs) {
#if defined(KILN_DETAIL_X86)
    const auto a = to_register(input);
    const auto b = to_register(weight);
#if KILN_DETAIL_VECTOR_BYTES == 64
    if constexpr (V::bytes == 64) return {from_register<V>(_mm512_madd_epi16(a, b)).raw + sum.raw};
#endif
#if KILN_DETAIL_VECTOR_BYTES >= 32
    if constexpr (V::bytes == 32) return {from_register<V>(_mm256_madd_epi16(a, b)).raw + sum.raw};
#endif
    if constexpr (V::bytes == 16) return {from_register<V>(_mm_madd_epi16(a, b)).raw + sum.raw};
#endif
  } else {
#if defined(KILN_DETAIL_VNNI)
    const auto s = to_register(sum);
    const auto a = to_register(input);
    const auto b = to_register(weight);
#if defined(__AVX512VNNI__) && KILN_DETAIL_VECTOR_BYTES == 64
    if constexpr (V::bytes == 64) return from_register<V>(_mm512_dpbusd_epi32(s, a, b));
    if constexpr (V::bytes == 32) return from_register<V>(_mm256_dpbusd_epi32(s, a, b));
    if constexpr (V::bytes == 16) return from_register<V>(_mm_dpbusd_epi32(s, a, b));
#else
    if constexpr (V::bytes == 32) return from_register<V>(_mm256_dpbusd_avx_epi32(s, a, b));
    if constexpr (V::bytes == 16) return from_register<V>(_mm_dpbusd_avx_epi32(s, a, b));
#endif
#elif defined(KILN_DETAIL_NEON) && defined(__ARM_FEATURE_DOTPROD)
    return {vdotq_s32(sum.raw, vreinterpretq_s8_s32(weight.raw), vreinterpretq_s8_s32(input.raw))};
#else
    for (int i = 0; i < 4; ++i) {
      sum.raw += part_of_lanes<8, Product == product::signed_quads>(input, i) * part_of_lanes<8, true>(weight, i);
    }
    return sum;
#endif
  }
}

#if defined(__clang__)
#define KILN_DETAIL_FMA_231(type) \
  asm volatile("vfmadd231" type " {%2, %1, %0|%0, %1, %2}" : "+v"(total) : "v"(held), "v"(other) : "memory")
#else
#define KILN_DETAIL_FMA_231(type) \
  asm("vfmadd231" type " {%2, %1, %0|%0, %1, %2}" : "+v"(total) : "v"(held), "vm"(other))
#endif

/// The same, in the sum's own register. Where several steps of a tile are unrolled, compilers would rather overwrite a
/// factor that dies, and the moves that follow spill sums. In a loop of one step they do better
/// unaided.
template <product Product, class V>
KILN_DETAIL_INLINE V add_product_in_place(V input, V weight, V sum) {
#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES >= 32 && defined(__FMA__)
  if constexpr (Product == product::real && V::bytes >= 16) {
    auto total = sum.raw;
    const auto held = weight.raw;
    const auto other = input.raw;
    if constexpr (sizeof(typename V::element) == 4) {
      KILN_DETAIL_FMA_231("ps");
    } else {
      KILN_DETAIL_FMA_231("pd");
    }
    return {total};
  }
#endif
  return add_product<Product>(input, weight, sum);
}

#undef KILN_DETAIL_FMA_231

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
