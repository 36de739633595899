// Multiply-adds whose lanes may hold several narrow integers.
#pragma once

#include <cstdint>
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
  } else {
    constexpr int bits = 32 / depth_of(Product);
    for (int i = 0; i < depth_of(Product); ++i) {
      sum.raw +=
          part_of_lanes<bits, Product != product::unsigned_quads>(input, i) * part_of_lanes<bits, true>(weight, i);
    }
    return sum;
  }
}

/// The same, in the sum's own register. Where several steps of a tile are unrolled, compilers would rather overwrite a
/// factor that dies, and the moves that follow spill sums. In a loop of one step they do better unaided.
template <product Product, class V>
KILN_DETAIL_INLINE V add_product_in_place(V input, V weight, V sum) {
  return add_product<Product>(input, weight, sum);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
