// Sums and means.
#pragma once

#include <kiln/reduce/slabs.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

template <bool Mean, point Slab, axis_set Reduced, class Out, class First, class... In, class F, class To,
          class... From>
void sum_slab(const F& f, index_t batch, To out, From... in) {
  using real = real_for<Out, First, In...>;
  constexpr placement slots = slots_for(placed<First>, Slab, Reduced);
  constexpr index_t terms = terms_of(Slab, Reduced);
  slot_values<total_for<real, terms>, slots.cells> totals;
  if constexpr (terms != 0) {
    fold<walk_over(Slab, slots, placed<First>, placed<In>...), real, summing>(f, batch, +totals.of, in...);
  }
  if constexpr (Mean) {
    const auto count = static_cast<double>(terms_of(with(Slab, 0, Slab.n == dynamic ? batch : Slab.n), Reduced));
    totals.assign([count](auto total) { return total / count; }, totals);
  }
  serial here;
  traverse<walk_over(slots.extent, placed<Out>, slots), real>(here, copying{}, 1, out, totals.values());
}

/// out = the sum or mean of f(first, in...), over the axes on which `out` has size 1.
template <bool Mean, class Executor, class F, class Out, class First, class... In>
status sum_of(const char* const* names, Executor& executor, const F& f, Out&& out, const First& first,
              const In&... in) {
  constexpr bool shaped = broadcasts_to<spec_of<Out>, spec_of<First>>();
  static_assert(shaped, "kiln: the sizes of a sum or mean must each be src's or 1, with src's spatial axes or none");
  if constexpr (shaped && check_writable<Out>() && check_broadcasts<First, In...>()) {
    if (const status s = check_call<pairing::reducing>(names, executor, out, first, in...); !s.ok()) return s;
    if (const status s = check_batches(names + 1, stored(first).batch(), in...); !s.ok()) return s;
    if constexpr (placed<Out>.cells > 0) {
      static constexpr axis_set reduced = [] {
        axis_set set;
        for (int axis = 0; axis < point_axes; ++axis) set.bits |= along(placed<Out>.extent, axis) == 1 ? 1U << axis : 0;
        return set;
      }();
      constexpr point slab = slab_for(placed<First>, reduced, common_block(placed<Out>, placed<First>, placed<In>...));
      const index_t batch = stored(first).batch();
      using real = real_for<Out, First, In...>;
      for_each_slab<placed<First>.extent, slab>(executor, batch, [&]<point Slab>(const point& at) {
        sum_slab<Mean, Slab, reduced, Out, First, In...>(
            f, batch, values_of(out) + distance_to(placed<Out>, at),
            read_only(values_of(first)) + distance_to(placed<First>, at),
            input_values<real, In>{in}.pointer() + distance_to(placed<In>, at)...);
      });
      zero_unused_lanes_of(out);
    }
  }
  return {};
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
