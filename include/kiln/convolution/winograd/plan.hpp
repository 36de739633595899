// The plan of a Winograd pass.
//
// At each point of the transform, a pass is one product of matrices: tiles by input runs, times input runs by output
// runs. A task takes a *block* of consecutive tiles, counted through the whole batch, and a *slice*, which is one part
// of the output side. backward_weights sums over the tiles instead, and its slice is a part of each side.
#pragma once

#include <kiln/convolution/common/cost.hpp>
#include <kiln/convolution/problem/algorithm.hpp>
#include <kiln/convolution/winograd/form.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
/// The most products that one running sum takes. That bounds its error, and keeps its weights in the first cache.
inline constexpr index_t longest_sum = 256;

inline constexpr index_t most_block = 96;  ///< The most tiles in a task of forward.

struct plan {
  tile_shape shape;
  index_t groups = 1;
  index_t tiles[3] = {1, 1, 1};  ///< Of one sample, in all residues.
  index_t turn[3] = {1, 1, 1};   ///< The residues take turns, each with so many tiles.
  side in;
  side out;
  index_t line = 16;  ///< The elements of a cache line.

  /// Whether output runs that are shorter than a vector lie side by side, so that they share the vectors of one panel.
  bool abutting = false;
  int lanes = 1;  ///< Of the products.
  int mr = 1;     ///< The register tile.
  int nr = 1;
  index_t block = 1;
  index_t partitions = 1;  ///< Of the tiles, in backward_weights.

  /// Whether consecutive tasks share their slice, and so their weights. Otherwise they share their block.
  bool weight_stationary = false;
  /// Whether plain weights are transformed by the task that uses them, and so never leave its cache.
  bool packs_in_task = false;
  bool prefetches_weights = false;

  double cost_per_sample = 0;
  double score = 1e300;  ///< The cost of a batch, and a penalty if there are too few tasks.

  [[nodiscard]] constexpr index_t sample_tiles() const { return tiles[0] * tiles[1] * tiles[2]; }

  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t residues(int axis) const {
    return shape.ways[axis] * out.axes[axis].dilation;
  }
  /// How many tiles follow one another along the last axis.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t row_tiles() const { return residues(2) > 1 ? turn[2] : tiles[2]; }

  /// The first cell of a tile of a part, which may lie outside the tensor.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr point first_cell(const side& s, const part& of, index_t tile) const {
    point result{0, of.group * s.channels + of.channel, {}};
    KILN_DETAIL_UNROLL
    for (int i = 2; i >= 0; --i) {
      const side_axis& a = s.axes[i];
      const index_t turns = tile % tiles[i] / turn[i];
      const index_t position = (turns / residues(i) * turn[i] + tile % turn[i]) * shape.tile[i];
      result.x[i] =
          (position * a.stride + of.component[i]) * a.dilation + turns % residues(i) * a.residue_step + a.origin;
      tile /= tiles[i];
    }
    result.n = tile;
    return result;
  }

  [[nodiscard]] constexpr index_t odd_lines(index_t n) const { return round_to_odd_lines(n, line); }
  [[nodiscard]] constexpr index_t row_pitch(index_t n) const { return n % (4 * line) == 0 ? n + line : n; }

  /// Transformed inputs lie by point, tile and depth. Their runs are adjacent, and the last may overhang.
  [[nodiscard]] constexpr index_t depth() const { return in.runs * in.run; }
  [[nodiscard]] constexpr index_t in_pitch() const {
    return row_pitch(round_up(depth() - in.run + in.run_vectors * in.lanes, in.lanes));
  }
  [[nodiscard]] constexpr index_t in_plane() const { return odd_lines(round_up(block, mr) * in_pitch() + mr); }

  /// Transformed outputs lie by point, tile and column. Their runs make whole panels.
  [[nodiscard]] constexpr index_t vector_columns() const { return abutting ? out.run : out.lanes; }
  [[nodiscard]] constexpr index_t columns() const { return out.runs * out.run_vectors * vector_columns(); }
  [[nodiscard]] constexpr index_t panel_width() const { return index_t{nr} * lanes; }
  [[nodiscard]] constexpr index_t panels() const { return ceil_div(columns(), panel_width()); }
  [[nodiscard]] constexpr index_t out_pitch() const { return row_pitch(panels() * panel_width()); }
  [[nodiscard]] constexpr index_t out_plane() const { return odd_lines(round_up(block, mr) * out_pitch()); }

  /// Whether any run in a panel of a part has weights at point `u`.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool is_live(const part& of, index_t panel, int u) const {
    if (!out.has_idle_runs()) return true;
    const index_t last = abutting ? out.runs - 1 : min((panel * nr + nr - 1) / out.run_vectors, out.runs - 1);
    for (index_t run = panel * nr / out.run_vectors; run <= last; ++run) {
      if (out.is_live(of, run, shape.point_at(u))) return true;
    }
    return false;
  }

  [[nodiscard]] constexpr index_t live_panels() const {
    const part first = out.part_at(0, out.parts - 1);
    index_t count = 0;
    for (int u = 0; u < shape.points(); ++u) {
      for (index_t panel = 0; panel < panels(); ++panel) count += is_live(first, panel, u) ? 1 : 0;
    }
    return count;
  }

  /// The transformed weights that join two parts are a *weight block*. It lies by point, panel, depth and column.
  /// Abutting runs are not padded, so the last vector of a row reaches into the next.
  [[nodiscard]] constexpr index_t weight_pitch() const { return abutting ? columns() : panel_width(); }
  [[nodiscard]] constexpr index_t weight_plane() const {
    return odd_lines((panels() * depth() - 1) * weight_pitch() + panel_width());
  }
  [[nodiscard]] constexpr index_t weight_block_size() const { return shape.points() * weight_plane(); }
  [[nodiscard]] constexpr index_t weight_blocks() const { return groups * out.parts * in.parts; }

  /// The gradient of a weight block lies by point, depth and column.
  [[nodiscard]] constexpr index_t gradient_plane() const { return odd_lines(round_up(depth(), mr) * out_pitch()); }

  [[nodiscard]] constexpr index_t stage_size() const { return round_up(max(in.stage.sample, out.stage.sample), line); }

  [[nodiscard]] constexpr border_leak leak() const {
    return shape.points() > 1 ? border_leak::large : border_leak::non_finite;
  }
  [[nodiscard]] constexpr index_t packed_size() const { return weight_blocks() * weight_block_size(); }

  [[nodiscard]] constexpr variant_summary summary() const {
    return {shape.points() > 1 ? algorithm::winograd : algorithm::direct,
            "output channels",
            mr,
            nr,
            out.folded ? out.axes[2].held : 1,
            {shape.tile[0], shape.tile[1], shape.tile[2]},
            block * shape.tile[0] * shape.tile[1] * shape.tile[2],
            !in.in_place,
            !out.in_place,
            shape.points() > 1 ? "" : "as one product"};
  }
};

/// A plan for its problem, and where the parts of a thread's scratch start, in elements.
struct pass_plan : plan {
  conv_problem problem;

  // Forward has three lines for what the scratch holds, the stage, the bias and alpha, transformed inputs and outputs,
  // and perhaps a weight block. backward_weights has the stage, both transformed tensors, and the sums.
  [[nodiscard]] constexpr index_t stage_at() const { return 3 * line; }
  [[nodiscard]] constexpr index_t bias_at() const { return stage_at() + stage_size(); }
  [[nodiscard]] constexpr index_t alpha_at() const { return bias_at() + round_up(out.run, line); }
  [[nodiscard]] constexpr index_t inputs_at(conv_job purpose) const {
    if (purpose == conv_job::gradient) return stage_size();
    return alpha_at() + (takes_alpha(problem.post.activation) ? round_up(out.run, line) : 0);
  }
  [[nodiscard]] constexpr index_t outputs_at(conv_job purpose) const {
    return inputs_at(purpose) + shape.points() * in_plane();
  }
  [[nodiscard]] constexpr index_t weights_at(conv_job purpose) const {
    return outputs_at(purpose) + shape.points() * out_plane();
  }

  /// The first partition of a gradient goes straight to diff_weights.
  [[nodiscard]] constexpr scratch_need scratch(conv_job purpose) const {
    index_t shared = 0;
    index_t own = weights_at(purpose);
    if (purpose == conv_job::gradient) {
      shared = (partitions - 1) * round_up(problem.shape.weights(), line);
      own += shape.points() * gradient_plane();
    } else if (purpose == conv_job::plain) {
      (packs_in_task ? own : shared) += packs_in_task ? weight_block_size() : packed_size();
    }
    return {shared * problem.element_bytes(), own * problem.element_bytes()};
  }
};

/// Whether a vector's worth of kernels can be transposed on the stack, and all their taps used.
constexpr bool transposes_kernels(const plan& p, index_t kernel_size) {
  return !p.out.folded && p.out.lanes > 1 && p.in.holds_all_components() && p.out.holds_all_components() &&
         kernel_size <= 81 && p.in.held_components() * p.out.runs <= 81;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
