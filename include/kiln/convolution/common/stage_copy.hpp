// Filling an input stage.
#pragma once

#include <kiln/convolution/common/stage_layout.hpp>
#include <kiln/convolution/common/stage_words.hpp>
#include <kiln/tensor/copy_box.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <input_stage Stage, strides Tensor>
class input_stager {
 public:
  /// Makes `memory` hold the inputs of the block at `first`, which has `samples` and `channels`. Returns the shift of
  /// its window: tap 0 of a position is at the offset of the input that it reads, plus that. `src` is a pointer, an
  /// affine_pointer or a word_source.
  template <class S, class T>
  KILN_DETAIL_INLINE static index_t fill(S src, const point& first, index_t samples, index_t channels, T* memory,
                                         stage_contents& held) {
    stage_contents wanted{first};
    point origin = first;
    bool same_inputs = held.first.n == first.n && held.first.c == first.c;
    bool same_zeros = held.first.n >= 0;
    const bool whole_pixels = samples == extent.n && channels == extent.c;
    bool complete = whole_pixels;
    KILN_DETAIL_UNROLL
    for (int i = 0; i < 3; ++i) {
      const phased_axis& a = shape.axes[i];
      const index_t reach = a.reach(shape.block.x[i]);
      const index_t lowest = first.x[i] * a.input_stride + a.highest - a.halo;
      wanted.first.x[i] = lowest;
      wanted.real[i] = intersect({-lowest, a.in - lowest}, {0, reach + a.halo});
      origin.x[i] = lowest + a.halo - (extent.x[i] - reach);
      same_inputs = same_inputs && held.first.x[i] == lowest;
      same_zeros = same_zeros && wanted.real[i].begin <= held.real[i].begin && held.real[i].end <= wanted.real[i].end;
      complete = complete && wanted.real[i].size() == reach + a.halo;
    }
    if (!same_inputs) {
      if (!complete && !same_zeros) clear(src, memory, whole_pixels ? wanted.real : std::array<interval, 3>{});
      copy_real(src, wanted.first, samples, channels, memory);
      held = wanted;
    }
    return -offset_of(layout, origin);
  }

 private:
  static constexpr input_stage shape = Stage;
  static constexpr point extent = shape.box();
  static constexpr stage laid_out = shape.laid_out();
  static constexpr strides layout = laid_out.layout;
  static constexpr std::array<index_t, 3> pieces{shape.pieces(0), shape.pieces(1), shape.pieces(2)};

  template <class S>
  static constexpr bool makes_words = requires(S src) {
    src.blank();
  };

  /// Whether it is quicker to clear around the real part of each row than to clear all.
  static constexpr bool has_long_rows = shape.format.row_lanes == 0 && pieces[0] * pieces[1] * pieces[2] == 1 &&
                                        layout.spatial[1] >= 4 * shape.format.line;

  /// Clears at least all that lies outside the box `real`, whole vectors at a time.
  template <class S, class T>
  KILN_DETAIL_INLINE static void clear([[maybe_unused]] S src, T* memory, const std::array<interval, 3>& real) {
    vec<T> blank{};
    if constexpr (makes_words<S>) blank = broadcast<vec<T>>(static_cast<T>(src.blank()));
    const auto clear_run = [&](index_t begin, index_t end) KILN_DETAIL_LAMBDA_INLINE {
      KILN_DETAIL_ROLLED
      for (index_t i = begin - begin % vec<T>::lanes; i < end; i += vec<T>::lanes) store(memory + i, blank);
    };
    index_t done = 0;
    for (index_t n = 0; has_long_rows && !real[2].empty() && n < extent.n; ++n) {
      for (index_t d = real[0].begin; d < real[0].end; ++d) {
        for (index_t h = real[1].begin; h < real[1].end; ++h) {
          const index_t row = offset_of(layout, {n, 0, {d, h, real[2].begin}});
          clear_run(done, row);
          done = row + real[2].size() * layout.spatial[2];
        }
      }
    }
    clear_run(done, laid_out.size);
  }

  template <class S, class T>
  KILN_DETAIL_INLINE static void copy_real(S src, const point& first, index_t samples, index_t channels, T* memory) {
    constexpr index_t piece_count = pieces[0] * pieces[1] * pieces[2];
    for (index_t k = 0; k < piece_count; ++k) {
      const std::array<index_t, 3> piece{k / pieces[2] / pieces[1], k / pieces[2] % pieces[1], k % pieces[2]};
      point from = first;
      point to{};
      point count{samples, channels, {}};
      KILN_DETAIL_UNROLL
      for (int i = 0; i < 3; ++i) {
        const index_t length = extent.x[i] / pieces[i];
        const index_t begin = first.x[i] + piece[i] * shape.axes[i].step;
        const interval real = intersect({begin, begin + length}, {0, shape.axes[i].in});
        from.x[i] = real.begin;
        to.x[i] = piece[i] * length + real.begin - begin;
        count.x[i] = real.size();
      }
      if (count.x[0] <= 0 || count.x[1] <= 0 || count.x[2] <= 0) continue;
      if constexpr (makes_words<S>) {
        load_words<Tensor, layout, extent.c>(src, from, memory, to, count);
      } else {
        load_box<Tensor, layout, extent.c>(src, from, memory, to, count);
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
