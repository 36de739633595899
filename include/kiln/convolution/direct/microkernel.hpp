// The microkernel: sums one register tile over the taps of a phase and the input channels of a group.
//
// It reads inputs at the constant strides `source`, and weights as one contiguous stream. Nothing needs alignment, and
// nothing that it reads may be written meanwhile. It reads only real inputs, or the zeros around those of a stage.
#pragma once

#include <kiln/convolution/direct/registers.hpp>
#include <kiln/simd/multiply_add.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// What a point beyond the input's border reads.
template <class T, index_t Count>
inline constexpr T zero_inputs[Count] = {};

template <class Layer>
class microkernel : tile_traits<Layer> {
  using tile = tile_traits<Layer>;
  using tile::channel_stride, tile::segment, tile::segments, tile::tap_stride, tile::vector_at, tile::weight;
  using tile::nr, tile::lanes, tile::plan, tile::point_at, tile::mr, tile::source, tile::span, tile::width;
  using typename tile::sums;
  using typename tile::V;
  using T = typename tile::operand;
  using W = typename tile::W;

 public:
  /// Adds the products of one phase to `total`. `panel` is the start of the tile's panel. `Edge` must be set unless
  /// is_interior(). While it works it prefetches from `ahead` on, and moves that along.
  template <bool Edge>
  KILN_DETAIL_INLINE static void accumulate(sums& total, window<const T*> src, index_t batch, const W* panel,
                                            const tile_place& at, const tile_phase& f, const W*& ahead) {
    const interval taps_d = live_taps<0>(f.d, at);
    const interval taps_h = live_taps<1>(f.h, at);
    const interval taps_w = live_taps<2>(f.w, at);
    if (taps_d.empty() || taps_h.empty() || taps_w.empty()) return;

    const point first{at.n,
                      depthwise ? at.channel : at.group * channels,
                      {at.x[0] * plan.axes[0].input_stride + f.d.input, at.x[1] * plan.axes[1].input_stride + f.h.input,
                       at.x[2] * plan.axes[2].input_stride + f.w.input}};
    const index_t start = src.shift + offset_of(source, first);
    const W* const weights = panel + taps_before(plan.axes, f.d, f.h, f.w) * tap_rows * width;

    // One flat loop over segments and taps. Given a nest, compilers shuffle the sums between its levels, and spill.
    index_t c = 0;
    index_t d = taps_d.begin;
    index_t h = taps_h.begin;
    index_t w = taps_w.begin;
    index_t left = concealed(segments * taps_d.size() * taps_h.size() * taps_w.size());
    [[maybe_unused]] long_sum outer;
    do {
      const index_t count = channels % segment == 0 ? segment : min(segment, channels - c);
      const index_t offset =
          start + distance_of(source, {0, c, {}}) - d * tap_stride[0] - h * tap_stride[1] - w * tap_stride[2];
      const W* const row = weights + (((d * f.h.taps + h) * f.w.taps + w) * tap_rows + c) * width;
      if constexpr (Edge) {
        const point input{first.n,
                          first.c,
                          {first.x[0] - d * plan.axes[0].step, first.x[1] - h * plan.axes[1].step,
                           first.x[2] - w * plan.axes[2].step}};
        multiply(total, edge_inputs(src.data, offset, input, batch), row, count, ahead);
      } else {
        multiply(total, inner_inputs{concealed(src.data + offset)}, row, count, ahead);
      }
      if constexpr (is_long) outer.count(total, count);

      if (wraps<2>(w, taps_w) && wraps<1>(h, taps_h) && wraps<0>(d, taps_d) && segments > 1) c += segment;
    } while (--left > 0);
    if constexpr (is_long) outer.finish(total);
  }

  /// Column `j` of the sum of the weights that accumulate() multiplies with.
  KILN_DETAIL_INLINE static V weight_sum(const W* panel, const tile_place& at, const tile_phase& f, int j) {
    const interval taps_d = live_taps<0>(f.d, at);
    const interval taps_h = live_taps<1>(f.h, at);
    const interval taps_w = live_taps<2>(f.w, at);
    constexpr index_t taps = plan.taps();
    const W* const rows = panel + (taps * tap_rows + taps_before(plan.axes, f.d, f.h, f.w)) * width;
    V total{};
    for (index_t d = taps_d.begin; d < taps_d.end; ++d) {
      for (index_t h = taps_h.begin; h < taps_h.end; ++h) {
        for (index_t w = taps_w.begin; w < taps_w.end; ++w) {
          total = total + weight(rows + ((d * f.h.taps + h) * f.w.taps + w) * width, j);
        }
      }
    }
    return total;
  }

  /// Whether all the points of a tile read real inputs, for every live tap of every phase.
  KILN_DETAIL_INLINE static bool is_interior(const tile_place& at, index_t batch) {
    return !(ragged_batch && at.n + plan.samples > batch) &&
           !(ragged_lanes && at.channel + width > plan.out_channels) && stays_inside<0>(at) && stays_inside<1>(at) &&
           stays_inside<2>(at);
  }

 private:
  static constexpr bool depthwise = plan.use == lane_use::depthwise;
  static constexpr index_t channels = plan.in_channels;
  static constexpr index_t tap_rows = plan.tap_rows();

  /// How far `ahead` moves for each input channel: one sweep of a block fetches the next sweep's weights.
  static constexpr index_t prefetch_step =
      plan.prefetches_weights ? ceil_div(width, plan.block_tiles() * plan.weight_sharers()) : 0;

  // The ways in which a tile can reach beyond the input.
  static constexpr index_t fixed_batch = plan.problem.shape.batch;
  static constexpr bool ragged_batch = !plan.stages_src && plan.samples > 1 &&
                                       (fixed_batch == dynamic || fixed_batch % plan.samples != 0);
  static constexpr bool ragged_lanes = !plan.stages_src && depthwise && plan.out_channels % width != 0;
  template <int Axis>
  static constexpr bool ragged = !plan.stages_src && plan.straddles(Axis);

 public:
  static constexpr bool has_edges = ragged_batch || ragged_lanes || ragged<0> || ragged<1> || ragged<2>;

 private:
  template <int Axis>
  static constexpr bool single_tap = plan.axes[Axis].at(0).taps == 1;

  template <int Axis>
  KILN_DETAIL_INLINE static interval live_taps(const phase& f, const tile_place& at) {
    constexpr phased_axis a = plan.axes[Axis];
    constexpr index_t last_tile = round_up(a.positions, span[Axis]) - span[Axis];
    constexpr bool all_live =
        a.highest - a.halo + a.reach(span[Axis]) > 0 && last_tile * a.input_stride + a.highest < a.in;
    const interval live = all_live ? interval{0, f.taps} : a.live_taps(f, at.x[Axis], span[Axis]);
    return single_tap<Axis> ? interval{0, live.empty() ? 0 : 1} : live;
  }

  /// Moves to the next tap along an axis, and says whether that was the first again.
  template <int Axis>
  KILN_DETAIL_INLINE static bool wraps(index_t& tap, interval taps) {
    if (!single_tap<Axis> && ++tap < taps.end) return false;
    tap = taps.begin;
    return true;
  }

  template <int Axis>
  KILN_DETAIL_INLINE static bool stays_inside(const tile_place& at) {
    return !ragged<Axis> || plan.axes[Axis].stays_inside(at.x[Axis], span[Axis]);
  }

  /// From the input of a tile's first point to that of point `p`.
  KILN_DETAIL_INLINE static point input_step(int p) {
    const point& at = point_at[p];
    return {at.n,
            0,
            {at.x[0] * plan.axes[0].input_stride, at.x[1] * plan.axes[1].input_stride,
             at.x[2] * plan.axes[2].input_stride}};
  }

  template <int Axis>
  KILN_DETAIL_INLINE static bool is_real(const point& p) {
    return !ragged<Axis> || interval{0, plan.axes[Axis].in}.holds(p.x[Axis]);
  }

  /// The inputs of a tap whose points are all real: one pointer, and constant offsets.
  struct inner_inputs {
    const T* first;

    KILN_DETAIL_INLINE V get(int p, int j, index_t c) const {
      const T* const at = first + distance_of(source, input_step(p)) + c * channel_stride;
      if constexpr (plan.use == lane_use::outputs) return broadcast<V>(*at);
      return vector_at(depthwise ? at + distance_of(source, {0, j * lanes, {}}) : at);
    }
  };

  /// The inputs of a tap at the border: a pointer for each point, and the lanes of it that are real.
  struct edge_inputs {
    /// Whether a point that is not real can simply be sent to zeros.
    static constexpr bool redirects = depthwise ? !ragged_lanes && source.block == 1 && source.channel == 1
                                                : !tile::pixel_lanes && (channel_stride == 1 || channels == 1);

    static constexpr index_t zeros = depthwise ? width : segment;

    const T* first[mr];
    interval real[mr];

    KILN_DETAIL_INLINE edge_inputs(const T* data, index_t offset, const point& input, index_t batch) {
      KILN_DETAIL_UNROLL
      for (int p = 0; p < mr; ++p) {
        const point step = input_step(p);
        const point at{
            input.n + step.n, input.c, {input.x[0] + step.x[0], input.x[1] + step.x[1], input.x[2] + step.x[2]}};
        const bool present = (!ragged_batch || at.n < batch) && is_real<0>(at) && is_real<1>(at) &&
                             (tile::pixel_lanes || is_real<2>(at));
        first[p] = displaced(data, offset + distance_of(source, step));
        real[p] = {0, depthwise && ragged_lanes ? plan.out_channels - at.c : width};
        if constexpr (tile::pixel_lanes) {
          real[p] = {min(max(-at.x[2], 0), lanes), min(max(plan.axes[2].in - at.x[2], 0), lanes)};
        }
        if (!present) {
          real[p] = {0, 0};
          if constexpr (redirects) first[p] = zero_inputs<T, zeros>;
        }
      }
    }

    KILN_DETAIL_INLINE V get(int p, int j, index_t c) const {
      if constexpr (redirects && depthwise) {
        return load<V>(first[p] + j * lanes);
      } else if constexpr (redirects) {
        return broadcast<V>(first[p][c]);
      } else if constexpr (tile::pixel_lanes) {
        return load_lanes<V>(displaced(first[p], c * channel_stride), real[p].begin, real[p].end);
      } else if constexpr (depthwise) {
        const T* const at = displaced(first[p], distance_of(source, {0, j * lanes, {}}));
        return load_first<V>(at, min(max(real[p].end - j * lanes, 0), lanes));
      } else {
        return real[p].empty() ? V{} : broadcast<V>(first[p][c * channel_stride]);
      }
    }
  };

  template <class Inputs>
  KILN_DETAIL_INLINE static void multiply(sums& s, const Inputs& inputs, const W* weights, index_t count,
                                          const W*& ahead) {
    if constexpr (segment > 1) count = concealed(count);
    if (count < 1) __builtin_unreachable();
    KILN_DETAIL_STEPS(2)
    for (index_t c = 0; c < count; ++c) {
      multiply_add<mr, nr, depthwise, Layer::problem.multiply>(
          s.at, [&](int p, int j) KILN_DETAIL_LAMBDA_INLINE { return inputs.get(p, j, c); },
          [&](int j) KILN_DETAIL_LAMBDA_INLINE { return weight(weights, j); });
      if constexpr (std::is_same_v<Inputs, inner_inputs>) tile::prefetch_plane(inputs.first + c * channel_stride);
      if constexpr (prefetch_step > 0) {
        constexpr int line = 64 / sizeof(W);
        KILN_DETAIL_UNROLL
        for (int i = 0; i < prefetch_step; i += line) __builtin_prefetch(displaced(ahead, i), 0, 2);
        ahead = displaced(ahead, prefetch_step);
      }
      weights += width;
    }
  }

  /// The rounding error of a running sum in float grows with its length, so a long one is summed in parts.
  static constexpr index_t longest_part = 1024;
  static constexpr bool is_long = (std::is_same_v<T, float> || half_element<T>)&&plan.longest_sum() > longest_plain_sum;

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
