// The passes as tasks: each finds its box, copies through tiles what the plan says, and calls the kernels.
#pragma once

#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/pool/gather.hpp>
#include <kiln/pool/layer.hpp>
#include <kiln/pool/quads.hpp>
#include <kiln/pool/reduce.hpp>
#include <kiln/pool/route.hpp>
#include <kiln/pool/scatter.hpp>
#include <kiln/pool/slide.hpp>
#include <kiln/tensor/optional.hpp>
#include <span>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// What both operators' `forward` takes for 8-bit elements.
template <class Layer>
struct byte_pool_arguments {
  required_input<typename Layer::src> src;
  required_output<typename Layer::dst> dst;
  int zero_point = 0;  ///< The value of the padding that an average counts.
  std::span<std::byte> scratch = {};
};

template <class Layer>
struct gradient_rules {
  static_assert(!Layer::quantized, "kiln: 8-bit pooling has only a forward pass");
};

/// Gives the one error if it has none.
template <class Layer>
constexpr bool has_gradients() {
  enforce<gradient_rules<Layer>>();
  return !Layer::quantized;
}

/// The passes that make one walk of a layer. Only grad_grad `Carries` a gradient beside `src`.
template <class Layer, pool_walk Walk, bool Carries = false>
class pool_pass {
  using element = typename Layer::element;
  using real = typename Layer::real;
  using winner = typename Layer::winner;
  static constexpr pool_plan plan = Layer::plan;
  static constexpr pool_tiling tiling = Layer::cut(Walk);
  static constexpr box_traits traits = tiling.traits();

  static constexpr bool slides = Walk == pool_walk::slide;
  static constexpr bool slides_once = slides && Layer::cells == Layer::width.kernel;
  static constexpr bool gathers = !writes_dst(Walk);
  static constexpr pool_problem problem = Layer::problem;

  // A thread's scratch, in order. A gather is done with `src` before it writes `diff_src`, so they share a tile.
  using src_route = pool_route<Layer, problem.src, Walk != pool_walk::gather && plan.stage_src, tiling.src, 0>;
  using diff_src_route = pool_route<Layer, problem.diff_src, (gathers || Carries) && Layer::stage_diff_src, tiling.src,
                                    gathers ? 0 : src_route::end>;
  using dst_route = pool_route<Layer, problem.dst, (Carries ? Walk == pool_walk::match : !gathers) && plan.stage_dst,
                               tiling.dst, max(src_route::end, diff_src_route::end)>;
  using diff_dst_route =
      pool_route<Layer, problem.diff_dst, (gathers || Carries) && Layer::stage_diff_dst, tiling.dst, dst_route::end>;
  using winner_tile = pool_tile<Layer, tiling.dst, winner, Walk == pool_walk::refind, diff_dst_route::end>;
  using middle_tile = pool_tile<Layer, tiling.middle(), real, plan.separates(Walk) && !slides_once, winner_tile::end>;
  using pick_tile =
      pool_tile<Layer, tiling.middle(), std::conditional_t<Carries, real, winner>,
                plan.separates(Walk) && !Layer::averages && !Layer::quantized && !slides, middle_tile::end>;
  using slices_tile = pool_tile<Layer, tiling.slices(), real, slides && (Layer::depth.kernel > 1), pick_tile::end>;
  static constexpr index_t line_pixels =
      tiling.dst.x[2] + (plan.across_pixels ? Layer::width.kernel + 3 * plan.pixels() : 0);
  static constexpr point line{1, plan.run > 0 ? plan.run : tiling.dst.c, {1, 1, line_pixels}};
  using line_tile = pool_tile<Layer, line, real, (slides_once ? plan.across_pixels : slides), slices_tile::end>;
  using sums_tile = pool_tile<Layer, tiling.largest(), double, gathers && plan.scatters, line_tile::end>;

  static constexpr no_operand no{};

 public:
  static constexpr scratch_need need{.per_thread = sums_tile::end};

  /// `workspace` is null if no winners are wanted, and `described` is that argument.
  template <class Executor, class Given, class... Described>
  static status forward(Executor& executor, const Given& a, winner* workspace, const Described&... described) {
    if constexpr (Layer::quantized) {
      if (a.zero_point < lowest_value<element> || a.zero_point > lowest_value<element> + 255)
        return {errc::invalid_argument, "zero_point"};
    }
    if constexpr (quad_pool<Layer>::serves) {
      const scratch_space scratch(a.scratch, need, executor.threads());
      const status s = validate(input("src", a.src), output("dst", a.dst), scratch.as_argument());
      if (s.ok()) quad_pool<Layer>::run(a.src.data(), a.dst.data(), a.src.batch(), a.zero_point);
      return s;
    }
    const auto task = [&](const pool_box& box, std::byte* memory) {
      const auto src = src_route::read(a.src.data(), inputs_of(box), memory);
      const auto dst = dst_route::open(a.dst.data(), box, memory);
      if constexpr (slides) {
        slide(box, memory, src, dst);
      } else if constexpr (Layer::quantized) {
        reduce(box, memory, src, no, dst, no,
               padding_operand{{}, static_cast<std::uint32_t>(a.zero_point - lowest_value<element>)});
      } else if (workspace == nullptr) {
        if constexpr (Layer::averages || !plan.slides) reduce(box, memory, src, no, dst, no);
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
      const auto diff_dst = diff_dst_route::read(a.diff_dst.data(), outputs, memory);
      gather(box, outputs, memory, diff_dst, winners, diff_src_route::open(a.diff_src.data(), box, memory));
      diff_src_route::close(a.diff_src.data(), box, memory);
    };
    return run(executor, a.scratch, a.diff_dst.batch(), task, described..., input("diff_dst", a.diff_dst),
               output("diff_src", a.diff_src));
  }

  template <class Executor, class Given>
  static status grad_grad(Executor& executor, const Given& a) {
    const auto task = [&](const pool_box& box, std::byte* memory) {
      const auto src = src_route::read(a.src.data(), inputs_of(box), memory);
      const auto carried = diff_src_route::read(a.diff_diff_src.data(), inputs_of(box), memory);
      const auto picked = diff_dst_route::open(a.diff_diff_dst.data(), box, memory);
      if constexpr (Walk == pool_walk::match) {
        reduce_windows<Layer, traits>(box, src, carried, dst_route::read(a.dst.data(), box, memory), no, picked);
      } else {
        reduce(box, memory, src, carried, no, picked);
      }
      diff_dst_route::close(a.diff_diff_dst.data(), box, memory);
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
    run_tasks(executor, tiling.tasks(batch), taps / max(plan.lanes, plan.span_lanes) * static_cast<double>(batch),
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

  template <class Src, class Carried, class Out, class Picked, class Padding = no_operand>
  KILN_DETAIL_INLINE static void reduce(const pool_box& box, std::byte* memory, Src src, Carried carried, Out out,
                                        Picked picked, Padding padding = {}) {
    if constexpr (plan.separates_reduce) {
      const pool_box middle = between(inputs_of(box), box);
      const auto values = middle_tile::holding(middle, memory);
      const auto picks = picks_for<Picked>(middle, memory);
      reduce_windows<along_rows<Layer>, traits>(middle, src, carried, no, values, picks);
      reduce_windows<across_rows<Layer>, traits>(box, values, picks, padding, out, picked);
    } else {
      reduce_windows<Layer, traits>(box, src, carried, padding, out, picked);
    }
  }

  template <class Src, class Dst>
  KILN_DETAIL_INLINE static void slide(const pool_box& box, std::byte* memory, Src src, Dst dst) {
    if constexpr (slides_once) {
      slide_along<Layer, 2>(box, src, dst, line_tile::data(memory));
    } else {
      const auto tails = line_tile::holding({{0, 0, {0, 0, box.at.x[2]}}, {}}, memory);
      pool_box pooled = between(inputs_of(box), box);
      const auto rows = middle_tile::holding(pooled, memory);
      slide_along<Layer, 2>(pooled, src, rows, line_tile::data(memory));
      if constexpr (Layer::depth.kernel > 1) {
        pooled.set(1, box.along(1));
        const auto slices = slices_tile::holding(pooled, memory);
        slide_along<Layer, 1>(pooled, rows, slices, tails);
        slide_along<Layer, 0>(box, slices, dst, tails);
      } else {
        slide_along<Layer, 1>(box, rows, dst, tails);
      }
    }
  }

  template <class DiffDst, class Winners, class DiffSrc>
  KILN_DETAIL_INLINE static void gather(const pool_box& box, const pool_box& outputs, std::byte* memory,
                                        DiffDst diff_dst, Winners winners, DiffSrc diff_src) {
    if constexpr (plan.scatters) {
      scatter_gradients<Layer>(box, outputs, diff_dst, winners, sums_tile::holding(box, memory), diff_src);
    } else if constexpr (plan.separates_gather) {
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
