// How to run a nest: its tiles, and which inputs to copy into the output's order first.
//
// A tile is some rows of the output, and vectors run along a row. An input that is adjacent along the rows, or constant
// along them, is read where it lies. Two cases would waste most lanes, and both are cured by staging an input's part of
// the tile on the stack: an input that is adjacent across the rows, which is transposed, and rows shorter than two
// vectors, which become one long row once every input lies as the output does.
#pragma once

#include <kiln/traversal/walk.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

/// The elements of a tile, which is also the least work that a thread takes.
inline constexpr index_t tile_elements = 16384;

/// The stack for all staged inputs. It leaves most of the first cache to the lines that they come from and go to.
inline constexpr index_t stage_bytes = 8192;

/// The length of a transposed tile's rows. Each element of a row comes from another cache line.
inline constexpr index_t transposed_columns = 32;

template <int Operands>
struct plan {
  loop<Operands> columns;  ///< The innermost loop.
  loop<Operands> rows;
  index_t tile_columns = 1;
  index_t tile_rows = 1;
  bool staged[Operands]{};
  bool joined = false;  ///< Whether a tile's rows run as one.
  nest<Operands>
      tiles;  ///< The loops over tiles: along the rows, across them, and the rest. Only the rest have counts.

  [[nodiscard]] constexpr bool has_whole_rows() const { return !columns.batched && tile_columns == columns.count; }
};

/// The size of even pieces of at most about `limit`, in multiples of `unit` if there are several.
template <int K>
constexpr index_t piece_of(const loop<K>& l, index_t limit, index_t unit) {
  limit = max(limit / unit, 1) * unit;
  if (l.batched) return limit;
  return l.count <= limit ? l.count : round_up(ceil_div(l.count, ceil_div(l.count, limit)), unit);
}

template <int K>
constexpr plan<K> plan_for(const nest<K>& n, index_t lanes, index_t lane_bytes) {
  plan<K> p;
  p.columns = n.loops[0];
  const bool adjacent = p.columns.stride(0) == 1;

  int across = 1;
  bool transposes = false;
  for (int k = K - 1; k > 0 && adjacent; --k) {
    for (int i = 1; i < n.depth && p.columns.stride(k) > 1; ++i) {
      if (n.loops[i].stride(k) != 1) continue;
      across = i;
      transposes = true;
    }
  }
  p.rows = n.loops[across];

  const index_t length = p.columns.count;
  const bool joinable = lanes > 1 && adjacent && !p.columns.batched && p.rows.stride(0) == length;
  const bool short_rows = joinable && length < 2 * lanes && length % lanes != 0;
  index_t stages = 0;
  bool all_follow = true;
  for (int k = 1; k < K; ++k) {
    const bool follows =
        (p.columns.stride(k) == 0 || p.columns.stride(k) == 1) && p.rows.stride(k) == p.columns.stride(k) * length;
    const bool transposed = transposes && p.columns.stride(k) > 1 && p.rows.stride(k) == 1;
    p.staged[k] = lanes > 1 && (transposed || (short_rows && !follows));
    stages += p.staged[k] ? 1 : 0;
    all_follow = all_follow && (follows || p.staged[k]);
  }

  const index_t room = stages > 0 ? stage_bytes / lane_bytes / stages : tile_elements;
  const index_t unit = 16;  // Whole vectors, and whole cache lines of floats.
  const index_t widest =
      !transposes ? room : max(min(transposed_columns, room / lanes), p.rows.batched ? 0 : room / p.rows.count);
  p.tile_columns = piece_of(p.columns, widest, unit);
  p.tile_rows = piece_of(p.rows, room / p.tile_columns, stages > 0 && room / p.tile_columns >= lanes ? lanes : 1);
  p.joined = joinable && all_follow && p.has_whole_rows();

  p.tiles.depth = 2;
  for (int k = 0; k < K; ++k) {
    p.tiles.loops[0].shifts[k].elements = p.columns.stride(k) * p.tile_columns;
    p.tiles.loops[1].shifts[k].elements = p.rows.stride(k) * p.tile_rows;
  }
  for (int i = 1; i < n.depth; ++i) {
    if (i != across) p.tiles.loops[p.tiles.depth++] = n.loops[i];
  }
  return p;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
