// Copying a box between a tensor and a tile. This one route lets a kernel serve layouts that it cannot use as they lie.
#pragma once

#include <kiln/tensor/copy_plane.hpp>
#include <kiln/tensor/placement.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The strides that hold within one block of channels.
constexpr plane_strides plane_of(const strides& s) { return {s.block > 1 ? 1 : s.channel, s.spatial[2]}; }

constexpr bool channels_are_adjacent(const strides& s) { return s.block > 1 || s.channel == 1; }

/// How many channels from `c` on lie in one block.
KILN_DETAIL_INLINE constexpr index_t rest_of_block(const strides& s, index_t c) {
  return s.block > 1 ? s.block - c % s.block : index_max;
}

/// Rows that follow one another on both sides make one longer row.
template <strides From, strides To>
KILN_DETAIL_INLINE void join_rows(point& extent) {
  KILN_DETAIL_UNROLL
  for (int axis = 1; axis >= 0; --axis) {
    if (From.spatial[axis] == extent.x[2] * From.spatial[2] && To.spatial[axis] == extent.x[2] * To.spatial[2]) {
      extent.x[2] *= extent.x[axis];
      extent.x[axis] = 1;
    }
  }
}

/// Copies the box of size `extent` at `from_at` to `to_at`, converting its type. extent.c <= MaxChannels.
/// It walks memory in the order of `From` if `FollowFrom` is set, and of `To` otherwise.
template <strides From, strides To, index_t MaxChannels, bool FollowFrom, class F, class T>
KILN_DETAIL_NOINLINE void copy_box(F from, const point& from_at, T to, const point& to_at, point extent) {
  constexpr strides lead = FollowFrom ? From : To;
  constexpr strides other = FollowFrom ? To : From;
  constexpr bool channels_outside = lead.channel > lead.spatial[2];
  // Planes of a channels-first tensor are streamed one at a time, or one vector's worth if they must be transposed.
  constexpr index_t streams = channels_are_adjacent(other) ? max(native_lanes<value_of<T>>, 8) : 1;
  constexpr index_t longest = min(min(MaxChannels, channels_outside && lead.block == 1 ? streams : index_max),
                                  min(rest_of_block(From, 0), rest_of_block(To, 0)));

  join_rows<From, To>(extent);

  const auto for_each_run = [&](auto body) KILN_DETAIL_LAMBDA_INLINE {
    KILN_DETAIL_ROLLED
    for (index_t c = 0; c < extent.c;) {
      const index_t count =
          min(min(extent.c - c, longest), min(rest_of_block(From, from_at.c + c), rest_of_block(To, to_at.c + c)));
      body(c, count);
      c += count;
    }
  };
  const auto for_each_row = [&](auto body) KILN_DETAIL_LAMBDA_INLINE {
    for (index_t d = 0; d < extent.x[0]; ++d) {
      for (index_t h = 0; h < extent.x[1]; ++h) body(d, h);
    }
  };
  const point f = from_at;
  const point t = to_at;
  for (index_t n = 0; n < extent.n; ++n) {
    const auto copy = [&](index_t c, index_t count, index_t d, index_t h) KILN_DETAIL_LAMBDA_INLINE {
      copy_plane<plane_of(From), plane_of(To), longest>(
          from + offset_of(From, {f.n + n, f.c + c, {f.x[0] + d, f.x[1] + h, f.x[2]}}),
          to + offset_of(To, {t.n + n, t.c + c, {t.x[0] + d, t.x[1] + h, t.x[2]}}), count, extent.x[2]);
    };
    if constexpr (channels_outside) {
      for_each_run([&](index_t c, index_t count) KILN_DETAIL_LAMBDA_INLINE {
        for_each_row([&](index_t d, index_t h) KILN_DETAIL_LAMBDA_INLINE { copy(c, count, d, h); });
      });
    } else {
      for_each_row([&](index_t d, index_t h) KILN_DETAIL_LAMBDA_INLINE {
        for_each_run([&](index_t c, index_t count) KILN_DETAIL_LAMBDA_INLINE { copy(c, count, d, h); });
      });
    }
  }
}

/// Zeroes the lanes beyond the last of `Channels` channels, for the samples and pixels of a box.
template <strides Strides, index_t Channels, class T>
constexpr void zero_unused_lanes(T* data, const point& at, const point& extent) {
  constexpr index_t unused = round_up(Channels, Strides.block) - Channels;
  for (index_t n = at.n; unused > 0 && n < at.n + extent.n; ++n) {
    for (index_t d = at.x[0]; d < at.x[0] + extent.x[0]; ++d) {
      for (index_t h = at.x[1]; h < at.x[1] + extent.x[1]; ++h) {
        for (index_t w = at.x[2]; w < at.x[2] + extent.x[2]; ++w) {
          T* const lanes = data + offset_of(Strides, {n, Channels, {d, h, w}});
          for (index_t i = 0; i < unused; ++i) lanes[i] = T{};
        }
      }
    }
  }
}

/// Copies a box of a tensor into a tile.
template <strides Tensor, strides Tile, index_t MaxChannels, class F, class T>
KILN_DETAIL_INLINE void load_box(F tensor, const point& at, T* tile, const point& tile_at, const point& extent) {
  copy_box<Tensor, Tile, MaxChannels, true>(tensor, at, tile, tile_at, extent);
}

/// Copies a box of a tile into a tensor of `Channels` channels. The box that holds the last channel also zeroes the
/// unused lanes of its block.
template <strides Tile, strides Tensor, index_t MaxChannels, index_t Channels, class F, class T>
KILN_DETAIL_INLINE void store_box(F tile, const point& tile_at, T tensor, const point& at, const point& extent) {
  copy_box<Tile, Tensor, MaxChannels, false>(tile, tile_at, tensor, at, extent);
  if (Channels % Tensor.block != 0 && at.c + extent.c == Channels) {
    zero_unused_lanes<Tensor, Channels>(address_of(tensor), at, extent);
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
