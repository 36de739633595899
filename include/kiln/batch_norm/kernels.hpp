// The two loops over a piece that serve every pass: one adds up a formula's terms, and one stores its results.
//
// Each has two forms. A period of a few vectors stays in registers, and a longer one is read from its tables.
// Nothing needs alignment, and an output may be the very same tensor as an input.
#pragma once

#include <kiln/batch_norm/formulas.hpp>
#include <kiln/batch_norm/tables.hpp>
#include <kiln/simd/non_temporal.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

/// Calls each `step(i, k, count)` in turn on each strip of a run, for all the strip's vectors. A vector is at element
/// i, and is number k of its strip.
template <class L, class... Steps>
KILN_DETAIL_INLINE void walk_strips(index_t length, Steps... steps) {
  constexpr int lanes = L::p.lanes;
  constexpr int tail = L::p.run % L::stride;
  index_t i = 0;
  const auto on_whole = [&](auto step, int vectors) KILN_DETAIL_LAMBDA_INLINE {
    KILN_DETAIL_UNROLL
    for (int k = 0; k < L::p.strip; ++k) {
      if (k < vectors) step(i + k * lanes, k, constant<lanes>{});
    }
  };
  KILN_DETAIL_ROLLED
  for (; i + L::stride <= length; i += L::stride) (on_whole(steps, L::p.strip), ...);

  if constexpr (tail != 0 && L::p.batch_in_run) {
    KILN_DETAIL_UNROLL
    for (int k = 0; k < L::p.strip; ++k) {
      if (i + k * lanes < length) (steps(i + k * lanes, k, min(length - i - k * lanes, lanes)), ...);
    }
  } else if constexpr (tail != 0) {
    const auto on_tail = [&](auto step) KILN_DETAIL_LAMBDA_INLINE {
      if constexpr (tail >= lanes) on_whole(step, tail / lanes);
      if constexpr (tail % lanes != 0) step(i + tail / lanes * lanes, tail / lanes, constant<tail % lanes>{});
    };
    if (i < length) (on_tail(steps), ...);
  }
}

/// Calls `step(i, j, count)` for each vector of a run from element i on, which is element j of its period.
template <class L, class Step>
KILN_DETAIL_INLINE void walk_periods(index_t i, index_t j, index_t length, Step step) {
  constexpr int lanes = L::p.lanes;
  KILN_DETAIL_ROLLED
  for (; i + lanes <= length; i += lanes, j = L::next_in_period(j)) step(i, j, constant<lanes>{});
  if constexpr (L::p.run % lanes != 0 || L::p.stored_channels % L::p.width % lanes != 0) {
    if (i < length) step(i, j, length - i);
  }
}

template <class L, class Formula>
KILN_DETAIL_INLINE void sum_in_registers(Formula formula, const piece& at, index_t group, tables<L> from,
                                         double* sums) {
  using V = typename L::vector;
  constexpr int vectors = L::p.period / V::lanes;
  V centres[vectors];
  V zooms[vectors];
  V partial[2][L::p.strip] = {};
  KILN_DETAIL_UNROLL
  for (int k = 0; k < vectors; ++k) {
    centres[k] = from.vector_of(centre, group, k * V::lanes);
    zooms[k] = from.vector_of(zoom, group, k * V::lanes);
  }

  KILN_DETAIL_ROLLED
  for (index_t row = at.rows.begin; row < at.rows.end; ++row) {
    const Formula run = formula.at(at, group, row);
    run.prefetch(false);
    walk_strips<L>(L::length(at, group), [&](index_t i, int k, auto count) KILN_DETAIL_LAMBDA_INLINE {
      const auto [u, v] = run.terms(i, count, centres[k % vectors], zooms[k % vectors]);
      partial[0][k] = partial[0][k] + u;
      partial[1][k] = fma(u, v, partial[1][k]);
    });
  }

  KILN_DETAIL_UNROLL
  for (int which = 0; which < 2; ++which) {
    V* const part = partial[which];
    double* const to = sums + which * tables<L>::second_sum;
    KILN_DETAIL_UNROLL
    for (int k = vectors; k < L::p.strip; ++k) part[k % vectors] = part[k % vectors] + part[k];
    if constexpr (L::uniform) {
      *to += sum_of_lanes(part[0]);
    } else {
      typename L::real line[L::p.period];
      KILN_DETAIL_UNROLL
      for (int k = 0; k < vectors; ++k) store(line + k * V::lanes, part[k]);
      tables<L>::fold(line, to);
    }
  }
}

/// Adds `length` elements of each of `Ways` runs to the two periods of partial sums at `lines`. Run number w starts at
/// element `start + w * apart`.
template <class L, int Ways, class Formula>
KILN_DETAIL_INLINE void add_to_lines(const Formula* runs, index_t start, index_t apart, index_t length, index_t group,
                                     tables<L> from, typename L::real* lines) {
  using V = typename L::vector;
  walk_periods<L>(0, 0, length, [&](index_t i, index_t j, auto count) KILN_DETAIL_LAMBDA_INLINE {
    const V centres = from.vector_of(centre, group, j);
    const V zooms = from.vector_of(zoom, group, j);
    V first = load<V>(lines + j);
    V second = load<V>(lines + L::p.period + j);
    KILN_DETAIL_UNROLL
    for (int way = 0; way < Ways; ++way) {
      const auto [u, v] = runs[way].terms(start + way * apart + i, count, centres, zooms);
      first = first + u;
      second = fma(u, v, second);
    }
    store(lines + j, first);
    store(lines + L::p.period + j, second);
  });
}

/// Reads equal parts of a piece side by side. They share each visit to the lines, and unlike neighbouring periods,
/// each is a sequence that the prefetcher follows.
template <class L, class Formula>
KILN_DETAIL_INLINE void sum_in_lines(Formula formula, const piece& at, index_t group, tables<L> from, double* sums,
                                     typename L::real* lines) {
  constexpr int ways = 4;
  constexpr bool by_rows = L::p.piece_rows >= ways;
  const index_t length = L::length(at, group);
  const index_t rows = by_rows ? at.rows.size() / ways : 0;
  const index_t columns = by_rows ? 0 : length / (ways * L::p.period) * L::p.period;
  const index_t end = by_rows ? at.rows.begin + rows : at.rows.end;
  zero_run(lines, 2 * L::p.period);

  KILN_DETAIL_ROLLED
  for (index_t row = at.rows.begin; row < end; ++row) {
    Formula runs[ways];
    KILN_DETAIL_UNROLL
    for (int way = 0; way < ways; ++way) {
      runs[way] = formula.at(at, group, row + way * rows);
      runs[way].prefetch(false);
    }
    add_to_lines<L, ways>(runs, 0, columns, by_rows ? length : columns, group, from, lines);
  }
  KILN_DETAIL_ROLLED
  for (index_t row = at.rows.begin + ways * rows; row < at.rows.end; ++row) {
    const Formula run = formula.at(at, group, row);
    add_to_lines<L, 1>(&run, ways * columns, 0, length - ways * columns, group, from, lines);
  }

  tables<L>::fold(lines, sums);
  tables<L>::fold(lines + L::p.period, sums + tables<L>::second_sum);
}

/// Adds a piece's terms to the two sums of each of its channels.
template <class L, class Formula>
KILN_DETAIL_NOINLINE void sum_piece(const Formula& given, const piece& where, tables<L> from, double* sums,
                                    [[maybe_unused]] typename L::real* lines) {
  // Copies, which no store can alias.
  const Formula formula = given;
  const piece at = where;
  KILN_DETAIL_ROLLED
  for (index_t group = at.groups.begin; group < at.groups.end; ++group) {
    if constexpr (L::p.strip > 0) {
      sum_in_registers(formula, at, group, from, sums + group * L::p.width);
    } else {
      sum_in_lines(formula, at, group, from, sums + group * L::p.width, lines);
    }
  }
}

/// A call that touches this much has outgrown a core's usual share of the last cache.
inline constexpr index_t least_streamed_bytes = 12 << 20;

template <class L, class Formula>
KILN_DETAIL_INLINE constexpr bool is_worth_streaming(index_t batch) {
  // Streaming part of a cache line is slow, so runs must be long.
  return has_streaming<typename L::vector, typename Formula::output> && !Formula::staged &&
         L::run(batch) * index_t{sizeof(typename Formula::output)} >= page_bytes / 4 &&
         L::group_bytes(batch) * L::p.groups >= least_streamed_bytes / (Formula::inputs + 1);
}

/// The coefficients of one vector.
template <class L, int Number>
struct coefficient_set {
  typename L::vector values[Number];
  typename L::vector in_use;

  KILN_DETAIL_INLINE static coefficient_set read(tables<L> from, index_t group, index_t i) {
    coefficient_set c{};
    KILN_DETAIL_UNROLL
    for (int table = 0; table < Number; ++table) c.values[table] = from.vector_of(table, group, i);
    if constexpr (L::has_unused_lanes) c.in_use = from.vector_of(used, group, i);
    return c;
  }
};

template <class L, class Formula>
KILN_DETAIL_INLINE void store_run(Formula run, index_t length, index_t group, tables<L> from, bool stream) {
  using V = typename L::vector;
  using set = coefficient_set<L, Formula::coefficients>;
  constexpr bool may_stream = is_worth_streaming<L, Formula>(least_streamed_bytes / L::p.run / L::p.rows + 1);
  run.prefetch(true);
  stream = stream && is_aligned_for_streaming<V>(run.out);

  const auto compute = [&](index_t i, auto count, const set& c) KILN_DETAIL_LAMBDA_INLINE {
    const V result = run.result(i, count, c.values);
    if constexpr (L::has_unused_lanes) return select(c.in_use > V{}, result, V{});
    return result;
  };
  const auto put = [&]<class Count>(index_t i, Count count, V result) KILN_DETAIL_LAMBDA_INLINE {
    auto* const to = run.out + i * Formula::output_step;
    if constexpr (may_stream && std::is_same_v<Count, constant<V::lanes>>) {
      if (stream) return store_streaming(to, result);
    }
    deposit(to, result, count);
  };

  // Several vectors are loaded before any is stored. A load waits for an earlier store to the same offset in another
  // page, and allocators tend to put an output just a line or two past its input's offset.
  V results[longest_strip];
  if constexpr (L::p.strip > 0) {
    constexpr int vectors = L::p.period / V::lanes;
    set c[vectors];
    KILN_DETAIL_UNROLL
    for (int k = 0; k < vectors; ++k) c[k] = set::read(from, group, k * V::lanes);
    walk_strips<L>(
        length,
        [&](index_t i, int k, auto count) KILN_DETAIL_LAMBDA_INLINE { results[k] = compute(i, count, c[k % vectors]); },
        [&](index_t i, int k, auto count) KILN_DETAIL_LAMBDA_INLINE { put(i, count, results[k]); });
  } else {
    constexpr constant<V::lanes> whole;
    constexpr index_t stride = longest_strip * V::lanes;
    index_t i = 0;
    index_t j = 0;
    KILN_DETAIL_ROLLED
    for (; i + stride <= length; i += stride) {
      KILN_DETAIL_UNROLL
      for (int k = 0; k < longest_strip; ++k) {
        results[k] = compute(i + k * whole, whole, set::read(from, group, j));
        j = L::next_in_period(j);
      }
      KILN_DETAIL_UNROLL
      for (int k = 0; k < longest_strip; ++k) put(i + k * whole, whole, results[k]);
    }
    walk_periods<L>(i, j, length, [&](index_t at, index_t entry, auto count) KILN_DETAIL_LAMBDA_INLINE {
      put(at, count, compute(at, count, set::read(from, group, entry)));
    });
  }
}

/// Stores a piece's results, in the order of memory.
template <class L, class Formula>
KILN_DETAIL_NOINLINE void store_piece(const Formula& given, const piece& where, tables<L> from, bool stream) {
  const Formula formula = given;
  const piece at = where;
  const interval outer = L::groups_inside ? at.rows : at.groups;
  const interval inner = L::groups_inside ? at.groups : at.rows;
  KILN_DETAIL_ROLLED
  for (index_t i = outer.begin; i < outer.end; ++i) {
    KILN_DETAIL_ROLLED
    for (index_t j = inner.begin; j < inner.end; ++j) {
      const index_t group = L::groups_inside ? j : i;
      store_run(formula.at(at, group, L::groups_inside ? i : j), L::length(at, group), group, from, stream);
    }
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
