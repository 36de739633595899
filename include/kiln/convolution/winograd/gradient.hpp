// The Winograd form of backward_weights, on arguments that are known to be good.
//
// It is forward's flow transposed: src is transformed as there, diff_dst by the transpose of the outputs' transform,
// and the sum of their products over the tiles by the transpose of the weights'.
#pragma once

#include <kiln/convolution/common/gemm.hpp>
#include <kiln/convolution/common/pixel_blocks.hpp>
#include <kiln/convolution/winograd/fetch.hpp>
#include <kiln/convolution/winograd/tiles.hpp>
#include <kiln/convolution/winograd/weights.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
/// A task sums a weight block over a partition of the tiles. Sums are formed in levels: tiles, blocks, deposits,
/// partitions. That bounds their error.
template <class Layer>
class gradient {
  static constexpr const pass_plan& p = Layer::plan;
  using T = typename Layer::compute;
  static constexpr index_t weights = Layer::problem.shape.weights();
  static constexpr index_t partition_size = round_up(weights, p.line);

  static constexpr index_t inputs_at = p.inputs_at(conv_job::gradient);
  static constexpr index_t outputs_at = p.outputs_at(conv_job::gradient);
  static constexpr index_t sums_at = p.weights_at(conv_job::gradient);

 public:
  using arguments = typename Layer::gradient_arguments;

  template <class Executor>
  KILN_DETAIL_INLINE static void run(const arguments& a, const scratch_space& scratch, Executor& executor) {
    const index_t tiles = a.batch * p.sample_tiles();
    const index_t partitions = min(p.partitions, tiles);
    if (tiles == 0 && !a.accumulate) zero_run(a.diff_weights, weights);

    T* const later = scratch.shared<T>();
    run_tasks(executor, partitions * p.weight_blocks(), p.cost_per_sample * static_cast<double>(a.batch),
              [&](index_t task, int thread) {
                const index_t partition = task / p.weight_blocks();
                run_task(a, task % p.weight_blocks(), partition_of(tiles, partitions, partition),
                         partition == 0 ? a.diff_weights : later + (partition - 1) * partition_size,
                         partition == 0 && a.accumulate, scratch.of_thread<T>(thread));
              });
    if (partitions <= 1) return;
    run_tasks(executor, ceil_div(weights, merge_length), static_cast<double>(partitions * weights) / 8,
              [&](index_t task, int /*thread*/) {
                const index_t first = task * merge_length;
                for (index_t partition = 0; partition < partitions - 1; ++partition)
                  add_run(later + partition * partition_size + first, a.diff_weights + first,
                          min(merge_length, weights - first));
              });
  }

 private:
  static constexpr index_t blocks_a_deposit = 128;
  static constexpr index_t merge_length = 2048;

  static constexpr gemm_shape kernel_shape{p.mr, p.nr, 1, p.in_pitch(), p.out_pitch(), p.out_pitch(), 0};
  using kernel = gemm_panel<vec<T, p.out.lanes>, kernel_shape>;
  using fetcher = look_ahead<Layer, p.live_panels()>;

  KILN_DETAIL_NOINLINE static void run_task(const arguments& a, index_t weight_block, interval tiles, T* to, bool adds,
                                            T* scratch) {
    const index_t group = weight_block / p.in.parts / p.out.parts;
    const part in = p.in.part_at(group, weight_block / p.out.parts % p.in.parts);
    const part out = p.out.part_at(group, weight_block % p.out.parts);
    // Lanes that nothing keeps are still computed, and some processors are slow on the denormals of stale memory.
    zero_run(scratch, inputs_at);

    const index_t blocks = ceil_div(tiles.size(), p.block);
    for (index_t b = 0; b < blocks; ++b) {
      const interval partition = partition_of(tiles.size(), blocks, b);
      const interval block{tiles.begin + partition.begin, tiles.begin + partition.end};
      tile_walk<Layer, false>::read(a.src, in, block, scratch + inputs_at, scratch);
      tile_walk<Layer, true>::read(a.diff_dst, out, block, scratch + outputs_at, scratch);
      const interval next{block.end, min(block.end + p.block, a.batch * p.sample_tiles())};
      fetcher prefetcher{{a.src, in, next}, {a.diff_dst, out, next}};
      multiply(out, block.size(), scratch, b % blocks_a_deposit != 0, prefetcher);
      if ((b + 1) % blocks_a_deposit == 0 || b + 1 == blocks) {
        weight_transform<Layer, Layer::problem.plain_weights()>::deposit(scratch + sums_at, in, out, to,
                                                                         adds || b >= blocks_a_deposit);
      }
    }
  }

  /// The sums of idle panels stay stale. They feed only taps that the kernel lacks.
  KILN_DETAIL_NOINLINE static void multiply(const part& out, index_t tiles, T* scratch, bool adds,
                                            fetcher& prefetcher) {
    for (int u = 0; u < p.shape.points(); ++u) {
      for (index_t panel = 0; panel < p.panels(); ++panel) {
        if (!p.is_live(out, panel, u)) continue;
        const index_t column = panel * p.panel_width();
        prefetcher();
        kernel::run(scratch + inputs_at + u * p.in_plane(), scratch + outputs_at + u * p.out_plane() + column,
                    scratch + sums_at + u * p.gradient_plane() + column, p.depth(), tiles, adds);
      }
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
