// How a task reaches a tensor: as it lies, or through a tile in the thread's scratch.
#pragma once

#include <cstddef>
#include <kiln/pool/walk.hpp>
#include <kiln/tensor/storage.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// A tile for boxes of at most `Extent`, from byte `Start` of a thread's scratch up to `end`. It takes no room unless
/// it is `Used`.
template <class Layer, point Extent, class Lane, bool Used, index_t Start>
struct pool_tile {
  static constexpr strides layout = Layer::plan.packed(Extent);
  static constexpr index_t end =
      Start + (Used ? round_up(layout.sample * Extent.n * index_t{sizeof(Lane)}, cache_line) : 0);

  KILN_DETAIL_INLINE static Lane* data(std::byte* memory) { return reinterpret_cast<Lane*>(memory + Start); }

  KILN_DETAIL_INLINE static pool_operand<layout, Lane> holding(const pool_box& box, std::byte* memory) {
    return {displaced(data(memory), layout.origin - offset_of(layout, box.at))};
  }
};

/// To a tensor with the strides `Tensor`.
template <class Layer, strides Tensor, bool Staged, point Extent, index_t Start>
struct pool_route {
  using tile = pool_tile<Layer, Extent, typename Layer::real, Staged, Start>;
  static constexpr index_t end = tile::end;

  template <class T>
  KILN_DETAIL_INLINE static auto read(const T* tensor, const pool_box& box, std::byte* memory) {
    if constexpr (Staged) {
      if (!box.empty()) load_box<Tensor, tile::layout, Extent.c>(tensor, box.at, tile::data(memory), {}, box.extent);
    }
    return open(tensor, box, memory);
  }

  /// Where to write, before close().
  template <class T>
  KILN_DETAIL_INLINE static auto open(T* tensor, const pool_box& box, std::byte* memory) {
    if constexpr (Staged) {
      return tile::holding(box, memory);
    } else {
      return pool_operand<Tensor, T>{tensor};
    }
  }

  template <class T>
  KILN_DETAIL_INLINE static void close(T* tensor, const pool_box& box, std::byte* memory) {
    constexpr index_t channels = Layer::channels;
    if constexpr (Staged) {
      store_box<tile::layout, Tensor, Extent.c, channels>(tile::data(memory), {}, tensor, box.at, box.extent);
    } else if constexpr (channels % Tensor.block != 0) {
      if (box.at.c + box.extent.c == channels) zero_unused_lanes<Tensor, channels>(tensor, box.at, box.extent);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
