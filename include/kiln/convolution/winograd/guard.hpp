// Keeping an outlier from the outputs that it does not feed.
//
// A transform mixes all the cells of a tile, and they cancel only up to rounding. So one cell of 1e20 or NaN would
// spoil the whole tile. Three steps prevent that, each rarer and dearer than the one before:
//
//   1. A tile is *suspect* if a transformed input exceeds harmless_magnitude().
//   2. A suspect is *spoiled* if its outputs are not finite, or those at one position dwarf those at another.
//   3. A spoiled tile is summed again directly, with taps recovered from the transformed weights.
//
// Each depends only on the tile and its sample, so every executor gives the same bits.
#pragma once

#include <kiln/convolution/common/outliers.hpp>
#include <kiln/convolution/winograd/weights.hpp>
#include <kiln/core/floating.hpp>
#include <kiln/simd/math.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {

template <class Layer>
class guard {
  static constexpr const pass_plan& p = Layer::plan;
  using T = typename Layer::compute;
  using E = typename Layer::src_element;
  using V = vec<T, p.out.lanes>;
  static constexpr tile_shape shape = p.shape;

 public:
  /// A blocked product mixes nothing.
  static constexpr bool needed = shape.points() > 1;

  /// What a thread remembers from task to task.
  struct memory {
    index_t sample = -1;
    magnitude_t<T> limit = 0;
    bool suspects[most_block] = {};  ///< Among the transformed inputs that it holds.
  };

  /// Step 1, on the transformed `tiles` of a part at `rows`.
  KILN_DETAIL_NOINLINE static void find_suspects(const E* src, const part& in, interval tiles, const T* rows,
                                                 memory& m) {
    for (index_t tile = tiles.begin; tile < tiles.end; ++tile, rows += in_pitch) {
      if (const index_t n = tile / sample_tiles; n != m.sample) {
        m.sample = n;
        m.limit = harmless_magnitude<T, Layer::src_strides, src_extent>(src, n);
      }
      outlier_scan<vec<T, p.in.lanes>> scan(m.limit);
      if constexpr (p.in.channels % p.in.channel_block == 0) {
        scan.template add<in_plane>(rows, depth, telling_points);
      } else {
        for (index_t at = 0; at < depth; at += p.in.run)
          scan.template add<in_plane>(rows + at, in.channels, telling_points);
      }
      m.suspects[tile - tiles.begin] = scan.found();
    }
  }

  /// Step 2, on a tile's row of transformed outputs.
  KILN_DETAIL_NOINLINE static bool is_spoiled(const T* row) {
    // The phases within a folded run cannot be told apart, and some may lack a tap that the others have.
    if (p.out.folded && p.out.axes[2].idle_point >= 0) return true;
    constexpr T most_ratio = 64;
    for (index_t run = 0; run < p.out.runs; ++run) {
      V energy[positions] = {};
      for (index_t v = 0; v < p.out.run_vectors; ++v, row += kept) {
        tile_transform<flow::to_outputs, shape, false>::template apply<V>(
            [&](int d, int h, int w)
                KILN_DETAIL_LAMBDA_INLINE { return load_first<V>(row + point_at(d, h, w) * out_plane, kept); },
            [&](int d, int h, int w, V y) KILN_DETAIL_LAMBDA_INLINE {
              V& e = energy[(d * shape.tile[1] + h) * shape.tile[2] + w];
              e = fma(y, y, e);
            });
      }
      T least = sum_of_lanes(energy[0]);
      T most = least;
      KILN_DETAIL_ROLLED
      for (const V& e : energy) {
        const T total = sum_of_lanes(e);
        if (!is_finite(total)) return true;
        least = total < least ? total : least;
        most = total > most ? total : most;
      }
      if (most / (most_ratio * most_ratio) > least) return true;
    }
    return false;
  }

  /// Step 3, for one part of the inputs. It overwrites the `spoiled` tiles' rows of `inputs` with their plain cells,
  /// and leaves plain sums in those of `outputs`, at the points that are numbered as their positions.
  KILN_DETAIL_NOINLINE static void sum_directly(const E* src, const part& in, const part& out, interval tiles,
                                                const bool* spoiled, const T* weight_block, T* inputs, T* outputs,
                                                bool adds) {
    using weights = weight_transform<Layer, Layer::problem.plain_weights()>;
    for (index_t t = 0; t < tiles.size(); ++t) {
      if (!spoiled[t]) continue;
      copy_cells(src, in, p.first_cell(p.in, in, tiles.begin + t), inputs + t * in_pitch);
      for (int i = 0; !adds && i < positions; ++i)
        zero_run(outputs + t * out_pitch + position_points[i] * out_plane, out_pitch);
    }
    weights::for_each_vector(in, out, [&](index_t component, index_t vector, const auto& places) {
      T exists[window * V::lanes];  // A tap that the kernel lacks is a zero, which must not meet a NaN.
      for (int i = 0; i < window * V::lanes; ++i) exists[i] = places[i] >= 0 ? 1 : 0;
      for (index_t c = 0; c < in.channels; ++c) {
        const T* const from = weight_block + weights::packed_place(component, c, vector);
        V taps[window];
        tile_transform<flow::to_taps, shape, false>::template apply<V>(
            [&](int d, int h, int w)
                KILN_DETAIL_LAMBDA_INLINE { return load_first<V>(from + point_at(d, h, w) * weight_plane, kept); },
            [&](int d, int h, int w, V v)
                KILN_DETAIL_LAMBDA_INLINE { taps[(d * shape.taps[1] + h) * shape.taps[2] + w] = v; });
        for (index_t t = 0; t < tiles.size(); ++t) {
          if (spoiled[t])
            add_products(inputs + t * in_pitch + component * p.in.channel_block + c, taps, exists,
                         outputs + t * out_pitch + vector * kept);
        }
      }
    });
  }

 private:
  static constexpr int positions = shape.tile[0] * shape.tile[1] * shape.tile[2];
  static constexpr int window = shape.taps[0] * shape.taps[1] * shape.taps[2];
  static constexpr index_t depth = p.depth();
  static constexpr index_t kept = p.vector_columns();
  static constexpr index_t sample_tiles = p.sample_tiles();
  static constexpr index_t in_pitch = p.in_pitch();
  static constexpr index_t in_plane = p.in_plane();
  static constexpr index_t out_pitch = p.out_pitch();
  static constexpr index_t out_plane = p.out_plane();
  static constexpr index_t weight_plane = p.weight_plane();
  static constexpr point src_extent = Layer::problem.shape.src_extent();

  KILN_DETAIL_INLINE static constexpr int point_at(int d, int h, int w) {
    constexpr int height = shape.points(1);
    constexpr int width = shape.points(2);
    return (d * height + h) * width + w;
  }

  /// The points of a box of `D` by `H` by `W`. If `ends` is set, the last along each axis is the transform's last.
  template <int D, int H, int W>
  static constexpr auto box_points(bool ends) {
    std::array<int, D * H * W> result{};
    const auto along = [&](int i, int count, int axis) { return ends && i + 1 == count ? shape.points(axis) - 1 : i; };
    for (int i = 0; i < D * H * W; ++i)
      result[i] = point_at(along(i / W / H, D, 0), along(i / W % H, H, 1), along(i % W, W, 2));
    return result;
  }
  static constexpr auto position_points = box_points<shape.tile[0], shape.tile[1], shape.tile[2]>(false);
  static constexpr auto tap_points = box_points<shape.taps[0], shape.taps[1], shape.taps[2]>(false);
  /// Along each axis, every cell goes into the first point, the second or the last.
  static constexpr auto telling_points =
      box_points<min(shape.points(0), 3), min(shape.points(1), 3), min(shape.points(2), 3)>(true);

  KILN_DETAIL_INLINE static void copy_cells(const E* src, const part& in, const point& first, T* row) {
    constexpr index_t components = p.in.held_components();
    constexpr index_t cells = shape.points() * components;
    KILN_DETAIL_ROLLED
    for (index_t i = 0; i < cells; ++i) {
      const auto u = static_cast<int>(i / components);
      point cell = first;
      bool exists = true;
      for (int axis = 0; axis < 3; ++axis) {
        const side_axis& a = p.in.axes[axis];
        cell.x[axis] += (shape.point_at(u)[axis] * a.stride + p.in.component_at(i % components)[axis]) * a.dilation;
        exists = exists && interval{0, a.size}.holds(cell.x[axis]);
      }
      T* const to = row + u * in_plane + i % components * p.in.channel_block;
      KILN_DETAIL_ROLLED
      for (index_t c = 0; c < in.channels; ++c, ++cell.c)
        to[c] = exists ? static_cast<T>(src[offset_of(Layer::src_strides, cell)]) : 0;
    }
  }

  KILN_DETAIL_INLINE static void add_products(const T* cells, const V* taps, const T* exists, T* sums) {
    KILN_DETAIL_ROLLED
    for (const int u : position_points) {
      V sum{};
      KILN_DETAIL_UNROLL
      for (int k = 0; k < window; ++k) {
        const V cell = broadcast<V>(cells[(u + tap_points[k]) * in_plane]);
        sum = fma(select(load<V>(exists + k * V::lanes) > V{}, cell, V{}), taps[k], sum);
      }
      store(sums + u * out_plane, load<V>(sums + u * out_plane) + sum);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
