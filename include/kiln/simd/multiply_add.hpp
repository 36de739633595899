// One step of a register tile of sums.
#pragma once

#include <kiln/simd/dot.hpp>
#include <kiln/simd/vec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// sums[r][c] += row(r, c) * column(c). Unless `Elementwise` is set, row(r, c) must be the same for every c.
///
/// It holds the shorter side in registers while the longer passes through one, so beside the sums it needs
/// min(Rows, Columns) + 1 registers, or 2 if `Elementwise` is set.
template <int Rows, int Columns, bool Elementwise, product Product = product::real, bool InPlace = false, class V,
          class Row, class Column>
KILN_DETAIL_INLINE void multiply_add(V (&sums)[Rows][Columns], Row row, Column column) {
  const auto add = [](V input, V weight, V sum) KILN_DETAIL_LAMBDA_INLINE {
    if constexpr (InPlace) return add_product_in_place<Product>(input, weight, sum);
    return add_product<Product>(input, weight, sum);
  };
  if constexpr (Elementwise || Columns == 1) {
    KILN_DETAIL_UNROLL
    for (int c = 0; c < Columns; ++c) {
      const V held = in_register(column(c));
      KILN_DETAIL_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r][c] = add(row(r, c), held, sums[r][c]);
    }
  } else {
    constexpr bool holds_columns = Columns <= Rows;
    constexpr int shorter = holds_columns ? Columns : Rows;
    constexpr int longer = holds_columns ? Rows : Columns;
    constexpr bool crowded = Rows * Columns + Rows + Columns > 30;
    V held[shorter];
    KILN_DETAIL_UNROLL
    for (int a = 0; a < shorter; ++a) held[a] = in_register(holds_columns ? column(a) : row(a, 0));
    KILN_DETAIL_UNROLL
    for (int b = 0; b < longer; ++b) {
      V passing = holds_columns ? row(b, 0) : column(b);
      if constexpr (shorter > 1) passing = in_register(passing);
      KILN_DETAIL_UNROLL
      for (int a = 0; a < shorter; ++a) {
        V& sum = sums[holds_columns ? b : a][holds_columns ? a : b];
        sum = add(holds_columns ? passing : held[a], holds_columns ? held[a] : passing, sum);
        if (crowded && a + 1 == shorter && b % 2 == 1) sum = settled(sum);
      }
    }
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
