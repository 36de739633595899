// Long windows over adjacent elements, as in a global pooling of channels-first planes. There are too few windows in a
// row to fill a vector, so the lanes lie along one window instead. Every span here is at least one vector `W` long.
#pragma once

#include <kiln/pool/reducers.hpp>
#include <kiln/pool/walk.hpp>
#include <kiln/simd/bits.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Independent chains, so that a step need not wait for the one before.
inline constexpr index_t span_chains = 4;

/// Gives each whole vector of a span to `step(chain, vector)`, and returns how many elements that was.
template <class W, class T, class Step>
KILN_DETAIL_LOOP index_t walk_span(const T* from, index_t length, const Step& step) {
  index_t i = 0;
  KILN_DETAIL_ROLLED
  for (; i + span_chains * W::lanes <= length; i += span_chains * W::lanes) {
    KILN_DETAIL_UNROLL
    for (index_t chain = 0; chain < span_chains; ++chain) step(chain, load_whole<W>(from + i + chain * W::lanes));
  }
  KILN_DETAIL_UNROLL
  for (index_t chain = 0; chain < span_chains - 1; ++chain) {
    if (i + W::lanes > length) break;
    step(chain, load_whole<W>(from + i));
    i += W::lanes;
  }
  return i;
}

/// Combines the lanes pairwise, in a fixed order.
template <class W, class Combine>
KILN_DETAIL_INLINE vec<typename W::element, 1> fold_lanes(W v, const Combine& combine) {
  if constexpr (W::lanes == 1) {
    return v;
  } else {
    constexpr std::make_integer_sequence<int, W::lanes / 2> lanes;
    return fold_lanes(combine(half_of<0>(v, lanes), half_of<W::lanes / 2>(v, lanes)), combine);
  }
}

/// The sum of the elements, each over `Room`.
template <class W, index_t Room, class T>
KILN_DETAIL_LOOP auto sum_of_span(const T* from, index_t length) {
  sum_reducer<W, 1, Room> sums[span_chains];
  const index_t done =
      walk_span<W>(from, length, [&](index_t chain, W x) KILN_DETAIL_LOOP_BODY { sums[chain].take(x); });
  if (done < length) {
    const W last = load_whole<W>(from + length - W::lanes);
    sums[span_chains - 1].take(blend(mask<W>::between(W::lanes - (length - done), W::lanes), last, W{}));
  }
  const auto add = []<class V>(V a, V b) KILN_DETAIL_LAMBDA_INLINE { return V{a.raw + b.raw}; };
  return fold_lanes(add(add(sums[0].value, sums[1].value), add(sums[2].value, sums[3].value)), add);
}

/// The largest of the result's lanes is the maximum, unless it has met a NaN. A zero may have either sign.
template <class W, class T>
KILN_DETAIL_LOOP peak_reducer<W> peak_of_span(const T* from, index_t length) {
  peak_reducer<W> peaks[span_chains];
  const index_t done =
      walk_span<W>(from, length, [&](index_t chain, W x) KILN_DETAIL_LOOP_BODY { peaks[chain].take(x); });
  if (done < length) peaks[span_chains - 1].take(load_whole<W>(from + length - W::lanes));
  peaks[0].merge(peaks[1]);
  peaks[2].merge(peaks[3]);
  peaks[0].merge(peaks[2]);
  return peaks[0];
}

/// The position of the first element that equals `wanted`, or else `length`.
template <class W, class T>
KILN_DETAIL_LOOP index_t find_in_span(const T* from, index_t length, typename W::element wanted) {
  const W all = broadcast<W>(wanted);
  KILN_DETAIL_ROLLED
  for (index_t i = 0; i < length; i += W::lanes) {
    const index_t first = min(i, length - W::lanes);
    const W x = load<W>(from + first);
    const unsigned equal = bits_where_less<true>(x, all) & bits_where_less<true>(all, x);
    if (equal != 0) return first + __builtin_ctz(equal);
  }
  return length;
}

/// This span may be of any length.
template <class W, class T>
KILN_DETAIL_LOOP void fill_span(T* to, index_t length, typename W::element value) {
  const W all = broadcast<W>(value);
  if (length < W::lanes) return store_first(to, all, length);
  KILN_DETAIL_ROLLED
  for (index_t i = 0; i < length - W::lanes; i += W::lanes) store(to + i, all);
  store(to + length - W::lanes, all);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
