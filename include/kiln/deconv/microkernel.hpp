// The microkernel: sums one register tile over the taps of a phase and the input channels of a group.
//
// It reads inputs at the constant strides `source`, and weights as one contiguous stream. Nothing needs alignment, and
// nothing that it reads may be written meanwhile. It reads only real inputs, or the zeros around those of a stage.
#pragma once

#include <kiln/deconv/tile.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// What a point beyond the input's border reads.
template <class T, index_t Count>
inline constexpr T zero_inputs[Count] = {};

template <class Layer>
class microkernel : tile_traits<Layer> {
  using tile = tile_traits<Layer>;
  using tile::columns, tile::lanes, tile::plan, tile::point_at, tile::points, tile::source, tile::span, tile::width;
  using typename tile::sums;
  using typename tile::T;
  using typename tile::V;

 public:
  /// Adds the products of one phase to `total`. `panel` is the start of the tile's panel. While it works it prefetches
  /// from `ahead` on, and moves that along.
  KILN_DETAIL_INLINE static void accumulate(sums& total, window<const T> src, index_t batch, const T* panel,
                                            const tile_place& at, const tile_phase& f, const T*& ahead) {
    const interval taps_d = plan.axes[0].live_taps(f.d, at.x[0], span[0]);
    const interval taps_h = plan.axes[1].live_taps(f.h, at.x[1], span[1]);
    const interval taps_w = plan.axes[2].live_taps(f.w, at.x[2], span[2]);
    const point first{at.n,
                      depthwise ? at.channel : at.group * channels,
                      {at.x[0] + f.d.input, at.x[1] + f.h.input, at.x[2] + f.w.input}};
    const index_t start = src.shift + offset_of(source, first);
    const T* const weights = panel + taps_before(plan.axes, f.d, f.h, f.w) * channels * width;
    const bool whole =
        !(ragged_batch && at.n + plan.samples > batch) && !(ragged_lanes && at.channel + width > plan.out_channels);

    [[maybe_unused]] long_sum outer;
    KILN_DETAIL_ROLLED
    for (index_t d = taps_d.begin; d < taps_d.end; ++d) {
      KILN_DETAIL_ROLLED
      for (index_t h = taps_h.begin; h < taps_h.end; ++h) {
        KILN_DETAIL_ROLLED
        for (index_t w = taps_w.begin; w < taps_w.end; ++w) {
          const point input{first.n,
                            first.c,
                            {first.x[0] - d * plan.axes[0].step, first.x[1] - h * plan.axes[1].step,
                             first.x[2] - w * plan.axes[2].step}};
          const index_t offset = start - d * tap_stride[0] - h * tap_stride[1] - w * tap_stride[2];
          const T* const tap = weights + ((d * f.h.taps + h) * f.w.taps + w) * channels * width;
          const bool inside = whole && is_inside<0>(input) && is_inside<1>(input) && is_inside<2>(input);
          KILN_DETAIL_ROLLED
          for (index_t c = 0; c < channels; c += segment) {
            const index_t count = channels % segment == 0 ? segment : min(segment, channels - c);
            const index_t from = offset + distance_of(source, {0, c, {}});
            if (inside) {
              multiply(total, inner_inputs{src.data + from}, tap + c * width, count, ahead);
            } else if constexpr (has_edges) {
              multiply(total, edge_inputs(src.data, from, input, batch), tap + c * width, count, ahead);
            }
            if constexpr (is_long) outer.count(total, count);
          }
        }
      }
    }
    if constexpr (is_long) outer.finish(total);
  }

  /// How far accumulate() moves `ahead` for each input channel: one sweep of a block fetches the next sweep's weights.
  static constexpr index_t prefetch_step = plan.weights_stay ? ceil_div(width, plan.block_tiles()) : 0;

 private:
  static constexpr bool depthwise = plan.use == lane_use::depthwise;
  static constexpr index_t channels = plan.in_channels;

  /// Input channels are walked in segments, within which they lie `channel_stride` apart.
  static constexpr index_t segment = min(channels, source.block > 1 ? source.block : 1024);
  static constexpr index_t channel_stride = source.block > 1 ? 1 : source.channel;

  static constexpr std::array<index_t, 3> tap_stride{plan.source_step(0) * source.spatial[0],
                                                     plan.source_step(1) * source.spatial[1],
                                                     plan.source_step(2) * source.spatial[2]};

  static constexpr index_t fixed_batch = plan.problem.geometry.batch;
  static constexpr bool ragged_batch = !plan.stages_src && plan.samples > 1 &&
                                       (fixed_batch == dynamic || fixed_batch % plan.samples != 0);
  static constexpr bool ragged_lanes = !plan.stages_src && depthwise && plan.out_channels % width != 0;
  template <int Axis>
  static constexpr bool ragged = !plan.stages_src && plan.straddles(Axis);
  static constexpr bool has_edges = ragged_batch || ragged_lanes || ragged<0> || ragged<1> || ragged<2>;

  /// Whether all `count` inputs from `p` on along an axis are real.
  template <int Axis>
  KILN_DETAIL_INLINE static bool is_inside(const point& p, index_t count = span[Axis]) {
    return !ragged<Axis> || (p.x[Axis] >= 0 && p.x[Axis] + count <= plan.axes[Axis].in);
  }

  /// The inputs of a tap whose points are all real: one pointer, and constant offsets.
  struct inner_inputs {
    const T* first;

    KILN_DETAIL_INLINE V get(int p, int j, index_t c) const {
      const T* const at = first + distance_of(source, point_at[p]) + c * channel_stride;
      if constexpr (plan.use == lane_use::outputs) return broadcast<V>(*at);
      return load<V>(depthwise ? at + distance_of(source, {0, j * lanes, {}}) : at);
    }
  };

  /// The inputs of a tap at the border: a pointer for each point, and the lanes of it that are real.
  struct edge_inputs {
    static constexpr bool redirects = plan.use == lane_use::outputs && (channel_stride == 1 || channels == 1);

    const T* first[points];
    interval real[points];

    KILN_DETAIL_INLINE edge_inputs(const T* data, index_t offset, const point& input, index_t batch) {
      KILN_DETAIL_UNROLL
      for (int p = 0; p < points; ++p) {
        const point& step = point_at[p];
        const point at{
            input.n + step.n, input.c, {input.x[0] + step.x[0], input.x[1] + step.x[1], input.x[2] + step.x[2]}};
        const bool present = (!ragged_batch || at.n < batch) && is_inside<0>(at, 1) && is_inside<1>(at, 1) &&
                             (tile::pixel_lanes || is_inside<2>(at, 1));
        first[p] = displaced(data, offset + distance_of(source, step));
        real[p] = {0, depthwise && ragged_lanes ? plan.out_channels - at.c : width};
        if constexpr (tile::pixel_lanes)
          real[p] = {min(max(-at.x[2], 0), lanes), min(max(plan.axes[2].in - at.x[2], 0), lanes)};
        if (!present) {
          real[p] = {0, 0};
          if constexpr (redirects) first[p] = zero_inputs<T, segment>;
        }
      }
    }

    KILN_DETAIL_INLINE V get(int p, int j, index_t c) const {
      if constexpr (redirects) {
        return broadcast<V>(first[p][c]);
      } else if constexpr (tile::pixel_lanes) {
        return load_lanes<V>(displaced(first[p], c * channel_stride), real[p].begin, real[p].end);
      } else if constexpr (depthwise) {
        const T* const at = displaced(first[p], distance_of(source, {0, j * lanes, {}}));
        if constexpr (!ragged_lanes) return real[p].empty() ? V{} : load<V>(at);
        return load_first<V>(at, min(max(real[p].end - j * lanes, 0), lanes));
      } else {
        return real[p].empty() ? V{} : broadcast<V>(first[p][c * channel_stride]);
      }
    }
  };

  KILN_DETAIL_INLINE static V weight(const T* row, int j) {
    if constexpr (tile::pixel_lanes) return broadcast<V>(row[j]);
    return load<V>(row + j * lanes);
  }

  /// The outer product of `Held` values, which stay in registers, and `Passing` ones, which take one register in turn.
  template <int Held, int Passing, class GetHeld, class GetPassing, class Sum>
  KILN_DETAIL_INLINE static void outer_product(GetHeld get_held, GetPassing get_passing, Sum sum) {
    V held[Held];
    KILN_DETAIL_UNROLL
    for (int a = 0; a < Held; ++a) {
      held[a] = get_held(a);
      keep_in_register(held[a]);
    }
    KILN_DETAIL_UNROLL
    for (int b = 0; b < Passing; ++b) {
      V passing = get_passing(b);
      if constexpr (Held > 1) keep_in_register(passing);
      KILN_DETAIL_UNROLL
      for (int a = 0; a < Held; ++a) sum(a, b) = fma(held[a], passing, sum(a, b));
    }
  }

  template <class Inputs>
  KILN_DETAIL_INLINE static void multiply(sums& s, const Inputs& inputs, const T* weights, index_t count,
                                          const T*& ahead) {
    KILN_DETAIL_ROLLED
    for (index_t c = 0; c < count; ++c, weights += width) {
      const auto get_weight = [&](int j) KILN_DETAIL_LAMBDA_INLINE { return weight(weights, j); };
      const auto get_input = [&](int p) KILN_DETAIL_LAMBDA_INLINE { return inputs.get(p, 0, c); };
      if constexpr (depthwise) {
        KILN_DETAIL_UNROLL
        for (int j = 0; j < columns; ++j) {
          outer_product<1, points>([&](int) KILN_DETAIL_LAMBDA_INLINE { return get_weight(j); },
                                   [&](int p) KILN_DETAIL_LAMBDA_INLINE { return inputs.get(p, j, c); },
                                   [&](int, int p) KILN_DETAIL_LAMBDA_INLINE -> V& { return s.at[p][j]; });
        }
      } else if constexpr (columns <= points) {
        outer_product<columns, points>(get_weight, get_input,
                                       [&](int j, int p) KILN_DETAIL_LAMBDA_INLINE -> V& { return s.at[p][j]; });
      } else {
        outer_product<points, columns>(get_input, get_weight,
                                       [&](int p, int j) KILN_DETAIL_LAMBDA_INLINE -> V& { return s.at[p][j]; });
      }
      if constexpr (prefetch_step > 0) {
        constexpr int line = 64 / sizeof(T);
        KILN_DETAIL_UNROLL
        for (int i = 0; i < prefetch_step; i += line) __builtin_prefetch(displaced(ahead, i), 0, 2);
        ahead = displaced(ahead, prefetch_step);
      }
    }
  }

  /// The rounding error of a running sum in float grows with its length, so a long one is summed in parts.
  static constexpr index_t longest_part = 4096;
  static constexpr bool is_long = sizeof(T) < sizeof(double) && plan.longest_sum() > 2 * longest_part;

  struct long_sum {
    sums parts{};
    index_t terms = 0;

    KILN_DETAIL_INLINE void count(sums& running, index_t added) {
      terms += added;
      if (terms < longest_part) return;
      terms = 0;
      tile::for_each_sum([&](int p, int j) KILN_DETAIL_LAMBDA_INLINE {
        parts.at[p][j] = parts.at[p][j] + running.at[p][j];
        running.at[p][j] = V{};
      });
      asm("" : : "r"(&parts) : "memory");  // Keeps the parts in memory, and so the running sums in registers.
    }

    KILN_DETAIL_INLINE void finish(sums& running) const {
      tile::for_each_sum([&](int p, int j)
                             KILN_DETAIL_LAMBDA_INLINE { running.at[p][j] = running.at[p][j] + parts.at[p][j]; });
    }
  };
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
