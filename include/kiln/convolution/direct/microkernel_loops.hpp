// The loops around the microkernel: every tile, phase and panel of one task.
#pragma once

#include <kiln/convolution/direct/microkernel.hpp>
#include <kiln/convolution/direct/microkernel_store.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
class microkernel_loops : tile_traits<Layer> {
  using tile = tile_traits<Layer>;
  using tile::nr, tile::fold, tile::lanes, tile::pixel_lanes, tile::plan, tile::span, tile::width;

  using typename tile::results;
  using typename tile::sums;

  using typename tile::V;
  using W = typename tile::W;

 public:
  /// Calls `prefetcher()` before each of the plan's task_steps().
  template <class F>
  KILN_DETAIL_INLINE static void run(const operands<Layer>& o, const task_box& box, F prefetcher) {
    tile_place at{};
    const W* ahead = o.packed;
    const auto compute = [&]() KILN_DETAIL_LAMBDA_INLINE {
      prefetcher();
      if constexpr (microkernel<Layer>::has_edges) {
        if (!microkernel<Layer>::is_interior(at, o.batch)) {
          ahead = compute_tile<true>(o, at, ahead);
          return;
        }
      }
      ahead = compute_tile<false>(o, at, ahead);
    };

    if constexpr (pixel_lanes) {
      for_each_panel(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE {
        ahead = o.panel(at) + panel_size;
        for_each_tile(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE { for_each_phase(box, at, compute); });
      });
    } else if constexpr (plan.weight_stationary) {
      for_each_panel(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE {
        for_each_phase(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE {
          const tile_phase f = phase_of(at);
          const index_t sweep = f.d.taps * f.h.taps * f.w.taps * tap_rows * width;
          ahead =
              displaced(o.panel(at), taps_before(plan.axes, f.d, f.h, f.w) * tap_rows * width + lead_of(sweep, box));
          for_each_tile(box, at, compute);
        });
      });
    } else {
      for_each_tile(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE {
        for_each_phase(box, at, [&]() KILN_DETAIL_LAMBDA_INLINE { for_each_panel(box, at, compute); });
      });
    }
  }

 private:
  static constexpr index_t block_channels = plan.block_channels();
  static constexpr index_t channel_blocks = plan.channel_blocks();
  static constexpr index_t panels = plan.panels();
  static constexpr index_t tap_rows = plan.tap_rows();
  static constexpr index_t panel_size = plan.panel_size();

  /// How far beyond the start of a sweep over so many weights its prefetching starts.
  KILN_DETAIL_INLINE static index_t lead_of(index_t sweep, const task_box& box) {
    constexpr index_t sharers = plan.weight_sharers();
    if constexpr (sharers > 1) {
      constexpr index_t slice = plan.splits_panels ? panel_size : plan.slice_weights();
      return (plan.splits_phases ? sweep : slice) + box.block % sharers * sweep / sharers;
    }
    // A single tile reads each weight once, so those that came early would only push others out of the cache.
    constexpr index_t most_lead = 8192 / sizeof(W);
    return plan.block_tiles() == 1 ? min(sweep, most_lead) : sweep;
  }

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
      loop<plan.block[Axis], span[Axis]>(tile::template spans<Axis> ? whole : box.positions[Axis], at.x[Axis], inner);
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
    index_t channel_block = 0;
    loop<plan.slice_groups, 1>(
        plan.groups == 1 ? interval{0, 1} : box.groups, at.group, [&]() KILN_DETAIL_LAMBDA_INLINE {
          loop<plan.slice_blocks, 1>(
              plan.slice_blocks == channel_blocks ? interval{0, channel_blocks} : box.channel_blocks, channel_block,
              [&]() KILN_DETAIL_LAMBDA_INLINE {
                at.channel = channel_block * block_channels;
                loop<plan.splits_panels ? 1 : panels, 1>({plan.splits_panels ? box.panel : 0, panels}, at.panel, body);
              });
        });
  }

  /// With lanes of pixels, the phases of the last axis are left to compute_tile().
  template <class F>
  KILN_DETAIL_INLINE static void for_each_phase(const task_box& box, tile_place& at, F body) {
    constexpr std::array<index_t, 3> count{plan.axes[0].phases, plan.axes[1].phases,
                                           pixel_lanes ? 1 : plan.axes[2].phases};
    if constexpr (plan.splits_phases) {
      at.phase = box.phase;
      body();
    } else {
      loop<count[0], 1>({0, count[0]}, at.phase[0], [&]() KILN_DETAIL_LAMBDA_INLINE {
        loop<count[1], 1>({0, count[1]}, at.phase[1], [&]() KILN_DETAIL_LAMBDA_INLINE {
          loop<count[2], 1>({0, count[2]}, at.phase[2], body);
        });
      });
    }
  }

  KILN_DETAIL_INLINE static tile_phase phase_of(const tile_place& at) {
    return {plan.axes[0].at(at.phase[0]), plan.axes[1].at(at.phase[1]), plan.axes[2].at(at.phase[2])};
  }

  /// `at`, with what is the same for every tile made a constant again.
  KILN_DETAIL_INLINE static tile_place narrowed(const tile_place& at) {
    const auto position = [&](int i)
                              KILN_DETAIL_LAMBDA_INLINE { return plan.axes[i].positions > span[i] ? at.x[i] : 0; };
    return {plan.problem.shape.batch == plan.samples ? 0 : at.n,
            {position(0), position(1), position(2)},
            at.phase,
            plan.groups > 1 ? at.group : 0,
            channel_blocks > 1 ? at.channel : 0,
            panels > 1 ? at.panel : 0};
  }

  template <bool Edge>
  KILN_DETAIL_INLINE static void sum_phase(results& r, const operands<Layer>& o, const tile_place& at,
                                           const tile_phase& f, const W*& ahead) {
    sums s;
    KILN_DETAIL_UNROLL
    for (int j = 0; j < nr; ++j) {
      const V first = o.first_sum(at, j, [&](auto... /*unused*/) KILN_DETAIL_LAMBDA_INLINE {
        return microkernel<Layer>::weight_sum(o.panel(at), at, f, j);
      });
      KILN_DETAIL_UNROLL
      for (int p = 0; p < tile::mr; ++p) s.at[p][j] = first;
    }
    microkernel<Layer>::template accumulate<Edge>(s, o.src, o.batch, o.panel(at), at, f, ahead);
    KILN_DETAIL_UNROLL
    for (int j = 0; j < nr; ++j) {
      const auto real = o.real_values(at, j);
      KILN_DETAIL_UNROLL
      for (int p = 0; p < tile::mr; ++p) r.at[p][j] = real(s.at[p][j]);
    }
  }

  /// A function of its own, so that all the registers are the tile's. Returns where prefetching has got to.
  template <bool Edge>
  KILN_DETAIL_NOINLINE static const W* compute_tile(const operands<Layer>& o, const tile_place& place, const W* ahead) {
    constexpr index_t last_phases = plan.axes[2].phases;
    const tile_place at = narrowed(place);
    const tile_phase f = phase_of(at);
    results s;
    if constexpr (!pixel_lanes) {
      if constexpr (plan.prefetches_tile) microkernel_store<Layer>::prefetch_channels(o.dst, at, f);
      sum_phase<Edge>(s, o, at, f, ahead);
      microkernel_store<Layer>::store_channels(s, o, at, f);
    } else if constexpr (last_phases == 1) {
      sum_phase<Edge>(s, o, at, f, ahead);
      microkernel_store<Layer>::store_pixels(&s, o, at, f.d, f.h);
    } else {
      results kept[last_phases];
      for (index_t m = 0, count = concealed(last_phases); m < count; ++m) {
        const phase w = plan.axes[2].at(m);
        sum_phase<Edge>(s, o, at, {f.d, f.h, w}, ahead);
        tile::for_each_sum([&](int p, int j) KILN_DETAIL_LAMBDA_INLINE { kept[w.output].at[p][j] = s.at[p][j]; });
      }
      microkernel_store<Layer>::store_pixels(kept, o, at, f.d, f.h);
    }
    return ahead;
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
