// What the planner knows about how a microcontroller multiplies 8-bit values.
#pragma once

namespace kiln::detail {

/// A kernel works in *steps*: `depth` terms of the sums of a tile of rows (positions) by columns (output channels).
/// Costs are instructions for one step.
struct byte_machine {
  int depth;
  int staged_words;    ///< What the `depth` inputs of one row take up once they are staged.
  int unrolled_steps;  ///< The most in one trip of a loop: about 700 bytes of code, and 2% for the branch.
  int quads;           ///< The most quads of sums that a depthwise kernel holds.
  bool vectors;        ///< Whether a quad is one register.
  int row_cost;        ///< Of loading a row's inputs,
  int column_cost;     ///< a column's weights,
  int sum_cost;        ///< and of multiplying one by the other.
  int staging_cost;    ///< Of copying a row's inputs.
};

inline constexpr byte_machine plain_byte_machine{4, 1, 4, 1, false, 4, 4, 4, 2};
inline constexpr byte_machine dsp_byte_machine{4, 2, 8, 1, false, 1, 3, 2, 5};
inline constexpr byte_machine helium_byte_machine{16, 4, 9, 4, true, 1, 1, 1, 2};

}  // namespace kiln::detail
