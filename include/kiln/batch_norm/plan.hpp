// How batch normalization walks a tensor, whatever its layout.
//
// The channels fall into *groups* that lie side by side in memory: one channel if it is channels-first, a block if it
// is blocked, and all of them if it is channels-last. Each group has the same *rows*, and each row is a *run* of
// adjacent elements, along which the channels repeat with a *period* of whole vectors.
//
// A *piece* is a few rows, or a span of one long row. A *chunk* is as many groups as stay in cache between two reads.
// A task is one *slot*, a fixed share of the pieces, of one chunk.
#pragma once

#include <array>
#include <cstddef>
#include <kiln/core/integer.hpp>
#include <kiln/simd/machine.hpp>
#include <kiln/tensor/placement.hpp>
#include <numeric>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

/// The most terms that one lane adds in the compute type, before its sum goes on in double.
inline constexpr index_t most_terms = 128;
inline constexpr index_t wanted_tasks = 64;
inline constexpr index_t least_task_bytes = 128 << 10;
inline constexpr index_t chunk_bytes = 256 << 10;
/// Hardware prefetchers follow about this many bytes, and this many sequences of them.
inline constexpr index_t page_bytes = 4 << 10;
inline constexpr index_t most_sequences = 16;
inline constexpr index_t tile_elements = 16 << 10;
/// The batch that chunks are sized for when N is dynamic.
inline constexpr index_t usual_batch = 16;
inline constexpr int longest_strip = 4;

struct problem {
  placement src;
  placement diff;  ///< Of diff_dst.
  placement diff_src;
  index_t element_bytes;
  int compute_bytes;
  bool diff_converts;  ///< Whether vector loads and stores convert the gradients' type to the compute type and back.
};

/// Where the runs of one tensor lie.
struct addressing {
  index_t origin = 0;
  index_t group = 0;
  index_t pixel = 0;  ///< From one pixel of a run to the next.
  std::array<index_t, 4> rows{};
};

struct plan {
  index_t channels = 0;
  index_t stored_channels = 0;  ///< With the unused lanes of a last block.
  index_t width = 1;            ///< The channels of a group. If they do not divide, the last group is narrower.
  index_t repeat = 1;           ///< How many elements in turn share a channel: above 1 for planes under a vector long.
  index_t groups = 1;

  index_t run = 1;                      ///< In elements.
  index_t rows = 1;                     ///< The product of row_counts.
  std::size_t row_axes = 0;             ///< Rows are numbered across these axes, innermost first.
  std::array<index_t, 4> row_counts{};  //
  bool batch_in_run = false;            ///< A dynamic batch multiplies `run`,
  bool batch_in_rows = false;           ///< or else `rows`.
  addressing src;
  addressing diff;
  addressing diff_src;  ///< If it differs from `diff`, both are staged.
  bool staged = false;  ///< The gradients do not lie as src does, so each piece of them goes through a tile.

  int lanes = 1;
  index_t period = 1;
  bool cyclic = false;  ///< Whether a run holds more than one pixel, and so may pass the end of a period.
  int strip = 0;        ///< How many vectors to unroll with the period in registers, or 0 if it is too long for that.

  index_t span = 1;        ///< The elements of a run, and
  index_t piece_rows = 1;  ///< the rows, in a piece.
  index_t chunk = 1;
  index_t chunks = 1;
  index_t slots = 1;  ///< At most.

  /// The elements of one pixel of a group.
  [[nodiscard]] constexpr index_t cell() const { return width * repeat; }
  /// Whether all of a run is one channel.
  [[nodiscard]] constexpr bool uniform() const { return cell() == 1; }
  /// The elements that one turn of a kernel's loop covers.
  [[nodiscard]] constexpr index_t stride() const { return strip > 0 ? index_t{strip} * lanes : period; }
  /// Whether the next group is nearer than the next row.
  [[nodiscard]] constexpr bool groups_inside() const { return groups > 1 && row_axes > 0 && src.group < src.rows[0]; }
};

/// An axis other than the channels, with its stride in src and in the gradients.
struct pixel_axis {
  index_t count;
  index_t src;
  index_t diff;
  index_t diff_src;
};

/// The pixel axes in the order of src's memory, innermost first, merged where all tensors allow it.
/// A dynamic batch counts as 1, and is in the last of them.
struct pixel_axes {
  std::array<pixel_axis, 4> all{};
  std::size_t first = 0;
  std::size_t end = 0;

  constexpr explicit pixel_axes(const problem& given) {
    const point& extent = given.src.extent;
    const strides& src = given.src.strides;
    const strides& diff = given.diff.strides;
    const strides& diff_src = given.diff_src.strides;
    for (std::size_t i = 0; i < 3; ++i) insert({extent.x[i], src.spatial[i], diff.spatial[i], diff_src.spatial[i]});
    insert({extent.n, src.sample, diff.sample, diff_src.sample});
    if (extent.n == dynamic) all[end++] = {1, src.sample, diff.sample, diff_src.sample};
    if (end == 0) all[end++] = {1, 1, 1, 1};

    std::size_t last = 0;
    for (std::size_t i = 1; i < end; ++i) {
      pixel_axis& inner = all[last];
      if (all[i].src == inner.src * inner.count && all[i].diff == inner.diff * inner.count &&
          all[i].diff_src == inner.diff_src * inner.count) {
        inner.count *= all[i].count;
      } else {
        all[++last] = all[i];
      }
    }
    end = last + 1;
  }

  [[nodiscard]] constexpr std::size_t size() const { return end - first; }
  [[nodiscard]] constexpr pixel_axis innermost() const { return all[first]; }

 private:
  constexpr void insert(pixel_axis axis) {
    if (axis.count <= 1) return;
    std::size_t i = end++;
    for (; i > 0 && all[i - 1].src > axis.src; --i) all[i] = all[i - 1];
    all[i] = axis;
  }
};

constexpr index_t stored_channels(const placement& p) { return round_up(p.extent.c, p.strides.block); }

/// How many channels lie side by side.
constexpr index_t adjacent_channels(const placement& p) {
  return p.strides.channel == p.strides.block ? stored_channels(p) : p.strides.block;
}

constexpr void choose_groups(plan& p, pixel_axes& axes, const problem& given, int lanes) {
  const strides& src = given.src.strides;
  const strides& diff = given.diff.strides;
  const pixel_axis inner = axes.innermost();
  p.channels = given.src.extent.c;
  p.stored_channels = stored_channels(given.src);
  p.width = adjacent_channels(given.src);
  p.staged = !given.diff_converts || diff != given.diff_src.strides || p.width != adjacent_channels(given.diff) ||
             p.stored_channels != stored_channels(given.diff) || (p.width == 1 && inner.src == 1 && inner.diff != 1);

  // Planes that cannot fill a vector are taken together, as if each of their pixels were a channel.
  if (p.width == 1 && p.channels > 1 && !p.staged && inner.src == 1 && inner.count < lanes &&
      src.channel == inner.count && diff.channel == inner.count) {
    p.width = p.channels;
    p.repeat = inner.count;
    ++axes.first;
  }

  // A group's coefficients must stay in the first cache.
  const bool whole = p.width == p.stored_channels;
  const index_t parts = ceil_div(p.cell() * given.compute_bytes, page_bytes);
  if (whole && parts > 1) p.width = round_up(ceil_div(p.width, parts), 16);
  p.groups = ceil_div(p.stored_channels, p.width);
  p.src = {.origin = src.origin, .group = whole ? p.cell() : src.channel};
  p.diff = {.origin = diff.origin, .group = whole ? p.cell() : diff.channel};
  p.diff_src = {.origin = given.diff_src.strides.origin};
}

/// Whether the innermost axis should become the run, with vectors that straddle its pixels.
constexpr bool suits_a_run(const plan& p, const pixel_axes& axes, const problem& given, int lanes) {
  if (p.uniform()) return true;
  if (axes.size() == 0) return false;
  const pixel_axis inner = axes.innermost();
  if (inner.src != p.cell() || (!p.staged && inner.diff != p.cell())) return false;
  if (p.cell() < lanes || p.cell() % lanes == 0) return true;
  const index_t period = std::lcm(p.cell(), lanes);
  const bool endless = given.src.extent.n == dynamic && axes.size() == 1;
  return period * given.compute_bytes <= 2 * page_bytes && (endless || inner.count * p.cell() >= 4 * period);
}

constexpr void choose_runs(plan& p, pixel_axes& axes, const problem& given, const machine& target) {
  p.cyclic = suits_a_run(p, axes, given, target.lanes(given.compute_bytes));
  p.run = p.cell();
  if (p.cyclic) {
    const pixel_axis inner = axes.all[axes.first++];
    p.run *= inner.count;
    p.src.pixel = inner.src;
    p.diff.pixel = inner.diff;
    p.diff_src.pixel = inner.diff_src;
  }
  for (; axes.size() > 0; ++axes.first, ++p.row_axes) {
    const pixel_axis axis = axes.innermost();
    p.rows *= axis.count;
    p.row_counts[p.row_axes] = axis.count;
    p.src.rows[p.row_axes] = axis.src;
    p.diff.rows[p.row_axes] = axis.diff;
    p.diff_src.rows[p.row_axes] = axis.diff_src;
  }
  p.batch_in_run = given.src.extent.n == dynamic && p.row_axes == 0;
  p.batch_in_rows = given.src.extent.n == dynamic && p.row_axes > 0;

  const bool scattered = p.uniform() && p.src.pixel != 1;
  p.lanes = scattered ? 1 : target.lanes_for(p.batch_in_run ? index_max : p.run, given.compute_bytes);
  p.period = p.cyclic ? std::lcm(p.cell(), p.lanes) : round_up(p.cell(), p.lanes);
  const index_t vectors = p.period / p.lanes;
  if (vectors <= longest_strip && p.stored_channels % p.width == 0) {
    p.strip = static_cast<int>(p.cyclic ? longest_strip / vectors * vectors : vectors);
  }
}

/// The smallest multiple of `unit` that covers `total` in as few parts as `most` does. unit <= most.
constexpr index_t even_share(index_t total, index_t most, index_t unit = 1) {
  return round_up(ceil_div(total, ceil_div(total, most / unit * unit)), unit);
}

constexpr void choose_tasks(plan& p, const problem& given) {
  const bool any_batch = p.batch_in_run || p.batch_in_rows;
  const index_t group_bytes = saturating_mul(p.run * p.rows * given.element_bytes, any_batch ? usual_batch : 1);
  p.chunk = max(chunk_bytes / group_bytes, page_bytes / max(p.src.group * given.element_bytes, 1));
  // Transposing the gradients takes several cache lines of channels at once.
  if (p.staged) p.chunk = ceil_div(64, p.width);
  p.chunk = even_share(p.groups, max(p.chunk, 1), p.uniform() && p.chunk >= 16 ? 16 : 1);
  p.chunk = min(p.chunk, p.groups);
  p.chunks = ceil_div(p.groups, p.chunk);
  p.slots = ceil_div(wanted_tasks, p.chunks);
  if (!any_batch) p.slots = min(p.slots, max(group_bytes * p.chunk / least_task_bytes, 1));

  // A span starts on a whole byte of the workspace.
  const index_t unit = p.cyclic ? std::lcm(p.stride(), 8) : p.stride();
  const index_t room = p.staged ? tile_elements / p.chunk : least_task_bytes / given.element_bytes;
  const index_t most = max(min(most_terms * p.stride(), room), unit);
  p.span = p.batch_in_run ? most / unit * unit : min(even_share(p.run, most, unit), p.run);
  if (p.span == p.run && !p.batch_in_run) {
    p.piece_rows = max(most / round_up(p.run, p.stride()), 1);
    if (p.groups_inside() && p.strip > 0 && !p.staged) p.piece_rows = min(p.piece_rows, most_sequences);
    if (!p.batch_in_rows) p.piece_rows = even_share(p.rows, p.piece_rows);
  }
}

constexpr plan make_plan(const problem& given, const machine& target) {
  plan p;
  pixel_axes axes(given);
  choose_groups(p, axes, given, target.lanes(given.compute_bytes));
  choose_runs(p, axes, given, target);
  choose_tasks(p, given);
  return p;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
