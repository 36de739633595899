// Storing a finished register tile: the activation, the interleaving of phases, and the crop at the output's border.
#pragma once

#include <kiln/convolution/direct/operands.hpp>
#include <kiln/simd/shuffle.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// A tile that lies wholly inside the output goes straight from its registers to constant offsets. Any other goes
/// through the stack and a small loop.
template <class Layer>
class microkernel_store : tile_traits<Layer> {
  using tile = tile_traits<Layer>;
  using tile::nr, tile::fold, tile::lanes, tile::plan, tile::point_at, tile::mr, tile::span, tile::target, tile::width;
  using sums = typename tile::results;
  using pointer = typename tile::target_pointer;
  using V = typename tile::R;
  using writer = typename operands<Layer>::writer;

 public:
  /// Stores one phase of a tile whose lanes are channels.
  KILN_DETAIL_INLINE static void store_channels(const sums& s, const operands<Layer>& o, const tile_place& at,
                                                const tile_phase& f) {
    const window<pointer> dst = o.dst;
    const writer out = o.writer_for(at);
    const point first = first_output(at, f.d.output, f.h.output, f.w.output);
    const index_t column = at.panel * width;
    const index_t offset = dst.shift + offset_of(target, first) + column;
    const index_t count = min(fold * plan.out_channels - at.channel - column, width);
    // Where all tiles have the same columns, even a part of a vector is a constant.
    constexpr index_t usual = min(fold * plan.out_channels, width);

    if (count == usual && is_inside(first, o.batch, plan.axes[2].fold)) {
      tile::for_each_sum([&](int p, int j) KILN_DETAIL_LAMBDA_INLINE {
        out.put(dst.data + offset + vector_offset(p, j), s.at[p][j], j, {0, min(usual - j * lanes, lanes)});
      });
    } else {
      sums copy;
      tile::for_each_sum([&](int p, int j) KILN_DETAIL_LAMBDA_INLINE { copy.at[p][j] = s.at[p][j]; });
      store_channels_cropped(copy, displaced(dst.data, offset), o.batch, first, column, count, out);
    }
  }

  /// Stores a tile whose lanes are pixels. `s` holds the phases of the last axis, in the order of their outputs.
  KILN_DETAIL_INLINE static void store_pixels(const sums* s, const operands<Layer>& o, const tile_place& at,
                                              const phase& d, const phase& h) {
    const window<pointer> dst = o.dst;
    const writer out = o.writer_for(at);
    const point first = first_output(at, d.output, h.output, -plan.axes[2].lead);
    const pointer to = displaced(dst.data, dst.shift + offset_of(target, first));
    constexpr index_t channels = nr / fold;
    const bool all_channels = plan.out_channels % channels == 0 || at.channel + channels <= plan.out_channels;

    if (all_channels && is_inside(first, o.batch, ways)) {
      KILN_DETAIL_UNROLL
      for (int row = 0; row < rows; ++row) {
        KILN_DETAIL_UNROLL
        for (int p = 0; p < mr; ++p) {
          V run[ways];
          weave(s, p, row, run);
          KILN_DETAIL_UNROLL
          for (int i = 0; i < ways; ++i)
            out.put(to + distance_of(target, row_step(p, row)) + i * lanes, run[i], row * row_columns, {0, lanes});
        }
      }
    } else if constexpr (plan.axes[2].phases > 1) {
      store_pixels_cropped(s, to, o.batch, first, plan.out_channels - at.channel, out);
    } else {
      sums copy;
      tile::for_each_sum([&](int p, int j) KILN_DETAIL_LAMBDA_INLINE { copy.at[p][j] = s->at[p][j]; });
      store_pixels_cropped(&copy, to, o.batch, first, plan.out_channels - at.channel, out);
    }
  }

  /// Asks for the same outputs before they are summed. Stores that miss the cache would fill the store queue, and stall
  /// the next tile.
  KILN_DETAIL_INLINE static void prefetch_channels(window<pointer> dst, const tile_place& at, const tile_phase& f) {
    const point first = first_output(at, f.d.output, f.h.output, f.w.output);
    const auto* const to =
        concealed(displaced(address_of(dst.data), dst.shift + offset_of(target, first) + at.panel * width));
    tile::for_each_sum([&](int p, int j) KILN_DETAIL_LAMBDA_INLINE {
      if (j * lanes * sizeof *to % 64 == 0) __builtin_prefetch(displaced(to, vector_offset(p, j)), 1);
    });
  }

 private:
  /// A row of outputs weaves `ways` vectors together, and a tile's columns make `rows` such rows.
  static constexpr int ways = static_cast<int>(plan.axes[2].output_stride);
  static constexpr int row_columns = static_cast<int>(plan.axes[2].fold);
  static constexpr int rows = nr / row_columns;

  KILN_DETAIL_INLINE static point first_output(const tile_place& at, index_t d, index_t h, index_t w) {
    return {at.n,
            at.group * plan.out_channels + at.channel,
            {at.x[0] * plan.axes[0].output_stride + d, at.x[1] * plan.axes[1].output_stride + h,
             at.x[2] * plan.axes[2].output_stride + w}};
  }

  /// From a tile's first output to that of point `p`, `channel` channels on.
  KILN_DETAIL_INLINE static point output_step(int p, index_t channel) {
    const point& at = point_at[p];
    return {at.n,
            channel,
            {at.x[0] * plan.axes[0].output_stride, at.x[1] * plan.axes[1].output_stride,
             at.x[2] * plan.axes[2].output_stride}};
  }

  /// From a tile's first output to a vector of channels. The columns of folded phases are one run in memory.
  KILN_DETAIL_INLINE static index_t vector_offset(int p, int j) {
    return fold > 1 ? distance_of(target, output_step(p, 0)) + j * lanes
                    : distance_of(target, output_step(p, j * lanes));
  }

  KILN_DETAIL_INLINE static point row_step(int p, int row) {
    const point within = tile::row_step(row);
    point step = output_step(p, within.c);
    step.x[0] += within.x[0];
    step.x[1] += within.x[1];
    return step;
  }

  /// Whether all the outputs of a tile exist, when each position has `run` of them along the last axis.
  KILN_DETAIL_INLINE static bool is_inside(const point& first, index_t batch, index_t run) {
    bool inside = plan.samples == 1 || first.n + plan.samples <= batch;
    KILN_DETAIL_UNROLL
    for (int i = 0; i < 3; ++i) {
      const phased_axis& a = plan.axes[i];
      if (a.lead > 0) inside = inside && first.x[i] >= 0;
      if (round_up(a.positions, span[i]) * a.output_stride - a.lead > a.out) {
        inside = inside && first.x[i] + (span[i] - 1) * a.output_stride + (i == 2 ? run : a.fold) <= a.out;
      }
    }
    return inside;
  }

  KILN_DETAIL_INLINE static bool row_exists(const point& first, const point& step, index_t batch) {
    return first.n + step.n < batch && interval{0, plan.axes[0].out}.holds(first.x[0] + step.x[0]) &&
           interval{0, plan.axes[1].out}.holds(first.x[1] + step.x[1]);
  }

  KILN_DETAIL_INLINE static void weave(const sums* s, int p, int row, V* run) {
    V parts[ways];
    KILN_DETAIL_UNROLL
    for (int i = 0; i < ways; ++i) parts[i] = plan.axes[2].fold > 1 ? s->at[p][row * ways + i] : s[i].at[p][row];
    interleave<ways>(parts, run);
  }

  KILN_DETAIL_NOINLINE static void store_channels_cropped(const sums& s, pointer to, index_t batch, point first,
                                                          index_t column, index_t count, const writer& out) {
    KILN_DETAIL_ROLLED
    for (int p = 0; p < mr; ++p) {
      const point step = output_step(p, 0);
      const index_t w = first.x[2] + step.x[2];
      if (!row_exists(first, step, batch) || w >= plan.axes[2].out) continue;
      interval valid{0, count};
      if constexpr (fold > 1) {
        valid =
            intersect(valid, {-w * plan.out_channels - column, (plan.axes[2].out - w) * plan.out_channels - column});
      }
      KILN_DETAIL_UNROLL
      for (int j = 0; j < nr; ++j) {
        out.put_clipped(displaced(to, vector_offset(p, j)), 0, s.at[p][j], j,
                        {valid.begin - j * lanes, valid.end - j * lanes});
      }
    }
  }

  KILN_DETAIL_NOINLINE static void store_pixels_cropped(const sums* s, pointer to, index_t batch, point first,
                                                        index_t channels, const writer& out) {
    KILN_DETAIL_ROLLED
    for (int p = 0; p < mr; ++p) {
      const index_t w = first.x[2] + output_step(p, 0).x[2];
      if (w >= plan.axes[2].out) continue;
      KILN_DETAIL_ROLLED
      for (int row = 0; row < rows; ++row) {
        const point step = row_step(p, row);
        if (step.c >= channels || !row_exists(first, step, batch)) continue;
        V run[ways];
        weave(s, p, row, run);
        KILN_DETAIL_UNROLL
        for (int i = 0; i < ways; ++i) {
          out.put_clipped(displaced(to, distance_of(target, step)), i * lanes, run[i], row * row_columns,
                          {-w, plan.axes[2].out - w});
        }
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
