// Softmax and its logarithm. The greatest input is subtracted first, so that no exponential overflows.
#pragma once

#include <kiln/reduce/slabs.hpp>
#include <kiln/simd/functions.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

template <bool Logarithm, point Slab, axis_set Reduced, class Src, class Dst, class From, class To>
void softmax_slab(From src, To dst) {
  using real = real_for<Src, Dst>;
  constexpr placement slots = slots_for(placed<Src>, Slab, Reduced);
  [[maybe_unused]] constexpr auto power = [](auto x, auto top) { return decay(x - top); };
  serial here;

  slot_values<real, slots.cells> top(maximizing::start<real>);
  fold<walk_over(Slab, slots, placed<Src>), real, maximizing>(unchanged{}, 1, +top.of, src);

  slot_values<total_for<real, terms_of(Slab, Reduced)>, slots.cells> total;
  slot_values<real, slots.cells> factor;
  [[maybe_unused]] constexpr auto with_top = walk_over(Slab, slots, placed<Src>, slots);
  [[maybe_unused]] const auto finish = [&](auto f) {
    traverse<walk_over(Slab, placed<Dst>, placed<Src>, slots, slots), real>(here, f, 1, dst, src, top.values(),
                                                                            factor.values());
  };
  if constexpr (Logarithm) {
    // The greatest input's own 1 is kept out of the sum, where it would round away a tiny rest.
    decltype(total) ties(-1);
    fold<with_top, real, summing>([](auto x, auto greatest) { return where(x - greatest == 0, 1, 0); }, 1, +ties.of,
                                  src, top.values());
    fold<with_top, real, summing>(
        [](auto x, auto greatest) { return where(x - greatest == 0, 0, decay(x - greatest)); }, 1, +total.of, src,
        top.values());
    factor.assign(
        [](auto lesser, auto equal) {
          const auto rest = lesser + equal;
          return where((rest >= 0) & (rest < 1), log_of_one_plus(rest), kiln::log(1 + rest));
        },
        total, ties);
    finish([](auto x, auto greatest, auto by) { return as_computed(x - greatest) - by; });
  } else if constexpr (std::is_same_v<To, real*>) {
    // dst loses nothing, so it can keep the exponentials.
    traverse<walk_over(Slab, placed<Dst>, placed<Src>, slots), real>(here, power, 1, dst, src, top.values());
    fold<walk_over(Slab, slots, placed<Dst>), real, summing>(unchanged{}, 1, +total.of, read_only(dst));
    factor.assign([](auto sum) { return 1 / sum; }, total);
    traverse<walk_over(Slab, placed<Dst>, placed<Dst>, slots), real>(
        here, [](auto x, auto by) { return x * by; }, 1, dst, read_only(dst), factor.values());
  } else {
    fold<with_top, real, summing>(power, 1, +total.of, src, top.values());
    factor.assign([](auto sum) { return 1 / sum; }, total);
    finish([](auto x, auto greatest, auto by) { return decay(x - greatest) * by; });
  }
}

/// `Axes` index the dims.
template <class Src, class Dst, int... Axes>
constexpr bool check_normalized() {
  using spec = spec_of<Src>;
  constexpr bool sized = dims_agree<spec, spec_of<Dst>>();
  constexpr bool named = ((Axes >= (is_dynamic<spec> ? 1 : 0) && Axes < 2 + spec::axes) && ...);
  static_assert(sized, "kiln: softmax and the norms need a dst with the dims of src");
  static_assert(named, "kiln: an axis of softmax or layer_norm must be one of src's dims, and not a dynamic N");
  return sized && named && check_writable<Dst>();
}

template <class Src, int... Axes>
inline constexpr axis_set axes_named{((1U << point_axis(Axes, spec_of<Src>::axes)) | ... | 0U)};

template <bool Logarithm, int Axis, class Src, class Dst, class Executor>
status softmax_of(const Src& src, Dst&& dst, Executor& executor) {
  if constexpr (check_normalized<Src, Dst, Axis>()) {
    if (const status s = check_call<pairing::elementwise>(src_and_dst, executor, dst, src); !s.ok()) return s;
    if (stored(src).batch() != stored(dst).batch()) return {errc::size_mismatch, "dst"};
    if constexpr (placed<Src>.cells > 0) {
      constexpr point slab = slab_for(placed<Src>, axes_named<Src, Axis>, common_block(placed<Src>, placed<Dst>));
      for_each_slab<placed<Src>.extent, slab>(executor, stored(src).batch(), [&]<point Slab>(const point& at) {
        softmax_slab<Logarithm, Slab, axes_named<Src, Axis>, Src, Dst>(
            read_only(values_of(src)) + distance_to(placed<Src>, at), values_of(dst) + distance_to(placed<Dst>, at));
      });
      zero_unused_lanes_of(dst);
    }
  }
  return {};
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
