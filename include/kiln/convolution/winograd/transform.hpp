// The transforms of a tile: one small matrix along each axis.
#pragma once

#include <kiln/convolution/winograd/form.hpp>
#include <kiln/convolution/winograd/program.hpp>
#include <kiln/simd/vec.hpp>

#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
/// What a transform maps. backward_weights runs those of the outputs and the weights the other way.
enum class flow { from_inputs, from_weights, to_outputs, from_outputs, to_weights, to_taps };

constexpr matrix matrix_of(flow f, int tile, int taps) {
  const int points = tile + taps - 1;
  if (f == flow::from_inputs) return interpolation(points);
  if (f == flow::to_taps) return recovery(points, taps);
  const matrix m = evaluation(points, f == flow::from_weights || f == flow::to_weights ? taps : tile);
  return f == flow::to_outputs || f == flow::to_weights ? transposed(m) : m;
}

template <flow Flow, int Tile, int Taps>
struct line_transform {
  static constexpr program code = program_writer(matrix_of(Flow, Tile, Taps)).written();
  static constexpr int inputs = code.inputs;
  static constexpr int outputs = code.outputs;

  /// Reads `in(i)` for every input, and then calls `out(i, value)` for every output.
  template <class V, class In, class Out>
  KILN_DETAIL_INLINE static void apply(In in, Out out) {
    run<V>(in, out, std::make_integer_sequence<int, inputs>{}, std::make_integer_sequence<int, code.length>{},
           std::make_integer_sequence<int, outputs>{});
  }

 private:
  template <int Output>
  static constexpr int result = code.results[Output];

  template <class V, class In, class Out, int... Input, int... Step, int... Output>
  KILN_DETAIL_INLINE static void run(In in, Out out, std::integer_sequence<int, Input...> /*unused*/,
                                     std::integer_sequence<int, Step...> /*unused*/,
                                     std::integer_sequence<int, Output...> /*unused*/) {
    V values[inputs + code.length];
    ((values[Input] = in(Input)), ...);
    ((values[inputs + Step] = step<Step>(values)), ...);
    (out(Output, values[result<Output>]), ...);
  }

  template <int Step, class V>
  KILN_DETAIL_INLINE static V step(const V* values) {
    constexpr double factor = code.steps[Step].factor;
    constexpr int value = code.steps[Step].value;
    constexpr int addend = code.steps[Step].addend;
    if constexpr (addend < 0) {
      return broadcast<V>(factor) * values[value];
    } else if constexpr (factor == 1) {
      return values[addend] + values[value];
    } else if constexpr (factor == -1) {
      return values[addend] - values[value];
    } else if constexpr (factor < 0) {
      // Shares its constant with the opposite point. Compilers fuse one expression.
      return {values[addend].raw - broadcast<V>(-factor).raw * values[value].raw};
    } else {
      return fma(broadcast<V>(factor), values[value], values[addend]);
    }
  }
};

/// A tile that is far larger than the registers gains nothing from being unrolled, nor does code that seldom runs.
template <flow Flow, tile_shape Shape, bool Unrolls = (Shape.points() <= 40)>
class tile_transform {
  using along_d = line_transform<Flow, Shape.tile[0], Shape.taps[0]>;
  using along_h = line_transform<Flow, Shape.tile[1], Shape.taps[1]>;
  using along_w = line_transform<Flow, Shape.tile[2], Shape.taps[2]>;

 public:
  /// Reads every `in(d, h, w)`, and then calls `out(d, h, w, value)` for every result, in row-major order of `d` and
  /// `h` for each ascending `w`.
  template <class V, class In, class Out>
  KILN_DETAIL_INLINE static void apply(In in, Out out) {
    V rows[along_d::inputs][along_h::inputs][along_w::outputs];
    repeat<along_d::inputs * along_h::inputs>([&](int line) KILN_DETAIL_LAMBDA_INLINE {
      const int d = line / along_h::inputs;
      const int h = line % along_h::inputs;
      along_w::template apply<V>([&](int w) KILN_DETAIL_LAMBDA_INLINE { return in(d, h, w); },
                                 [&](int w, V v) KILN_DETAIL_LAMBDA_INLINE { rows[d][h][w] = v; });
    });
    repeat<along_w::outputs>([&](int w) KILN_DETAIL_LAMBDA_INLINE {
      V plane[along_d::inputs][along_h::outputs];
      KILN_DETAIL_UNROLL
      for (int d = 0; d < along_d::inputs; ++d) {
        along_h::template apply<V>([&](int h) KILN_DETAIL_LAMBDA_INLINE { return rows[d][h][w]; },
                                   [&](int h, V v) KILN_DETAIL_LAMBDA_INLINE { plane[d][h] = v; });
      }
      KILN_DETAIL_UNROLL
      for (int h = 0; h < along_h::outputs; ++h) {
        along_d::template apply<V>([&](int d) KILN_DETAIL_LAMBDA_INLINE { return plane[d][h]; },
                                   [&](int d, V v) KILN_DETAIL_LAMBDA_INLINE { out(d, h, w, v); });
      }
    });
  }

 private:
  template <int Count, class F>
  KILN_DETAIL_INLINE static void repeat(F body) {
    if constexpr (Unrolls) {
      KILN_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) body(i);
    } else {
      KILN_DETAIL_ROLLED
      for (int i = 0; i < Count; ++i) body(i);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
