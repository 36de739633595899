// Folding a batch normalization into the weights and bias of the layer before it.
#pragma once

#include <kiln/convolution/problem/problem.hpp>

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

/// Works in double, so that each result is rounded once.
template <class W, class T>
void fold_batch_norm(const conv_geometry& g, const weight_map& map, const fold_operands<W, T>& o) {
  const index_t taps = g.taps();
  for (index_t channel = 0; channel < g.groups * g.out_channels; ++channel) {
    const auto value_or = [&](const T* values, double fallback) {
      return values != nullptr ? static_cast<double>(values[channel]) : fallback;
    };
    const double factor = value_or(o.scale, 1) / __builtin_sqrt(o.variance[channel] + o.epsilon);
    o.folded_bias[channel] = static_cast<T>((value_or(o.bias, 0) - o.mean[channel]) * factor + value_or(o.shift, 0));
    for (index_t c = 0; c < g.in_channels; ++c) {
      const index_t first =
          channel / g.out_channels * map.group + channel % g.out_channels * map.within.channel + map.input(c);
      for (index_t i = first; i < first + taps; ++i) {
        o.folded_weights[i] = static_cast<W>(static_cast<double>(o.weights[i]) * factor);
      }
    }
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
