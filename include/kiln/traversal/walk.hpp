// Walks: which elements of several tensors belong together, and in what order to visit them.
//
// Adding a bias, transposing, cropping and shuffling pixels are all a nest of loops, each of which moves every operand
// by a constant. Only blocks of channels break that: the step from one channel to the next jumps at a block's end. So
// an operator describes its loops in channels, as a walk, and for_each_nest() cuts them at the blocks' ends into nests
// with constant strides. It then sorts a nest's loops into the order of memory, and merges those that follow on.
#pragma once

#include <kiln/core/integer.hpp>
#include <kiln/tensor/placement.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

/// A point's five axes are numbered n, c, x[0], x[1], x[2].
inline constexpr int point_axes = 5;

KILN_DETAIL_INLINE constexpr index_t along(const point& p, int axis) {
  return axis == 0 ? p.n : axis == 1 ? p.c : p.x[static_cast<std::size_t>(axis - 2)];
}

KILN_DETAIL_INLINE constexpr point with(point p, int axis, index_t value) {
  (axis == 0 ? p.n : axis == 1 ? p.c : p.x[static_cast<std::size_t>(axis - 2)]) = value;
  return p;
}

/// The axis of a point for an index into the dims of a spec with `rank` spatial axes.
constexpr int point_axis(int axis, int rank) { return axis < 2 ? axis : axis + 3 - rank; }

/// A displacement in one operand: so many elements, and so many channels of a layout with blocks.
struct shift {
  index_t elements = 0;
  index_t channels = 0;

  constexpr bool operator==(const shift&) const = default;
};

/// The shift by `steps` along an axis. An axis of size 1 stays in place, which broadcasts it.
constexpr shift shift_along(const placement& p, int axis, index_t steps = 1) {
  const strides& s = p.strides;
  if (along(p.extent, axis) == 1) return {};
  if (axis == 1 && s.block > 1) return {0, steps};
  return {steps * along({s.sample, s.channel, s.spatial}, axis), 0};
}

template <int Operands>
struct loop {
  index_t count = 1;
  shift shifts[Operands]{};
  bool batched = false;  ///< The count is to be multiplied by the run-time batch.

  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t stride(int operand) const { return shifts[operand].elements; }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t steps(index_t batch) const {
    return batched ? count * batch : count;
  }
};

/// Pixel shuffle in 3D has 8 loops, and each cut adds one.
inline constexpr int most_loops = 12;

/// Operand 0 is the output.
template <int Operands>
struct walk {
  static constexpr int operands = Operands;

  int depth = 0;
  shift first[Operands]{};
  memory_axis blocks[Operands]{};  ///< The stride between blocks, and the channels of one.
  loop<Operands> loops[most_loops]{};

  /// A count may be `dynamic`.
  constexpr void add(loop<Operands> l) {
    l.batched = l.count == dynamic;
    if (l.batched) l.count = 1;
    if (l.count != 1 || l.batched) loops[depth++] = l;
  }

  constexpr void advance(int operand, shift by, index_t times = 1) {
    first[operand].elements += by.elements * times;
    first[operand].channels += by.channels * times;
  }

  [[nodiscard]] constexpr index_t offset(int operand, shift by) const {
    const memory_axis block = blocks[operand];
    return by.elements + by.channels / block.count * block.stride + by.channels % block.count;
  }
};

/// A walk with no loops, at the first element of each operand.
template <class... Placement>
constexpr walk<sizeof...(Placement)> walk_from(const Placement&... p) {
  return {0, {shift{p.strides.origin, 0}...}, {memory_axis{p.strides.channel, p.strides.block}...}};
}

/// The walk that visits a box of size `extent` in step in all operands.
template <class... Placement>
constexpr walk<sizeof...(Placement)> walk_over(const point& extent, const Placement&... p) {
  auto w = walk_from(p...);
  for (int axis = 0; axis < point_axes; ++axis) w.add({along(extent, axis), {shift_along(p, axis)...}});
  return w;
}

/// A loop that runs past the end of a block every `period` steps.
struct cut {
  int loop = -1;
  index_t period = 0;
};

template <int K>
constexpr cut find_cut(const walk<K>& w) {
  cut best;
  for (int i = 0; i < w.depth && w.depth < most_loops; ++i) {
    for (int k = 0; k < K; ++k) {
      const index_t block = w.blocks[k].count;
      const index_t step = w.loops[i].shifts[k].channels;
      if (step == 0 || step >= block || block % step != 0 || w.first[k].channels % block != 0) continue;
      if (w.loops[i].count > block / step && block / step > best.period) best = {i, block / step};
    }
  }
  return best;
}

/// The whole periods of a cut, as two loops.
template <int K>
constexpr walk<K> before_cut(walk<K> w, cut c) {
  loop<K> periods = w.loops[c.loop];
  periods.count /= c.period;
  for (shift& s : periods.shifts) s = {s.elements * c.period, s.channels * c.period};
  w.loops[c.loop].count = c.period;
  w.add(periods);
  return w;
}

template <int K>
constexpr walk<K> after_cut(walk<K> w, cut c) {
  loop<K>& l = w.loops[c.loop];
  for (int k = 0; k < K; ++k) w.advance(k, l.shifts[k], l.count - l.count % c.period);
  l.count %= c.period;
  return w;
}

/// Whether some operand's lanes run past the end of a block.
template <int K>
constexpr bool leaves_block(const walk<K>& w) {
  for (int k = 0; k < K; ++k) {
    const index_t block = w.blocks[k].count;
    index_t lane = w.first[k].channels % block;
    for (int i = 0; i < w.depth; ++i) lane += w.loops[i].shifts[k].channels % block * (w.loops[i].count - 1);
    if (lane >= block) return true;
  }
  return false;
}

template <int K>
constexpr bool moves_in_blocks(const loop<K>& l) {
  bool moves = false;
  for (const shift& s : l.shifts) moves = moves || s.channels != 0;
  return moves;
}

/// Loops with constant strides, innermost first. Those from `depth` on run once.
template <int Operands>
struct nest {
  int depth = 0;
  loop<Operands> loops[most_loops]{};
};

/// In the order of operand `lead`'s memory. Without `blocks`, it leaves out the loops that move in blocks.
template <int K>
constexpr nest<K> nest_of(const walk<K>& w, int lead, bool blocks) {
  nest<K> sorted;
  for (int i = 0; i < w.depth; ++i) {
    loop<K> l = w.loops[i];
    if ((l.count == 1 && !l.batched) || (!blocks && moves_in_blocks(l))) continue;
    for (int k = 0; k < K; ++k) l.shifts[k] = {w.offset(k, l.shifts[k]), 0};
    int at = sorted.depth++;
    for (; at > 0 && sorted.loops[at - 1].stride(lead) > l.stride(lead); --at) sorted.loops[at] = sorted.loops[at - 1];
    sorted.loops[at] = l;
  }
  nest<K> merged;
  for (int i = 0; i < sorted.depth; ++i) {
    const loop<K>& outer = sorted.loops[i];
    loop<K>& inner = merged.loops[max(merged.depth - 1, 0)];
    bool follows = merged.depth > 0 && !inner.batched;
    for (int k = 0; k < K; ++k) follows = follows && outer.stride(k) == inner.stride(k) * inner.count;
    if (follows) {
      inner.count *= outer.count;
      inner.batched = outer.batched;
    } else {
      merged.loops[merged.depth++] = outer;
    }
  }
  return merged;
}

/// Where each operand is, in elements.
template <int Operands>
struct offsets {
  index_t of[Operands];
};

template <int K>
constexpr offsets<K> start_of(const walk<K>& w) {
  offsets<K> start{};
  for (int k = 0; k < K; ++k) start.of[k] = w.offset(k, w.first[k]);
  return start;
}

/// Calls `body.operator()<Nest>(offsets)` for nests that together make up the walk.
template <auto Walk, int Lead, class Body>
KILN_DETAIL_INLINE void for_each_nest(const Body& body) {
  if constexpr (constexpr cut c = find_cut(Walk); c.loop >= 0) {
    for_each_nest<before_cut(Walk, c), Lead>(body);
    if constexpr (Walk.loops[c.loop].count % c.period != 0) for_each_nest<after_cut(Walk, c), Lead>(body);
  } else if constexpr (!leaves_block(Walk)) {
    constexpr auto start = start_of(Walk);
    body.template operator()<nest_of(Walk, Lead, true)>(start);
  } else {
    // No cut helps where steps and blocks do not divide each other. Each channel then gets a nest of its own.
    for (index_t channel = 0;; ++channel) {
      auto here = Walk;
      index_t rest = channel;
      for (const auto& l : here.loops) {
        if (!moves_in_blocks(l)) continue;
        for (int k = 0; k < Walk.operands; ++k) here.advance(k, l.shifts[k], rest % l.count);
        rest /= l.count;
      }
      if (rest > 0) return;
      body.template operator()<nest_of(Walk, Lead, false)>(start_of(here));
    }
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
