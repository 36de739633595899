// Walking the positions of a phase, and finding the inputs that each one reads.
#pragma once

#include <kiln/convolution/compact/plan.hpp>
#include <kiln/core/count_to.hpp>
#include <kiln/simd/memory.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// From channel 0 of a pixel to another.
template <strides Strides>
KILN_DETAIL_INLINE constexpr index_t channel_offset(index_t channel) {
  return channel / Strides.block * Strides.channel + channel % Strides.block;
}

/// One phase along one axis. Position p writes output p * output_stride + output. Its taps go by rising input, from
/// input p * input_stride + input on.
struct axis_phase {
  index_t taps;
  index_t positions;
  index_t input;
  index_t output;
  interval inside;  ///< The positions that read no padding.
};

template <class Layer>
struct compact_windows {
  static constexpr const compact::plan& plan = Layer::plan;
  using S = typename Layer::src_element;
  using D = typename Layer::dst_element;
  using layer_phase = std::array<axis_phase, 3>;
  using tap_counts = std::array<index_t, 3>;

  /// The inputs of one position.
  struct window {
    const S* first;                ///< Channel 0 of the first tap. It may be outside the tensor.
    std::array<index_t, 3> input;  ///< Where that tap is.
    bool inside;
  };

  /// Which of an axis's phases the layer's phase `number` has.
  template <int Axis>
  KILN_DETAIL_INLINE static constexpr index_t index_along(index_t number) {
    constexpr index_t later = (Axis < 1 ? plan.axes[1].phases : 1) * (Axis < 2 ? plan.axes[2].phases : 1);
    constexpr index_t phases = plan.axes[Axis].phases;
    return number / later % phases;
  }

  KILN_DETAIL_INLINE static constexpr layer_phase phase_at(index_t number) {
    return {along<0>(number), along<1>(number), along<2>(number)};
  }

  /// The positions of a phase that a stream needs for its first `wanted` outputs.
  KILN_DETAIL_INLINE static layer_phase shortened(layer_phase f, [[maybe_unused]] index_t wanted) {
    if constexpr (constexpr int axis = Layer::problem.stream.axis; axis >= 0) {
      constexpr index_t stride = plan.axes[axis].output_stride;
      f[axis].positions = min(f[axis].positions, ceil_div(wanted - f[axis].output, stride));
    }
    return f;
  }

  KILN_DETAIL_INLINE static constexpr tap_counts taps_of(const layer_phase& f) {
    return {f[0].taps, f[1].taps, f[2].taps};
  }

  /// A constant, if all phases agree.
  template <int Axis>
  KILN_DETAIL_INLINE static constexpr index_t taps_along(const tap_counts& f) {
    constexpr index_t most = plan.most_taps(Axis);
    return std::bool_constant<most == plan.fewest_taps(Axis)>{} ? most : f[Axis];
  }
  KILN_DETAIL_INLINE static constexpr index_t taps(const tap_counts& f) {
    return taps_along<0>(f) * taps_along<1>(f) * taps_along<2>(f);
  }

  /// Calls `visit(window, output)` for the positions of every sample. Of `Parts` parts of them, it takes one.
  template <index_t Parts, class F>
  KILN_DETAIL_INLINE static void walk(const layer_phase& f, const S* src, D* dst, index_t batch, index_t part,
                                      F visit) {
    constexpr int cut = plan.axes[0].positions > 1   ? 0
                        : plan.axes[1].positions > 1 ? 1
                        : plan.axes[2].positions > 1 ? 2
                                                     : 3;
    const auto share = [&](int axis, index_t count) KILN_DETAIL_LAMBDA_INLINE {
      if (Parts == 1 || axis != cut) return interval{0, count};
      const index_t size = ceil_div(count, Parts);
      return interval{part * size, min((part + 1) * size, count)};
    };
    constexpr index_t fixed_batch = Layer::problem.shape.batch;
    const interval samples = share(3, fixed_batch == dynamic ? batch : fixed_batch);
    const interval planes = share(0, f[0].positions);
    const interval lines = share(1, f[1].positions);
    const interval cells = share(2, f[2].positions);
    constexpr std::array<index_t, 3> input_stride{plan.axes[0].input_stride, plan.axes[1].input_stride,
                                                  plan.axes[2].input_stride};
    constexpr std::array<index_t, 3> output_stride{plan.axes[0].output_stride, plan.axes[1].output_stride,
                                                   plan.axes[2].output_stride};
    constexpr bool has_border = plan.has_border();

    for (index_t n = samples.begin; n < samples.end; ++n) {
      for (index_t d = planes.begin; d < planes.end; ++d) {
        KILN_DETAIL_ROLLED
        for (index_t h = lines.begin; h < lines.end; ++h) {
          const point in{n,
                         0,
                         {d * input_stride[0] + f[0].input, h * input_stride[1] + f[1].input,
                          cells.begin * input_stride[2] + f[2].input}};
          const point out{n,
                          0,
                          {d * output_stride[0] + f[0].output, h * output_stride[1] + f[1].output,
                           cells.begin * output_stride[2] + f[2].output}};
          const bool line_inside = f[0].inside.holds(d) && f[1].inside.holds(h);
          const auto inner = static_cast<std::size_t>(line_inside ? max(f[2].inside.size(), 0) : 0);
          const S* from = displaced(src, offset_of(Layer::src_strides, in));
          D* to = displaced(dst, offset_of(Layer::dst_strides, out));
          KILN_DETAIL_ROLLED
          for (index_t w = cells.begin; w < cells.end; ++w) {
            const bool inside = !has_border || static_cast<std::size_t>(w - f[2].inside.begin) < inner;
            visit(window{from, {in.x[0], in.x[1], w * input_stride[2] + f[2].input}, inside}, to);
            from = displaced(from, input_stride[2] * Layer::src_strides.spatial[2]);
            to = displaced(to, output_stride[2] * Layer::dst_strides.spatial[2]);
          }
        }
      }
    }
  }

  /// From one tap's input to the next's.
  template <int Axis>
  static constexpr index_t tap_stride = plan.axes[Axis].step* Layer::src_strides.spatial[Axis];

  /// Calls `f(inputs)` for each tap of a window that reads no padding, or with `Lines` for the first of each line. At
  /// most `Unrolled` calls are written out.
  template <index_t Unrolled, bool Lines, class F>
  KILN_DETAIL_INLINE static void for_inner_taps(const tap_counts& phase, const S* first, F f) {
    constexpr std::array<index_t, 3> most{plan.most_taps(0), plan.most_taps(1), Lines ? 1 : plan.most_taps(2)};
    count_to<most[0], most[0] * most[1] * most[2] <= Unrolled>(
        taps_along<0>(phase), [&](index_t d) KILN_DETAIL_LAMBDA_INLINE {
          count_to<most[1], most[1] * most[2] <= Unrolled>(
              taps_along<1>(phase), [&](index_t h) KILN_DETAIL_LAMBDA_INLINE {
                count_to<most[2], most[2] <= Unrolled>(
                    Lines ? 1 : taps_along<2>(phase), [&](index_t w) KILN_DETAIL_LAMBDA_INLINE {
                      f(first + (d * tap_stride<0> + h * tap_stride<1> + w * tap_stride<2>));
                    });
              });
        });
  }

  /// Calls `f(inputs, exists)` for each tap of any window.
  template <class F>
  KILN_DETAIL_INLINE static void for_taps(const tap_counts& phase, const window& at, F f) {
    const index_t planes = taps_along<0>(phase), lines = taps_along<1>(phase), cells = taps_along<2>(phase);
    count_to<plan.most_taps(0), false>(planes, [&](index_t d) KILN_DETAIL_LAMBDA_INLINE {
      count_to<plan.most_taps(1), false>(lines, [&](index_t h) KILN_DETAIL_LAMBDA_INLINE {
        const bool line_exists = exists<0>(at, d) && exists<1>(at, h);
        const S* const line = displaced(at.first, d * tap_stride<0> + h * tap_stride<1>);
        count_to<plan.most_taps(2), false>(cells, [&](index_t w) KILN_DETAIL_LAMBDA_INLINE {
          f(displaced(line, w * tap_stride<2>), line_exists && exists<2>(at, w));
        });
      });
    });
  }

 private:
  template <int Axis>
  KILN_DETAIL_INLINE static constexpr axis_phase along(index_t number) {
    constexpr phased_axis a = plan.axes[Axis];
    const phase f = a.at(index_along<Axis>(number));
    const index_t input = f.input - (f.taps - 1) * a.step;
    const index_t positions =
        a.out % a.output_stride == 0 ? a.out / a.output_stride : ceil_div(a.out - f.output, a.output_stride);
    return {f.taps,
            positions,
            input,
            f.output,
            {-floor_div(input, a.input_stride), -floor_div(f.input - a.in, a.input_stride)}};
  }

  template <int Axis>
  KILN_DETAIL_INLINE static bool exists(const window& at, index_t tap) {
    constexpr phased_axis a = plan.axes[Axis];
    constexpr bool always = a.inner_positions().size() == a.positions;
    return always || static_cast<std::size_t>(at.input[Axis] + tap * a.step) < std::size_t{a.in};
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
