// 8-bit pooling with Helium, whose vectors are too few and too limited for the general kernels. Channels are adjacent.
#pragma once

#include <kiln/core/count_to.hpp>
#include <kiln/pool/axis.hpp>
#include <kiln/simd/bytes.hpp>
#include <kiln/tensor/spec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer, class Bytes = byte_unit>
class quad_pool {
  using E = typename Layer::element;
  static constexpr strides src = placement_of<typename Layer::src>.strides;
  static constexpr strides dst = placement_of<typename Layer::dst>.strides;
  static constexpr std::array<pool_axis, 3> x = Layer::given.x;
  static constexpr index_t channels = Layer::channels;
  static constexpr int quads = channels >= 16 ? 4 : channels >= 8 ? 2 : 1;

  /// Up to this divisor, a product with its reciprocal in 31 bits rounds as the quotient does.
  static constexpr index_t largest_divisor = 2048;

 public:
  static constexpr bool serves = Bytes::machine.vectors && Layer::quantized && channels >= 4 &&
                                 src.block * src.channel == 1 && dst.block * dst.channel == 1 &&
                                 (!Layer::averages || Layer::cells <= largest_divisor);

  KILN_DETAIL_NOINLINE static void run(const E* from, E* to, index_t batch, int zero_point) {
    constexpr index_t width = x[2].output;
    for (index_t n = 0; n < (Layer::given.batch == dynamic ? batch : Layer::given.batch); ++n) {
      for (index_t d = 0; d < x[0].output; ++d) {
        for (index_t h = 0; h < x[1].output; ++h) {
          KILN_DETAIL_ROLLED
          for (index_t w = 0; w < width; ++w) {
            const std::array<interval, 3> taps{x[0].taps(d), x[1].taps(h), x[2].taps(w)};
            const point first{n, 0, {input<0>(d, taps), input<1>(h, taps), input<2>(w, taps)}};
            const index_t divisor = x[0].divisor(d) * x[1].divisor(h) * x[2].divisor(w);
            pool(from + offset_of(src, first), {taps[0].size(), taps[1].size(), taps[2].size()}, divisor, zero_point,
                 to + offset_of(dst, {n, 0, {d, h, w}}));
          }
        }
      }
    }
  }

 private:
  template <int Axis>
  KILN_DETAIL_INLINE static index_t input(index_t output, const std::array<interval, 3>& taps) {
    return x[Axis].start(output) + taps[Axis].begin * x[Axis].dilation;
  }

  template <class F>
  KILN_DETAIL_INLINE static void for_each_tap(const E* first, const std::array<index_t, 3>& taps, F f) {
    constexpr bool few = Layer::cells <= 9;
    count_to<x[0].kernel, few>(taps[0], [&](index_t d) KILN_DETAIL_LAMBDA_INLINE {
      count_to<x[1].kernel, few>(taps[1], [&](index_t h) KILN_DETAIL_LAMBDA_INLINE {
        count_to<x[2].kernel, x[2].kernel <= 9>(taps[2], [&](index_t w) KILN_DETAIL_LAMBDA_INLINE {
          f(first + (offset_of(src, {0, 0, {d * x[0].dilation, h * x[1].dilation, w * x[2].dilation}}) - src.origin));
        });
      });
    });
  }

  /// One window. The last channels start early, and so repeat some others.
  KILN_DETAIL_INLINE static void pool(const E* first, const std::array<index_t, 3>& taps, index_t divisor,
                                      int zero_point, E* to) {
    KILN_DETAIL_ROLLED
    for (index_t next = 0; next < channels; next += 4 * quads) {
      const index_t c = channels % (4 * quads) == 0 ? next : min(next, channels - 4 * quads);
      if constexpr (Layer::averages) {
        typename Bytes::template totals<E, quads> sums(zero_point * (divisor - taps[0] * taps[1] * taps[2]));
        for_each_tap(first + c, taps, [&](const E* tap) KILN_DETAIL_LAMBDA_INLINE { sums.add(tap); });
        // The reciprocal is a little too large, which sends ties away from zero.
        sums.store_times(to + c, divisor == 1 ? INT32_MAX : (1U << 31) / static_cast<std::uint32_t>(divisor) + 1);
      } else {
        typename Bytes::template maxima<E, quads> largest;
        for_each_tap(first + c, taps, [&](const E* tap) KILN_DETAIL_LAMBDA_INLINE { largest.add(tap); });
        largest.store(to + c);
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
