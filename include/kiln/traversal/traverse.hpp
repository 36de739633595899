// The one traversal: out = f(in...) over a walk, tile by tile, on an executor.
#pragma once

#include <cstdint>
#include <kiln/exec/executor.hpp>
#include <kiln/tensor/copy_plane.hpp>
#include <kiln/traversal/plan.hpp>
#include <kiln/traversal/row.hpp>
#include <kiln/traversal/walk.hpp>
#include <numeric>
#include <type_traits>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

/// An output of this size does not stay in the last cache beside its input, so its stores bypass the caches.
inline constexpr index_t least_streamed_output = index_t{16} << 20;

/// Calls `range(first, last)` for parts of `count` items that together take about `cycles`.
template <class Executor, class Range>
KILN_DETAIL_INLINE void share_out(Executor& executor, index_t count, index_t cycles, const Range& range) {
  if constexpr (std::is_same_v<const Executor, const serial>) {
    range(0, count);
  } else {
    constexpr index_t tasks_per_thread = 4;  // Enough for the others to make up for a thread that starts late.
    const index_t each = ceil_div(count, tasks_per_thread * executor.threads());
    run_tasks(executor, ceil_div(count, each), static_cast<double>(cycles),
              [&](index_t task, int /*thread*/) { range(task * each, min((task + 1) * each, count)); });
  }
}

/// An input's part of a tile, in the output's order. The last one is kept, since a broadcast repeats it.
template <int Operand, class Real, index_t Elements>
struct stage {
  alignas(64) Real values[Elements];
  index_t offset = 0;
  index_t size = 0;
};
template <int Operand, class Real>
struct stage<Operand, Real, 0> {};

template <auto Nest, class Real, class F, class Out, class Inputs, class... In>
struct nest_runner;

template <auto Nest, class Real, class F, class Out, int... K, class... In>
struct nest_runner<Nest, Real, F, Out, std::integer_sequence<int, K...>, In...> {
  static constexpr int operands = 1 + sizeof...(In);
  static constexpr auto p = plan_for(Nest, native_lanes<Real>, sizeof(Real));
  static constexpr bool stages = (p.staged[K + 1] || ...);
  static constexpr bool whole_rows = p.has_whole_rows();
  static constexpr index_t longest_row = p.tile_columns * (p.joined ? p.tile_rows : 1);

  /// Every row's length is a multiple of this.
  static constexpr index_t multiple =
      !p.joined ? std::gcd(p.columns.count, p.tile_columns) : p.columns.count * std::gcd(p.rows.count, p.tile_rows);

  using lane = lane_for<Real, F, Out, In...>;
  using V = vector_for<lane, longest_row>;

  /// For one sample, if the batch is dynamic.
  static constexpr index_t elements = [] {
    index_t product = 1;
    for (const auto& l : Nest.loops) product *= l.count;
    return product;
  }();
  static constexpr bool batched = Nest.loops[max(Nest.depth - 1, 0)].batched;
  static constexpr bool may_stream =
      (batched || elements * element_bytes<Out> >= least_streamed_output) &&
      !(stages && std::is_integral_v<lane>)&&can_stream<V, Out>(p.columns.stride(0), longest_row);

  template <int Operand>
  using stage_for = stage<Operand, Real, p.staged[Operand] ? p.tile_columns * p.tile_rows : 0>;
  struct all_stages : stage_for<K + 1>... {};

  template <int Operand, index_t ToPitch, class From, class To>
  KILN_DETAIL_NOINLINE static void copy_tile(From from, To to, index_t columns, index_t rows) {
    constexpr plane_strides source{p.columns.stride(Operand), p.rows.stride(Operand)};
    copy_plane<source, plane_strides{1, ToPitch}, p.tile_columns>(from, to, whole_rows ? p.tile_columns : columns,
                                                                  rows);
  }

  template <int Operand, class Pointer>
  KILN_DETAIL_INLINE static void fill_stage(stage_for<Operand>& s, Pointer in, index_t at, index_t columns,
                                            index_t rows) {
    if constexpr (p.staged[Operand]) {
      const index_t size = rows * p.tile_columns + columns;
      if (s.offset == at && (whole_rows ? s.size >= size : s.size == size)) return;
      copy_tile<Operand, p.tile_columns>(in + at, +s.values, columns, rows);
      s.offset = at;
      s.size = size;
    }
  }

  template <int Operand, class Pointer>
  KILN_DETAIL_INLINE static auto row_of(const stage_for<Operand>& s, Pointer in, index_t at, index_t row) {
    if constexpr (p.staged[Operand]) {
      return reader_of<V, 1>(s.values + row * p.tile_columns);
    } else {
      constexpr index_t pitch = p.rows.stride(Operand);
      return reader_of<V, p.columns.stride(Operand)>(as_lanes<lane>(in + (at + row * pitch)));
    }
  }

  template <bool Stream>
  KILN_DETAIL_INLINE static void run_tile(const F& f, all_stages& s, const offsets<operands>& at, index_t columns,
                                          index_t rows, Out out, In... in) {
    constexpr index_t pitch = p.rows.stride(0);
    // A copy needs no stage, unless it writes so many distant rows in turn that they would evict each other.
    constexpr bool crowds = pitch * element_bytes<Out> >= 1024 && p.tile_rows > 8 && !std::is_integral_v<lane>;
    if constexpr (stages && std::is_same_v<F, copying> && !Stream && !crowds) {
      // Bytes are transposed as the floats that hold them exactly.
      if constexpr (quantized_element<value_of<Out>>) {
        copy_tile<1, pitch>(affine_pointer<const value_of<In>>{in + at.of[1]}...,
                            affine_pointer<value_of<Out>>{out + at.of[0]}, columns, rows);
      } else {
        copy_tile<1, pitch>(in + at.of[1]..., out + at.of[0], columns, rows);
      }
    } else {
      (fill_stage<K + 1>(s, in, at.of[K + 1], columns, rows), ...);
      const index_t length = p.joined ? columns * rows : columns;
      const index_t count = p.joined ? 1 : rows;
      KILN_DETAIL_ROLLED
      for (index_t row = 0; row < count; ++row) {
        const auto to = as_lanes<lane>(out + (at.of[0] + row * pitch));
        if constexpr (Stream) {
          stream_row<V>(f, length, to, row_of<K + 1>(s, in, at.of[K + 1], row)...);
        } else {
          map_row<V, multiple, p.columns.stride(0)>(f, 0, length, to, row_of<K + 1>(s, in, at.of[K + 1], row)...);
        }
      }
    }
  }

  /// The steps of one of the loops over tiles.
  template <int I>
  KILN_DETAIL_INLINE static index_t steps(index_t batch) {
    constexpr auto l = I == 0 ? p.columns : I == 1 ? p.rows : p.tiles.loops[I];
    return ceil_div(l.steps(batch), I == 0 ? p.tile_columns : I == 1 ? p.tile_rows : 1);
  }

  template <int I = 0>
  KILN_DETAIL_INLINE static index_t tiles(index_t batch) {
    if constexpr (I < p.tiles.depth) return steps<I>(batch) * tiles<I + 1>(batch);
    return 1;
  }

  /// Moves on by `by` tiles, as an odometer does.
  template <int I = 0>
  KILN_DETAIL_INLINE static void advance(offsets<operands>& at, index_t* index, index_t by, index_t batch) {
    if constexpr (I < p.tiles.depth) {
      constexpr auto l = p.tiles.loops[I];
      index_t next = index[I] + by;
      if (next >= steps<I>(batch)) {
        advance<I + 1>(at, index, next / steps<I>(batch), batch);
        next %= steps<I>(batch);
      }
      at.of[0] += (next - index[I]) * l.stride(0);
      ((at.of[K + 1] += (next - index[I]) * l.stride(K + 1)), ...);
      index[I] = next;
    }
  }

  template <bool Stream>
  [[gnu::flatten]] KILN_DETAIL_NOINLINE static void run_tiles(F f, index_t batch, index_t first, index_t last, Out out,
                                                              In... in) {
    [[maybe_unused]] const rounding_for<Out> rounding;
    all_stages s;
    offsets<operands> at{};
    index_t index[p.tiles.depth]{};
    KILN_DETAIL_ROLLED
    for (index_t tile = first; tile < last; ++tile) {
      advance(at, index, tile == first ? first : 1, batch);
      const index_t columns =
          whole_rows ? p.tile_columns : min(p.columns.steps(batch) - index[0] * p.tile_columns, p.tile_columns);
      const index_t rows = p.tile_rows == 1 ? 1 : min(p.rows.steps(batch) - index[1] * p.tile_rows, p.tile_rows);
      run_tile<Stream>(f, s, at, columns, rows, out, in...);
    }
    if constexpr (Stream) finish_streaming();
  }

  template <class Executor>
  KILN_DETAIL_INLINE static void run(Executor& executor, const F& f, index_t batch, Out out, In... in) {
    const index_t total = batched ? elements * batch : elements;
    share_out(executor, tiles(batch), total / native_lanes<Real> * operands, [&](index_t first, index_t last) {
      if constexpr (may_stream) {
        // In place, the lines are in the cache already.
        const bool in_place = ((static_cast<const void*>(address_of(in)) == out) || ...);
        if (total * element_bytes<Out> >= least_streamed_output && !in_place) {
          return run_tiles<true>(f, batch, first, last, out, in...);
        }
      }
      run_tiles<false>(f, batch, first, last, out, in...);
    });
  }
};

template <auto Walk, class Real, class Executor, class F, class Out, int... K, class... In>
KILN_DETAIL_INLINE void traverse_nests(std::integer_sequence<int, K...> /*inputs*/, Executor& executor, const F& f,
                                       index_t batch, Out out, In... in) {
  for_each_nest<Walk, 0>([&]<auto Nest>(const offsets<1 + sizeof...(In)>& at) {
    using runner = nest_runner<Nest, Real, F, Out, std::integer_sequence<int, K...>, In...>;
    runner::run(executor, f, batch, out + at.of[0], in + at.of[K + 1]...);
  });
}

/// out = f(in...) over the walk, computed in `Real`. A pointer may be an affine_pointer. The walk is not empty.
template <auto Walk, class Real, class Executor, class F, class Out, class... In>
KILN_DETAIL_INLINE void traverse(Executor& executor, const F& f, index_t batch, Out out, In... in) {
  traverse_nests<Walk, Real>(std::make_integer_sequence<int, sizeof...(In)>{}, executor, f, batch, out, in...);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
