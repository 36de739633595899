// The gradient of the weights, on arguments that are known to be good: its tasks, and the adding up of their
// partitions.
#pragma once

#include <kiln/convolution/common/gemm.hpp>
#include <kiln/convolution/common/stage_copy.hpp>
#include <kiln/convolution/direct_weights/depthwise_kernel.hpp>
#include <kiln/convolution/direct_weights/kernel.hpp>
#include <kiln/convolution/problem/algorithm.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/tensor/copy_box.hpp>
#include <kiln/tensor/prefetch.hpp>
#include <new>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Sums are formed in levels, each of a few hundred terms: pixels, blocks, deposits, partitions. That bounds their
/// error.
template <class Layer>
class weight_gradient {
  static constexpr const gradient_plan& plan = Layer::plan;
  using T = typename Layer::compute;

  static constexpr index_t taps = plan.taps();
  static constexpr index_t weights = plan.weights();
  static constexpr index_t slices = plan.slices();
  static constexpr index_t slice_sums = plan.slice_sums();
  static constexpr index_t partition_size = slices * slice_sums;
  static constexpr input_stage diff_stage = plan.diff_stage();
  static constexpr stage src_stage = plan.src_stage();

  /// The weights of one channel of src, in the whole and in a slice.
  static constexpr index_t whole_row = plan.outputs * taps;
  static constexpr index_t slice_row = plan.slice_outputs * taps;
  static constexpr index_t spare_rows = plan.spare_rows();

  static constexpr index_t src_at = plan.src_at();
  static constexpr index_t diff_at = plan.diff_at();
  static constexpr index_t sums_at = plan.sums_at();
  static constexpr index_t spare_at = sums_at + slice_sums;

 public:
  using arguments = typename Layer::gradient_arguments;

  template <class Executor>
  KILN_DETAIL_INLINE static void run(const arguments& a, const scratch_space& scratch, Executor& executor) {
    const index_t blocks = plan.blocks.count(a.batch);
    const index_t partitions = min(plan.partitions, blocks);
    if (blocks == 0 && !a.accumulate) zero_run(a.diff_weights, weights);
    for (int thread = 0; thread < scratch.threads(); ++thread) new (scratch.of_thread<void>(thread)) stage_contents{};

    T* const parts = plan.partitions > 1 && partitions > 1 ? scratch.shared<T>() : nullptr;
    run_tasks(executor, partitions * slices, plan.cost_per_sample * static_cast<double>(a.batch),
              [&](index_t task, int thread) {
                run_task(a, task, blocks, partitions, parts != nullptr ? parts + task * slice_sums : nullptr,
                         scratch.of_thread<T>(thread));
              });
    if (parts == nullptr) return;
    run_tasks(executor, ceil_div(partition_size, merge_length), static_cast<double>(partitions * partition_size) / 8,
              [&](index_t task, int /*thread*/) { merge(parts, partitions, task * merge_length); });
    run_tasks(executor, slices, static_cast<double>(partition_size), [&](index_t task, int thread) {
      deposit(parts + task * slice_sums, slice_of(task), a.diff_weights, a.accumulate,
              scratch.of_thread<T>(thread) + spare_at);
    });
  }

 private:
  static constexpr index_t blocks_a_deposit = 256;
  static constexpr index_t merge_length = 2048;
  static constexpr index_t group_sums = plan.group_sums();
  static constexpr bool ragged =
      plan.channels % plan.width() != 0 || plan.outputs % plan.slice_outputs != 0 ||
      (plan.use == gradient_lanes::columns && plan.run_taps() * plan.slice_outputs % plan.lanes != 0);

  struct slice {
    interval groups;
    interval channels;
    interval outputs;
  };

  KILN_DETAIL_INLINE static slice slice_of(index_t index) {
    const auto take = [&](index_t size, index_t limit) KILN_DETAIL_LAMBDA_INLINE {
      const index_t begin = index % ceil_div(limit, size) * size;
      index /= ceil_div(limit, size);
      return interval{begin, min(begin + size, limit)};
    };
    slice s{};
    s.outputs = take(plan.slice_outputs, plan.outputs);
    s.channels = take(plan.slice_channels, plan.channels);
    s.groups = take(plan.slice_groups, plan.groups);
    return s;
  }

  KILN_DETAIL_INLINE static interval across_groups(interval groups, interval within, index_t group_size) {
    return {groups.begin * group_size + within.begin, (groups.end - 1) * group_size + within.end};
  }

  static constexpr point src_extent{plan.blocks.block.n, plan.slice_groups* plan.slice_channels, plan.blocks.block.x};
  static constexpr point diff_extent = diff_stage.read_extent(index_max);

  /// Gives the function that, called before every prefetch interval of one block, fetches what the slice `s` reads of
  /// another.
  KILN_DETAIL_INLINE static auto look_ahead(const arguments& a, const slice& s, index_t block) {
    const point next = plan.blocks.at(block, a.batch, across_groups(s.groups, s.channels, plan.channels)).first;
    const index_t first_output = across_groups(s.groups, s.outputs, plan.outputs).begin;
    constexpr index_t steps = plan.prefetches ? plan.block_intervals() : 0;
    using src_fetcher = box_prefetcher<typename Layer::src_element, Layer::src_strides, src_extent, steps>;
    using diff_fetcher = box_prefetcher<typename Layer::dst_element, Layer::dst_strides, diff_extent, steps>;
    return paced_prefetch<src_fetcher, diff_fetcher>{
        {a.src, next, 0}, {a.diff_dst, diff_stage.first_read({next.n, first_output, next.x}), 0}};
  }

  /// Sums a task's slice over its partition of the blocks: into `part`, or if that is null, into diff_weights.
  KILN_DETAIL_NOINLINE static void run_task(const arguments& a, index_t task, index_t all_blocks, index_t partitions,
                                            T* part, T* scratch) {
    const slice s = slice_of(task % slices);
    const interval blocks = partition_of(all_blocks, partitions, task / slices);
    const interval channels = across_groups(s.groups, s.channels, plan.channels);
    const interval outputs = plan.depthwise() ? channels : across_groups(s.groups, s.outputs, plan.outputs);
    auto& held = *std::launder(reinterpret_cast<stage_contents*>(scratch));
    if (held.first.n < 0) {
      // Lanes that nothing keeps are still computed, and some processors are slow on the denormals of stale memory.
      if (ragged) zero_run(scratch + src_at, sums_at - src_at);
      if (!plan.stages_diff) held.first.n = 0;
    }

    for (index_t first = blocks.begin; first < blocks.end; first += blocks_a_deposit) {
      const bool fresh = first == blocks.begin;
      T* const sums = part != nullptr && fresh ? part : scratch + sums_at;
      for (index_t b = first; b < min(first + blocks_a_deposit, blocks.end); ++b) {
        const pixel_blocks::box box = plan.blocks.at(b, a.batch, channels);
        const T* const src = read_src(a, box, scratch + src_at);
        const T* const diff = read_diff(a, box, outputs, scratch + diff_at, held);
        if constexpr (plan.depthwise()) {
          depthwise_gradient_kernel<Layer>::run(src, diff, s.channels.size(), box, sums, b == first,
                                                scratch + spare_at);
        } else {
          const bool last = slices > 1 && b + 1 == blocks.end;
          auto prefetcher = look_ahead(a, last ? slice_of((task + 1) % slices) : s,
                                       last ? partition_of(all_blocks, partitions, (task + 1) / slices).begin : b + 1);
          for (index_t g = 0; g < s.groups.size(); ++g) {
            gradient_kernel<Layer>::run(src + g * plan.channels, displaced(diff, g * plan.outputs), s.channels.size(),
                                        box, sums + g * group_sums, b == first, prefetcher);
          }
        }
      }
      if (part == nullptr) {
        deposit(sums, s, a.diff_weights, a.accumulate || !fresh, scratch + spare_at);
      } else if (!fresh) {
        add_run(sums, part, slice_sums);
      }
    }
  }

  KILN_DETAIL_INLINE static const T* read_src(const arguments& a, const pixel_blocks::box& box,
                                              [[maybe_unused]] T* memory) {
    if constexpr (plan.stages_src) {
      constexpr strides layout = src_stage.layout;
      load_box<Layer::src_strides, layout, src_extent.c>(a.src, box.first, memory, {}, box.size);
      return memory;
    } else {
      return a.src + offset_of(Layer::src_strides, box.first);
    }
  }

  KILN_DETAIL_INLINE static const T* read_diff(const arguments& a, const pixel_blocks::box& box, interval outputs,
                                               [[maybe_unused]] T* memory, [[maybe_unused]] stage_contents& held) {
    const point first{box.first.n, outputs.begin, box.first.x};
    if constexpr (plan.stages_diff) {
      input_stager<diff_stage, Layer::dst_strides>::fill(a.diff_dst, first, box.size.n, outputs.size(), memory, held);
      return memory;
    } else {
      return displaced(a.diff_dst, offset_of(Layer::dst_strides, diff_stage.first_cell(first)));
    }
  }

  /// Writes `count` channels of the sums, from `first` on, as rows of weights that lie `Pitch` apart.
  template <index_t Pitch>
  KILN_DETAIL_INLINE static void transpose_sums(const T* sums, index_t first, index_t count, index_t outputs, T* to) {
    if constexpr (plan.use == gradient_lanes::columns) {
      constexpr strides from{.sample = slice_row, .channel = 1, .spatial = {0, 0, plan.slice_outputs}};
      constexpr strides rows{.sample = Pitch, .channel = taps, .spatial = {0, 0, 1}};
      copy_box<from, rows, plan.slice_outputs, true>(sums, {first, 0, {}}, to, {}, {count, outputs, {1, 1, taps}});
    } else {
      constexpr strides from{.channel = 1, .spatial = {0, 0, plan.sums_pitch()}};
      constexpr strides rows{.channel = Pitch, .spatial = {0, 0, 1}};
      copy_box<from, rows, plan.slice_channels, false>(sums, {0, first, {}}, to, {},
                                                       {1, count, {1, 1, outputs * taps}});
    }
  }

  /// Moves a slice's sums to their places among the weights. It adds to those if `adds` is set.
  KILN_DETAIL_NOINLINE static void deposit(const T* sums, const slice& s, T* diff_weights, bool adds, T* spare) {
    for (index_t g = 0; g < s.groups.size(); ++g) {
      const index_t channel = (s.groups.begin + g) * plan.channels + s.channels.begin;
      deposit_group(sums + g * group_sums, s, diff_weights + channel * whole_row + s.outputs.begin * taps, adds, spare);
    }
  }

  KILN_DETAIL_INLINE static void deposit_group(const T* sums, const slice& s, T* to, bool adds, T* spare) {
    if (!adds) return transpose_sums<whole_row>(sums, 0, s.channels.size(), s.outputs.size(), to);
    for (index_t first = 0; first < s.channels.size(); first += spare_rows) {
      const index_t count = min(spare_rows, s.channels.size() - first);
      transpose_sums<slice_row>(sums, first, count, s.outputs.size(), spare);
      for (index_t c = 0; c < count; ++c)
        add_run(spare + c * slice_row, to + (first + c) * whole_row, s.outputs.size() * taps);
    }
  }

  /// Adds part of every later partition to the first.
  KILN_DETAIL_NOINLINE static void merge(T* parts, index_t partitions, index_t first) {
    const index_t count = min(merge_length, partition_size - first);
    for (index_t partition = 1; partition < partitions; ++partition)
      add_run(parts + partition * partition_size + first, parts + first, count);
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
