// The Winograd form of forward and backward_data, on arguments that are known to be good: its tasks, and running each.
#pragma once

#include <kiln/convolution/common/gemm.hpp>
#include <kiln/convolution/winograd/fetch.hpp>
#include <kiln/convolution/winograd/guard.hpp>
#include <kiln/convolution/winograd/tiles.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <new>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
template <class Layer>
class convolution {
  static constexpr const pass_plan& p = Layer::plan;
  using T = typename Layer::compute;
  using plain_transform = weight_transform<Layer, Layer::problem.plain_weights()>;

  /// What a thread's scratch holds, which its next task may need again.
  struct contents {
    index_t inputs = -1;
    index_t weight_block = -1;
    typename guard<Layer>::memory outliers;
  };

  static constexpr index_t stage_at = p.stage_at();
  static_assert(sizeof(contents) <= stage_at * sizeof(T));
  static constexpr index_t bias_at = p.bias_at();
  static constexpr index_t alpha_at = p.alpha_at();
  static constexpr index_t inputs_at = p.inputs_at(conv_job::packed);
  static constexpr index_t outputs_at = p.outputs_at(conv_job::packed);
  static constexpr index_t weight_block_at = p.weights_at(conv_job::packed);
  static constexpr index_t weight_block_size = p.weight_block_size();

 public:
  using arguments = typename Layer::arguments;
  using packed_element = T;

  template <weight_map Map>
  static constexpr void pack(const typename Layer::weights_element* weights, T* packed) {
    for (index_t weight_block = 0; weight_block < p.weight_blocks(); ++weight_block)
      pack_weight_block<weight_transform<Layer, Map>>(weights, weight_block, {0, p.in.channel_block},
                                                      packed + weight_block * weight_block_size);
  }

  template <class Executor>
  KILN_DETAIL_INLINE static void run(const arguments& a, const T* packed, const scratch_space& scratch,
                                     Executor& executor) {
    run_each(a, scratch, executor, [&](index_t task, T* own) {
      run_task(a, task, own, [&](index_t weight_block) { return packed + weight_block * weight_block_size; });
    });
  }

  template <class W, class Executor>
  KILN_DETAIL_INLINE static void pack_and_run(const arguments& a, const W* weights, const scratch_space& scratch,
                                              Executor& executor) {
    if constexpr (p.packs_in_task) {
      run_each(a, scratch, executor, [&](index_t task, T* own) {
        run_task(a, task, own, [&](index_t weight_block) {
          if (held_in(own).weight_block != weight_block)
            pack_weight_block<plain_transform>(weights, weight_block, {0, p.in.channel_block}, own + weight_block_at);
          held_in(own).weight_block = weight_block;
          return own + weight_block_at;
        });
      });
    } else {
      constexpr index_t channels = ceil_div(p.in.channel_block, ceil_div(least_tasks, p.weight_blocks()));
      constexpr index_t packed_size = p.packed_size();
      constexpr index_t cuts = ceil_div(p.in.channel_block, channels);
      T* const packed = scratch.shared<T>();
      run_tasks(
          executor, p.weight_blocks() * cuts, static_cast<double>(packed_size), [&](index_t task, int /*thread*/) {
            const index_t first = task % cuts * channels;
            pack_weight_block<plain_transform>(weights, task / cuts, {first, min(first + channels, p.in.channel_block)},
                                               packed + task / cuts * weight_block_size);
          });
      run(a, packed, scratch, executor);
    }
  }

 private:
  static constexpr index_t slices = p.groups * p.out.parts;
  static constexpr index_t width = p.panel_width();
  static constexpr index_t weight_pitch = p.weight_pitch();
  static constexpr index_t depth = p.depth();

  /// One sample's last tiles are those that a stream may not want.
  KILN_DETAIL_INLINE static index_t tile_count(const arguments& a) {
    if constexpr (constexpr int axis = Layer::problem.stream.axis; axis >= 0 && Layer::problem.shape.batch == 1) {
      constexpr side_axis along = p.out.axes[axis];
      constexpr index_t outputs = along.stride * along.dilation * along.window * p.turn[axis];
      constexpr index_t tiles = p.residues(axis) * p.turn[axis] * (p.sample_tiles() / p.tiles[axis]);
      return ceil_div(a.wanted - along.origin, outputs) * tiles;
    }
    return a.batch * p.sample_tiles();
  }
  KILN_DETAIL_INLINE static index_t block_count(const arguments& a) { return ceil_div(tile_count(a), p.block); }

  KILN_DETAIL_INLINE static contents& held_in(T* scratch) {
    return *std::launder(reinterpret_cast<contents*>(scratch));
  }

  template <class Transform, class W>
  KILN_DETAIL_INLINE static constexpr void pack_weight_block(const W* weights, index_t weight_block, interval channels,
                                                             T* to) {
    const index_t slice = weight_block / p.in.parts;
    const index_t group = slice / p.out.parts;
    Transform::pack(weights, p.in.part_at(group, weight_block % p.in.parts), p.out.part_at(group, slice % p.out.parts),
                    channels, to);
  }

  /// Calls `body(task, scratch of its thread)` for every task.
  template <class Executor, class F>
  KILN_DETAIL_INLINE static void run_each(const arguments& a, const scratch_space& scratch, Executor& executor,
                                          F body) {
    for (int thread = 0; thread < scratch.threads(); ++thread) new (scratch.of_thread<void>(thread)) contents;
    run_tasks(executor, block_count(a) * slices, p.cost_per_sample * static_cast<double>(a.batch),
              [&](index_t task, int thread) { body(task, scratch.of_thread<T>(thread)); });
  }

  struct task_box {
    index_t slice;
    interval tiles;
    index_t inputs;  ///< The number of its block and group.
  };

  KILN_DETAIL_INLINE static task_box box_of(index_t task, const arguments& a) {
    const index_t block = p.weight_stationary ? task % block_count(a) : task / slices;
    const index_t slice = p.weight_stationary ? task / block_count(a) : task % slices;
    return {
        slice, {block * p.block, min((block + 1) * p.block, tile_count(a))}, block * p.groups + slice / p.out.parts};
  }

  using fetcher = look_ahead<Layer, p.live_panels() * ceil_div(depth, longest_sum)>;

  /// `weights(weight_block)` gives a weight block.
  template <class F>
  KILN_DETAIL_NOINLINE static void run_task(const arguments& a, index_t task, T* scratch, F weights) {
    contents& held = held_in(scratch);
    const bool fresh = held.inputs < 0;
    // Lanes that nothing keeps are still computed, and some processors are slow on the denormals of stale memory.
    if (fresh) zero_run(scratch + stage_at, inputs_at - stage_at);

    const auto [slice, tiles, first_inputs] = box_of(task, a);
    const task_box next = box_of(task + 1, a);
    const part out = p.out.part_at(slice / p.out.parts, slice % p.out.parts);
    if (p.out.has_idle_runs() && (fresh || !p.out.holds_all_components())) zero_idle_panels(out, scratch + outputs_at);
    bool suspects[p.block] = {};
    for (index_t i = 0; i < p.in.parts; ++i) {
      const part in = p.in.part_at(out.group, i);
      const index_t inputs = first_inputs * p.in.parts + i;
      if (held.inputs != inputs) {
        tile_walk<Layer, false>::read(a.src, in, tiles, scratch + inputs_at, scratch + stage_at);
        if constexpr (guard<Layer>::needed)
          guard<Layer>::find_suspects(a.src, in, tiles, scratch + inputs_at, held.outliers);
      }
      held.inputs = inputs;
      for (index_t t = 0; guard<Layer>::needed && t < tiles.size(); ++t) suspects[t] |= held.outliers.suspects[t];

      const bool last = i + 1 == p.in.parts;
      const part coming = last ? p.in.part_at(next.slice / p.out.parts, 0) : p.in.part_at(out.group, i + 1);
      const bool stays = p.in.parts == 1 && next.inputs == first_inputs;
      fetcher prefetcher{{a.src, coming,
                          stays  ? interval{}
                          : last ? next.tiles
                                 : tiles},
                         {a.dst, out, last ? tiles : interval{}}};
      multiply(in, out, tiles.size(), weights(slice * p.in.parts + i), scratch, i > 0, prefetcher);
    }
    bool spoiled = false;
    if constexpr (guard<Layer>::needed) {
      for (index_t t = 0; t < tiles.size(); ++t) {
        suspects[t] = suspects[t] && guard<Layer>::is_spoiled(scratch + outputs_at + t * p.out_pitch());
        spoiled |= suspects[t];
      }
      for (index_t i = 0; spoiled && i < p.in.parts; ++i) {
        guard<Layer>::sum_directly(a.src, p.in.part_at(out.group, i), out, tiles, suspects,
                                   weights(slice * p.in.parts + i), scratch + inputs_at, scratch + outputs_at, i > 0);
      }
    }

    const auto by_column = [&](const T* values, T* columns) KILN_DETAIL_LAMBDA_INLINE {
      for (index_t at = 0; at < p.out.run; at += p.out.channel_block)
        copy_run<vec<T>>(values + out.group * p.out.channels + out.channel, columns + at, out.channels);
    };
    if (Layer::post.bias && a.bias != nullptr) by_column(a.bias, scratch + bias_at);
    if constexpr (Layer::has_alpha) by_column(a.alpha, scratch + alpha_at);
    tile_walk<Layer, true>::write(scratch + outputs_at, scratch + bias_at, a.dst, a.addend_offset(), out, tiles,
                                  suspects, scratch + stage_at);
    if (spoiled) held.inputs = -1;  // The next task starts afresh.
  }

  KILN_DETAIL_INLINE static void zero_idle_panels(const part& out, T* outputs) {
    for (int u = 0; u < p.shape.points(); ++u) {
      for (index_t panel = 0; panel < p.panels(); ++panel) {
        for (index_t row = 0; row < p.block && !p.is_live(out, panel, u); ++row)
          zero_run(outputs + u * p.out_plane() + row * p.out_pitch() + panel * width, width);
      }
    }
  }

  /// One sweep of a block fetches the next sweep's weights.
  static constexpr gemm_shape kernel_shape{p.mr,
                                           p.nr,
                                           p.in_pitch(),
                                           1,
                                           weight_pitch,
                                           p.out_pitch(),
                                           p.prefetches_weights ? ceil_div(weight_pitch, ceil_div(p.block, p.mr)) : 0};
  using kernel = gemm_panel<vec<T, p.lanes>, kernel_shape>;

  KILN_DETAIL_NOINLINE static void multiply(const part& in, const part& out, index_t tiles, const T* weight_block,
                                            T* scratch, bool adds, fetcher& prefetcher) {
    constexpr index_t longest = round_up(ceil_div(depth, ceil_div(depth, longest_sum)), 4);
    constexpr bool has_gaps = p.in.has_idle_runs() || p.in.channels % p.in.channel_block != 0;

    // Each sweep waits until the next is known.
    struct {
      const T* inputs;
      const T* weights;
      T* sums;
      index_t depth;
      bool adds;
    } waiting{};
    const auto run_waiting = [&](const T* ahead) KILN_DETAIL_LAMBDA_INLINE {
      if (waiting.depth == 0) return;
      prefetcher();
      kernel::run(waiting.inputs, waiting.weights, waiting.sums, tiles, waiting.depth, waiting.adds, ahead);
    };

    for (int u = 0; u < p.shape.points(); ++u) {
      for (index_t panel = 0; panel < p.panels(); ++panel) {
        if (!p.is_live(out, panel, u)) continue;
        const T* const weights = weight_block + u * p.weight_plane() + panel * depth * width;
        bool started = adds;
        for (index_t run = 0; run < p.in.runs;) {
          const interval live = has_gaps ? next_live(in, run, u) : interval{0, depth};
          if (!has_gaps) run = p.in.runs;
          for (index_t k = live.begin; k < live.end; k += longest) {
            run_waiting(weights + k * weight_pitch);
            waiting = {scratch + inputs_at + u * p.in_plane() + k, weights + k * weight_pitch,
                       scratch + outputs_at + u * p.out_plane() + panel * width, min(longest, live.end - k), started};
            started = true;
          }
        }
      }
    }
    run_waiting(displaced(weight_block, weight_block_size));
  }

  /// The depths of the live runs from `run` on that have no gap between them. Moves `run` past those.
  KILN_DETAIL_INLINE static interval next_live(const part& in, index_t& run, int u) {
    const std::array<int, 3> at = p.shape.point_at(u);
    const index_t first = run++;
    if (!p.in.is_live(in, first, at)) return {};
    if (in.channels < p.in.channel_block) return {first * p.in.run, first * p.in.run + in.channels};
    while (run < p.in.runs && p.in.is_live(in, run, at)) ++run;
    return {first * p.in.run, run * p.in.run};
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
