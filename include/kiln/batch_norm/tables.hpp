// The scratch of a call: each channel's coefficients and sums, and their spread over a period.
#pragma once

#include <kiln/batch_norm/formulas.hpp>
#include <kiln/batch_norm/layer.hpp>
#include <kiln/batch_norm/staging.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/simd/convert.hpp>
#include <kiln/simd/math.hpp>
#include <kiln/simd/memory.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

/// Whatever is computed once a channel is computed in double.
using wide = vec<double>;

template <class T>
KILN_DETAIL_INLINE wide load_wide(const T* from, auto count) {
  return convert_lanes<double>(fetch<vec<T, wide::lanes>>(from, count));
}

template <class T>
KILN_DETAIL_INLINE void store_wide(T* to, wide value, auto count) {
  deposit(to, convert_lanes<T>(value), count);
}

/// Calls `body(c, count)` for each vector of `Lanes` of the indices, whose number is a multiple of `Unit`.
template <index_t Unit, int Lanes = wide::lanes, class F>
KILN_DETAIL_INLINE void for_each_vector(interval indices, F body) {
  KILN_DETAIL_ROLLED
  for (index_t c = indices.begin; c < indices.end; c += Lanes) {
    if constexpr (Unit % Lanes == 0) {
      body(c, constant<Lanes>{});
    } else {
      body(c, min(indices.end - c, Lanes));
    }
  }
}

/// The shared scratch. Tasks of different chunks touch different entries.
template <class L>
class tables {
  using real = typename L::real;
  static constexpr const plan& p = L::p;

  static constexpr index_t count = L::has_unused_lanes ? used + 1 : used;
  static constexpr index_t length = round_up(L::table_channels, 16);
  /// Whether a period is other than a group's channels, one each. Kernels broadcast those of a uniform run.
  static constexpr bool patterned = !L::uniform && p.period != p.width;
  static constexpr index_t pattern_length = patterned ? round_up(p.groups * p.period, 16) : 0;
  static constexpr index_t coefficient_bytes = count * (length + pattern_length) * index_t{sizeof(real)};

 public:
  /// The distance from a channel's first sum to its second.
  static constexpr index_t second_sum = length;
  /// What a thread needs to sum a period that does not fit the registers.
  static constexpr index_t line_elements = p.strip > 0 ? 0 : round_up(2 * p.period, 16);

  static constexpr scratch_need need(bool sums, bool gradients) {
    const index_t elements = (sums ? line_elements : 0) + (gradients ? tile<L>::size : 0);
    return {.shared = coefficient_bytes + (sums ? p.slots * 2 * length * index_t{sizeof(double)} : 0),
            .per_thread = elements * index_t{sizeof(real)}};
  }

  KILN_DETAIL_INLINE explicit tables(const scratch_space& scratch) : start_(scratch.shared<real>()) {}

  /// One entry for each channel.
  [[nodiscard]] KILN_DETAIL_INLINE real* of(int table) const { return start_ + table * length; }

  [[nodiscard]] KILN_DETAIL_INLINE double* sums(index_t slot) const {
    return reinterpret_cast<double*>(start_ + count * (length + pattern_length)) + slot * 2 * length;
  }

  /// The coefficients of the vector at element `i` of a group's period.
  [[nodiscard]] KILN_DETAIL_INLINE typename L::vector vector_of(int table, index_t group, index_t i) const {
    using V = typename L::vector;
    return L::uniform ? broadcast<V>(of(table)[group]) : load<V>(pattern(table, group) + i);
  }

  /// Makes a table's entries for some groups ready for vector_of(). Those beyond the last channel become 0.
  KILN_DETAIL_INLINE void publish(int table, interval groups) const {
    if constexpr (L::table_channels > p.channels) {
      const index_t first = max(p.channels, groups.begin * p.width);
      if (first < groups.end * p.width) zero_run(of(table) + first, groups.end * p.width - first);
    }
    if constexpr (patterned) spread(of(table), pattern(table, 0), groups);
  }

  /// The same for the first `number` tables, and for `used`.
  KILN_DETAIL_INLINE void publish_first(int number, interval groups) const {
    KILN_DETAIL_ROLLED
    for (int table = 0; table < number; ++table) publish(table, groups);
    if constexpr (L::has_unused_lanes) {
      for (index_t c = groups.begin * p.width; c < groups.end * p.width; ++c) of(used)[c] = 1;
      publish(used, groups);
    }
  }

  /// Adds a period of partial sums to the sums of its group's channels.
  KILN_DETAIL_INLINE static void fold(const real* line, double* sums) {
    if constexpr (p.repeat > 1) {
      KILN_DETAIL_ROLLED
      for (index_t i = 0; i < cells * p.width; ++i) {
        sums[i % p.width] += sum_of_lanes(load_first<repeated>(line + i * p.repeat, p.repeat));
      }
    } else {
      for_each_vector<p.width>({0, p.width}, [&](index_t c, auto n) KILN_DETAIL_LAMBDA_INLINE {
        wide total = load_wide(sums + c, n);
        KILN_DETAIL_ROLLED
        for (index_t i = 0; i < cells; ++i) total = total + load_wide(line + i * p.width + c, n);
        store_wide(sums + c, total, n);
      });
    }
  }

 private:
  using repeated = vec<real, this_machine.lanes_for(p.repeat, sizeof(real))>;
  static constexpr index_t cells = p.cyclic ? p.period / L::cell : 1;

  [[nodiscard]] KILN_DETAIL_INLINE real* pattern(int table, index_t group) const {
    return (patterned ? start_ + count * length + table * pattern_length : of(table)) + group * p.period;
  }

  KILN_DETAIL_NOINLINE static void spread(const real* channels, real* patterns, interval groups) {
    for (index_t group = groups.begin; group < groups.end; ++group) {
      const real* const from = channels + group * p.width;
      real* const to = patterns + group * p.period;
      KILN_DETAIL_ROLLED
      for (index_t i = 0; i < cells * L::cell; i += L::cell) {
        if constexpr (p.repeat > 1) {
          KILN_DETAIL_ROLLED
          for (index_t c = 0; c < p.width; ++c) {
            store_first(to + i + c * p.repeat, broadcast<repeated>(from[c]), p.repeat);
          }
        } else {
          copy_run<vec<real, this_machine.lanes_for(p.width, sizeof(real))>>(from, to + i, p.width);
        }
      }
      zero_run(to + cells * L::cell, p.period - cells * L::cell);
    }
  }

  real* start_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
