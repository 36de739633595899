// Staging a task's inputs: a copy in the kernel's layout and type, with zeros beyond the input's borders.
#pragma once

#include <kiln/deconv/sweep.hpp>
#include <kiln/tensor/copy_box.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// What a thread's stage holds. Its next task may need the same inputs, or at least the same zeros.
struct stage_contents {
  point first{-1, -1, {}};
  std::array<interval, 3> real{};  ///< Which inputs exist, counted from `first`.
};

template <class Layer>
class input_stager : tile_traits<Layer> {
  using tile = tile_traits<Layer>;
  using tile::plan, tile::source;
  using typename tile::T;

 public:
  /// Makes `memory` hold the inputs of a task that reads `channels`.
  template <class S>
  KILN_DETAIL_INLINE static window<const T> fill(const S* src, const task_box& box, interval channels, T* memory,
                                                 stage_contents& held) {
    stage_contents wanted{{box.samples.begin, channels.begin, {}}};
    point origin = wanted.first;
    bool same_inputs = held.first.n == origin.n && held.first.c == origin.c;
    bool same_zeros = held.first.n >= 0;
    bool complete = box.samples.size() == extent.n && channels.size() == extent.c;
    KILN_DETAIL_UNROLL
    for (int i = 0; i < 3; ++i) {
      const phased_axis& a = plan.axes[i];
      const index_t first = box.positions[i].begin + a.highest - a.halo;
      wanted.first.x[i] = first;
      wanted.real[i] = intersect({-first, a.in - first}, {0, plan.block[i] + a.halo});
      origin.x[i] = first + a.halo - (extent.x[i] - plan.block[i]);
      same_inputs = same_inputs && held.first.x[i] == first;
      same_zeros = same_zeros && held.real[i].begin == wanted.real[i].begin && held.real[i].end == wanted.real[i].end;
      complete = complete && wanted.real[i].size() == plan.block[i] + a.halo;
    }
    if (!same_inputs) {
      if (!complete && !same_zeros) zero_run(memory, size);
      copy_real(src, wanted.first, box.samples.size(), channels.size(), memory);
      held = wanted;
    }
    return {memory, -offset_of(source, origin)};
  }

 private:
  static constexpr point extent = plan.src_box();
  static constexpr index_t size = plan.src_stage().size;

  /// Along an axis whose taps lie further apart than a block is long, each tap has a piece of the stage to itself.
  static constexpr index_t pieces_of(int axis) {
    return plan.source_step(axis) < plan.axes[axis].step ? plan.axes[axis].kernel : 1;
  }
  static constexpr std::array<index_t, 3> pieces{pieces_of(0), pieces_of(1), pieces_of(2)};

  template <class S>
  KILN_DETAIL_INLINE static void copy_real(const S* src, const point& first, index_t samples, index_t channels,
                                           T* memory) {
    constexpr index_t piece_count = pieces[0] * pieces[1] * pieces[2];
    for (index_t k = 0; k < piece_count; ++k) {
      const std::array<index_t, 3> piece{k / pieces[2] / pieces[1], k / pieces[2] % pieces[1], k % pieces[2]};
      point from = first;
      point to{};
      point count{samples, channels, {}};
      KILN_DETAIL_UNROLL
      for (int i = 0; i < 3; ++i) {
        const index_t length = extent.x[i] / pieces[i];
        const index_t begin = first.x[i] + piece[i] * plan.axes[i].step;
        const interval real = intersect({begin, begin + length}, {0, plan.axes[i].in});
        from.x[i] = real.begin;
        to.x[i] = piece[i] * length + real.begin - begin;
        count.x[i] = real.size();
      }
      if (count.x[0] > 0 && count.x[1] > 0 && count.x[2] > 0) {
        load_box<Layer::src_strides, source, extent.c>(src, from, memory, to, count);
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
