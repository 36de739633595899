// Keeping an outlier at a border from the weights' gradients that it does not feed.
//
// A cell inside a tensor meets every tap that it can. One at the border misses some, but a fast kernel multiplies it
// with a zero there, or mixes it in by a transform. So a channel whose border holds a cell that dwarfs all those inside
// has its gradients summed again, by the definition. That is slow, and rare.
#pragma once

#include <kiln/convolution/common/outliers.hpp>
#include <kiln/convolution/problem/algorithm.hpp>
#include <kiln/exec/executor.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer, border_leak Leak>
class gradient_guard {
  using T = typename Layer::compute;
  using arguments = typename Layer::gradient_arguments;
  static constexpr conv_geometry g = Layer::problem.shape;

 public:
  /// Calls `fast()`, unless it must do all the work itself.
  template <class Executor, class F>
  KILN_DETAIL_INLINE static void run(const arguments& a, Executor& executor, F fast) {
    if constexpr (Leak == border_leak::none || (Leak == border_leak::non_finite && side<false>::border_cells == 0)) {
      fast();
    } else {
      // A sum that has been added to the old gradient cannot be mended. Otherwise a NaN shows in the result, which may
      // be quicker to search than the border.
      const bool looks_after =
          Leak == border_leak::non_finite && weights < side<false>::border_cells * a.batch && !a.accumulate;
      bool suspect = !looks_after && is_suspect(a);
      if (suspect && a.accumulate && any_spoiled(a)) return mend(a, executor, true);
      fast();
      if (looks_after) {
        outlier_scan<vec<T>> scan(finite);
        scan.add(a.diff_weights, weights);
        suspect = scan.found();
      }
      if (suspect && !a.accumulate) mend(a, executor, false);
    }
  }

 private:
  static constexpr index_t weights = g.weights();
  static constexpr magnitude_t<T> finite = magnitude(std::numeric_limits<T>::max());

  /// src, or diff_dst if `Output` is set.
  template <bool Output>
  struct side {
    using E = std::conditional_t<Output, typename Layer::dst_element, typename Layer::src_element>;
    static constexpr strides tensor = Output ? Layer::dst_strides : Layer::src_strides;
    static constexpr point extent = Output ? g.dst_extent() : g.src_extent();

    /// The cells that meet all their taps.
    static constexpr std::array<interval, 3> inside = [] {
      std::array<interval, 3> result{};
      for (int i = 0; i < 3; ++i) {
        const conv_axis& a = g.axes[i];
        const interval whole =
            Output ? interval{a.extent() - a.output_stride - a.before, a.in * a.output_stride - a.before}
                   : interval{-floor_div(-a.before, a.output_stride),
                              floor_div(a.out + a.before - a.extent(), a.output_stride) + 1};
        result[i] = intersect(whole, {0, extent.x[i]});
        if (result[i].empty()) result[i] = {};
      }
      return result;
    }();
    static constexpr index_t border_cells =
        extent.c * (extent.x[0] * extent.x[1] * extent.x[2] - inside[0].size() * inside[1].size() * inside[2].size());

    /// Calls `body(its first cell, its pixels)` for each piece of a row of the border of sample `n`.
    template <class F>
    KILN_DETAIL_INLINE static void for_each_border(index_t n, F body) {
      for (index_t i = 0; i < 2 * extent.x[0] * extent.x[1]; ++i) {
        const index_t d = i / 2 / extent.x[1];
        const index_t h = i / 2 % extent.x[1];
        const interval skipped = inside[0].holds(d) && inside[1].holds(h) ? inside[2] : interval{};
        const interval piece = i % 2 == 0 ? interval{0, skipped.begin} : interval{skipped.end, extent.x[2]};
        if (!piece.empty()) body(point{n, 0, {d, h, piece.begin}}, piece.size());
      }
    }

    KILN_DETAIL_INLINE static magnitude_t<T> limit(const E* data, index_t n) {
      if constexpr (Leak == border_leak::large) return harmless_magnitude<T, tensor, extent>(data, n);
      return finite;
    }

    KILN_DETAIL_INLINE static bool has_outlier(const E* data, index_t n) {
      // Runs of whichever the tensor keeps together.
      constexpr index_t run = tensor.block > 1 ? tensor.block : tensor.channel == 1 ? extent.c : 1;
      using V =
          std::conditional_t<run == 1 || std::is_same_v<E, double> != std::is_same_v<T, double>, vec<T, 1>, vec<T>>;
      outlier_scan<V> scan(limit(data, n));
      for_each_border(n, [&](point at, index_t pixels) KILN_DETAIL_LAMBDA_INLINE {
        for (at.c = 0; at.c<extent.c; at.c += V::lanes> 1 ? run : 1) {
          const E* const from = data + offset_of(tensor, at);
          KILN_DETAIL_ROLLED
          for (index_t x = 0; x < pixels; ++x) {
            if constexpr (V::lanes > 1) {
              scan.add(from + x * tensor.spatial[2], min(run, extent.c - at.c));
            } else {
              const auto cell = static_cast<T>(from[x * tensor.spatial[2]]);
              scan.add(&cell, 1);
            }
          }
        }
      });
      return scan.found();
    }

    /// Whether the border of channel `c` holds an outlier that some phase has no match for inside.
    [[gnu::cold]] KILN_DETAIL_NOINLINE static bool is_spoiled(const E* data, index_t batch, index_t c) {
      const auto magnitude_at = [&](const point& at) { return magnitude(static_cast<T>(data[offset_of(tensor, at)])); };
      magnitude_t<T> peak = 0;
      for (index_t n = 0; n < batch; ++n) {
        const magnitude_t<T> harmless = limit(data, n);
        for_each_border(n, [&](point at, index_t pixels) {
          for (at.c = c; pixels-- > 0; ++at.x[2]) {
            if (const magnitude_t<T> m = magnitude_at(at); m > harmless && m > peak) peak = m;
          }
        });
      }
      if (peak == 0) return false;
      const magnitude_t<T> match = peak > finite ? finite + 1 : magnitude(__builtin_bit_cast(T, peak) / 64);
      const auto step = [](int i) KILN_DETAIL_LAMBDA_INLINE { return Output ? g.axes[i].output_stride : 1; };
      for (index_t phase = 0; phase < step(0) * step(1) * step(2); ++phase) {
        bool matched = false;
        for (index_t n = 0; n < batch && !matched; ++n) {
          for (index_t d = inside[0].begin + phase / step(2) / step(1); d < inside[0].end && !matched; d += step(0)) {
            for (index_t h = inside[1].begin + phase / step(2) % step(1); h < inside[1].end && !matched; h += step(1)) {
              for (index_t w = inside[2].begin + phase % step(2); w < inside[2].end; w += step(2))
                matched |= magnitude_at({n, c, {d, h, w}}) >= match;
            }
          }
        }
        if (!matched) return true;
      }
      return false;
    }
  };

  KILN_DETAIL_NOINLINE static bool is_suspect(const arguments& a) {
    for (index_t n = 0; n < a.batch; ++n) {
      if (side<false>::has_outlier(a.src, n)) return true;
      if constexpr (Leak == border_leak::large) {
        if (side<true>::has_outlier(a.diff_dst, n)) return true;
      }
    }
    return false;
  }

  /// The channels of src are numbered first, and then those of diff_dst, if they can leak.
  static constexpr index_t inputs = g.groups * g.in_channels;
  static constexpr index_t channels = inputs + (Leak == border_leak::large ? g.groups * g.out_channels : 0);

  KILN_DETAIL_INLINE static bool is_spoiled(const arguments& a, index_t c) {
    if constexpr (Leak == border_leak::large) {
      if (c >= inputs) return side<true>::is_spoiled(a.diff_dst, a.batch, c - inputs);
    }
    return side<false>::is_spoiled(a.src, a.batch, c);
  }

  KILN_DETAIL_INLINE static bool any_spoiled(const arguments& a) {
    index_t c = 0;
    while (c < channels && !is_spoiled(a, c)) ++c;
    return c < channels;
  }

  /// Sums the gradients of the spoiled channels, or of `all`. The two tensors take turns, as they share gradients.
  template <class Executor>
  [[gnu::cold]] KILN_DETAIL_NOINLINE static void mend(const arguments& a, Executor& executor, bool all) {
    for (index_t first = 0; first < (all ? inputs : channels); first += first == 0 ? inputs : channels) {
      run_tasks(executor, first == 0 ? inputs : channels - inputs, least_shared_cycles, [&](index_t c, int /*thread*/) {
        if (!all && !is_spoiled(a, first + c)) return;
        const index_t others = first == 0 ? g.out_channels : g.in_channels;
        const index_t group = c / (first == 0 ? g.in_channels : g.out_channels);
        for (index_t other = group * others; other < (group + 1) * others; ++other)
          sum_kernel(a, first == 0 ? c : other, first == 0 ? other : c);
      });
    }
  }

  /// The gradient of the kernel that joins two channels.
  KILN_DETAIL_NOINLINE static void sum_kernel(const arguments& a, index_t c, index_t o) {
    constexpr index_t taps = g.taps();
    for (index_t tap = 0; tap < taps; ++tap) {
      interval live[3];  // The cells of src that meet this tap.
      point lands{0, o, {}};
      for (index_t i = 2, rest = tap; i >= 0; rest /= g.axes[i--].kernel) {
        const conv_axis& x = g.axes[i];
        lands.x[i] = rest % x.kernel * x.dilation - x.before;
        live[i] = intersect({-floor_div(lands.x[i], x.output_stride), -floor_div(lands.x[i] - x.out, x.output_stride)},
                            {0, x.in});
      }
      T& result = a.diff_weights[(c * g.out_channels + o % g.out_channels) * taps + tap];
      double sum = a.accumulate ? result : 0;
      for (index_t n = 0; n < a.batch; ++n) {
        for (index_t d = live[0].begin; d < live[0].end; ++d) {
          for (index_t h = live[1].begin; h < live[1].end; ++h) {
            KILN_DETAIL_ROLLED
            for (index_t w = live[2].begin; w < live[2].end; ++w) {
              const point cell{n,
                               o,
                               {lands.x[0] + d * g.axes[0].output_stride, lands.x[1] + h * g.axes[1].output_stride,
                                lands.x[2] + w * g.axes[2].output_stride}};
              sum += static_cast<double>(a.src[offset_of(Layer::src_strides, {n, c, {d, h, w}})]) *
                     static_cast<double>(a.diff_dst[offset_of(Layer::dst_strides, cell)]);
            }
          }
        }
      }
      result = static_cast<T>(sum);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
