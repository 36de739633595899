// Cutting the pixels of a batch into blocks, and the blocks into partitions, for the passes that sum over them.
#pragma once

#include <kiln/tensor/placement.hpp>

namespace kiln::detail {

/// Each block is consecutive pixels in row-major order: part of a row, whole rows, whole planes or whole samples.
/// So the pixels of a block that the tensor's end cuts short are the first of a whole one's.
struct pixel_blocks {
  point extent{};  ///< Of the tensor. Its n and c are not used.
  point block{};

  [[nodiscard]] KILN_DETAIL_INLINE static constexpr index_t pixels(const point& p) {
    return p.n * p.x[0] * p.x[1] * p.x[2];
  }

  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t count(index_t batch) const {
    return ceil_div(batch, block.n) * ceil_div(extent.x[0], block.x[0]) * ceil_div(extent.x[1], block.x[1]) *
           ceil_div(extent.x[2], block.x[2]);
  }

  struct box {
    point first;
    point size;
  };

  /// Block number `index`, of the channels in `channels`.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr box at(index_t index, index_t batch, interval channels) const {
    box result{{0, channels.begin, {}}, {0, channels.size(), {}}};
    KILN_DETAIL_UNROLL
    for (int i = 2; i >= 0; --i) {
      const index_t along = ceil_div(extent.x[i], block.x[i]);
      result.first.x[i] = index % along * block.x[i];
      result.size.x[i] = min(block.x[i], extent.x[i] - result.first.x[i]);
      index /= along;
    }
    result.first.n = index * block.n;
    result.size.n = min(block.n, batch - result.first.n);
    return result;
  }
};

/// Even blocks of at most `most` pixels, for a batch of `extent.n`.
constexpr pixel_blocks cut_pixels(const point& extent, index_t most) {
  pixel_blocks result{extent, {1, 1, {1, 1, 1}}};
  const auto even = [&](index_t size) { return ceil_div(size, ceil_div(size, max(most, 1))); };
  for (int i = 2; i >= 0; --i) {
    result.block.x[i] = even(extent.x[i]);
    most /= extent.x[i];
  }
  result.block.n = even(extent.n);
  return result;
}

/// Partition number `partition` of `partitions` nearly equal ones.
KILN_DETAIL_INLINE constexpr interval partition_of(index_t count, index_t partitions, index_t partition) {
  const auto start = [&](index_t i)
                         KILN_DETAIL_LAMBDA_INLINE { return count / partitions * i + min(count % partitions, i); };
  return {start(partition), start(partition + 1)};
}

}  // namespace kiln::detail
