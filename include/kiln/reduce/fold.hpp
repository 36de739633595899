// Folding the elements of a walk into totals. Operand 0 holds the totals, and stays in place along the reduced loops.
//
// Vectors run along the first input's memory. If that axis is reduced, a row's lanes are gathered at its end. If it is
// kept, each lane has a total of its own.
#pragma once

#include <kiln/simd/mask.hpp>
#include <kiln/simd/math.hpp>
#include <kiln/traversal/row.hpp>
#include <kiln/traversal/walk.hpp>
#include <limits>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

struct summing {
  template <class T>
  static constexpr T start = 0;

  template <class V>
  KILN_DETAIL_INLINE static V of(V a, V b) {
    return {a.raw + b.raw};
  }
};

/// It may pass over a NaN.
struct maximizing {
  template <class T>
  static constexpr T start = std::numeric_limits<T>::lowest();

  template <class V>
  KILN_DETAIL_INLINE static V of(V a, V b) {
    return greater_or_second(a, b);
  }
};

/// The most terms that are summed in float. Longer sums gather their parts in double.
inline constexpr index_t most_float_terms = 4096;

template <class Real, index_t Terms>
using total_for = std::conditional_t<(Terms > most_float_terms || Terms == dynamic), double, Real>;

template <class Op, class T, int N>
KILN_DETAIL_INLINE T across_lanes(vec<T, N> v) {
  if constexpr (N == 1) {
    return v.raw;
  } else {
    constexpr std::make_integer_sequence<int, N / 2> half;
    return across_lanes<Op>(Op::of(half_of<0>(v, half), half_of<N / 2>(v, half)));
  }
}

template <class Op, class Total, class Real>
KILN_DETAIL_INLINE void gather_into(Total& total, Real part) {
  total = Op::of(vec<Total, 1>{total}, vec<Total, 1>{part}).raw;
}

/// Of `Count` elements from `first` on.
template <class V, class Op, index_t Count, class F, class... Reader>
KILN_DETAIL_INLINE typename V::element fold_row(const F& f, index_t first, const Reader&... in) {
  constexpr index_t lanes = V::lanes;
  constexpr index_t chains = Count >= 16 * lanes ? 4 : 1;  // Enough to hide the latency of an addition.
  constexpr index_t chained = Count - Count % (chains * lanes);
  const V start = broadcast<V>(Op::template start<typename V::element>);
  V parts[chains];
  KILN_DETAIL_UNROLL
  for (V& part : parts) part = start;
  KILN_DETAIL_ROLLED
  for (index_t i = 0; i < chained; i += chains * lanes) {
    KILN_DETAIL_UNROLL
    for (index_t j = 0; j < chains; ++j) parts[j] = Op::of(parts[j], evaluate<V>(f, in(first + i + j * lanes)...));
  }
  V all = parts[0];
  if constexpr (chains == 4) {
    all = Op::of(Op::of(all, parts[1]), Op::of(parts[2], parts[3]));
    for (index_t i = chained; i + lanes <= Count; i += lanes) all = Op::of(all, evaluate<V>(f, in(first + i)...));
  }
  if constexpr (constexpr index_t rest = Count % lanes; rest > 0) {
    all = Op::of(all, blend(mask<V>::between(0, rest), evaluate<V>(f, in(first + Count - rest, rest)...), start));
  }
  return across_lanes<Op>(all);
}

template <auto Nest, class Real, class Op, class Inputs>
struct nest_folder;

template <auto Nest, class Real, class Op, int... K>
struct nest_folder<Nest, Real, Op, std::integer_sequence<int, K...>> {
  // A dynamic batch is never the vectors' axis.
  static constexpr int skipped = Nest.loops[0].batched ? 1 : 0;
  static constexpr auto level(int i) { return i < skipped ? loop<1 + sizeof...(K)>{} : Nest.loops[i - skipped]; }
  static constexpr auto columns = level(0);
  static constexpr auto rows = level(1);
  using V = vector_for<Real, columns.count>;

  template <class F, class Total, class... In>
  KILN_DETAIL_INLINE static void fold_along(const F& f, Total& total, In... in) {
    constexpr index_t piece = min(columns.count, V::lanes == 1 ? 256 : most_float_terms);
    constexpr index_t rest = columns.count % piece;
    for (index_t i = 0; i < columns.count - rest; i += piece) {
      gather_into<Op>(total, fold_row<V, Op, piece>(f, i, reader_of<V, columns.stride(K + 1)>(in)...));
    }
    if constexpr (rest > 0) {
      gather_into<Op>(total,
                      fold_row<V, Op, rest>(f, columns.count - rest, reader_of<V, columns.stride(K + 1)>(in)...));
    }
  }

  /// Folds `count` rows of `Width` columns, which is at most a vector.
  template <index_t Width, class F, class Total, class... In>
  KILN_DETAIL_INLINE static void fold_down(const F& f, index_t count, Total* totals, In... in) {
    constexpr index_t stride = columns.stride(0);
    V part = broadcast<V>(Op::template start<Real>);
    for (index_t row = 0; row < count; ++row) {
      part = Op::of(part, evaluate<V>(f, fetch<V, columns.stride(K + 1)>(in + row * rows.stride(K + 1), Width)...));
    }
    if constexpr (std::is_same_v<Total, Real>) {
      put<stride>(totals, Op::of(fetch<V, stride>(totals, Width), part), Width);
    } else {
      Real each[V::lanes];
      store(+each, part);
      for (index_t i = 0; i < Width; ++i) gather_into<Op>(totals[i * stride], each[i]);
    }
  }

  template <int Level, class F, class Total, class... In>
  KILN_DETAIL_INLINE static void fold_from(const F& f, index_t batch, Total* totals, In... in) {
    constexpr auto l = level(Level);
    if constexpr (Level == 0) {
      fold_along(f, *totals, in...);
    } else if constexpr (Level == 1 && columns.stride(0) != 0) {
      // Rows a page apart may share a set of the first cache, which holds 8 lines.
      constexpr index_t together = l.stride(0) != 0 ? 1 : l.stride(1) * sizeof(Real) >= 1024 ? 8 : 32;
      constexpr index_t rest = columns.count % V::lanes;
      constexpr index_t whole = columns.count - rest;
      for (index_t row = 0; row < l.steps(batch); row += together) {
        const index_t count = !l.batched && (l.count <= together || l.count % together == 0)
                                  ? min(l.count, together)
                                  : min(l.steps(batch) - row, together);
        KILN_DETAIL_ROLLED
        for (index_t i = 0; i < whole; i += V::lanes) {
          fold_down<V::lanes>(f, count, totals + (row * l.stride(0) + i * columns.stride(0)),
                              in + (row * l.stride(K + 1) + i * columns.stride(K + 1))...);
        }
        if constexpr (rest > 0) {
          fold_down<rest>(f, count, totals + (row * l.stride(0) + whole * columns.stride(0)),
                          in + (row * l.stride(K + 1) + whole * columns.stride(K + 1))...);
        }
      }
    } else {
      const index_t count = l.steps(batch);
      KILN_DETAIL_ROLLED
      for (index_t i = 0; i < count; ++i)
        fold_from<Level - 1>(f, batch, totals + i * l.stride(0), in + i * l.stride(K + 1)...);
    }
  }

  template <class F, class Total, class... In>
  [[gnu::flatten]] KILN_DETAIL_NOINLINE static void run(F f, index_t batch, offsets<1 + sizeof...(K)> at, Total* totals,
                                                        In... in) {
    fold_from<max(Nest.depth + skipped - 1, 1)>(f, batch, totals + at.of[0], in + at.of[K + 1]...);
  }
};

/// totals = Op(totals, f(in...)) over the walk, which is not empty.
template <auto Walk, class Real, class Op, class F, class Total, class... In>
KILN_DETAIL_INLINE void fold(const F& f, index_t batch, Total* totals, In... in) {
  for_each_nest<Walk, 1>([&]<auto Nest>(const offsets<1 + sizeof...(In)>& at) {
    nest_folder<Nest, Real, Op, std::make_integer_sequence<int, sizeof...(In)>>::run(f, batch, at, totals, in...);
  });
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
