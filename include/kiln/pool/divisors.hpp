// The divisors of average pooling along a row, as vectors.
#pragma once

#include <kiln/pool/axis.hpp>
#include <kiln/simd/memory.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The divisors of a row's windows, or their reciprocals, with a vector's margin at both ends. All whole windows have
/// the same, so only one vector of those is kept.
template <class Layer, bool Reciprocal>
struct divisor_table {
  static constexpr pool_axis axis = Layer::width;
  static constexpr index_t lanes = Layer::vector::lanes;
  static constexpr interval whole = axis.windows_within(axis.counted);
  static constexpr index_t skipped = max(whole.size() - lanes, 0);

  typename Layer::real entries[axis.output - skipped + 2 * lanes]{};

  constexpr divisor_table() {
    for (index_t i = 0; i < axis.output - skipped + 2 * lanes; ++i) {
      const index_t o = i - lanes < whole.begin ? i - lanes : i - lanes + skipped;
      const auto divisor = static_cast<typename Layer::real>(axis.divisor(min(max(o, 0), axis.output - 1)));
      entries[i] = Reciprocal ? 1 / divisor : divisor;
    }
  }

  /// For the vector that starts at window `o`. -lanes < o < axis.output.
  [[nodiscard]] KILN_DETAIL_INLINE typename Layer::vector at(index_t o) const {
    return load<typename Layer::vector>(entries + lanes + max(min(o, whole.begin), o - skipped));
  }
};

template <class Layer, bool Reciprocal>
inline constexpr divisor_table<Layer, Reciprocal> divisors_of{};

/// The divisors, or their reciprocals, of the vector of windows at (d, h, w). `Whole` ones are not cut along the row.
template <class Layer, bool Reciprocal, bool Whole>
KILN_DETAIL_INLINE typename Layer::vector window_divisors(index_t d, index_t h, index_t w) {
  using V = typename Layer::vector;
  constexpr bool uniform = Whole || !Layer::width.overhangs(Layer::width.counted);
  constexpr bool by_lane = !uniform && Layer::plan.across_pixels;
  const index_t along = uniform ? Layer::width.kernel : by_lane ? 1 : Layer::width.divisor(w);
  const auto divisor = static_cast<typename Layer::real>(Layer::depth.divisor(d) * Layer::height.divisor(h) * along);
  const V common = broadcast<V>(Reciprocal ? 1 / divisor : divisor);
  if constexpr (by_lane) {
    return {common.raw * divisors_of<Layer, Reciprocal>.at(w).raw};
  } else {
    return common;
  }
}

/// The layer whose divisors are the numbers of inputs in `Layer`'s windows.
template <class Layer>
struct counting_inputs : Layer {
  static constexpr pool_axis inputs_only(pool_axis a) {
    a.counted = {0, a.input};
    return a;
  }
  static constexpr pool_axis depth = inputs_only(Layer::depth);
  static constexpr pool_axis height = inputs_only(Layer::height);
  static constexpr pool_axis width = inputs_only(Layer::width);
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
