// Copying a plane of channels by pixels between any two pairs of strides, with vectors wherever one axis is adjacent.
#pragma once

#include <kiln/core/element.hpp>
#include <kiln/core/integer.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/simd/shuffle.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The steps from one channel, and from one pixel, to the next.
struct plane_strides {
  index_t channel;
  index_t pixel;
};

/// Calls `f(i)` at multiples of `Step`, moving the last call back so that it ends at `count`. count >= Step.
template <index_t Step, class F>
KILN_DETAIL_INLINE void for_each_full_step(index_t count, F f) {
  KILN_DETAIL_ROLLED
  for (index_t i = 0; i < count; i += Step) f(min(i, count - Step));
}

template <class V, class F, class T>
KILN_DETAIL_INLINE void copy_run(F from, T to, index_t count) {
  index_t i = 0;
  KILN_DETAIL_ROLLED
  for (; i + V::lanes <= count; i += V::lanes) store(to + i, load<V>(from + i));
  if (i < count) store_first(to + i, load_first<V>(from + i, count - i), count - i);
}

template <class T>
KILN_DETAIL_INLINE void zero_run(T* to, index_t count) {
  using V = vec<std::conditional_t<half_element<T>, float, T>>;
  index_t i = 0;
  KILN_DETAIL_ROLLED
  for (; i + V::lanes <= count; i += V::lanes) store(to + i, V{});
  if (i < count) store_first(to + i, V{}, count - i);
}

/// to[column * ToStride + row] = from[row * FromStride + column], for at most one square of vectors.
template <class V, index_t FromStride, index_t ToStride, bool Full, class F, class T>
KILN_DETAIL_INLINE void transpose_square(F from, T to, index_t rows, index_t columns) {
  V square[V::lanes];
  if constexpr (Full) {
    KILN_DETAIL_UNROLL
    for (int i = 0; i < V::lanes; ++i) square[i] = load<V>(from + i * FromStride);
    transpose(square);
    KILN_DETAIL_UNROLL
    for (int i = 0; i < V::lanes; ++i) store(to + i * ToStride, square[i]);
  } else {
    KILN_DETAIL_UNROLL
    for (int i = 0; i < V::lanes; ++i) square[i] = i < rows ? load_first<V>(from + i * FromStride, columns) : V{};
    transpose(square);
    KILN_DETAIL_UNROLL
    for (int i = 0; i < V::lanes; ++i) {
      if (i < columns) store_first(to + i * ToStride, square[i], rows);
    }
  }
}

/// The same for any rows and columns.
template <class V, index_t FromStride, index_t ToStride, class F, class T>
KILN_DETAIL_INLINE void transpose_plane(F from, T to, index_t rows, index_t columns) {
  constexpr index_t side = V::lanes;
  if (rows >= side && columns >= side) {
    for_each_full_step<side>(rows, [&](index_t r) KILN_DETAIL_LAMBDA_INLINE {
      for_each_full_step<side>(columns, [&](index_t c) KILN_DETAIL_LAMBDA_INLINE {
        transpose_square<V, FromStride, ToStride, true>(from + r * FromStride + c, to + c * ToStride + r, side, side);
      });
    });
    return;
  }
  KILN_DETAIL_ROLLED
  for (index_t r = 0; r < rows; r += side) {
    KILN_DETAIL_ROLLED
    for (index_t c = 0; c < columns; c += side) {
      transpose_square<V, FromStride, ToStride, false>(from + r * FromStride + c, to + c * ToStride + r,
                                                       min(rows - r, side), min(columns - c, side));
    }
  }
}

/// From `Ways` rows of pixels to pixels of `Ways` channels with nothing between them, or back. pixels >= lanes.
/// Channels and pixels may swap their parts.
template <int Ways, index_t RowStride, bool ToRows, class F, class T>
KILN_DETAIL_INLINE void reweave_plane(F from, T to, index_t pixels) {
  using V = vec<compute_t<value_of<T>>>;
  for_each_full_step<V::lanes>(pixels, [&](index_t x) KILN_DETAIL_LAMBDA_INLINE {
    V in[Ways];
    V out[Ways];
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < Ways; ++i) in[i] = load<V>(from + (ToRows ? x * Ways + i * V::lanes : x + i * RowStride));
    if constexpr (ToRows) {
      deinterleave<Ways>(in, out);
    } else {
      interleave<Ways>(in, out);
    }
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < Ways; ++i) store(to + (ToRows ? x + i * RowStride : x * Ways + i * V::lanes), out[i]);
  });
}

/// Converts the adjacent channels of a pixel in vectors, and then stores them one by one.
template <class V, index_t ChannelStride, class F, class T>
KILN_DETAIL_INLINE void scatter_pixel(F from, T to, index_t channels) {
  for (index_t first = 0; first < channels; first += V::lanes) {
    const index_t count = min(channels - first, V::lanes);
    std::remove_pointer_t<decltype(address_of(to))> converted[V::lanes];
    store(moved_to(to, +converted), load_first<V>(from + first, count));
    for (index_t c = 0; c < count; ++c) address_of(to)[(first + c) * ChannelStride] = converted[c];
  }
}

/// Whether pixels of `channels` channels are so narrow that interleaving beats a transposition of half-empty squares.
constexpr bool suits_reweaving(index_t channels, int lanes) {
  return channels > 1 && channels < lanes && (channels <= 6 || channels == 8);
}

/// Copies `channels` by `pixels` elements, converting their type. channels <= MaxChannels. The planes do not overlap.
/// Either pointer may be an affine_pointer.
template <plane_strides From, plane_strides To, index_t MaxChannels, class F, class T>
KILN_DETAIL_INLINE void copy_plane(F from, T to, index_t channels, index_t pixels) {
  using lane = compute_t<value_of<T>>;
  using wide = vec<lane>;
  using narrow = vec<lane, this_machine.lanes_for(MaxChannels, sizeof(lane))>;
  constexpr bool vectors = floating_element<value_of<F>> && floating_element<value_of<T>> &&
                           std::is_same_v<compute_t<value_of<F>>, lane> && wide::lanes > 1;

  if constexpr (vectors && From.pixel == 1 && To.pixel == 1) {
    for (index_t c = 0; c < channels; ++c) copy_run<wide>(from + c * From.channel, to + c * To.channel, pixels);
  } else if constexpr (vectors && MaxChannels > 1 && From.channel == 1 && To.channel == 1) {
    if (From.pixel == To.pixel && channels == To.pixel) return copy_run<wide>(from, to, channels * pixels);
    for (index_t x = 0; x < pixels; ++x) copy_run<narrow>(from + x * From.pixel, to + x * To.pixel, channels);
  } else if constexpr (vectors && MaxChannels > 1 && From.pixel == 1 && To.channel == 1) {
    if constexpr (To.pixel == MaxChannels && suits_reweaving(MaxChannels, wide::lanes)) {
      if (channels == MaxChannels && pixels >= wide::lanes) {
        return reweave_plane<MaxChannels, From.channel, false>(from, to, pixels);
      }
    }
    if constexpr (MaxChannels >= wide::lanes && suits_reweaving(From.channel, wide::lanes)) {
      if (pixels == From.channel && channels >= wide::lanes) {
        return reweave_plane<From.channel, To.pixel, true>(from, to, channels);
      }
    }
    transpose_plane<narrow, From.channel, To.pixel>(from, to, channels, pixels);
  } else if constexpr (vectors && MaxChannels > 1 && From.channel == 1 && To.pixel == 1) {
    if constexpr (From.pixel == MaxChannels && suits_reweaving(MaxChannels, wide::lanes)) {
      if (channels == MaxChannels && pixels >= wide::lanes) {
        return reweave_plane<MaxChannels, To.channel, true>(from, to, pixels);
      }
    }
    if constexpr (MaxChannels >= wide::lanes && suits_reweaving(To.channel, wide::lanes)) {
      if (pixels == To.channel && channels >= wide::lanes) {
        return reweave_plane<To.channel, From.pixel, false>(from, to, channels);
      }
    }
    transpose_plane<narrow, From.pixel, To.channel>(from, to, pixels, channels);
  } else if constexpr (vectors && MaxChannels > 1 && From.channel == 1 && sizeof *address_of(to) < sizeof(lane)) {
    for (index_t x = 0; x < pixels; ++x)
      scatter_pixel<narrow, To.channel>(from + x * From.pixel, to + x * To.pixel, channels);
  } else {
    for (index_t c = 0; c < channels; ++c) {
      for (index_t x = 0; x < pixels; ++x) {
        copy_element(from + (c * From.channel + x * From.pixel), to + (c * To.channel + x * To.pixel));
      }
    }
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
