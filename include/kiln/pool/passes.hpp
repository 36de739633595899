// The passes as tasks: each finds its box, copies through tiles what the plan says, and calls a kernel.
#pragma once

#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/pool/gather.hpp>
#include <kiln/pool/layer.hpp>
#include <kiln/pool/reduce.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// How a task reaches the tensors of one spec: as they lie, or through a tile of at most `Extent`.
template <class Layer, strides Tensor, bool Staged, point Extent, class Lane = typename Layer::real>
struct pool_route {
  static constexpr strides tile = Layer::plan.packed(Extent);
  static constexpr index_t bytes = Staged ? round_up(tile.sample * Extent.n * index_t{sizeof(Lane)}, cache_line) : 0;

  template <class T>
  KILN_DETAIL_INLINE static auto read(const T* tensor, std::byte* memory, const pool_box& box) {
    if constexpr (Staged) {
      if (!box.empty())
        load_box<Tensor, tile, Extent.c>(tensor, box.at, reinterpret_cast<Lane*>(memory), {}, box.extent);
    }
    return operand(tensor, memory, box);
  }

  /// Where to write, before close().
  template <class T>
  KILN_DETAIL_INLINE static auto operand(T* tensor, std::byte* memory, const pool_box& box) {
    if constexpr (Staged) {
      return pool_operand<tile, Lane>{
          displaced(reinterpret_cast<Lane*>(memory), tile.origin - offset_of(tile, box.at))};
    } else {
      return pool_operand<Tensor, T>{tensor};
    }
  }

  template <class T>
  KILN_DETAIL_INLINE static void close(T* tensor, std::byte* memory, const pool_box& box) {
    if constexpr (Staged) {
      store_box<tile, Tensor, Extent.c, Layer::channels>(reinterpret_cast<Lane*>(memory), {}, tensor, box.at,
                                                         box.extent);
    } else if constexpr (Layer::channels % Tensor.block != 0) {
      if (box.at.c + box.extent.c == Layer::channels)
        zero_unused_lanes<Tensor, Layer::channels>(tensor, box.at, box.extent);
    }
  }

  KILN_DETAIL_INLINE static no_operand read(no_operand /*tensor*/, std::byte* /*memory*/, const pool_box& /*box*/) {
    return {};
  }
};

/// One walk of a layer. With `Doubled`, its scratch has room for a second tile of each spec.
template <class Layer, pool_walk Walk, bool Doubled = false>
class pool_pass {
  using element = typename Layer::element;
  using winner = typename Layer::winner;
  static constexpr pool_tiling tiling = Layer::template tiling<Walk>;
  using src_route = pool_route<Layer, Layer::src_strides, Layer::plan.stage_src, tiling.src>;
  using dst_route = pool_route<Layer, Layer::dst_strides, Layer::plan.stage_dst, tiling.dst>;
  using winner_route = pool_route<Layer, Layer::winner_strides, Walk == pool_walk::refind, tiling.dst, winner>;
  static constexpr index_t pair_bytes = src_route::bytes + dst_route::bytes;

 public:
  static constexpr scratch_need need{.per_thread = pair_bytes * (Doubled ? 2 : 1) + winner_route::bytes};

  /// Checks `arguments`, and then calls `task(box, memory)` for each box.
  template <class Executor, class Task, class... Arguments>
  KILN_DETAIL_INLINE static status run(Executor& executor, std::span<std::byte> lent, index_t batch, Task task,
                                       const Arguments&... arguments) {
    scratch_space scratch(lent, need, executor.threads());
    if (const status s = validate(arguments..., scratch.as_argument()); !s.ok() || batch == 0) return s;
    if (const status s = scratch.acquire(); !s.ok()) return s;
    constexpr double cycles =
        (volume(Layer::geometry.inputs(1)) + volume(Layer::geometry.outputs(1)) * Layer::cells) / Layer::vector::lanes;
    run_tasks(executor, tiling.tasks(batch), cycles * static_cast<double>(batch), [&](index_t number, int thread) {
      task(tiling.box(number, batch), need.per_thread > 0 ? scratch.of_thread<std::byte>(thread) : nullptr);
    });
    return {};
  }

  /// The operands are those of window_kernel. `carried`, `wanted` and `winners` are each a pointer or no_operand.
  template <class Carried, class Wanted, class Winners>
  KILN_DETAIL_INLINE static void reduce(const pool_box& box, std::byte* memory, const element* src, Carried carried,
                                        Wanted wanted, element* out, Winners winners) {
    const pool_box inputs = inputs_of(box);
    std::byte* const second = Doubled ? memory + pair_bytes : nullptr;
    reduce_windows<Layer>(box, src_route::read(src, memory, inputs), src_route::read(carried, second, inputs),
                          dst_route::read(wanted, Doubled ? second + src_route::bytes : nullptr, box),
                          dst_route::operand(out, memory + src_route::bytes, box), in_workspace(winners));
    dst_route::close(out, memory + src_route::bytes, box);
  }

  /// A whole backward pass. `known` is no_operand for an average. For a maximum it points to the winners, or in a
  /// refind to `src`, and `described` is that argument.
  template <class Executor, class Given, class Known, class... Described>
  KILN_DETAIL_INLINE static status backward(Executor& executor, const Given& a, Known known,
                                            const Described&... described) {
    const auto task = [&](const pool_box& box, std::byte* memory) {
      const pool_box outputs = outputs_of(box);
      const auto winners = find_winners(outputs, memory, known);
      gather_gradients<Layer>(box, dst_route::read(a.diff_dst.data(), memory + src_route::bytes, outputs), winners,
                              src_route::operand(a.diff_src.data(), memory, box));
      src_route::close(a.diff_src.data(), memory, box);
    };
    return run(executor, a.scratch, a.diff_dst.batch(), task, described..., input("diff_dst", a.diff_dst),
               output("diff_src", a.diff_src));
  }

 private:
  KILN_DETAIL_INLINE static pool_box inputs_of(pool_box box) {
    box.set(0, Layer::depth.inputs_of(box.along(0)));
    box.set(1, Layer::height.inputs_of(box.along(1)));
    box.set(2, Layer::width.inputs_of(box.along(2)));
    return box;
  }

  /// Along the row, this goes from the start of a vector to the last window that any lane of the box reads.
  KILN_DETAIL_INLINE static pool_box outputs_of(pool_box box) {
    constexpr index_t pixels = Layer::plan.pixels();
    constexpr index_t place = pixels * Layer::plan.phases(Layer::width);
    const interval row = Layer::width.outputs_of({box.at.x[2], round_up(box.along(2).end, place)});
    box.set(0, Layer::depth.outputs_of(box.along(0)));
    box.set(1, Layer::height.outputs_of(box.along(1)));
    box.set(2, {row.begin / pixels * pixels, row.end});
    return box;
  }

  template <class Winners>
  KILN_DETAIL_INLINE static auto in_workspace(Winners winners) {
    if constexpr (std::is_pointer_v<Winners>) {
      return pool_operand<Layer::winner_strides, std::remove_pointer_t<Winners>>{winners};
    } else {
      return winners;
    }
  }

  template <class Known>
  KILN_DETAIL_INLINE static auto find_winners(const pool_box& outputs, std::byte* memory, Known known) {
    if constexpr (Walk == pool_walk::refind) {
      const auto winners = winner_route::operand(static_cast<winner*>(nullptr), memory + pair_bytes, outputs);
      if (!outputs.empty()) {
        const auto src = src_route::read(known, memory, inputs_of(outputs));
        reduce_windows<Layer>(outputs, src, no_operand{}, no_operand{}, no_operand{}, winners);
      }
      return winners;
    } else {
      return in_workspace(known);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
