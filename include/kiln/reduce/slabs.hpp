// Cutting a reduction into slabs.
//
// A slab spans the reduced axes whole, and so few indices of the kept axes that their statistics fit on the stack. Each
// such index is a slot. A softmax or a norm makes all its passes over one slab while the cache still holds it. Slabs do
// not depend on the executor, so neither do the results.
#pragma once

#include <kiln/reduce/fold.hpp>
#include <kiln/traversal/map.hpp>
#include <numeric>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

inline constexpr index_t most_slots = 256;

/// A slab of this many floats and its output leave room in the first cache.
inline constexpr index_t slab_elements = 2048;

/// A set of a point's axes.
struct axis_set {
  unsigned bits = 0;
  [[nodiscard]] constexpr bool has(int axis) const { return (bits >> axis & 1U) != 0; }
};

/// How far apart the neighbours along an axis lie.
constexpr index_t distance_along(const placement& p, int axis) {
  return axis == 1 && p.strides.block > 1 ? 1 : along({p.strides.sample, p.strides.channel, p.strides.spatial}, axis);
}

/// The axes, the nearest in memory first.
constexpr std::array<int, point_axes> axes_in_memory(const placement& p) {
  std::array<int, point_axes> order{};
  for (int i = 0; i < point_axes; ++i) {
    int at = i;
    for (; at > 0 && distance_along(p, order[at - 1]) > distance_along(p, i); --at) order[at] = order[at - 1];
    order[at] = i;
  }
  return order;
}

/// The terms of each total, or `dynamic`.
constexpr index_t terms_of(const point& slab, axis_set reduced) {
  index_t terms = 1;
  for (int axis = 0; axis < point_axes; ++axis) terms *= reduced.has(axis) ? along(slab, axis) : 1;
  return max(terms, dynamic);
}

/// The size of a whole slab. Its channels are a multiple of `channel_unit`. One kept axis at most is cut unevenly.
constexpr point slab_for(const placement& src, axis_set reduced, index_t channel_unit) {
  const auto order = axes_in_memory(src);
  // Kept axes that lie inside all reduced ones are the vectors' axis, and need length however large the slab gets.
  index_t inner = 1;
  for (const int axis : order) {
    const index_t size = along(src.extent, axis);
    if ((reduced.has(axis) && size != 1) || size == dynamic) break;
    inner *= axis == 1 && src.strides.block > 1 ? src.strides.block : size;
  }
  index_t room = min(max(inner, slab_elements / max(terms_of(src.extent, reduced), 1)), most_slots);

  point slab = src.extent;
  const index_t reserved = reduced.has(1) ? 1 : min(channel_unit, src.extent.c);
  room = max(room / reserved, 1);
  for (const int axis : order) {
    if (reduced.has(axis)) continue;
    const index_t size = max(along(src.extent, axis), 1);
    const index_t unit = axis == 1 ? reserved : 1;
    index_t taken = min(size, room * unit);
    if (taken < size) {
      // A divisor spares the code for a last, smaller slab, and a multiple of 16 the partial vectors.
      const index_t step = taken >= 2 * std::lcm(unit, 16) ? std::lcm(unit, 16) : unit;
      taken -= taken % step;
      index_t even = taken;
      while (2 * even > taken && size % even != 0) even -= step;
      if (2 * even > taken) taken = even;
    }
    room = taken < size ? 1 : room / ceil_div(size, unit);
    slab = with(slab, axis, taken);
  }
  return slab;
}

/// Where the slots of a slab lie: with no gaps, in the order of `src`.
constexpr placement slots_for(const placement& src, const point& slab, axis_set reduced) {
  placement slots;
  point steps{};
  for (const int axis : axes_in_memory(src)) {
    slots.extent = with(slots.extent, axis, reduced.has(axis) ? 1 : along(slab, axis));
    steps = with(steps, axis, slots.cells);
    slots.cells *= along(slots.extent, axis);
  }
  slots.strides = {steps.n, steps.c, steps.x};
  return slots;
}

/// The coordinates of a slot within its slab.
KILN_DETAIL_INLINE constexpr point slot_point(const placement& slots, index_t slot) {
  const strides& s = slots.strides;
  const point& e = slots.extent;
  return {slot / s.sample % e.n,
          slot / s.channel % e.c,
          {slot / s.spatial[0] % e.x[0], slot / s.spatial[1] % e.x[1], slot / s.spatial[2] % e.x[2]}};
}

/// How far the element at `at` lies from the first, in an operand that may be broadcast.
KILN_DETAIL_INLINE constexpr index_t distance_to(const placement& p, const point& at) {
  const point& e = p.extent;
  const point kept{e.n == 1 ? 0 : at.n,
                   e.c == 1 ? 0 : at.c,
                   {e.x[0] == 1 ? 0 : at.x[0], e.x[1] == 1 ? 0 : at.x[1], e.x[2] == 1 ? 0 : at.x[2]}};
  return offset_of(p.strides, kept) - p.strides.origin;
}

/// The least count of channels that starts a block in every operand.
template <class... Placement>
constexpr index_t common_block(const Placement&... p) {
  index_t block = 1;
  ((block = std::lcm(block, p.extent.c > 1 ? p.strides.block : 1)), ...);
  return block;
}

/// Calls `body.operator()<Size>(origin)` for each slab of `Extent`. A dynamic N of `Slab` spans the batch.
template <point Extent, point Slab, class Executor, class Body>
KILN_DETAIL_INLINE void for_each_slab(Executor& executor, index_t batch, const Body& body) {
  constexpr int uneven = [] {
    int found = 0;
    for (int axis = 0; axis < point_axes; ++axis)
      found = along(Slab, axis) > 0 && along(Extent, axis) % along(Slab, axis) > 0 ? axis : found;
    return found;
  }();
  constexpr index_t rest = along(Slab, uneven) > 0 ? along(Extent, uneven) % along(Slab, uneven) : 0;
  constexpr auto across = [](int axis) {
    return along(Slab, axis) > 0 ? ceil_div(along(Extent, axis), along(Slab, axis)) : 1;
  };
  constexpr point each{1, across(1), {across(2), across(3), across(4)}};
  constexpr index_t per_row = each.c * each.x[0] * each.x[1] * each.x[2];
  const index_t slabs = (Slab.n == dynamic ? 1 : ceil_div(batch, Slab.n)) * per_row;
  if (slabs == 0) return;
  share_out(executor, slabs, batch * Extent.c * Extent.x[0] * Extent.x[1] * Extent.x[2] / 2,
            [&](index_t first, index_t last) {
              for (index_t i = first; i < last; ++i) {
                const index_t plane = i / each.x[2] / each.x[1];
                const point origin{
                    i / per_row * Slab.n,
                    plane / each.x[0] % each.c * Slab.c,
                    {plane % each.x[0] * Slab.x[0], i / each.x[2] % each.x[1] * Slab.x[1], i % each.x[2] * Slab.x[2]}};
                if constexpr (rest > 0) {
                  if (along(origin, uneven) + rest == along(Extent, uneven)) {
                    body.template operator()<with(Slab, uneven, rest)>(origin);
                    continue;
                  }
                }
                body.template operator()<Slab>(origin);
              }
            });
}

/// A number for each slot, in whole vectors.
template <class T, index_t Slots>
struct slot_values {
  alignas(64) T of[Slots == 1 ? 1 : round_up(Slots, native_lanes<float>)];

  KILN_DETAIL_INLINE explicit slot_values(T value = 0) { reset(value); }
  KILN_DETAIL_INLINE void reset(T value = 0) {
    for (T& x : of) x = value;
  }
  [[nodiscard]] KILN_DETAIL_INLINE const T* values() const { return of; }

  /// this = f(in...), slot by slot.
  template <class F, class... In>
  KILN_DETAIL_INLINE void assign(const F& f, const slot_values<In, Slots>&... in) {
    using V = vector_for<T, Slots>;
    map_row<V, V::lanes, 1>(f, 0, round_up(Slots, V::lanes), +of, reader_of<V, 1>(in.values())...);
  }
};

struct unchanged {
  template <class X>
  KILN_DETAIL_INLINE X operator()(X x) const {
    return x;
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
