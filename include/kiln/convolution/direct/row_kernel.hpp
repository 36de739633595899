// The kernel for short sums, whose tiles are too quick to repay any work on borders or phases.
//
// A tile is some points of one row, with all the phases of that axis. Its taps along the row are unrolled, and those
// that read the same inputs make one outer product. The tiles at a row's ends are compiled for their own places, so
// they leave out the taps and outputs that do not exist, and none tests for a border.
#pragma once

#include <kiln/convolution/direct/operands.hpp>
#include <kiln/simd/multiply_add.hpp>
#include <kiln/simd/shuffle.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
class row_kernel : tile_traits<Layer> {
  using tile = tile_traits<Layer>;
  using tile::channel_stride, tile::nr, tile::lanes, tile::pixel_lanes, tile::plan, tile::segment, tile::source,
      tile::target, tile::width;
  using typename tile::R;
  using typename tile::V;
  using T = typename tile::operand;
  using W = typename tile::W;

  static constexpr phased_axis last = plan.axes[2];
  static constexpr int ways = static_cast<int>(last.output_stride);
  static constexpr index_t point_span = plan.point_span(2);
  static constexpr bool depthwise = plan.use == lane_use::depthwise;
  static constexpr bool ragged = depthwise && plan.channel_blocks() > 1 && plan.out_channels % width != 0;
  /// The compiler fuses a broadcast only if it is left to choose the instruction.
  static constexpr bool in_place = pixel_lanes || !this_machine.fuses_broadcasts;

 public:
  static constexpr index_t most_steps = tile::segments * plan.axes[0].at(0).taps * plan.axes[1].at(0).taps;
  static constexpr index_t anywhere = -1;

  /// One segment of the channels, for one tap of the outer axes.
  struct step {
    index_t input;
    index_t weights;
    index_t channels;
    index_t tap;
  };

  /// What the tiles of a row share.
  struct row {
    const T* src;                       ///< Where input 0 of channel 0 would be.
    typename tile::target_pointer dst;  ///< The same for the output.
    unsigned folded;                    ///< A bit for each folded phase whose row exists.
    index_t count;
    step steps[most_steps];
  };

  /// Computes the tile at `at`, whose position is `X`, or `anywhere` between the border tiles.
  template <index_t X, class F>
  KILN_DETAIL_INLINE static void compute(const operands<Layer>& o, const row& r, const tile_place& at, F& prefetcher) {
    if constexpr (plan.prefetch_interval == 0) prefetcher();
    constexpr int mr = X == anywhere ? tile::mr : min(tile::mr, ceil_div(last.positions - X, point_span));
    const index_t x = X == anywhere ? at.x[2] : X;
    const W* const panel = o.panel(at);
    const T* const src = displaced(
        r.src,
        distance_of(source, {0, depthwise ? at.channel : at.group * plan.in_channels, {0, 0, x * last.input_stride}}) +
            o.template across_seam<2>(x + last.highest - last.halo));

    const index_t channels = ragged ? min(plan.out_channels - at.channel, width) : min(plan.out_channels, width);

    V sums[mr][ways][nr];
    KILN_DETAIL_UNROLL
    for (int i = 0; i < ways * nr; ++i) {
      const V first =
          o.first_sum(at, i % nr, [&]() KILN_DETAIL_LAMBDA_INLINE { return weight_sum(r, panel, i / nr, i % nr); });
      KILN_DETAIL_UNROLL
      for (int p = 0; p < mr; ++p) sums[p][i / nr][i % nr] = first;
    }

    const auto take = [&](const step& s) KILN_DETAIL_LAMBDA_INLINE {
      const T* from = displaced(src, s.input);
      const W* weights = panel + s.weights;
      index_t left = segment == 1 ? 1 : concealed(plan.in_channels % segment == 0 ? segment : s.channels);
      do {
        if constexpr (plan.prefetch_interval > 0) {
          if (static_cast<std::size_t>(left) % plan.prefetch_interval == 0) prefetcher();
        }
        if constexpr (plan.holds_taps) {
          multiply_held<X>(sums, from, weights, channels);
        } else {
          multiply<X, 0>(sums, from, weights, channels);
        }
        tile::prefetch_plane(from);
        from = displaced(from, channel_stride);
        weights += last.kernel * width;
      } while (--left > 0);
    };
    if constexpr (most_steps == 1) {
      if (r.count > 0) take(r.steps[0]);
    } else {
      const step* const end = concealed(r.steps + r.count);
      KILN_DETAIL_ROLLED
      for (const step* s = concealed(+r.steps); s != end; ++s) take(*s);
    }

    const auto out = o.writer_for(at);
    const auto to =
        displaced(r.dst, distance_of(target, {0, at.group * plan.out_channels + at.channel, {0, 0, x * ways}}));
    KILN_DETAIL_UNROLL
    for (int j = 0; j < nr; ++j) {
      if (tile::fold > 1 && (r.folded >> j % tile::fold & 1U) == 0) continue;

      const auto real = o.real_values(at, j);
      KILN_DETAIL_UNROLL
      for (int p = 0; p < mr; ++p) {
        R values[ways];
        KILN_DETAIL_UNROLL
        for (int m = 0; m < ways; ++m) values[m] = real(sums[p][m][j]);
        store_point<X>(out, to, values, p, j, channels);
      }
    }
  }

 private:
  /// Tap `k` of position x reads input x * input_stride + shift(k), and feeds output x * output_stride + phase_of(k).
  static constexpr index_t shift(index_t k) {
    return ways == 1 ? last.highest - k * plan.source_step(2) : -floor_div(k * last.dilation - last.before, ways);
  }
  static constexpr index_t phase_of(index_t k) {
    return ways == 1 ? 0 : k * last.dilation - last.before + shift(k) * ways;
  }

  static constexpr auto phases = [] {
    std::array<index_t, last.kernel> result{};
    for (index_t k = 0; k < last.kernel; ++k) result[k] = phase_of(k);
    return result;
  }();

  static constexpr auto shifts = [] {
    std::array<index_t, last.kernel> result{};
    for (index_t k = 0; k < last.kernel; ++k) result[k] = shift(k);
    return result;
  }();

  /// How many taps from `k` on read the same inputs.
  static constexpr int run_length(index_t k) {
    int count = 1;
    while (k + count < last.kernel && shift(k + count) == shift(k)) ++count;
    return count;
  }

  /// Which of the `count` positions from `x` on read real inputs at tap `k`.
  static constexpr interval live_positions(index_t x, index_t k, index_t count) {
    if (x == anywhere || plan.stages_src) return {0, count};
    const index_t first = x * last.input_stride + shift(k);
    return intersect({-floor_div(first, last.input_stride), -floor_div(first - last.in, last.input_stride)},
                     {0, count});
  }

  /// How many of a tile's `channels` are in column `j`.
  KILN_DETAIL_INLINE static constexpr index_t lanes_of(int j, index_t channels) {
    return min(channels - j * lanes, lanes);
  }

  /// Adds the products of one input channel, for the taps from `K` on.
  template <index_t X, index_t K, int MR>
  KILN_DETAIL_INLINE static void multiply(V (&sums)[MR][ways][nr], const T* src, const W* weights, index_t channels) {
    constexpr int taps = run_length(K);
    constexpr interval live = live_positions(X, K, MR * point_span);
    if constexpr (!live.empty()) {
      constexpr int first = live.begin / point_span;
      constexpr int count = ceil_div(live.end, point_span) - first;
      constexpr int together = depthwise ? 1 : nr;
      constexpr index_t offset = shift(K) * source.spatial[2];
      // Inputs that the compiler kept for the next taps would push sums out of their registers.
      const T* const from = concealed(displaced(src, offset));
      KILN_DETAIL_UNROLL
      for (int j = 0; j < nr; j += together) {
        V part[count][taps * together];
        const auto for_each_part = [&](auto body) KILN_DETAIL_LAMBDA_INLINE {
          KILN_DETAIL_UNROLL
          for (int i = 0; i < count * taps * together; ++i) {
            const int c = i / count;
            body(part[i % count][c], sums[first + i % count][phases[K + c / together]][j + c % together]);
          }
        };
        for_each_part([](V& copy, const V& sum) KILN_DETAIL_LAMBDA_INLINE { copy = sum; });
        multiply_add<count, taps * together, false, Layer::problem.multiply, in_place>(
            part,
            [&](int p, int /*column*/) KILN_DETAIL_LAMBDA_INLINE { return input(from, first + p, j, live, channels); },
            [&](int c) KILN_DETAIL_LAMBDA_INLINE {
              return tile::weight(weights + (K + c / together) * width, j + c % together);
            });
        for_each_part([](const V& copy, V& sum) KILN_DETAIL_LAMBDA_INLINE { sum = settled(copy); });
      }
    }
    if constexpr (K + taps < last.kernel) multiply<X, K + taps>(sums, src, weights, channels);
  }

  /// The same for all taps, with their weights in registers while the inputs pass through one.
  template <index_t X, int MR>
  KILN_DETAIL_INLINE static void multiply_held(V (&sums)[MR][ways][nr], const T* src, const W* weights,
                                               index_t channels) {
    constexpr int together = depthwise ? 1 : nr;
    constexpr interval read{shift(last.kernel - 1), shift(0) + last.reach(MR)};
    constexpr interval real = X == anywhere || plan.stages_src
                                  ? read
                                  : intersect(read, {-X * last.input_stride, last.in - X * last.input_stride});
    KILN_DETAIL_UNROLL
    for (int j = 0; j < nr; j += together) {
      const T* const from = concealed(src);
      V held[last.kernel][together];
      KILN_DETAIL_UNROLL
      for (int i = 0; i < last.kernel * together; ++i)
        held[i / together][i % together] = in_register(tile::weight(weights + i / together * width, j + i % together));
      KILN_DETAIL_UNROLL
      for (index_t x = real.begin; x < real.end; ++x) {
        const V passing = in_register(input(displaced(from, x * source.spatial[2]), 0, j, {}, channels));
        KILN_DETAIL_UNROLL
        for (int i = 0; i < last.kernel * together; ++i) {
          const index_t from_first = x - shifts[i / together];
          if (from_first < 0 || from_first >= last.reach(MR) || from_first % last.input_stride != 0) continue;
          V& sum = sums[from_first / last.input_stride][phases[i / together]][j + i % together];
          sum = settled(add_product_in_place<Layer::problem.multiply>(passing, held[i / together][i % together], sum));
        }
      }
    }
  }

  KILN_DETAIL_INLINE static V input(const T* from, int p, [[maybe_unused]] int j, [[maybe_unused]] interval live,
                                    [[maybe_unused]] index_t channels) {
    const T* const at = displaced(
        from, distance_of(source, {0, depthwise ? j * lanes : 0, {0, 0, p * point_span * last.input_stride}}));
    if constexpr (pixel_lanes) {
      const interval real = intersect({live.begin - p * lanes, live.end - p * lanes}, {0, lanes});
      return real.size() == lanes ? load<V>(at) : load_lanes<V>(at, real.begin, real.end);
    } else if constexpr (depthwise && lanes > 1 && !plan.stages_src) {
      return load_first<V>(at, lanes_of(j, channels));
    } else if constexpr (depthwise) {
      return tile::vector_at(at);
    } else {
      return broadcast<V>(*at);
    }
  }

  /// The sum of the weights that go into column `j` of phase `m`.
  KILN_DETAIL_INLINE static V weight_sum(const row& r, const W* panel, int m, int j) {
    constexpr index_t start = plan.taps() * plan.in_channels * width;
    V total{};
    for (index_t i = 0; i * tile::segments < r.count; ++i) {
      KILN_DETAIL_UNROLL
      for (int k = 0; k < last.kernel; ++k) {
        if (phases[k] == m) total = total + tile::weight(panel + start + (r.steps[i].tap * last.kernel + k) * width, j);
      }
    }
    return total;
  }

  /// Asks for the line that a later tile will write in place of column `j`, which lies at `to[offset]`.
  KILN_DETAIL_INLINE static void prefetch_output(typename tile::target_pointer to, index_t offset, int j) {
    constexpr index_t bytes = sizeof *address_of(to);
    constexpr index_t ahead = max(1024 / bytes, tile::span[2] * ways * target.spatial[2]);
    if (j * lanes * bytes % 64 == 0) __builtin_prefetch(displaced(address_of(to), offset + ahead), 1);
  }

  /// Stores the phases of column `j` of point `p`.
  template <index_t X>
  KILN_DETAIL_INLINE static void store_point(const typename operands<Layer>::writer& out,
                                             typename tile::target_pointer to, const R* values, int p, int j,
                                             [[maybe_unused]] index_t channels) {
    const index_t first = p * point_span * ways;
    constexpr index_t outputs = X == anywhere ? tile::span[2] * ways : last.out - X * ways;
    R woven[ways];
    if constexpr (pixel_lanes) interleave<ways>(values, woven);
    KILN_DETAIL_UNROLL
    for (int m = 0; m < ways; ++m) {
      if constexpr (pixel_lanes) {
        out.put_clipped(displaced(to, distance_of(target, tile::row_step(j))), first + m * lanes, woven[m], j,
                        {0, outputs});
      } else if (first + m < outputs) {
        if constexpr (plan.prefetches_row)
          prefetch_output(to, distance_of(target, {0, j * lanes, {0, 0, first + m}}), j);
        out.put(to + distance_of(target, {0, j * lanes, {0, 0, first + m}}), values[m], j, {0, lanes_of(j, channels)});
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
