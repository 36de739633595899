// The gradient of the bias: the sum of diff_dst over all but its channel.
#pragma once

#include <kiln/convolution/common/cost.hpp>
#include <kiln/convolution/common/pixel_blocks.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/simd/math.hpp>
#include <kiln/tensor/copy_box.hpp>
#include <kiln/tensor/spec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// A task stages blocks of a slice of the channels as rows, sums each row in `T`, and adds the rows up in double.
template <class Spec, class T, index_t Budget>
class bias_gradient {
  static constexpr strides tensor = placement_of<Spec>.strides;
  static constexpr index_t channels = Spec::dims[1];
  // Half of the budget goes to the partitions' totals, and the rest to a thread's rows, of at least 48 elements each.
  static constexpr index_t most_partitions =
      min(ceil_div(least_tasks, ceil_div(channels, 64)), max(Budget / 2 / 8 / channels, 1));
  static constexpr index_t room =
      (Budget - most_partitions * channels * 8 - 3 * index_t{cache_line}) / index_t{sizeof(T)};
  static constexpr index_t slice = min(min(channels, 64), max(room / 48, 1));
  static constexpr index_t slices = ceil_div(channels, slice);
  static constexpr pixel_blocks blocks = [] {
    point extent = placement_of<Spec>.extent;
    if (extent.n == dynamic) extent.n = typical_batch;
    return cut_pixels(extent, min(slice > 16 ? 256 : 1024, max((room / slice - 16) / 32, 1) * 32));
  }();
  static constexpr point block = blocks.block;
  static constexpr strides rows{.sample = block.x[0] * block.x[1] * block.x[2],
                                .channel = round_up(pixel_blocks::pixels(block), 32) + 16,
                                .spatial = {block.x[1] * block.x[2], block.x[2], 1}};

 public:
  static constexpr scratch_need need{most_partitions * channels * index_t{sizeof(double)},
                                     slice* rows.channel* index_t{sizeof(T)}};

  template <class Executor>
  KILN_DETAIL_INLINE static void run(const typename Spec::element* diff_dst, index_t batch, T* diff_bias,
                                     bool accumulate, const scratch_space& scratch, Executor& executor) {
    const index_t count = blocks.count(batch);
    const index_t partitions = min(most_partitions, count);
    auto* const totals = scratch.shared<double>();
    run_tasks(executor, partitions * slices, static_cast<double>(Spec::size(batch)) / 2, [&](index_t task, int thread) {
      const index_t first = task % slices * slice;
      sum_partition(diff_dst, batch, {first, min(first + slice, channels)},
                    partition_of(count, partitions, task / slices), totals + task / slices * channels + first,
                    scratch.of_thread<T>(thread));
    });
    for (index_t c = 0; c < channels; ++c) {
      double total = accumulate ? diff_bias[c] : 0;
      for (index_t partition = 0; partition < partitions; ++partition) total += totals[partition * channels + c];
      diff_bias[c] = static_cast<T>(total);
    }
  }

 private:
  KILN_DETAIL_INLINE static T sum_row(const T* row, index_t count) {
    using V = vec<T>;
    V even{};
    V odd{};
    index_t i = 0;
    for (; i + 2 * V::lanes <= count; i += 2 * V::lanes) {
      even = even + load<V>(row + i);
      odd = odd + load<V>(row + i + V::lanes);
    }
    for (; i < count; i += V::lanes) even = even + load_first<V>(row + i, min(count - i, V::lanes));
    return sum_of_lanes(even + odd);
  }

  KILN_DETAIL_NOINLINE static void sum_partition(const typename Spec::element* diff_dst, index_t batch, interval range,
                                                 interval partition, double* totals, T* staged) {
    double sums[slice] = {};
    for (index_t b = partition.begin; b < partition.end; ++b) {
      const pixel_blocks::box box = blocks.at(b, batch, range);
      load_box<tensor, rows, slice>(diff_dst, box.first, staged, {}, box.size);
      for (index_t c = 0; c < range.size(); ++c)
        sums[c] += sum_row(staged + c * rows.channel, pixel_blocks::pixels(box.size));
    }
    for (index_t c = 0; c < range.size(); ++c) totals[c] = sums[c];
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
