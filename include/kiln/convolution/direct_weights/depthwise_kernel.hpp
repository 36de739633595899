// The kernel of backward_weights for depthwise layers: sums one slice over one block of pixels.
//
// Each cell meets only a few taps, so memory bounds it, and it reads both tensors in the order in which they lie. A
// tile holds a vector or two of channels for a few pixels of a row of src. For each row of taps it takes up their sums,
// which stay in the first cache, and the cells of diff_dst pass through one register, each meeting every pixel whose
// window has it.
#pragma once

#include <array>
#include <kiln/convolution/common/gemm.hpp>
#include <kiln/convolution/direct_weights/plan.hpp>
#include <kiln/tensor/copy_plane.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
class depthwise_gradient_kernel {
  static constexpr const gradient_plan& plan = Layer::plan;
  using T = typename Layer::compute;
  using V = vec<T, plan.lanes>;

 public:
  /// `src` and `diff` are the slice's first channel at the block's start. Adds to `sums`, or overwrites them if `first`
  /// is set. `spare` has room for as many.
  KILN_DETAIL_NOINLINE static void run(const T* src, const T* diff, index_t channels, const pixel_blocks::box& box,
                                       T* sums, bool first, T* spare) {
    T* const own = first ? sums : spare;
    zero_run(own, slice_sums);
    const index_t length = plan.blocks.block.x[2] == last.positions ? last.positions : box.size.x[2];
    for (index_t n = 0; n < box.size.n; ++n) {
      for (index_t d = 0; d < box.size.x[0]; ++d) {
        for (index_t h = 0; h < box.size.x[1]; ++h, src += length * src_pitch) {
          const point window{n, 0, {d * plan.axes[0].input_stride, h * plan.axes[1].input_stride, 0}};
          sum_row({src,
                   displaced(diff, offset_of(diff_layout, window)),
                   own,
                   channels,
                   {live_taps<0>(box.first.x[0] + d), live_taps<1>(box.first.x[1] + h)}},
                  plan.blocks.block.x[2] == last.positions ? 0 : box.first.x[2], length);
        }
      }
    }
    if (!first) add_run(own, sums, slice_sums);
  }

 private:
  static constexpr phased_axis last = plan.axes[2];
  static constexpr int tile_pixels = static_cast<int>(plan.nr);
  static constexpr int tile_taps = static_cast<int>(plan.mr);
  static constexpr int vectors = static_cast<int>(plan.vectors);
  static constexpr index_t width = plan.width();
  static constexpr index_t slice_sums = plan.slice_sums();
  static constexpr index_t sums_pitch = plan.sums_pitch();
  static constexpr index_t src_pitch = plan.src_pitch();
  static constexpr strides diff_layout = plan.diff_layout();
  static constexpr std::array<index_t, 3> step = plan.tap_steps();
  /// The channels that the last vector may read. Those of a stage are followed by spare ones.
  static constexpr index_t last_lanes = plan.stages_src && plan.stages_diff ? 0 : plan.channels % V::lanes;

  struct tile_place {
    const T* src;
    const T* diff;  ///< Where the first pixel's window starts.
    T* sums;
    index_t channels;
    interval taps[2];  ///< Those of the outer axes that read real cells.
  };

  /// The cells that exist along a row, counted from the start of the window of `position`.
  KILN_DETAIL_INLINE static interval real_cells(index_t position) {
    const index_t start = position * last.input_stride + last.highest - last.halo;
    return {-start, last.in - start};
  }

  template <int Axis>
  KILN_DETAIL_INLINE static interval live_taps(index_t position) {
    constexpr phased_axis a = plan.axes[Axis];
    if constexpr (!plan.clips || a.stays_inside(0, a.positions)) return {0, a.kernel};
    const interval from_end = a.live_taps(a.at(0), position, 1);
    return {a.kernel - from_end.end, a.kernel - from_end.begin};
  }

  /// Sums `length` pixels, of which the first is `position` of its row.
  KILN_DETAIL_INLINE static void sum_row(tile_place at, index_t position, index_t length) {
    constexpr bool clips = plan.clips && !last.stays_inside(0, last.positions);
    const index_t end = position + length;
    const auto move_on = [&](index_t pixels) KILN_DETAIL_LAMBDA_INLINE {
      at.src += pixels * src_pitch;
      at.diff = displaced(at.diff, pixels * last.input_stride * diff_layout.spatial[2]);
    };
    for (; position + tile_pixels <= end; position += tile_pixels, move_on(tile_pixels)) {
      if (!clips || last.stays_inside(position, tile_pixels)) {
        sum_channels<tile_pixels, false>(at, {});
      } else {
        sum_channels<tile_pixels, clips>(at, real_cells(position));
      }
    }
    if constexpr (last.positions % tile_pixels != 0 || plan.blocks.block.x[2] % tile_pixels != 0) {
      KILN_DETAIL_ROLLED
      for (; position < end; ++position, move_on(1)) sum_channels<1, clips>(at, real_cells(position));
    }
  }

  /// If `Clips` is set, only the cells `real` of the last axis exist.
  template <int Pixels, bool Clips>
  KILN_DETAIL_INLINE static void sum_channels(const tile_place& at, interval real) {
    const index_t whole = last_lanes == 0 ? at.channels : at.channels / width * width;
    KILN_DETAIL_ROLLED
    for (index_t c = 0; c < whole; c += width) sum_tile<Pixels, Clips, V::lanes>(at, c, real);
    if constexpr (last_lanes > 0) {
      if (whole < at.channels) sum_tile<Pixels, Clips, last_lanes>(at, whole, real);
    }
  }

  template <int Pixels, bool Clips, index_t Lanes>
  KILN_DETAIL_INLINE static void sum_tile(const tile_place& at, index_t channel, interval real) {
    V held[Pixels][vectors];
    const T* const src = concealed(at.src + channel);
    KILN_DETAIL_UNROLL
    for (int i = 0; i < Pixels * vectors; ++i)
      held[i / vectors][i % vectors] =
          in_register(load_first<V>(src + i / vectors * src_pitch + i % vectors * V::lanes, Lanes));
    KILN_DETAIL_ROLLED
    for (index_t d = at.taps[0].begin; d < at.taps[0].end; ++d) {
      KILN_DETAIL_ROLLED
      for (index_t h = at.taps[1].begin; h < at.taps[1].end; ++h) {
        const auto sum = [&]<int Taps>(std::integral_constant<int, Taps>, index_t w) KILN_DETAIL_LAMBDA_INLINE {
          const point first{0, channel, {d * step[0], h * step[1], w * step[2]}};
          sum_taps<Taps, Clips, Lanes>(
              held, concealed(displaced(at.diff, offset_of(diff_layout, first))),
              concealed(at.sums + ((d * plan.axes[1].kernel + h) * last.kernel + w) * sums_pitch + channel),
              {real.begin - first.x[2], real.end - first.x[2]});
        };
        constexpr index_t whole = last.kernel / tile_taps * tile_taps;
        KILN_DETAIL_ROLLED
        for (index_t w = 0; w < whole; w += tile_taps) sum(std::integral_constant<int, tile_taps>{}, w);
        if constexpr (whole < last.kernel) sum(std::integral_constant<int, last.kernel - whole>{}, whole);
      }
    }
  }

  struct term {
    index_t cell;
    int pixel;
    int tap;
    int sharers = 0;  ///< In the first term of a cell, how many terms have that cell.
  };

  /// Those of a tile, in the order of their cells.
  template <int Pixels, int Taps>
  static constexpr auto terms = [] {
    std::array<term, std::size_t{Pixels} * Taps> all{};
    for (int i = 0; i < Pixels * Taps; ++i) {
      const term next{i / Taps * last.input_stride + i % Taps * step[2], i / Taps, i % Taps};
      int at = i;
      for (; at > 0 && all[at - 1].cell > next.cell; --at) all[at] = all[at - 1];
      all[at] = next;
    }
    for (int i = 0, first = 0; i < Pixels * Taps; ++i) {
      if (all[i].cell != all[first].cell) first = i;
      ++all[first].sharers;
    }
    return all;
  }();

  template <int Taps, bool Clips, index_t Lanes, int Pixels>
  KILN_DETAIL_INLINE static void sum_taps(const V (&held)[Pixels][vectors], const T* diff, T* sums, interval real) {
    V tile[Taps][vectors];
    const auto for_each_sum = [&](auto body) KILN_DETAIL_LAMBDA_INLINE {
      KILN_DETAIL_UNROLL
      for (int i = 0; i < Taps * vectors; ++i)
        body(tile[i / vectors][i % vectors], sums + i / vectors * sums_pitch + i % vectors * V::lanes);
    };
    for_each_sum([](V& sum, T* at) KILN_DETAIL_LAMBDA_INLINE { sum = load<V>(at); });
    KILN_DETAIL_UNROLL
    for (int i = 0; i < Pixels * Taps; ++i) {
      const term first = terms<Pixels, Taps>[i];
      if (first.sharers == 0 || (Clips && !real.holds(first.cell))) continue;
      KILN_DETAIL_UNROLL
      for (int j = 0; j < vectors; ++j) {
        const V passing =
            in_register(load_first<V>(displaced(diff, first.cell * diff_layout.spatial[2] + j * V::lanes), Lanes));
        KILN_DETAIL_UNROLL
        for (int k = 0; k < Taps; ++k) {
          if (k >= first.sharers) break;
          const term p = terms<Pixels, Taps>[(i + k) % (Pixels * Taps)];  // Or GCC warns of steps that never run.
          tile[p.tap][j] = settled(add_product_in_place<product::real>(passing, held[p.pixel][j], tile[p.tap][j]));
        }
      }
    }
    for_each_sum([](const V& sum, T* at) KILN_DETAIL_LAMBDA_INLINE { store(at, sum); });
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
