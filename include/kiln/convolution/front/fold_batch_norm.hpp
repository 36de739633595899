// Folding a batch normalization into the weights and bias of the layer before it.
#pragma once

#include <kiln/convolution/problem/problem.hpp>
#include <kiln/core/floating.hpp>
#include <kiln/core/status.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// `bias`, `scale` and `shift` may be null.
template <class W, class T>
struct fold_operands {
  const W* weights;
  const T* bias;
  const T* mean;
  const T* variance;
  const T* scale;
  const T* shift;
  W* folded_weights;
  T* folded_bias;
  double epsilon;
};

/// Works in double, so that each result is rounded once. A first round writes nothing, and refuses to turn finite
/// values into NaN or infinity.
template <class W, class T>
status fold_batch_norm(const conv_geometry& g, const weight_map& map, const fold_operands<W, T>& o) {
  const index_t taps = g.axes[0].kernel * g.axes[1].kernel * g.axes[2].kernel;
  for (const bool writes : {false, true}) {
    for (index_t channel = 0; channel < g.groups * g.out_channels; ++channel) {
      const auto value_or = [&](const T* values, double fallback) {
        return values != nullptr ? static_cast<double>(values[channel]) : fallback;
      };
      const double spread = o.variance[channel] + o.epsilon;
      if (is_finite(spread) && spread <= 0) return {errc::invalid_argument, "variance"};
      const double factor = value_or(o.scale, 1) / __builtin_sqrt(spread);
      const auto put = [&]<class E>(double value, E* to) {
        if (writes) *to = static_cast<E>(value);
        return !is_finite(value) || is_finite(static_cast<T>(static_cast<E>(value)));
      };
      if (!put((value_or(o.bias, 0) - o.mean[channel]) * factor + value_or(o.shift, 0), o.folded_bias + channel))
        return {errc::invalid_argument, "folded_bias"};
      for (index_t c = 0; c < g.in_channels; ++c) {
        const index_t first =
            channel / g.out_channels * map.group + channel % g.out_channels * map.within.channel + map.input(c);
        for (index_t i = first; i < first + taps; ++i) {
          if (!put(static_cast<double>(o.weights[i]) * factor, o.folded_weights + i))
            return {errc::invalid_argument, "folded_weights"};
        }
      }
    }
  }
  return {};
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
