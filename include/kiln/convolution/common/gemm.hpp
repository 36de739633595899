// The product of two matrices, a panel of columns at a time.
#pragma once

#include <kiln/simd/memory.hpp>
#include <kiln/simd/multiply_add.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// to[i] += from[i].
template <class T>
KILN_DETAIL_INLINE void add_run(const T* from, T* to, index_t count) {
  using V = vec<T>;
  index_t i = 0;
  for (; i + V::lanes <= count; i += V::lanes) store(to + i, load<V>(to + i) + load<V>(from + i));
  if (i < count) store_first(to + i, load_first<V>(to + i, count - i) + load_first<V>(from + i, count - i), count - i);
}

/// sums[r * sum_row + c] = the sum over k of left[r * left_row + k * left_step] * right[k * right_step + c].
struct gemm_shape {
  int mr;  ///< The register tile.
  int nr;
  index_t left_row;
  index_t left_step;
  index_t right_step;
  index_t sum_row;
  index_t prefetch_step;  ///< How far `ahead` moves for each k.
};

/// Whether a gemm_panel whose tile has `mr` rows touches no row beyond `count`.
constexpr bool tiles_exactly(index_t count, int mr) { return ceil_div(count, mr) * (mr - 1) <= count; }

/// Nothing needs alignment, and the sums overlap neither factor.
template <class V, gemm_shape Shape>
class gemm_panel {
  using T = typename V::element;

 public:
  /// Computes one panel of columns for `count` rows, and perhaps for more, up to a whole register tile. It adds to the
  /// sums if `adds` is set, and meanwhile prefetches from `ahead` on.
  KILN_DETAIL_INLINE static void run(const T* left, const T* right, T* sums, index_t count, index_t depth, bool adds,
                                     const T* ahead = nullptr) {
    // Tiles of two heights cover nearly any count exactly, and both are tall enough to hide the latency.
    const index_t tiles = ceil_div(count, Shape.mr);
    const index_t tall = max(count - tiles * (Shape.mr - 1), 0);
    if (tall > 0) sweep<Shape.mr>(left, right, sums, tall, depth, adds, ahead);
    if (tall < tiles) {
      sweep<Shape.mr - 1>(left + tall * Shape.mr * Shape.left_row, right, sums + tall * Shape.mr * Shape.sum_row,
                          tiles - tall, depth, adds, displaced(ahead, tall * depth * Shape.prefetch_step));
    }
  }

 private:
  static constexpr int line = 64 / sizeof(T);

  template <int MR>
  KILN_DETAIL_NOINLINE static void sweep(const T* left, const T* right, T* sums, index_t tiles, index_t depth,
                                         bool adds, const T* ahead) {
    if (depth < 1) __builtin_unreachable();
    do {
      V tile[MR][Shape.nr] = {};
      const T* a = left;
      const T* b = right;
      KILN_DETAIL_STEPS(4)
      for (index_t k = 0; k < depth; ++k) {
        multiply_add<MR, Shape.nr, false>(
            tile, [&](int r, int /*c*/) KILN_DETAIL_LAMBDA_INLINE { return broadcast<V>(a[r * Shape.left_row]); },
            [&](int c) KILN_DETAIL_LAMBDA_INLINE { return load<V>(b + c * V::lanes); });
        KILN_DETAIL_UNROLL
        for (int i = 0; i < Shape.prefetch_step; i += line) __builtin_prefetch(displaced(ahead, i), 0, 2);
        ahead = displaced(ahead, Shape.prefetch_step);
        a = displaced(a, Shape.left_step);
        b = displaced(b, Shape.right_step);
      }

      if (adds) for_each(tile, sums, [](V& sum, T* at) KILN_DETAIL_LAMBDA_INLINE { sum = sum + load<V>(at); });
      for_each(tile, sums, [](V& sum, T* at) KILN_DETAIL_LAMBDA_INLINE { store(at, sum); });
      left = displaced(left, MR * Shape.left_row);
      sums = displaced(sums, MR * Shape.sum_row);
    } while (--tiles > 0);
  }

  template <int MR, class F>
  KILN_DETAIL_INLINE static void for_each(V (&tile)[MR][Shape.nr], T* sums, F body) {
    KILN_DETAIL_UNROLL
    for (int r = 0; r < MR; ++r) {
      KILN_DETAIL_UNROLL
      for (int c = 0; c < Shape.nr; ++c) body(tile[r][c], sums + r * Shape.sum_row + c * V::lanes);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
