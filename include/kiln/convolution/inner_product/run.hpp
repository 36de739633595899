// A convolution by inner products, on arguments that are known to be good.
#pragma once

#include <kiln/convolution/common/epilogue.hpp>
#include <kiln/convolution/common/pixel_blocks.hpp>
#include <kiln/convolution/inner_product/plan.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/simd/multiply_add.hpp>
#include <kiln/simd/shuffle.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::inner_product {

template <class Layer>
class convolution {
  static constexpr const plan& p = Layer::plan;
  static constexpr conv_geometry g = Layer::problem.shape;
  using T = typename Layer::compute;
  using E = typename Layer::src_element;
  using V = vec<T, p.lanes>;

 public:
  using arguments = typename Layer::arguments;
  using packed_element = T;

  template <weight_map Map>
  static constexpr void pack(const typename Layer::weights_element* weights, T* packed) {
    for (index_t i = 0; i < packed_size; ++i) packed[i] = 0;
    for (index_t number = 0; number < g.groups * columns; ++number) {
      const index_t group = number / columns;
      const index_t column = number % columns;
      const point phase = phase_of(column);
      T* const panel = packed + (group * panels + column / nr) * panel_size + column % nr * lanes;
      for (index_t run = 0; run < runs; ++run) {
        const index_t row = run / planes;
        for (index_t tap = 0; tap < last.taps; ++tap) {
          const point k{0,
                        phase.c,
                        {row / height.taps * front.fold + phase.x[0], row % height.taps * height.fold + phase.x[1],
                         (last.taps - 1 - tap) * last.fold + phase.x[2]}};
          const auto* const from = weights + group * Map.group + offset_of(Map.within, k);
          for (index_t c = 0, i = tap * depth; c < depth; ++c, ++i)
            panel[(run * run_vectors + i / lanes) * nr * lanes + i % lanes] =
                static_cast<T>(from[Map.input(run % planes + c)]);
        }
      }
    }
  }

  template <class Executor>
  KILN_DETAIL_INLINE static void run(const arguments& a, const T* packed, const scratch_space& /*scratch*/,
                                     Executor& executor) {
    const double cost = p.cost_per_sample * static_cast<double>(a.batch);
    const index_t strips = a.batch * g.groups * front.positions * height.positions * row_strips * panels;
    const index_t tasks = min(strips, tasks_worth(cost));
    run_tasks(executor, tasks, cost, [&](index_t task, int /*thread*/) {
      const interval own = partition_of(strips, tasks, task);
      for (index_t strip = own.begin; strip < own.end; ++strip)
        compute_strip(a, packed, static_cast<std::size_t>(strip));
    });
  }

  template <class W, class Executor>
  KILN_DETAIL_INLINE static void pack_and_run(const arguments& a, const W* weights, const scratch_space& scratch,
                                              Executor& executor) {
    pack<Layer::problem.plain_weights()>(weights, scratch.shared<T>());
    run(a, scratch.shared<T>(), scratch, executor);
  }

 private:
  static constexpr int lanes = p.lanes;
  static constexpr int nr = p.nr;
  static constexpr phased_axis front = axis_of(g, 0);
  static constexpr phased_axis height = axis_of(g, 1);
  static constexpr phased_axis last = axis_of(g, 2);
  static constexpr strides source = Layer::src_strides;
  static constexpr strides target = Layer::dst_strides;
  static constexpr index_t depth = run_channels(Layer::problem);
  static constexpr index_t planes = g.in_channels / depth;  ///< The runs at one tap of the outer axes.
  static constexpr index_t columns = columns_of(g);
  static constexpr index_t runs = p.runs();
  static constexpr index_t run_length = p.run();
  static constexpr index_t run_vectors = p.run_vectors();
  static constexpr index_t panels = p.panels();
  static constexpr index_t panel_size = p.panel_size();
  static constexpr index_t packed_size = p.packed_size();
  static constexpr index_t row_strips = ceil_div(last.positions, strip_pixels);
  static constexpr index_t pitch = last.input_stride * source.spatial[2];

  /// The output channel of a column, and its phase on each axis.
  KILN_DETAIL_INLINE static constexpr point phase_of(index_t column) {
    const index_t row = column / last.fold;
    return {0, row / height.fold / front.fold, {row / height.fold % front.fold, row % height.fold, column % last.fold}};
  }

  /// A tile at the end of a strip may reach beyond it.
  using strip_sums = V[nr][strip_pixels + p.mr];

  struct row {
    const E* src;  ///< The first run of pixel 0.
    const T* panel;
    interval taps[2];  ///< Those of the outer axes that read real inputs.
  };

  KILN_DETAIL_NOINLINE static void compute_strip(const arguments& a, const T* packed, std::size_t strip) {
    const auto take = [&](std::size_t count) KILN_DETAIL_LAMBDA_INLINE {
      return static_cast<index_t>(std::exchange(strip, strip / count) % count);
    };
    const index_t panel = take(panels);
    const index_t first = take(row_strips) * strip_pixels;
    const index_t h = take(height.positions);
    const index_t d = take(front.positions);
    const index_t group = take(g.groups);
    const auto n = static_cast<index_t>(strip);

    const point corner{
        n,
        group * g.in_channels,
        {d * front.input_stride + front.highest, h * height.input_stride + height.highest, last.highest - last.halo}};
    const row r{displaced(a.src, offset_of(source, corner)),
                packed + (group * panels + panel) * panel_size,
                {front.live_taps(front.at(0), d, 1), height.live_taps(height.at(0), h, 1)}};

    constexpr interval inner = last.inner_positions();
    const index_t count = min(strip_pixels, last.positions - first);
    strip_sums sums;
    for (index_t i = 0; i < count;) {
      const bool whole = first + i >= inner.begin && first + i + p.mr <= inner.end;
      whole ? sum_tile<p.mr, false>(r, first + i, sums, i) : sum_tile<1, true>(r, first + i, sums, i);
      i += whole ? p.mr : 1;
    }

    const index_t used = min(nr, columns - panel * nr);
    KILN_DETAIL_ROLLED
    for (index_t j = 0; j < used; ++j) {
      const point phase = phase_of(panel * nr + j);
      point at{n,
               group * g.out_channels + phase.c,
               {d * front.fold + phase.x[0] - front.lead, h * height.fold + phase.x[1] - height.lead, 0}};
      if (!interval{0, front.out}.holds(at.x[0]) || !interval{0, height.out}.holds(at.x[1])) continue;
      for (index_t i = count; i < strip_pixels; ++i) sums[j][i] = V{};
      KILN_DETAIL_ROLLED
      for (index_t i = 0; i < count; i += lanes) {
        at.x[2] = (first + i) * last.fold + phase.x[2] - last.lead;
        const interval kept = intersect({at.x[2] < 0 ? 1 : 0, -floor_div(at.x[2] - last.out, last.fold)}, {0, lanes});
        put(a, totals<lanes>(sums[j] + i), at, kept);
      }
    }
  }

  /// Sums `MR` pixels from `x` on. If `Clipped` is set, the one pixel's runs may overhang the row.
  template <int MR, bool Clipped>
  KILN_DETAIL_INLINE static void sum_tile(const row& r, index_t x, strip_sums& results, index_t place) {
    const index_t start = x * last.input_stride + last.highest - last.halo;
    const interval live = intersect({-start * depth, (last.in - start) * depth}, {0, run_length});
    V sums[MR][nr];
    KILN_DETAIL_UNROLL
    for (int i = 0; i < MR * nr; ++i) sums[i / nr][i % nr] = V{};

    const auto sum_run = [&](const E* from, const T* weights) KILN_DETAIL_LAMBDA_INLINE {
      const auto step = [&](index_t at, interval kept) KILN_DETAIL_LAMBDA_INLINE {
        const E* const cells = concealed(displaced(from, at));  // Or loads that later pixels repeat would be kept.
        multiply_add<MR, nr, false, product::real, true>(
            sums,
            [&](int i, int /*column*/)
                KILN_DETAIL_LAMBDA_INLINE { return load_lanes<V>(displaced(cells, i * pitch), kept.begin, kept.end); },
            [&](int j) KILN_DETAIL_LAMBDA_INLINE { return load<V>(weights + at * nr + j * lanes); });
      };
      if constexpr (Clipped) {
        if (live.empty()) return;
        KILN_DETAIL_ROLLED
        for (index_t at = live.begin / lanes * lanes; at < live.end; at += lanes)
          step(at, {max(live.begin - at, 0), min(live.end - at, lanes)});
      } else {
        constexpr index_t whole = run_length / lanes * lanes;
        KILN_DETAIL_ROLLED
        for (index_t at = 0; at < whole; at += lanes) step(at, {0, lanes});
        if constexpr (whole < run_length) step(whole, {0, run_length - whole});
      }
    };
    for (index_t d = r.taps[0].begin; d < r.taps[0].end; ++d) {
      KILN_DETAIL_ROLLED
      for (index_t h = r.taps[1].begin; h < r.taps[1].end; ++h) {
        KILN_DETAIL_ROLLED
        for (index_t c = 0; c < planes; ++c) {
          const index_t offset = x * pitch + distance_of(source, {0, c, {-d * front.step, -h * height.step, 0}});
          sum_run(displaced(r.src, offset), r.panel + ((d * height.taps + h) * planes + c) * run_vectors * nr * lanes);
        }
      }
    }
    KILN_DETAIL_UNROLL
    for (int i = 0; i < MR * nr; ++i) results[i % nr][place + i / nr] = sums[i / nr][i % nr];
  }

  /// Finishes and stores the lanes `kept` of one column. Lane 0 belongs `at` there.
  KILN_DETAIL_INLINE static void put(const arguments& a, V sums, const point& at, interval kept) {
    const V bias = Layer::post.bias && a.bias != nullptr ? broadcast<V>(a.bias[at.c]) : V{};
    V alpha{};
    if constexpr (Layer::has_alpha) alpha = broadcast<V>(a.alpha[at.c]);
    auto* const to = displaced(a.dst, offset_of(target, at));
    const auto* const addend = displaced(to, a.addend_offset());
    constexpr index_t gap = target.spatial[2] * last.fold;
    if constexpr (gap == 1) {
      store_first(to, finish<Layer::post>(sums, bias, alpha, addend, kept), kept.end);
    } else {
      typename Layer::dst_element cells[lanes] = {};
      for (index_t i = kept.begin; Layer::post.add != residual::none && i < kept.end; ++i)
        cells[i] = *displaced(addend, i * gap);
      store(cells, finish<Layer::post>(sums, bias, alpha, +cells));
      for (index_t i = kept.begin; i < kept.end; ++i) *displaced(to, i * gap) = cells[i];
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::inner_product
