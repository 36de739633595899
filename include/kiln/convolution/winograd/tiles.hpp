// Transforming the tiles of a tensor, and transforming them back.
//
// A block is walked in *segments*: tiles that follow one another along the last axis. Those that lie inside a tensor
// with adjacent channels are used as they lie. The others pass through a small channels-last stage, with zeros around.
#pragma once

#include <kiln/convolution/common/epilogue.hpp>
#include <kiln/convolution/winograd/plan.hpp>
#include <kiln/convolution/winograd/transform.hpp>
#include <kiln/tensor/copy_box.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
template <class Layer, bool Output>
class tile_walk {
  static constexpr const pass_plan& p = Layer::plan;
  static constexpr const side& s = Output ? p.out : p.in;
  static constexpr strides tensor = Output ? Layer::dst_strides : Layer::src_strides;
  using T = typename Layer::compute;
  using E = std::conditional_t<Output, typename Layer::dst_element, typename Layer::src_element>;
  using V = vec<T, s.lanes>;

  static constexpr tile_shape shape = p.shape;
  static constexpr index_t plane = Output ? p.out_plane() : p.in_plane();
  static constexpr index_t pitch = Output ? p.out_pitch() : p.in_pitch();
  static constexpr index_t run_pitch = Output ? s.run_vectors * p.vector_columns() : s.run;

 public:
  /// Transforms `tiles` of a part to the rows at `to`.
  KILN_DETAIL_NOINLINE static void read(const E* data, const part& from, interval tiles, T* to, T* stage) {
    for (index_t tile = tiles.begin; tile < tiles.end;) {
      const segment g = segment_at(from, tile, tiles.end);
      T* const rows = to + (tile - tiles.begin) * pitch;
      tile += g.tiles;
      if constexpr (s.in_place) {
        if (g.in_place) {
          read_tiles<false>(data + offset_of(tensor, g.first), g.tiles, values(from.channels), rows);
          continue;
        }
      }
      const clipped_box box = clip(g);
      zero_around(box, stage);
      // The last channels go first, since their overhang is where the next run starts.
      for (index_t c = (from.channels - 1) / s.stage_channels * s.stage_channels; c >= 0; c -= s.stage_channels) {
        const index_t channels = min(s.stage_channels, from.channels - c);
        fill(data, g, box, c, channels, stage);
        read_tiles<true>(stage, g.tiles, values(channels), rows + c);
      }
    }
  }

  /// Transforms the rows at `from` back to `tiles` of a part. `bias` has a value for every column of a run, and alpha
  /// follows it. The addend lies `addend` beyond `data`. The rows of the tiles that are `plain` hold outputs already.
  KILN_DETAIL_NOINLINE static void write(const T* from, const T* bias, E* data, index_t addend, const part& to,
                                         interval tiles, const bool* plain, T* stage) {
    for (index_t tile = tiles.begin; tile < tiles.end;) {
      const segment g = segment_at(to, tile, tiles.end);
      const T* const rows = from + (tile - tiles.begin) * pitch;
      const bool* const own = plain + (tile - tiles.begin);
      tile += g.tiles;
      if constexpr (s.in_place) {
        if (g.in_place) {
          write_tiles<false>(rows, bias, data + offset_of(tensor, g.first), addend, own, g.tiles, values(to.channels));
          continue;
        }
      }
      const clipped_box box = clip(g);
      for (index_t c = 0; !box.empty && c < to.channels; c += s.stage_channels) {
        const index_t channels = min(s.stage_channels, to.channels - c);
        if constexpr (Layer::post.add != residual::none) fill(displaced(data, addend), g, box, c, channels, stage);
        write_tiles<true>(rows + c, bias + c, stage, 0, own, g.tiles, values(channels));
        store_box<staged, thinned, s.stage_channels, p.groups * s.channels>(
            stage, {0, 0, box.skipped}, data + box.offset, {g.first.n, g.first.c + c, {}}, {1, channels, box.size});
      }
    }
  }

 private:
  static constexpr index_t alpha_after_bias = p.alpha_at() - p.bias_at();
  static constexpr strides staged = s.stage;

  static constexpr std::array<index_t, 3> gap{s.axes[0].gap(), s.axes[1].gap(), s.axes[2].gap()};
  static constexpr strides thinned = [] {
    strides result = tensor;
    for (int i = 0; i < 3; ++i) result.spatial[i] *= gap[i];
    return result;
  }();

  struct segment {
    point first;  ///< Its first cell, which may lie outside the tensor.
    index_t tiles;
    bool in_place;
  };

  /// The longest segment that starts at `tile`.
  KILN_DETAIL_INLINE static segment segment_at(const part& of, index_t tile, index_t end) {
    segment g{p.first_cell(s, of, tile), min(end - tile, p.row_tiles() - tile % p.row_tiles()), s.in_place};
    index_t room = 0;
    KILN_DETAIL_UNROLL
    for (int i = 2; i >= 0; --i) {
      const side_axis& a = s.axes[i];
      const index_t spare = a.size - 1 - g.first.x[i] - ((a.window - 1) * a.stride + a.held - 1) * a.dilation;
      if (i == 2) room = spare;
      g.in_place = g.in_place && spare >= 0 && (i == 2 || g.first.x[i] >= 0);
    }

    constexpr index_t step = shape.tile[2] * s.axes[2].stride * s.axes[2].dilation;
    if (g.in_place && g.first.x[2] < 0) {
      g.tiles = min(g.tiles, ceil_div(-g.first.x[2], step));
      g.in_place = false;
    }
    g.tiles = min(g.tiles, g.in_place ? room / step + 1 : s.stage_tiles);
    return g;
  }

  /// The cells of a segment's stage, and those of them that the tensor has.
  struct clipped_box {
    std::array<index_t, 3> cells;
    std::array<index_t, 3> skipped;
    std::array<index_t, 3> size;
    index_t offset;  ///< Of the first, from cell 0 of the tensor.
    bool empty;
  };

  KILN_DETAIL_INLINE static clipped_box clip(const segment& g) {
    clipped_box box{};
    KILN_DETAIL_UNROLL
    for (int i = 0; i < 3; ++i) {
      const side_axis& a = s.axes[i];
      const index_t x = g.first.x[i];
      box.cells[i] = a.stage_cells(a.window + (i == 2 ? (g.tiles - 1) * shape.tile[2] : 0));
      const interval real = intersect({-floor_div(x, gap[i]), -floor_div(x - a.size, gap[i])}, {0, box.cells[i]});
      box.skipped[i] = real.begin;
      box.size[i] = real.size();
      box.offset += (x + real.begin * gap[i]) * tensor.spatial[i];
      box.empty = box.empty || real.empty();
    }
    return box;
  }

  KILN_DETAIL_INLINE static void zero_around(const clipped_box& box, T* stage) {
    constexpr index_t pixel = staged.spatial[2];
    if (!box.empty && box.size[0] * box.size[1] * box.size[2] == box.cells[0] * box.cells[1] * box.cells[2]) return;
    const auto has = [&](int axis, index_t x) KILN_DETAIL_LAMBDA_INLINE {
      return interval{0, box.size[axis]}.holds(x - box.skipped[axis]);
    };
    for (index_t d = 0; d < box.cells[0]; ++d) {
      for (index_t h = 0; h < box.cells[1]; ++h) {
        T* const row = stage + d * staged.spatial[0] + h * staged.spatial[1];
        const interval real =
            !box.empty && has(0, d) && has(1, h) ? interval{box.skipped[2], box.skipped[2] + box.size[2]} : interval{};
        zero_run(row, real.begin * pixel);
        zero_run(row + real.end * pixel, (box.cells[2] - real.end) * pixel);
      }
    }
  }

  KILN_DETAIL_INLINE static void fill(const E* data, const segment& g, const clipped_box& box, index_t channel,
                                      index_t channels, T* stage) {
    if (box.empty) return;
    load_box<thinned, staged, s.stage_channels>(data + box.offset, {g.first.n, g.first.c + channel, {}}, stage,
                                                {0, 0, box.skipped}, {1, channels, box.size});
  }

  /// The length of a run of so many channels.
  KILN_DETAIL_INLINE static index_t values(index_t channels) { return s.folded ? s.run : channels; }

  /// From one component to the next, and from one of its positions to the next.
  template <bool Staged, int Axis>
  static constexpr index_t component_step =
      Staged ? staged.spatial[Axis] : tensor.spatial[Axis] * s.axes[Axis].dilation;
  template <bool Staged, int Axis>
  static constexpr index_t position_step = component_step<Staged, Axis>*(Staged ? s.axes[Axis].stage_stride()
                                                                                : s.axes[Axis].stride);

  template <bool Staged>
  KILN_DETAIL_INLINE static index_t cell_at(int d, int h, int w) {
    return d * position_step<Staged, 0> + h * position_step<Staged, 1> + w * position_step<Staged, 2>;
  }

  KILN_DETAIL_INLINE static index_t point_at(int d, int h, int w) {
    constexpr int height = shape.points(1);
    constexpr int width = shape.points(2);
    return ((d * height + h) * width + w) * plane;
  }

  /// Calls `body(its first cell, its place in the rows, its place in its run, its tile)` for every vector of some
  /// tiles. One that overhangs its run comes before those that it would spoil.
  template <bool Staged, class F>
  KILN_DETAIL_INLINE static void for_each_vector(index_t tiles, index_t length, F body) {
    constexpr bool overhangs = s.run % s.lanes != 0;
    const index_t last = (length - 1) / s.lanes * s.lanes;
    for (index_t tile = 0; tile < tiles; ++tile) {
      KILN_DETAIL_ROLLED
      for (index_t run = 0; run < s.runs; ++run) {
        const std::array<index_t, 3> component = s.first_component_of(run);
        const index_t cell = tile * shape.tile[2] * position_step<Staged, 2> +
                             component[0] * component_step<Staged, 0> + component[1] * component_step<Staged, 1> +
                             component[2] * component_step<Staged, 2>;
        KILN_DETAIL_ROLLED
        for (index_t i = 0; i <= last; i += s.lanes) {
          const index_t at = overhangs ? last - i : i;
          body(cell + at, tile * pitch + run * run_pitch + at, at, tile);
        }
      }
    }
  }

  // The pointers are concealed, or the compiler would keep one for each cell and each point.
  template <bool Staged, class From>
  KILN_DETAIL_NOINLINE static void read_tiles(const From* cells, index_t tiles, index_t length, T* rows) {
    for_each_vector<Staged>(
        tiles, length, [&](index_t cell, index_t place, index_t, index_t) KILN_DETAIL_LAMBDA_INLINE {
          const From* const from = concealed(cells + cell);
          T* const to = concealed(rows + place);
          tile_transform<Output ? flow::from_outputs : flow::from_inputs, shape>::template apply<V>(
              [&](int d, int h, int w) KILN_DETAIL_LAMBDA_INLINE { return load<V>(from + cell_at<Staged>(d, h, w)); },
              [&](int d, int h, int w, V v) KILN_DETAIL_LAMBDA_INLINE { store(to + point_at(d, h, w), v); });
        });
  }

  template <bool Staged, class To>
  KILN_DETAIL_NOINLINE static void write_tiles(const T* rows, const T* bias, To* cells, index_t addend,
                                               const bool* plain, index_t tiles, index_t length) {
    for_each_vector<Staged>(
        tiles, length, [&](index_t cell, index_t place, index_t at, index_t tile) KILN_DETAIL_LAMBDA_INLINE {
          const T* const from = concealed(rows + place);
          To* const to = concealed(cells + cell);
          const V offset = Layer::post.bias ? load<V>(bias + at) : V{};
          const V alpha = Layer::has_alpha ? load<V>(bias + alpha_after_bias + at) : V{};
          const auto get = [&](int d, int h, int w)
                               KILN_DETAIL_LAMBDA_INLINE { return load<V>(from + point_at(d, h, w)); };
          const auto put = [&](int d, int h, int w, V v) KILN_DETAIL_LAMBDA_INLINE {
            To* const output = to + cell_at<Staged>(d, h, w);
            store(output,
                  finish<Layer::post>(v, offset, alpha, Layer::post.addend_apart ? displaced(output, addend) : output));
          };
          if (shape.points() == 1 || !plain[tile]) [[likely]]
            return tile_transform<flow::to_outputs, shape>::template apply<V>(get, put);
          KILN_DETAIL_ROLLED
          for (int i = 0; i < shape.tile[0] * shape.tile[1] * shape.tile[2]; ++i) {
            const int row = i / shape.tile[2];
            put(row / shape.tile[1], row % shape.tile[1], i % shape.tile[2],
                get(row / shape.tile[1], row % shape.tile[1], i % shape.tile[2]));
          }
        });
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
