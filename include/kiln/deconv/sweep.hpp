// The loops around the microkernel: every tile, phase and panel of one task.
#pragma once

#include <kiln/deconv/epilogue.hpp>
#include <kiln/deconv/microkernel.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// What one task computes.
struct task_box {
  interval samples;
  std::array<interval, 3> positions;
  interval groups;
  interval chunks;
};

template <class Layer>
class sweep : tile_traits<Layer> {
  using tile = tile_traits<Layer>;
  using tile::columns, tile::fold, tile::lanes, tile::pixel_lanes, tile::plan, tile::span, tile::width;
  using typename tile::sums;
  using typename tile::T;
  using typename tile::V;

 public:
  struct operands {
    window<const T> src;
    const T* packed;
    const T* bias;  ///< May be null. If the plan has a bias_size(), it is already laid out by column.
    window<T> dst;
    index_t batch;
  };

  KILN_DETAIL_NOINLINE static void run(const operands& given, const task_box& given_box) {
    // Copies, which the stores to the output cannot alias.
    const operands o = given;
    const task_box box = given_box;
    tile_place at{};
    const T* ahead = o.packed;
    const auto compute = [&](const tile_phase& f) KILN_DETAIL_LAMBDA_INLINE { compute_tile(o, at, f, ahead); };

    if constexpr (plan.weights_stay && !pixel_lanes) {
      for_each_panel(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE {
        for_each_phase([&](const tile_phase& f) KILN_DETAIL_LAMBDA_INLINE {
          const index_t taps = taps_before(plan.axes, f.d, f.h, f.w) + f.d.taps * f.h.taps * f.w.taps;
          ahead = panel_of(o, at) + taps * plan.in_channels * width;
          for_each_tile(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE { compute(f); });
        });
      });
    } else if constexpr (pixel_lanes) {
      for_each_panel(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE {
        ahead = panel_of(o, at) + panel_size;
        for_each_tile(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE { for_each_phase(compute); });
      });
    } else {
      for_each_tile(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE {
        for_each_phase([&](const tile_phase& f) KILN_DETAIL_LAMBDA_INLINE {
          for_each_panel(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE { compute(f); });
        });
      });
    }
  }

 private:
  static constexpr index_t chunk_channels = plan.chunk_channels();
  static constexpr index_t chunks = plan.chunks();
  static constexpr index_t panels = plan.panels();
  static constexpr index_t panel_size = plan.panel_size();

  /// Loops over `range`, which holds at most `Most` indices, so that a loop of one step vanishes.
  template <index_t Most, index_t Step, class F>
  KILN_DETAIL_INLINE static void loop(interval range, index_t& i, F body) {
    i = range.begin;
    if constexpr (Most <= Step) {
      body();
    } else {
      KILN_DETAIL_ROLLED
      for (; i < range.end; i += Step) body();
    }
  }

  template <class F>
  KILN_DETAIL_INLINE static void for_each_tile(const task_box& box, tile_place& at, F body) {
    const auto along = [&]<int Axis>(std::integral_constant<int, Axis>, auto inner) KILN_DETAIL_LAMBDA_INLINE {
      constexpr interval whole{0, plan.axes[Axis].positions};
      loop<plan.block[Axis], span[Axis]>(plan.block[Axis] >= whole.end ? whole : box.positions[Axis], at.x[Axis],
                                         inner);
    };
    loop<plan.block_samples, plan.samples>(box.samples, at.n, [&]() KILN_DETAIL_LAMBDA_INLINE {
      along(std::integral_constant<int, 0>{}, [&]() KILN_DETAIL_LAMBDA_INLINE {
        along(std::integral_constant<int, 1>{},
              [&]() KILN_DETAIL_LAMBDA_INLINE { along(std::integral_constant<int, 2>{}, body); });
      });
    });
  }

  template <class F>
  KILN_DETAIL_INLINE static void for_each_panel(const task_box& box, tile_place& at, F body) {
    index_t chunk = 0;
    loop<plan.slice_groups, 1>(
        plan.groups == 1 ? interval{0, 1} : box.groups, at.group, [&]() KILN_DETAIL_LAMBDA_INLINE {
          loop<plan.slice_chunks, 1>(plan.slice_chunks == chunks ? interval{0, chunks} : box.chunks, chunk,
                                     [&]() KILN_DETAIL_LAMBDA_INLINE {
                                       at.channel = chunk * chunk_channels;
                                       loop<panels, 1>({0, panels}, at.panel, body);
                                     });
        });
  }

  /// With lanes of pixels, the phases of the last axis are left to compute_tile().
  template <class F>
  KILN_DETAIL_INLINE static void for_each_phase(F body) {
    constexpr std::array<index_t, 3> count{plan.axes[0].phases, plan.axes[1].phases,
                                           pixel_lanes ? 1 : plan.axes[2].phases};
    index_t d = 0;
    index_t h = 0;
    index_t w = 0;
    loop<count[0], 1>({0, count[0]}, d, [&]() KILN_DETAIL_LAMBDA_INLINE {
      loop<count[1], 1>({0, count[1]}, h, [&]() KILN_DETAIL_LAMBDA_INLINE {
        loop<count[2], 1>({0, count[2]}, w, [&]() KILN_DETAIL_LAMBDA_INLINE {
          body(tile_phase{plan.axes[0].at(d), plan.axes[1].at(h), plan.axes[2].at(w)});
        });
      });
    });
  }

  KILN_DETAIL_INLINE static const T* panel_of(const operands& o, const tile_place& at) {
    return o.packed + ((at.group * chunks + at.channel / chunk_channels) * panels + at.panel) * panel_size;
  }

  KILN_DETAIL_INLINE static V bias_of(const T* bias, const tile_place& at, int j) {
    if constexpr (fold > 1 && !pixel_lanes) return load<V>(bias + at.panel * width + j * lanes);
    const index_t channel = at.channel + (pixel_lanes ? j / fold : j * lanes);
    const index_t left = plan.out_channels % chunk_channels == 0 ? lanes : plan.out_channels - channel;
    if (left <= 0) return V{};
    const T* const from = bias + at.group * plan.out_channels + channel;
    return pixel_lanes ? broadcast<V>(*from) : load_first<V>(from, min(left, lanes));
  }

  KILN_DETAIL_INLINE static void sum_phase(sums& s, const operands& o, const tile_place& at, const tile_phase& f,
                                           const T*& ahead) {
    KILN_DETAIL_UNROLL
    for (int j = 0; j < columns; ++j) {
      const V bias = o.bias != nullptr ? bias_of(o.bias, at, j) : V{};
      KILN_DETAIL_UNROLL
      for (int p = 0; p < tile::points; ++p) s.at[p][j] = bias;
    }
    microkernel<Layer>::accumulate(s, o.src, o.batch, panel_of(o, at), at, f, ahead);
  }

  KILN_DETAIL_INLINE static void compute_tile(const operands& o, const tile_place& at, const tile_phase& f,
                                              const T*& ahead) {
    constexpr index_t last_phases = plan.axes[2].phases;
    sums s;
    if constexpr (!pixel_lanes) {
      sum_phase(s, o, at, f, ahead);
      epilogue<Layer>::store_channels(s, o.dst, o.batch, at, f);
    } else if constexpr (last_phases == 1) {
      sum_phase(s, o, at, f, ahead);
      epilogue<Layer>::store_pixels(&s, o.dst, o.batch, at, f.d, f.h);
    } else {
      sums kept[last_phases];
      KILN_DETAIL_ROLLED
      for (index_t m = 0; m < last_phases; ++m) {
        const phase w = plan.axes[2].at(m);
        sum_phase(s, o, at, {f.d, f.h, w}, ahead);
        tile::for_each_sum([&](int p, int j) KILN_DETAIL_LAMBDA_INLINE { kept[w.output].at[p][j] = s.at[p][j]; });
      }
      epilogue<Layer>::store_pixels(kept, o.dst, o.batch, at, f.d, f.h);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
