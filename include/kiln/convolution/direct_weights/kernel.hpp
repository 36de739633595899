// The microkernel of backward_weights: sums the tiles of one group of a slice over one block of pixels.
#pragma once

#include <array>

#include <kiln/convolution/direct_weights/plan.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/simd/multiply_add.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
class gradient_kernel {
  static constexpr const gradient_plan& plan = Layer::plan;
  using T = typename Layer::compute;
  using V = vec<T, plan.lanes>;

 public:
  /// `src` and `diff` are the group's first channel at the block's start. Adds to `sums`, or overwrites them if `first`
  /// is set. Calls `prefetcher()` before each of the plan's block_intervals().
  template <class F>
  KILN_DETAIL_INLINE static void run(const T* src, const T* diff, index_t channels, const pixel_blocks::box& box,
                                     T* sums, bool first, F& prefetcher) {
    for (index_t c = 0; c < channels; c += width) {
      for (index_t column = 0; column < columns; column += mr)
        sum_tile(src + c, diff, column, box, sums + c * channel_step, first, prefetcher);
    }
  }

 private:
  static constexpr int mr = static_cast<int>(plan.mr);
  static constexpr int nr = static_cast<int>(plan.nr);
  static constexpr bool column_lanes = plan.use == gradient_lanes::columns;
  /// Whether the sums are so few that each would wait for its last product, unless pixels take turns with two tiles.
  static constexpr bool alternates = mr * nr <= 6 && V::lanes > 1;
  static constexpr index_t width = plan.width();
  static constexpr index_t taps = plan.taps();
  static constexpr index_t columns = plan.column_registers();
  static constexpr index_t src_pitch = plan.src_pitch();
  static constexpr strides diff_layout = plan.diff_layout();

  /// From one channel of src to the next among the sums.
  static constexpr index_t channel_step = column_lanes ? taps * plan.slice_outputs : 1;

  /// Where each pixel's window starts, from the block's first. A table keeps the sum one flat loop.
  static constexpr auto windows = [] {
    constexpr point block = plan.blocks.block;
    std::array<index_t, pixel_blocks::pixels(block)> result{};
    for (index_t p = 0; p < pixel_blocks::pixels(block); ++p) {
      const index_t row = p / block.x[2];
      const index_t plane = row / block.x[1];
      const point at{plane / block.x[0],
                     0,
                     {plane % block.x[0] * plan.axes[0].input_stride, row % block.x[1] * plan.axes[1].input_stride,
                      p % block.x[2] * plan.axes[2].input_stride}};
      result[p] = offset_of(diff_layout, at);
    }
    return result;
  }();

  struct column_place {
    index_t diff;                ///< Within a window.
    index_t sum;                 ///< Among the sums of one channel.
    index_t lanes;               ///< How many of its lanes count.
    std::array<index_t, 3> tap;  ///< From the window's first cell.
  };

  KILN_DETAIL_INLINE static column_place place_of(index_t column) {
    constexpr std::size_t run_registers = plan.run_registers();
    constexpr std::size_t row = plan.axes[2].kernel;
    constexpr std::size_t plane = plan.axes[1].kernel;
    constexpr std::array<index_t, 3> step = plan.tap_steps();
    constexpr index_t run_taps = plan.run_taps();
    constexpr index_t pitch = plan.sums_pitch();
    const std::size_t k = static_cast<std::size_t>(column) / run_registers * run_taps;
    const auto tap = static_cast<index_t>(k);
    const index_t along =
        static_cast<index_t>(static_cast<std::size_t>(column) % run_registers) * (column_lanes ? V::lanes : 1);
    const point at{0,
                   along,
                   {static_cast<index_t>(k / row / plane) * step[0], static_cast<index_t>(k / row % plane) * step[1],
                    static_cast<index_t>(k % row) * step[2]}};
    if constexpr (column_lanes) {
      return {offset_of(diff_layout, at), tap * plan.slice_outputs + along,
              min(run_taps * plan.slice_outputs - along, V::lanes), at.x};
    }
    return {offset_of(diff_layout, at), (along * taps + tap) * pitch, V::lanes, at.x};
  }

  /// The last tile may have too few columns, and then repeats one.
  KILN_DETAIL_INLINE static column_place place_of(index_t column, int row) {
    return place_of(columns % mr == 0 ? column + row : min(column + row, columns - 1));
  }

  /// Adds the products of one pixel, whose window lies `at` beyond those of `from`.
  template <int MR>
  KILN_DETAIL_INLINE static void multiply(V (&tile)[MR][nr], const T* const* from, index_t at, const T* src) {
    multiply_add<MR, nr, false>(
        tile,
        [&](int r, int /*c*/) KILN_DETAIL_LAMBDA_INLINE {
          const T* const cell = plan.clips ? displaced(from[r], at) : from[r] + at;
          return column_lanes ? load<V>(cell) : broadcast<V>(*cell);
        },
        [&](int c)
            KILN_DETAIL_LAMBDA_INLINE { return column_lanes ? broadcast<V>(src[c]) : load<V>(src + c * V::lanes); });
  }

  /// Cuts `run`, of at most `Most` pixels, into prefetch intervals.
  template <index_t Most, class F, class Body>
  KILN_DETAIL_INLINE static void for_each_interval(interval run, F& prefetcher, Body body) {
    do {
      const index_t end = plan.prefetch_interval >= Most ? run.end : min(run.begin + plan.prefetch_interval, run.end);
      prefetcher();
      body(interval{run.begin, end});
      run.begin = end;
    } while (plan.prefetch_interval < Most && run.begin < run.end);
  }

  template <class F>
  KILN_DETAIL_INLINE static void sum_whole(V (&tile)[mr][nr], const T* src, const T* diff, index_t column,
                                           index_t pixels, F& prefetcher) {
    const T* from[mr];
    KILN_DETAIL_UNROLL
    for (int r = 0; r < mr; ++r) from[r] = concealed(diff + place_of(column, r).diff);
    const index_t* window = windows.data();
    V second[mr][nr] = {};
    const auto sum = [&](interval part) KILN_DETAIL_LAMBDA_INLINE {
      const index_t* const end = concealed(windows.data() + part.end);
      if (window == end) __builtin_unreachable();
      for (; alternates && end - window >= 2; window += 2, src += 2 * src_pitch) {
        multiply(tile, from, window[0], src);
        multiply(second, from, window[1], src + src_pitch);
      }
      KILN_DETAIL_STEPS(2)
      for (; window != end; ++window, src += src_pitch) multiply(tile, from, *window, src);
    };
    for_each_interval<windows.size()>({0, pixels}, prefetcher, sum);
    KILN_DETAIL_UNROLL
    for (int i = 0; i < (alternates ? mr * nr : 0); ++i)
      tile[i / nr][i % nr] = tile[i / nr][i % nr] + second[i / nr][i % nr];
  }

  /// The same where windows overhang. The pixels at a border are summed a column at a time.
  template <class F>
  KILN_DETAIL_INLINE static void sum_clipped(V (&tile)[mr][nr], const T* src, const T* diff, index_t column,
                                             const pixel_blocks::box& box, F& prefetcher) {
    constexpr auto axes = plan.axes;
    constexpr index_t pitch = axes[2].input_stride * diff_layout.spatial[2];
    const auto in_box = [&](interval positions, int axis) KILN_DETAIL_LAMBDA_INLINE {
      return intersect({positions.begin - box.first.x[axis], positions.end - box.first.x[axis]}, {0, box.size.x[axis]});
    };
    index_t offsets[mr];
    interval live[mr][3];
    KILN_DETAIL_UNROLL
    for (int r = 0; r < mr; ++r) {
      const column_place place = place_of(column, r);
      offsets[r] = place.diff;
      KILN_DETAIL_UNROLL
      for (int i = 0; i < 3; ++i)
        live[r][i] = in_box(axes[i].reading_inside(axes[i].highest - axes[i].halo + place.tap[i]), i);
    }
    const interval inner[3] = {in_box(axes[0].inner_positions(), 0), in_box(axes[1].inner_positions(), 1),
                               in_box(axes[2].inner_positions(), 2)};

    const index_t count = box.size.n * box.size.x[0] * box.size.x[1];
    for (index_t row = 0, n = 0, d = 0, h = 0; row < count; ++row, src += box.size.x[2] * src_pitch) {
      const index_t start = offset_of(diff_layout, {n, 0, {d * axes[0].input_stride, h * axes[1].input_stride, 0}});
      const interval whole = inner[0].holds(d) && inner[1].holds(h) && !inner[2].empty() ? inner[2] : interval{};
      const T* from[mr];
      KILN_DETAIL_UNROLL
      for (int r = 0; r < mr; ++r) from[r] = concealed(displaced(diff, start + offsets[r]));
      for_each_interval<plan.blocks.block.x[2]>(
          whole, prefetcher, [&](interval prefetch_interval) KILN_DETAIL_LAMBDA_INLINE {
            KILN_DETAIL_ROLLED
            for (index_t x = prefetch_interval.begin; x < prefetch_interval.end; ++x)
              multiply(tile, from, concealed(x * pitch), src + x * src_pitch);
          });

      KILN_DETAIL_UNROLL
      for (int r = 0; r < mr; ++r) {
        if (!live[r][0].holds(d) || !live[r][1].holds(h)) continue;
        V single[1][nr];
        KILN_DETAIL_UNROLL
        for (int c = 0; c < nr; ++c) single[0][c] = tile[r][c];
        KILN_DETAIL_ROLLED
        for (index_t x = live[r][2].begin; x < live[r][2].end; ++x) {
          if (x == whole.begin && (x = whole.end) >= live[r][2].end) break;
          multiply(single, from + r, x * pitch, src + x * src_pitch);
        }
        KILN_DETAIL_UNROLL
        for (int c = 0; c < nr; ++c) tile[r][c] = single[0][c];
      }
      if (++h < box.size.x[1]) continue;
      h = 0;
      if (++d < box.size.x[0]) continue;
      d = 0;
      ++n;
    }
  }

  template <class F>
  KILN_DETAIL_NOINLINE static void sum_tile(const T* src, const T* diff, index_t column, const pixel_blocks::box& box,
                                            T* sums, bool first, F& prefetcher) {
    V tile[mr][nr];
    KILN_DETAIL_UNROLL
    for (int i = 0; i < mr * nr; ++i) tile[i / nr][i % nr] = V{};
    if constexpr (plan.clips) {
      sum_clipped(tile, src, diff, column, box, prefetcher);
    } else {
      sum_whole(tile, src, diff, column, pixel_blocks::pixels(box.size), prefetcher);
    }

    column = concealed(column);  // Works the places out again, which is cheaper than keeping them through the loop.
    KILN_DETAIL_UNROLL
    for (int r = 0; r < mr; ++r) {
      if (columns % mr != 0 && column + r >= columns) break;
      const column_place place = place_of(column + r);
      KILN_DETAIL_UNROLL
      for (int c = 0; c < nr; ++c) {
        T* const to = sums + place.sum + c * (column_lanes ? channel_step : V::lanes);
        store_first(to, first ? tile[r][c] : tile[r][c] + load_first<V>(to, place.lanes), place.lanes);
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
