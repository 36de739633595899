// The loops around the row kernel: every row, panel and tile of one task.
#pragma once

#include <kiln/convolution/direct/row_kernel.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
class row_kernel_loops : tile_traits<Layer> {
  using tile = tile_traits<Layer>;
  using tile::plan, tile::segment, tile::source, tile::target;
  using kernel = row_kernel<Layer>;

 public:
  /// Calls `prefetcher()` before each of the plan's task_steps().
  template <class F>
  KILN_DETAIL_INLINE static void run(const operands<Layer>& o, const task_box& box, F prefetcher) {
    const interval panels{box.groups.begin * channel_blocks + box.channel_blocks.begin,
                          (box.groups.end - 1) * channel_blocks + box.channel_blocks.end};
    if constexpr (panels_outside) {
      for (index_t q = panels.begin; q < panels.end; ++q) compute_rows(o, box, {q, q + 1}, prefetcher);
    } else {
      compute_rows(o, box, panels, prefetcher);
    }
  }

 private:
  static constexpr index_t channel_blocks = plan.channel_blocks();
  static constexpr index_t block_channels = plan.block_channels();
  static constexpr index_t span = tile::span[2];
  static constexpr index_t tiles = ceil_div(plan.axes[2].positions, span);
  static constexpr index_t head = plan.border_tiles()[0];
  static constexpr index_t tail = plan.border_tiles()[1];

  /// Outputs are written in the order in which they lie.
  static constexpr bool panels_outside =
      tile::pixel_lanes || target.channel > target.spatial[2] || plan.slice_groups* plan.slice_blocks == 1;

  /// The rows that have the steps and folded phases of the row before.
  static constexpr interval repeating_rows = [] {
    constexpr phased_axis a = plan.axes[1];
    const interval whole =
        intersect(a.inner_positions(), {ceil_div(a.lead, a.output_stride), (a.out + a.lead) / a.output_stride});
    const index_t past_seam = plan.can_read_seam() && Layer::problem.stream.axis == 1
                                  ? Layer::problem.stream.history + a.halo - a.highest
                                  : 0;
    return a.phases == 1 ? interval{max(whole.begin, past_seam) + 1, whole.end} : interval{};
  }();

  template <int Axis>
  KILN_DETAIL_INLINE static interval positions_of(const task_box& box) {
    constexpr interval whole{0, plan.axes[Axis].positions};
    return tile::template spans<Axis> ? whole : box.positions[Axis];
  }

  /// A function of its own, so that all the vector registers are the tiles'.
  template <class F>
  KILN_DETAIL_NOINLINE static void compute_rows(const operands<Layer>& given, const task_box& box, interval panels,
                                                F& ahead) {
    constexpr phased_axis depth = plan.axes[0];
    constexpr phased_axis height = plan.axes[1];
    // Copies, which no store to the output can change. Within a tile, GCC would keep the second in vector registers.
    const operands<Layer> o = given;
    std::conditional_t<plan.prefetch_interval == 0, F, F&> prefetcher = ahead;
    const interval planes = positions_of<0>(box);
    const interval rows = positions_of<1>(box);
    const interval along = positions_of<2>(box);
    for (index_t n = box.samples.begin; n < box.samples.end; ++n) {
      for (index_t d = planes.begin * depth.phases; d < planes.end * depth.phases; ++d) {
        for (index_t h = rows.begin * height.phases; h < rows.end * height.phases;) {
          typename kernel::row r;
          find_row(r, o, n, static_cast<std::size_t>(d), static_cast<std::size_t>(h));
          do {
            if (r.folded != 0) compute_row(o, r, along, panels, prefetcher);
            r.src = displaced(r.src, distance_of(source, {0, 0, {0, height.input_stride, 0}}));
            r.dst = displaced(r.dst, distance_of(target, {0, 0, {0, height.output_stride, 0}}));
          } while (repeating_rows.holds(++h) && h < rows.end);
        }
      }
    }
    if constexpr (plan.prefetch_interval == 0) ahead = prefetcher;
  }

  /// Fills `r` for a row, numbered by position and phase along both outer axes.
  KILN_DETAIL_INLINE static void find_row(typename kernel::row& r, const operands<Layer>& o, index_t n,
                                          std::size_t plane, std::size_t row) {
    constexpr phased_axis depth = plan.axes[0];
    constexpr phased_axis height = plan.axes[1];
    const auto d = static_cast<index_t>(plane / depth.phases);
    const auto h = static_cast<index_t>(row / height.phases);
    const phase fd = depth.at(static_cast<index_t>(plane % depth.phases));
    const phase fh = height.at(static_cast<index_t>(row % height.phases));
    const point out{n, 0, {d * depth.output_stride + fd.output, h * height.output_stride + fh.output, 0}};
    r.folded = 0;
    KILN_DETAIL_UNROLL
    for (int i = 0; i < tile::fold; ++i) {
      const point step = tile::row_step(i);
      const bool exists =
          interval{0, depth.out}.holds(out.x[0] + step.x[0]) && interval{0, height.out}.holds(out.x[1] + step.x[1]);
      r.folded |= exists ? 1U << i : 0;
    }
    r.dst = displaced(o.dst.data, o.dst.shift + offset_of(target, out));
    r.src = displaced(
        o.src.data,
        o.src.shift +
            offset_of(source, {n, 0, {d * depth.input_stride + fd.input, h * height.input_stride + fh.input, 0}}));

    const interval taps_d = depth.live_taps(fd, d, 1);
    const interval taps_h = height.live_taps(fh, h, 1);
    constexpr index_t row_weights = plan.axes[2].kernel * tile::width;
    r.count = 0;
    if constexpr (kernel::most_steps == 1) r.steps[0] = {};
    for (index_t c = 0; c < plan.in_channels; c += segment) {
      for (index_t i = taps_d.begin; i < taps_d.end; ++i) {
        for (index_t j = taps_h.begin; j < taps_h.end; ++j) {
          const index_t tap = fd.earlier_taps * height.taps + fd.taps * fh.earlier_taps + i * fh.taps + j;
          const index_t seam = o.template across_seam<0>(d + fd.input - i * depth.step) +
                               o.template across_seam<1>(h + fh.input - j * height.step);
          r.steps[kernel::most_steps == 1 ? 0 : r.count] = {
              distance_of(source, {0, c, {}}) - i * tile::tap_stride[0] - j * tile::tap_stride[1] + seam,
              (tap * plan.in_channels + c) * row_weights, min(segment, plan.in_channels - c), tap};
          ++r.count;
        }
      }
    }
  }

  template <class F>
  KILN_DETAIL_INLINE static void compute_row(const operands<Layer>& o, const typename kernel::row& r, interval along,
                                             interval panels, F& prefetcher) {
    const auto compute = [&]<index_t X>(std::integral_constant<index_t, X>, index_t x) KILN_DETAIL_LAMBDA_INLINE {
      auto q = static_cast<std::size_t>(panels.begin);
      do {
        const auto group = static_cast<index_t>(plan.groups == 1 ? 0 : q / channel_blocks);
        const auto channel_block =
            static_cast<index_t>(plan.groups == 1 && channel_blocks > 1 ? q : q % channel_blocks);
        kernel::template compute<X>(o, r, {0, {0, 0, x}, {}, group, channel_block * block_channels, 0}, prefetcher);
      } while (!panels_outside && ++q < static_cast<std::size_t>(panels.end));
    };
    const auto border = [&]<index_t First, index_t... I>(
        std::integral_constant<index_t, First>, std::integer_sequence<index_t, I...>) KILN_DETAIL_LAMBDA_INLINE {
      ((along.holds((First + I) * span) ? compute(std::integral_constant<index_t, (First + I) * span>{}, 0) : void()),
       ...);
    };

    border(std::integral_constant<index_t, 0>{}, std::make_integer_sequence<index_t, head>{});
    if constexpr (head + tail < tiles) {
      const interval inner = intersect(along, {head * span, (tiles - tail) * span});
      KILN_DETAIL_ROLLED
      for (index_t x = inner.begin; x < inner.end; x += span)
        compute(std::integral_constant<index_t, kernel::anywhere>{}, x);
    }
    border(std::integral_constant<index_t, tiles - tail>{}, std::make_integer_sequence<index_t, tail>{});
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
