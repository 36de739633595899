// One layer as its kernels see it: its types, its plan as constants, and where each piece lies.
#pragma once

#include <cstddef>
#include <kiln/batch_norm/plan.hpp>
#include <kiln/core/activation.hpp>
#include <kiln/simd/vec.hpp>
#include <kiln/tensor/spec.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

struct piece {
  interval groups;
  interval rows;
  interval columns;  ///< Elements of the run.
};

template <class Src, class Diff, class DiffSrc, activation Activation>
struct layer {
  using element = typename Src::element;
  using diff_element = typename Diff::element;
  using real = compute_t<element>;

  static constexpr plan p =
      make_plan({placement_of<Src>, placement_of<Diff>, placement_of<DiffSrc>, sizeof(element), sizeof(real),
                 std::is_same_v<compute_t<diff_element>, real> &&
                     (std::is_same_v<diff_element, real> || half_element<diff_element>)},
                this_machine);
  using vector = vec<real, p.lanes>;

  static constexpr activation function = Activation;
  static constexpr bool activated = Activation.kind != activation_kind::none;
  static constexpr strides diff_strides = placement_of<Diff>.strides;
  static constexpr strides diff_src_strides = placement_of<DiffSrc>.strides;

  static constexpr index_t cell = p.cell();
  static constexpr index_t stride = p.stride();
  static constexpr bool uniform = p.uniform();
  static constexpr bool groups_inside = p.groups_inside();
  static constexpr bool any_batch = p.batch_in_run || p.batch_in_rows;
  static constexpr bool has_unused_lanes = p.stored_channels != p.channels;
  static constexpr bool whole_runs = !p.batch_in_run && p.span == p.run;
  /// Enough for the tables of every group to be equally long.
  static constexpr index_t table_channels = p.groups * p.width;

  /// The workspace holds one bit an element, row by row and then group by group. Each run starts a new byte.
  static constexpr index_t run_bytes = ceil_div(p.run, 8);
  static constexpr index_t workspace_bytes_per_sample =
      activated ? ceil_div(p.rows * p.groups * run_bytes, max(Src::dims[0], 1)) : 0;

  KILN_DETAIL_INLINE static constexpr index_t run(index_t batch) { return p.batch_in_run ? p.run * batch : p.run; }
  KILN_DETAIL_INLINE static constexpr index_t rows(index_t batch) { return p.batch_in_rows ? p.rows * batch : p.rows; }
  KILN_DETAIL_INLINE static constexpr index_t group_bytes(index_t batch) {
    return run(batch) * rows(batch) * index_t{sizeof(element)};
  }
  /// The values of one channel.
  KILN_DETAIL_INLINE static constexpr index_t count(index_t batch) { return run(batch) / p.width * rows(batch); }

  KILN_DETAIL_INLINE static constexpr index_t pieces(index_t batch) {
    return ceil_div(run(batch), p.span) * ceil_div(rows(batch), p.piece_rows);
  }

  KILN_DETAIL_INLINE static constexpr index_t slots(index_t batch) {
    return max(min(min(p.slots, pieces(batch)), group_bytes(batch) * p.chunk / least_task_bytes), 1);
  }

  KILN_DETAIL_INLINE static constexpr interval groups_of(interval chunks) {
    return {chunks.begin * p.chunk, min(chunks.end * p.chunk, p.groups)};
  }

  KILN_DETAIL_INLINE static constexpr piece piece_at(index_t batch, interval groups, index_t index) {
    constexpr index_t spans = ceil_div(p.run, p.span);
    const index_t row = p.batch_in_run ? 0 : index / spans * p.piece_rows;
    const index_t column = (p.batch_in_run ? index : index % spans) * p.span;
    return {groups, {row, min(row + p.piece_rows, rows(batch))}, {column, min(column + p.span, run(batch))}};
  }

  /// The elements of each of a group's runs in a piece. A constant wherever it can be.
  KILN_DETAIL_INLINE static constexpr index_t length(const piece& at, index_t group) {
    if (table_channels != p.stored_channels) return min(p.width, p.stored_channels - group * p.width) * p.repeat;
    return whole_runs ? p.run : at.columns.size();
  }

  /// The place in the period of the vector after that at `j`.
  KILN_DETAIL_INLINE static constexpr index_t next_in_period(index_t j) {
    return p.cyclic && j + p.lanes == p.period ? 0 : j + p.lanes;
  }

  template <addressing Tensor>
  KILN_DETAIL_INLINE static constexpr index_t row_offset(index_t row) {
    auto rest = static_cast<std::size_t>(row);
    index_t offset = Tensor.origin;
    KILN_DETAIL_UNROLL
    for (std::size_t i = 0; i < p.row_axes; ++i) {
      const auto count = static_cast<std::size_t>(p.row_counts[i]);
      offset += static_cast<index_t>(i + 1 < p.row_axes ? rest % count : rest) * Tensor.rows[i];
      rest /= count;
    }
    return offset;
  }

  /// From one element of a run to the next. Only a layout with no adjacent axis has more than 1.
  template <addressing Tensor>
  static constexpr index_t step = uniform ? Tensor.pixel : 1;

  template <addressing Tensor>
  KILN_DETAIL_INLINE static constexpr index_t offset(index_t group, index_t row, index_t column) {
    return row_offset<Tensor>(row) + group * Tensor.group + column * step<Tensor>;
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
