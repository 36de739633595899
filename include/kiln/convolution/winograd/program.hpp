// Turning a constant matrix into straight-line arithmetic.
#pragma once

#include <kiln/convolution/winograd/matrices.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
/// Values are numbered: first the inputs, and then the result of each step.
struct program {
  /// factor * value + addend.
  struct step {
    double factor = 0;
    int value = 0;
    int addend = -1;  ///< -1 if there is none.
  };

  int inputs = 0;
  int outputs = 0;
  int length = 0;
  step steps[most_points * most_points] = {};
  int results[most_points] = {};
};

/// Opposite points give pairs of rows, or of columns, that differ only in some signs. Each pair is split into an even
/// and an odd part, which halves its work.
class program_writer {
 public:
  constexpr explicit program_writer(const matrix& m) : m_(m), program_{m.columns, m.rows} {
    for (int j = 0; j < m.columns; ++j) column_value_[j] = j;
    if (m.rows < m.columns) pair_columns();
    for (int i = 0; i < m.rows; ++i) {
      if (i + 1 < m.rows && m.rows >= m.columns && are_opposite(m_, i)) {
        write_pair(i++);
      } else {
        program_.results[i] = exact(sum_of(m_.at[i], false));
      }
    }
  }

  [[nodiscard]] constexpr program written() const { return program_; }

 private:
  /// A value that still has to be multiplied.
  struct term {
    double factor;
    int value;
  };

  /// Whether rows i and i + 1 differ, and only in signs.
  static constexpr bool are_opposite(const matrix& m, int i) {
    bool same = false;
    bool opposite = false;
    for (int j = 0; j < m.columns; ++j) {
      const double a = m.at[i][j];
      const double b = m.at[i + 1][j];
      if (a != b && a != -b) return false;
      same = same || (a != 0 && a == b);
      opposite = opposite || a != b;
    }
    return same && opposite;
  }

  constexpr int write(double factor, int value, int addend) {
    program_.steps[program_.length] = {factor, value, addend};
    return program_.inputs + program_.length++;
  }

  constexpr int exact(term t) { return t.factor == 1 ? t.value : write(t.factor, t.value, -1); }

  /// Starts from a factor of 1 if there is one. Otherwise, if `defers` is set, from one that divides the rest
  /// exactly.
  constexpr term sum_of(const double* row, bool defers) {
    int first = -1;
    bool divides = false;
    for (int j = 0; j < m_.columns; ++j) {
      if (row[j] == 0) continue;
      bool all = defers || row[j] == 1;
      for (int k = 0; k < m_.columns; ++k) all = all && static_cast<float>(row[k] / row[j]) == row[k] / row[j];
      if (first < 0 || row[j] == 1 || (all && !divides)) {
        first = j;
        divides = all;
      }
    }
    term sum{row[first], column_value_[first]};
    if (!divides) sum = {1, exact(sum)};
    for (int j = 0; j < m_.columns; ++j) {
      if (row[j] != 0 && j != first) sum.value = write(row[j] / sum.factor, column_value_[j], sum.value);
    }
    return sum;
  }

  constexpr void write_pair(int i) {
    double shared[most_points] = {};
    double flipped[most_points] = {};
    for (int j = 0; j < m_.columns; ++j) (m_.at[i][j] == m_.at[i + 1][j] ? shared : flipped)[j] = m_.at[i][j];
    const int even = exact(sum_of(shared, false));
    const term odd = sum_of(flipped, true);
    program_.results[i] = write(odd.factor, odd.value, even);
    program_.results[i + 1] = write(-odd.factor, odd.value, even);
  }

  /// Replaces each pair of inputs by their sum and difference.
  constexpr void pair_columns() {
    const matrix columns = transposed(m_);
    for (int j = 0; j + 1 < m_.columns; ++j) {
      if (!are_opposite(columns, j)) continue;
      column_value_[j] = write(1, j + 1, j);
      column_value_[j + 1] = write(-1, j + 1, j);
      for (int i = 0; i < m_.rows; ++i) {
        double* const pair = m_.at[i] + j;
        const bool same = pair[0] == pair[1];
        pair[1] = same ? 0 : pair[0];
        pair[0] = same ? pair[0] : 0;
      }
      ++j;
    }
  }

  matrix m_;
  program program_;
  int column_value_[most_points] = {};
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
