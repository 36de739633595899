// Transforming weights to a weight block, at run time or at compile time, and the gradient of a weight block back to
// weights.
#pragma once

#include <array>
#include <cstdint>
#include <kiln/convolution/common/gemm.hpp>
#include <kiln/convolution/winograd/plan.hpp>
#include <kiln/convolution/winograd/transform.hpp>
#include <kiln/tensor/copy_plane.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
template <class Layer, weight_map Map>
class weight_transform {
  static constexpr const pass_plan& p = Layer::plan;
  static constexpr weight_map map = Map;
  static constexpr auto axes = Layer::problem.shape.axes;
  static constexpr tile_shape shape = p.shape;
  static constexpr int lanes = p.out.lanes;
  using T = typename Layer::compute;
  using W = typename Layer::weights_element;
  using V = vec<T, lanes>;

 public:
  /// Fills the rows of a weight block that belong to `channels` of its input part. Those with channel 0 also fill its
  /// gaps.
  KILN_DETAIL_NOINLINE static constexpr void pack(const W* weights, const part& in, const part& out, interval channels,
                                                  T* weight_block) {
    if (channels.begin == 0) zero_gaps(weight_block);
    if constexpr (transposes) {
      if (!std::is_constant_evaluated()) return pack_transposed(weights, in, out, channels, weight_block);
    }
    for_each_vector(in, out, [&](index_t component, index_t vector, const tap_offsets& taps) {
      for (index_t c = channels.begin; c < channels.end; ++c) {
        T gathered[window * lanes] = {};
        const W* const row = c < in.channels ? weights + row_of(in, c) : nullptr;
        const index_t* const offsets = taps.data();
        for (int i = 0; row != nullptr && i < window * lanes; ++i)
          gathered[i] = offsets[i] == absent ? 0 : static_cast<T>(row[offsets[i]]);
        T* const to = weight_block + packed_place(component, c, vector);
        if (std::is_constant_evaluated()) {
          transform_lanes(gathered, to, std::make_integer_sequence<int, window>{});
        } else {
          transform_vector(gathered, in_order.data(), to);
        }
      }
    });
  }

  /// Writes the weights' gradient from that of a weight block, or adds to it if `adds` is set.
  KILN_DETAIL_NOINLINE static void deposit(const T* sums, const part& in, const part& out, T* weights, bool adds) {
    if constexpr (transposes) {
      deposit_transposed(sums, in, out, weights, adds);
    } else {
      for_each_vector(in, out, [&](index_t component, index_t vector, const tap_offsets& taps) {
        for (index_t c = 0; c < in.channels; ++c) {
          T gathered[window * lanes];
          restore_vector(sums + sum_place(component, c, vector), in_order.data(), gathered);
          for (int i = 0; i < window * lanes; ++i) {
            if (taps[i] == absent) continue;
            T& weight = weights[taps[i] + row_of(in, c)];
            weight = adds ? weight + gathered[i] : gathered[i];
          }
        }
      });
    }
  }

  // guard.hpp reads weight blocks too.
  template <class>
  friend class guard;

 private:
  static constexpr int points = shape.points();
  static constexpr int window = shape.taps[0] * shape.taps[1] * shape.taps[2];
  static constexpr index_t kernel_size = axes[0].kernel * axes[1].kernel * axes[2].kernel;
  static constexpr index_t components = p.in.held_components();
  static constexpr index_t vectors = p.out.runs * p.out.run_vectors;
  static constexpr index_t depth = p.depth();
  static constexpr index_t width = p.weight_pitch();
  static constexpr index_t kept = p.vector_columns();  ///< The lanes of a vector that a weight block has room for.
  static constexpr index_t plane = p.weight_plane();
  static constexpr index_t sum_plane = p.gradient_plane();
  static constexpr index_t sum_pitch = p.out_pitch();
  static constexpr index_t absent = -1;

  static constexpr std::array<T, points> scales = [] {
    std::array<T, points> result{};
    for (int u = 0; u < points; ++u) {
      double product = 1;
      for (int i = 2, rest = u; i >= 0; rest /= shape.points(i--))
        product *= scale(shape.points(i), rest % shape.points(i));
      result[u] = static_cast<T>(product);
    }
    return result;
  }();

  KILN_DETAIL_INLINE static constexpr int tap_at(int d, int h, int w) {
    return (d * shape.taps[1] + h) * shape.taps[2] + w;
  }
  KILN_DETAIL_INLINE static constexpr int point_at(int d, int h, int w) {
    return (d * shape.points(1) + h) * shape.points(2) + w;
  }
  KILN_DETAIL_INLINE static constexpr index_t packed_place(index_t component, index_t channel, index_t vector) {
    constexpr index_t row_vectors = width / kept;
    return (vector / row_vectors * depth + component * p.in.channel_block + channel) * width +
           vector % row_vectors * kept;
  }
  KILN_DETAIL_INLINE static constexpr index_t sum_place(index_t component, index_t channel, index_t vector) {
    return (component * p.in.channel_block + channel) * sum_pitch + vector * lanes;
  }

  /// Where the weights of channel `c` of a part start.
  KILN_DETAIL_INLINE static constexpr index_t row_of(const part& in, index_t c) {
    return in.group * map.group + map.input(in.channel + c);
  }

  /// The offset in its row of the weight that joins two components at a tap of the window.
  static constexpr index_t locate(const std::array<index_t, 3>& in_component,
                                  const std::array<index_t, 3>& out_component, index_t channel, int tap) {
    point at{0, channel, {}};
    for (int i = 2; i >= 0; tap /= shape.taps[i--]) {
      at.x[i] = kernel_index(axes[i], shape.ways[i], in_component[i], out_component[i], tap % shape.taps[i]);
      if (at.x[i] < 0) return absent;
    }
    return offset_of(map.within, at);
  }

  static constexpr void zero_gaps(T* weight_block) {
    constexpr index_t spare = p.panels() * width - p.columns();
    constexpr index_t used = p.panels() * depth * width;
    for (T* at = weight_block; at != weight_block + points * plane; at += plane) {
      for (index_t i = used; i < plane; ++i) at[i] = 0;
      for (index_t end = used; spare > 0 && end > used - depth * width; end -= width) {
        for (index_t i = end - spare; i < end; ++i) at[i] = 0;
      }
    }
  }

  /// Where the vector of each tap of the window lies among some taps, counted in vectors.
  using tap_places = std::array<std::uint8_t, window>;

  static constexpr tap_places in_order = [] {
    tap_places result{};
    for (int i = 0; i < window; ++i) result[i] = static_cast<std::uint8_t>(i);
    return result;
  }();

  KILN_DETAIL_INLINE static void transform_vector(const T* taps, const std::uint8_t* places, T* to) {
    to = concealed(to);
    tile_transform<flow::from_weights, shape>::template apply<V>(
        [&](int d, int h, int w) KILN_DETAIL_LAMBDA_INLINE { return load<V>(taps + places[tap_at(d, h, w)] * lanes); },
        [&](int d, int h, int w, V v) KILN_DETAIL_LAMBDA_INLINE {
          store_first(to + point_at(d, h, w) * plane, v * broadcast<V>(scales[point_at(d, h, w)]), kept);
        });
  }

  /// The whole transform as one matrix, by point and tap.
  struct whole_matrix {
    T at[points][window];
  };
  static constexpr whole_matrix whole = [] {
    whole_matrix result{};
    const matrix along[3] = {evaluation(shape.points(0), shape.taps[0]), evaluation(shape.points(1), shape.taps[1]),
                             evaluation(shape.points(2), shape.taps[2])};
    for (int i = 0; i < points * window; ++i) {
      double product = scales[i / window];
      for (int axis = 2, u = i / window, tap = i % window; axis >= 0;
           u /= shape.points(axis), tap /= shape.taps[axis--])
        product *= along[axis].at[u % shape.points(axis)][tap % shape.taps[axis]];
      result.at[i / window][i % window] = static_cast<T>(product);
    }
    return result;
  }();

  /// For the compiler, which counts its steps: one statement for each result.
  template <int... Tap>
  static constexpr void transform_lanes(const T* taps, T* to, std::integer_sequence<int, Tap...> /*unused*/) {
    for (int u = 0; u < points; ++u) {
      const T factors[] = {whole.at[u][Tap]...};
      T* const plane_start = to + u * plane;
      for (int lane = 0; lane < kept; ++lane) plane_start[lane] = ((factors[Tap] * taps[Tap * lanes + lane]) + ...);
    }
  }

  KILN_DETAIL_INLINE static void restore_vector(const T* from, const std::uint8_t* places, T* taps) {
    from = concealed(from);
    tile_transform<flow::to_weights, shape>::template apply<V>(
        [&](int d, int h, int w) KILN_DETAIL_LAMBDA_INLINE {
          return load<V>(from + point_at(d, h, w) * sum_plane) * broadcast<V>(scales[point_at(d, h, w)]);
        },
        [&](int d, int h, int w, V v) KILN_DETAIL_LAMBDA_INLINE { store(taps + places[tap_at(d, h, w)] * lanes, v); });
  }

  // The general route finds each weight by itself.

  using tap_offsets = std::array<index_t, window * lanes>;

  /// Calls `body(input component, vector of a row, the offsets of its lanes' weights by tap)`.
  template <class F>
  KILN_DETAIL_INLINE static constexpr void for_each_vector(const part& in, const part& out, F body) {
    for (index_t index = 0; index < components * vectors; ++index) {
      const index_t vector = index % vectors;
      std::array<index_t, 3> in_component = p.in.component_at(index / vectors);
      std::array<index_t, 3> first = p.out.first_component_of(vector / p.out.run_vectors);
      for (int i = 0; i < 3; ++i) {
        in_component[i] += in.component[i];
        first[i] += out.component[i];
      }
      tap_offsets taps{};
      for (int lane = 0; lane < lanes; ++lane) {
        const index_t column = vector % p.out.run_vectors * lanes + lane;
        const index_t channel = column % p.out.channel_block;
        const std::array<index_t, 3> out_component{first[0], first[1], first[2] + column / p.out.channel_block};
        const bool real = column < p.out.run && channel < out.channels;
        for (int tap = 0; tap < window; ++tap)
          taps[tap * lanes + lane] = real ? locate(in_component, out_component, out.channel + channel, tap) : absent;
      }
      body(index / vectors, vector, taps);
    }
  }

  // The fast route transposes whole kernels, where each lies in one run of memory.

  static constexpr bool transposes = [] {
    index_t lowest = map.within.origin;
    index_t highest = lowest;
    for (int i = 0; i < 3; ++i)
      (map.within.spatial[i] < 0 ? lowest : highest) += (axes[i].kernel - 1) * map.within.spatial[i];
    return transposes_kernels(p, kernel_size) && map.within.block == 1 && lowest == 0 && highest == kernel_size - 1;
  }();

  /// By input component and output run. A tap that the kernel lacks is at a spare vector after it.
  static constexpr auto kernel_places() {
    std::array<tap_places, components * p.out.runs> result{};
    for (index_t i = 0; i < components * p.out.runs; ++i) {
      for (int tap = 0; tap < window; ++tap) {
        const index_t at = locate(p.in.component_at(i / p.out.runs), p.out.component_at(i % p.out.runs), 0, tap);
        result[i][tap] = static_cast<std::uint8_t>(at == absent ? kernel_size : at);
      }
    }
    return result;
  }

  /// Calls `body(input component, vector of a row, tap places)` for all that come from vector `v` of the output
  /// channels.
  template <class F>
  KILN_DETAIL_INLINE static void for_each_pair(index_t v, F body) {
    static constexpr auto places = kernel_places();
    constexpr std::size_t pairs = places.size();
    KILN_DETAIL_ROLLED
    for (std::size_t i = 0; i < pairs; ++i)
      body(i / p.out.runs, i % p.out.runs * p.out.run_vectors + v, places[i].data());
  }

  /// How many lanes of vector `v` hold output channels.
  KILN_DETAIL_INLINE static index_t real_lanes(const part& out, index_t v) {
    return p.out.channel_block % lanes == 0 && p.out.channels % p.out.channel_block == 0
               ? lanes
               : min(out.channels - v * lanes, lanes);
  }

  /// Asks for a vector's worth of kernels. A part takes too little of each row for the processor to follow.
  KILN_DETAIL_INLINE static void prefetch_kernels([[maybe_unused]] const W* first) {
    if constexpr (this_machine.prefetches_to_level2 && Layer::problem.weight_bytes() > this_machine.near_bytes()) {
      constexpr index_t run = map.within.channel == kernel_size ? lanes * kernel_size : kernel_size;
      for (index_t lane = 0; lane < lanes; lane += run / kernel_size) {
        for (index_t i = 0; i < run; i += 64 / sizeof(W))
          __builtin_prefetch(displaced(first, lane * map.within.channel + i), 0, 2);
      }
    }
  }

  static void pack_transposed(const W* weights, const part& in, const part& out, interval channels, T* weight_block) {
    constexpr index_t lane_stride = map.within.channel;
    alignas(V) T taps[(kernel_size + 1) * lanes] = {};
    for (index_t c = channels.begin; c < channels.end; ++c) {
      for (index_t v = 0; v < p.out.run_vectors; ++v) {
        const index_t count = c < in.channels ? real_lanes(out, v) : 0;
        if (count < lanes) zero_run(taps, kernel_size * lanes);
        if (count > 0) {
          prefetch_kernels(displaced(weights, row_of(in, c + 4) + (out.channel + v * lanes) * lane_stride));
          transpose_plane<V, lane_stride, lanes>(weights + row_of(in, c) + (out.channel + v * lanes) * lane_stride,
                                                 taps, count, kernel_size);
        }
        for_each_pair(v, [&](index_t component, index_t vector, const std::uint8_t* places) KILN_DETAIL_LAMBDA_INLINE {
          transform_vector(taps, places, weight_block + packed_place(component, c, vector));
        });
      }
    }
  }

  static void deposit_transposed(const T* sums, const part& in, const part& out, T* weights, bool adds) {
    alignas(V) T taps[(kernel_size + 1) * lanes];
    alignas(V) T kernels[kernel_size * lanes];
    for (index_t c = 0; c < in.channels; ++c) {
      for (index_t v = 0; v * lanes < out.channels; ++v) {
        for_each_pair(v, [&](index_t component, index_t vector, const std::uint8_t* places) KILN_DETAIL_LAMBDA_INLINE {
          restore_vector(sums + sum_place(component, c, vector), places, taps);
        });
        T* const to = weights + row_of(in, c) + (out.channel + v * lanes) * kernel_size;
        transpose_plane<V, lanes, kernel_size>(taps, adds ? kernels : to, kernel_size, real_lanes(out, v));
        if (adds) add_run(kernels, to, real_lanes(out, v) * kernel_size);
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
