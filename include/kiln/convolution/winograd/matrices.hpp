// The matrices of F(m, r), which correlates r taps with m + r - 1 inputs in as many multiplies:
//
//     outputs = A (scale * G taps * B inputs), with the products taken point by point.
//
// G and the transpose of A evaluate a polynomial at the points, and B is the transpose of interpolation through them.
#pragma once

#include <array>
#include <kiln/core/config.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
inline constexpr int most_points = 8;

struct matrix {
  int rows = 0;
  int columns = 0;
  double at[most_points][most_points] = {};
};

/// The points of a transform that has `count`, without the last, which is infinity. The first is 0. Opposite points
/// share most of their arithmetic, and every entry of the matrices is exact in float.
constexpr std::array<double, most_points - 1> finite_points(int count) {
  if (count == 6) return {0, 0.75, -0.75, 1.5, -1.5};  // Half the error of 1 and 2.
  return {0, 1, -1, 2, -2, 0.5, -0.5};
}

constexpr matrix transposed(const matrix& m) {
  matrix result{m.columns, m.rows};
  for (int i = 0; i < m.rows; ++i) {
    for (int j = 0; j < m.columns; ++j) result.at[j][i] = m.at[i][j];
  }
  return result;
}

/// From the `terms` coefficients of a polynomial to its values at the points.
constexpr matrix evaluation(int points, int terms) {
  const auto x = finite_points(points);
  matrix result{points, terms};
  for (int u = 0; u < points - 1; ++u) {
    for (int j = 0; j < terms; ++j) result.at[u][j] = j == 0 ? 1 : result.at[u][j - 1] * x[u];
  }
  result.at[points - 1][terms - 1] = 1;
  return result;
}

/// B. Row u holds the monic polynomial that vanishes at every finite point but u.
constexpr matrix interpolation(int points) {
  const auto x = finite_points(points);
  matrix result{points, points};
  for (int u = 0; u < points; ++u) {
    double* const row = result.at[u];
    row[0] = 1;
    for (int v = 0; v < points - 1; ++v) {
      for (int j = points - 1; v != u && j >= 0; --j) row[j] = (j > 0 ? row[j - 1] : 0) - x[v] * row[j];
    }
  }
  return result;
}

/// What makes row u of B equal 1 at point u. The weights carry it, as they are transformed least often.
constexpr double scale(int points, int u) {
  const auto x = finite_points(points);
  double product = 1;
  for (int v = 0; u < points - 1 && v < points - 1; ++v) product *= v == u ? 1 : x[u] - x[v];
  return 1 / product;
}

/// From scaled, transformed weights back to their taps, each from as few points as can give it.
constexpr matrix recovery(int points, int taps) {
  matrix result{taps, points};
  result.at[0][0] = 1 / scale(points, 0);
  result.at[taps - 1][points - 1] = 1;
  for (int u = 1; taps == 3 && u <= 2; ++u) result.at[1][u] = 1 / (2 * finite_points(points)[u] * scale(points, u));
  return result;
}

/// The square of the factor by which the rounding error of the worst output exceeds a direct sum's, on random data.
constexpr double error_growth(int tile, int taps) {
  const int points = tile + taps - 1;
  const matrix a = evaluation(points, tile);
  const matrix g = evaluation(points, taps);
  const matrix b = interpolation(points);
  double variance[most_points] = {};
  for (int u = 0; u < points; ++u) {
    double weights = 0;
    double inputs = 0;
    for (int j = 0; j < points; ++j) {
      weights += g.at[u][j] * g.at[u][j];
      inputs += b.at[u][j] * b.at[u][j];
    }
    const double product = weights * inputs * scale(points, u) * scale(points, u) / taps;
    for (int i = 0; i < tile; ++i) variance[i] += a.at[u][i] * a.at[u][i] * product;
  }
  double worst = 0;
  for (const double v : variance) worst = v > worst ? v : worst;
  return worst;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
