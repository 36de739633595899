// The passes as tasks: each finds its box, copies through tiles what the plan says, and calls the kernels.
#pragma once

#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/pool/gather.hpp>
#include <kiln/pool/layer.hpp>
#include <kiln/pool/reduce.hpp>
#include <kiln/pool/route.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The passes that make one walk of a layer. Only grad_grad `Carries` a second tensor of the spec `src`.
template <class Layer, pool_walk Walk, bool Carries = false>
class pool_pass {
  using element = typename Layer::element;
  using real = typename Layer::real;
  using winner = typename Layer::winner;
  static constexpr pool_plan plan = Layer::plan;
  static constexpr pool_tiling tiling = Layer::template tiling<Walk>;
  static constexpr box_traits traits = tiling.traits();

  // A thread's scratch, in order.
  using src_route = pool_route<Layer, Layer::src_strides, plan.stage_src, tiling.src, 0>;
  using dst_route = pool_route<Layer, Layer::dst_strides, plan.stage_dst, tiling.dst, src_route::end>;
  using carried_route = pool_route<Layer, Layer::src_strides, Carries && plan.stage_src, tiling.src, dst_route::end>;
  using wanted_route =
      pool_route<Layer, Layer::dst_strides, Walk == pool_walk::match && plan.stage_dst, tiling.dst, carried_route::end>;
  using winner_tile = pool_tile<Layer, tiling.dst, winner, Walk == pool_walk::refind, wanted_route::end>;
  using middle_tile = pool_tile<Layer, tiling.middle(), real, plan.separates(Walk), winner_tile::end>;
  using pick_tile = pool_tile<Layer, tiling.middle(), std::conditional_t<Carries, real, winner>,
                              plan.separates(Walk) && !Layer::averages, middle_tile::end>;

  static constexpr no_operand no{};

 public:
  static constexpr scratch_need need{.per_thread = pick_tile::end};

  /// `workspace` is null if no winners are wanted, and `described` is that argument.
  template <class Executor, class Given, class... Described>
  static status forward(Executor& executor, const Given& a, winner* workspace, const Described&... described) {
    const auto task = [&](const pool_box& box, std::byte* memory) {
      const auto src = src_route::read(a.src.data(), inputs_of(box), memory);
      const auto dst = dst_route::open(a.dst.data(), box, memory);
      if (workspace == nullptr) {
        reduce(box, memory, src, no, dst, no);
      } else if constexpr (!Layer::averages) {
        reduce(box, memory, src, no, dst, pool_operand<Layer::winner_strides, winner>{workspace});
      }
      dst_route::close(a.dst.data(), box, memory);
    };
    return run(executor, a.scratch, a.src.batch(), task, input("src", a.src), output("dst", a.dst), described...);
  }

  /// `known` is no_operand for an average. For a maximum it points to the winners, or in a refind to `src`, and
  /// `described` is that argument.
  template <class Executor, class Given, class Known, class... Described>
  static status backward(Executor& executor, const Given& a, Known known, const Described&... described) {
    const auto task = [&](const pool_box& box, std::byte* memory) {
      const pool_box outputs = outputs_of(box);
      const auto winners = find_winners(outputs, memory, known);
      const auto diff_dst = dst_route::read(a.diff_dst.data(), outputs, memory);
      gather(box, outputs, memory, diff_dst, winners, src_route::open(a.diff_src.data(), box, memory));
      src_route::close(a.diff_src.data(), box, memory);
    };
    return run(executor, a.scratch, a.diff_dst.batch(), task, described..., input("diff_dst", a.diff_dst),
               output("diff_src", a.diff_src));
  }

  template <class Executor, class Given>
  static status grad_grad(Executor& executor, const Given& a) {
    const auto task = [&](const pool_box& box, std::byte* memory) {
      const auto src = src_route::read(a.src.data(), inputs_of(box), memory);
      const auto carried = carried_route::read(a.diff_diff_src.data(), inputs_of(box), memory);
      const auto picked = dst_route::open(a.diff_diff_dst.data(), box, memory);
      if constexpr (Walk == pool_walk::match) {
        reduce_windows<Layer, traits>(box, src, carried, wanted_route::read(a.dst.data(), box, memory), no, picked);
      } else {
        reduce(box, memory, src, carried, no, picked);
      }
      dst_route::close(a.diff_diff_dst.data(), box, memory);
    };
    return run(executor, a.scratch, a.src.batch(), task, input("src", a.src), input("dst", a.dst),
               input("diff_diff_src", a.diff_diff_src), output("diff_diff_dst", a.diff_diff_dst));
  }

 private:
  /// Checks `arguments`, and then calls `task(box, memory)` for each box.
  template <class Executor, class Task, class... Arguments>
  KILN_DETAIL_INLINE static status run(Executor& executor, std::span<std::byte> lent, index_t batch, Task task,
                                       const Arguments&... arguments) {
    scratch_space scratch(lent, need, executor.threads());
    if (const status s = validate(arguments..., scratch.as_argument()); !s.ok() || batch == 0) return s;
    if (const status s = scratch.acquire(); !s.ok()) return s;
    constexpr double taps = volume(Layer::geometry.inputs(1)) + volume(Layer::geometry.outputs(1)) * Layer::cells;
    run_tasks(executor, tiling.tasks(batch), taps / plan.lanes * static_cast<double>(batch),
              [&](index_t number, int thread) {
                task(tiling.box(number, batch), need.per_thread > 0 ? scratch.of_thread<std::byte>(thread) : nullptr);
              });
    return {};
  }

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

  KILN_DETAIL_INLINE static pool_box between(pool_box inputs, const pool_box& outputs) {
    inputs.set(2, outputs.along(2));
    return inputs;
  }

  /// The tile that passes picks or winners between the halves, if there are any.
  template <class Operand>
  KILN_DETAIL_INLINE static auto picks_for(const pool_box& middle, std::byte* memory) {
    if constexpr (Operand::given) {
      return pick_tile::holding(middle, memory);
    } else {
      return no;
    }
  }

  template <class Src, class Carried, class Out, class Picked>
  KILN_DETAIL_INLINE static void reduce(const pool_box& box, std::byte* memory, Src src, Carried carried, Out out,
                                        Picked picked) {
    if constexpr (plan.separates_reduce) {
      const pool_box middle = between(inputs_of(box), box);
      const auto values = middle_tile::holding(middle, memory);
      const auto picks = picks_for<Picked>(middle, memory);
      reduce_windows<along_rows<Layer>, traits>(middle, src, carried, no, values, picks);
      reduce_windows<across_rows<Layer>, traits>(box, values, picks, no, out, picked);
    } else {
      reduce_windows<Layer, traits>(box, src, carried, no, out, picked);
    }
  }

  template <class DiffDst, class Winners, class DiffSrc>
  KILN_DETAIL_INLINE static void gather(const pool_box& box, const pool_box& outputs, std::byte* memory,
                                        DiffDst diff_dst, Winners winners, DiffSrc diff_src) {
    if constexpr (plan.separates_gather) {
      const pool_box middle = between(box, outputs);
      const auto sums = middle_tile::holding(middle, memory);
      const auto columns = picks_for<Winners>(middle, memory);
      gather_gradients<across_rows<Layer>, traits>(middle, diff_dst, winners, sums, columns);
      gather_gradients<along_rows<Layer>, traits>(box, sums, columns, diff_src, no);
    } else {
      gather_gradients<Layer, traits>(box, diff_dst, winners, diff_src, no);
    }
  }

  template <class Known>
  KILN_DETAIL_INLINE static auto find_winners(const pool_box& outputs, std::byte* memory, Known known) {
    if constexpr (Layer::averages) {
      return no;
    } else if constexpr (Walk == pool_walk::refind) {
      const auto winners = winner_tile::holding(outputs, memory);
      if (!outputs.empty())
        reduce(outputs, memory, src_route::read(known, inputs_of(outputs), memory), no, no, winners);
      return winners;
    } else {
      return pool_operand<Layer::winner_strides, const winner>{known};
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
