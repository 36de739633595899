// Instance, group and layer norm. They differ only in the axes that share a mean and a variance.
//
// The variance is taken about the mean, in a second pass: the mean of squares less the squared mean cancels to noise
// once the mean dwarfs the spread. Even the mean's own rounding matters then, so a further pass finds what it missed.
#pragma once

#include <kiln/core/floating.hpp>
#include <kiln/reduce/slabs.hpp>
#include <kiln/reduce/softmax.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

/// Beyond this many standard deviations from 0, a mean's rounding would show in the result.
inline constexpr double furthest_plain_mean = 8;

struct moments {
  double mean;
  double inverse_deviation;
};

/// For a box whose squares overflow. It scales the values down, and takes them one by one.
template <class From>
[[gnu::cold]] KILN_DETAIL_NOINLINE moments moments_of_huge(From src, const strides& s, const point& at,
                                                           const point& size) {
  constexpr double shrink = std::is_same_v<value_of<From>, double> ? 0x1p-600 : 1;
  const index_t count = size.n * size.c * size.x[0] * size.x[1] * size.x[2];
  const auto value = [&](index_t i) {
    point p{};
    for (int axis = point_axes - 1; axis >= 0; i /= along(size, axis--))
      p = with(p, axis, along(at, axis) + i % along(size, axis));
    return through_memory(read<double>(src + offset_of(s, p)) * shrink);
  };
  double sum = 0;
  for (index_t i = 0; i < count; ++i) sum += value(i);
  const double mean = sum / static_cast<double>(count);
  double squares = 0;
  for (index_t i = 0; i < count; ++i) squares += (value(i) - mean) * (value(i) - mean);
  return {mean / shrink, squares == 0 ? 0 : shrink / __builtin_sqrt(squares / static_cast<double>(count))};
}

/// Each channel has slots of its own, and each `Pooled` adjacent channels share their totals.
template <point Slab, axis_set Reduced, index_t Pooled, class Src, class Scale, class Shift, class Dst>
struct norm_slab {
  using real = real_for<Src, Scale, Shift, Dst>;
  static constexpr placement slots = slots_for(placed<Src>, Slab, Reduced);
  static constexpr index_t terms = terms_of(Slab, Reduced) * Pooled;
  using values = slot_values<real, slots.cells>;

  template <class T>
  static constexpr bool is_same_for_all_terms = terms_of(placed<T>.extent, Reduced) == 1;

  /// The mean of f(x, centre).
  template <class F, class From>
  KILN_DETAIL_NOINLINE static void average(values& result, F f, From src, const values& centre) {
    slot_values<total_for<real, terms>, slots.cells> total;
    fold<walk_over(Slab, slots, placed<Src>, slots), real, summing>(f, 1, +total.of, src, centre.values());
    if constexpr (Pooled > 1) {
      constexpr index_t step = slots.strides.channel;
      for (index_t first = 0; first < slots.cells; first += Pooled * step) {
        for (auto* group = total.of + first; group < total.of + first + step; ++group) {
          for (index_t c = 1; c < Pooled; ++c) *group += group[c * step];
          for (index_t c = 1; c < Pooled; ++c) group[c * step] = *group;
        }
      }
    }
    result.assign([](auto sum) { return sum * (1.0 / terms); }, total);
  }

  /// Whether all slots are fit for the plain formula. NaN is not.
  KILN_DETAIL_INLINE static bool are_plain(const values& mean, const values& variance, real epsilon) {
    const auto unfit = [epsilon](auto m, auto v) {
      constexpr double near_overflow = std::numeric_limits<real>::max() / 1024;
      return where((m * m <= furthest_plain_mean * furthest_plain_mean * (v + epsilon)) & (v < near_overflow), 0, 1);
    };
    using V = vector_for<real, slots.cells>;
    return fold_row<V, summing, slots.cells>(unfit, 0, reader_of<V, 1>(mean.values()),
                                             reader_of<V, 1>(variance.values())) == 0;
  }

  template <class From, class ScaleFrom, class ShiftFrom, class To>
  static void run(From src, ScaleFrom scale, ShiftFrom shift, To dst, real epsilon) {
    constexpr auto centred = [](auto x, auto centre) { return as_computed(x - centre); };
    values mean;
    values variance;
    values missed;
    average(mean, centred, src, missed);
    average(
        variance, [=](auto x, auto centre) { return centred(x, centre) * centred(x, centre); }, src, mean);
    const bool plain = are_plain(mean, variance, epsilon);
    if (!plain) average(missed, centred, src, mean);

    // The normalized value is (x - mean) * factor + offset.
    values factor;
    values offset;
    factor.assign([epsilon](auto v, auto m) { return 1 / kiln::sqrt(raised_to(v - m * m, 0) + epsilon); }, variance,
                  missed);
    offset.assign([](auto m, auto by) { return -m * by; }, missed, factor);
    for (index_t i = 0; !plain && i < slots.cells; ++i) {
      if (is_finite(variance.of[i])) continue;
      point at = slot_point(slots, i);
      point size = Slab;
      for (int axis = 0; axis < point_axes; ++axis)
        size = Reduced.has(axis) ? size : with(size, axis, axis == 1 ? Pooled : 1);
      at.c -= at.c % Pooled;
      const moments m = moments_of_huge(src, placed<Src>.strides, at, size);
      mean.of[i] = static_cast<real>(m.mean);
      factor.of[i] = static_cast<real>(m.inverse_deviation);
      offset.of[i] = static_cast<real>((mean.of[i] - m.mean) * m.inverse_deviation);
    }

    serial here;
    if constexpr (is_same_for_all_terms<Scale> && is_same_for_all_terms<Shift>) {
      for (index_t i = 0; i < slots.cells; ++i) {
        const point at = slot_point(slots, i);
        const real by = read<real>(scale + (placed<Scale>.strides.origin + distance_to(placed<Scale>, at)));
        factor.of[i] *= by;
        offset.of[i] =
            offset.of[i] * by + read<real>(shift + (placed<Shift>.strides.origin + distance_to(placed<Shift>, at)));
      }
      traverse<walk_over(Slab, placed<Dst>, placed<Src>, slots, slots, slots), real>(
          here, [=](auto x, auto m, auto a, auto b) { return times_plus(centred(x, m), a, b); }, 1, dst, src,
          mean.values(), factor.values(), offset.values());
    } else {
      traverse<walk_over(Slab, placed<Dst>, placed<Src>, slots, slots, slots, placed<Scale>, placed<Shift>), real>(
          here,
          [=](auto x, auto m, auto a, auto b, auto s, auto t) {
            return times_plus(times_plus(centred(x, m), a, b), s, t);
          },
          1, dst, src, mean.values(), factor.values(), offset.values(), scale, shift);
    }
  }
};

/// Normalizes over the axes `Reduced`, and over each `Group` adjacent channels.
template <axis_set Reduced, index_t Group, class Src, class Scale, class Shift, class Dst, class Executor>
status norm_of(const Src& src, const Scale& scale, const Shift& shift, Dst& dst, double epsilon, Executor& executor) {
  if constexpr (check_broadcasts<Dst, Scale, Shift>()) {
    static constexpr const char* names[] = {"src", "scale", "shift", "dst"};
    if (const status s = check_call<pairing::elementwise>(names, executor, dst, src, scale, shift); !s.ok()) return s;
    if (stored(src).batch() != stored(dst).batch()) return {errc::size_mismatch, "dst"};
    if (!is_finite(static_cast<real_for<Src, Scale, Shift, Dst>>(epsilon)) || epsilon < 0)
      return {errc::invalid_argument, "epsilon"};
    if constexpr (placed<Src>.cells > 0) {
      using real = real_for<Src, Scale, Shift, Dst>;
      constexpr index_t block = common_block(placed<Src>, placed<Scale>, placed<Shift>, placed<Dst>);
      // A group with more channels than there are slots shares one slot.
      constexpr bool shares = Group > most_slots && (Group % block == 0 || Group == placed<Src>.extent.c);
      static constexpr axis_set reduced{Reduced.bits | (shares ? 2U : 0U)};
      constexpr point any = slab_for(placed<Src>, reduced, std::lcm(block, Group));
      constexpr point slab = shares ? with(any, 1, Group) : any;
      const input_values<real, Scale> scales{scale};
      const input_values<real, Shift> shifts{shift};
      for_each_slab<placed<Src>.extent, slab>(executor, stored(src).batch(), [&]<point Slab>(const point& at) {
        norm_slab<Slab, reduced, (shares ? 1 : Group), Src, Scale, Shift, Dst>::run(
            read_only(values_of(src)) + distance_to(placed<Src>, at), scales.pointer() + distance_to(placed<Scale>, at),
            shifts.pointer() + distance_to(placed<Shift>, at), values_of(dst) + distance_to(placed<Dst>, at),
            static_cast<real>(epsilon));
      });
      zero_unused_lanes_of(dst);
    }
  }
  return {};
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
