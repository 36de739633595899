// The direct form of forward and backward_data, on arguments that are known to be good: cutting it into tasks, and
// running each.
#pragma once

#include <kiln/convolution/common/stage_copy.hpp>
#include <kiln/convolution/direct/microkernel_loops.hpp>
#include <kiln/convolution/direct/pack.hpp>
#include <kiln/convolution/direct/row_kernel_loops.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/tensor/prefetch.hpp>
#include <limits>
#include <new>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
class direct_pass {
  static constexpr const direct_plan& plan = Layer::plan;
  using T = typename Layer::compute;
  using S = typename Layer::src_element;
  using D = typename Layer::dst_element;
  using operand = typename tile_traits<Layer>::operand;
  using weight = typename Layer::lanes::weight;

  static constexpr direct_plan::thread_layout own_at = plan.thread_parts();
  static constexpr index_t slice_at = round_up(own_at.end, cache_line);

 public:
  using arguments = typename Layer::arguments;
  using packed_element = weight;

  template <weight_map Map>
  static constexpr void pack(const typename Layer::weights_element* weights, weight* packed) {
    packer<Layer, Map>::pack_all(weights, packed);
  }

  static constexpr index_t prepared_size = integer_tables<Layer>::prepared_size;

  template <weight_map Map>
  static constexpr void prepare(const std::int8_t* weights, const integer_parameters& given, weight* to) {
    pack<Map>(weights, to + integer_constants::words);
    integer_tables<Layer>::write(given, to);
  }

  template <class Executor>
  KILN_DETAIL_INLINE static void run(const arguments& a, const weight* packed, const scratch_space& scratch,
                                     Executor& executor) {
    run_each(a, scratch, executor, [&](index_t task, std::byte* own) {
      run_task(a, packed, plan.keeps_slice ? by_slice(task, a.batch) : task, own);
    });
  }

  template <class W, class Executor>
  KILN_DETAIL_INLINE static void pack_and_run(const arguments& a, const W* weights, const scratch_space& scratch,
                                              Executor& executor) {
    using Packer = packer<Layer, Layer::problem.plain_weights()>;
    if constexpr (plan.packs_in_task) {
      for (int thread = 0; thread < scratch.threads(); ++thread)
        new (scratch.of_thread<std::byte>(thread) + slice_at) index_t(-1);
      run_each(a, scratch, executor,
               [&](index_t task, std::byte* own) { pack_and_run_task<Packer>(a, weights, task, own); });
    } else {
      auto* const packed = scratch.shared<weight>();
      run_tasks(executor, Packer::panel_count * Packer::parts,
                static_cast<double>(Packer::panel_count * Packer::panel_size), [&](index_t task, int /*thread*/) {
                  const index_t panel = task / Packer::parts;
                  Packer::pack_part(weights, packed + panel * Packer::panel_size, panel, task % Packer::parts);
                });
      run(a, packed, scratch, executor);
    }
  }

 private:
  static constexpr std::array<index_t, 3> blocks{plan.blocks(0), plan.blocks(1), plan.blocks(2)};
  static constexpr index_t slices = plan.slices();
  static constexpr input_stage inputs = plan.inputs();
  static constexpr strides target = plan.dst_stage().layout;
  static constexpr index_t all_outputs = plan.groups * plan.out_channels;

  KILN_DETAIL_INLINE static index_t block_count(index_t batch) {
    return ceil_div(batch, plan.block_samples) * blocks[0] * blocks[1] * blocks[2];
  }

  /// The task that comes at place `number` if blocks change fastest, so that consecutive tasks share their weights.
  KILN_DETAIL_INLINE static index_t by_slice(index_t number, index_t batch) {
    return number % block_count(batch) * slices + number / block_count(batch);
  }

  /// Calls `body(task, scratch of its thread)` for every task.
  template <class Executor, class F>
  KILN_DETAIL_INLINE static void run_each(const arguments& a, const scratch_space& scratch, Executor& executor,
                                          F body) {
    if constexpr (plan.stages_src) {
      for (int thread = 0; thread < scratch.threads(); ++thread) new (scratch.of_thread<void>(thread)) stage_contents{};
    }
    run_tasks(executor, block_count(a.batch) * slices, plan.cost_per_sample * static_cast<double>(a.batch),
              [&](index_t task, int thread) { body(task, scratch.of_thread<std::byte>(thread)); });
  }

  template <class Packer, class W>
  KILN_DETAIL_NOINLINE static void pack_and_run_task(const arguments& a, const W* weights, index_t number,
                                                     std::byte* scratch) {
    constexpr index_t sharers = plan.block_tasks();
    constexpr index_t channel_blocks = plan.channel_blocks();
    constexpr index_t panels = plan.panels();
    const index_t slice = number / block_count(a.batch);
    const task_box box = box_of(slice, a.batch);
    const interval needed{(box.groups.begin * channel_blocks + box.channel_blocks.begin) * panels,
                          ((box.groups.end - 1) * channel_blocks + box.channel_blocks.end) * panels};

    index_t& held = *std::launder(reinterpret_cast<index_t*>(scratch + slice_at));
    auto* const packed = reinterpret_cast<weight*>(scratch + slice_at + cache_line);
    for (index_t panel = needed.begin; held != slice / sharers && panel < needed.end; ++panel) {
      Packer::pack_panel(weights, packed + (panel - needed.begin) * Packer::panel_size, panel);
    }
    held = slice / sharers;
    run_task(a, displaced(packed, -needed.begin * Packer::panel_size), by_slice(number, a.batch), scratch);
  }

  /// Slices change fastest, so that a thread's consecutive tasks share their inputs.
  KILN_DETAIL_INLINE static task_box box_of(index_t task, index_t batch) {
    const auto take = [&](index_t count, index_t size, index_t limit) KILN_DETAIL_LAMBDA_INLINE {
      const index_t begin = task % count * size;
      task /= count;
      return interval{begin, min(begin + size, limit)};
    };
    constexpr index_t per_group = plan.slices_per_group();
    constexpr index_t channel_blocks = plan.channel_blocks();
    task_box box{};
    box.block = task / slices;
    if constexpr (plan.splits_phases) {
      for (int i = 2; i >= 0; --i) box.phase[i] = take(plan.axes[i].phases, 1, index_max).begin;
    }
    if constexpr (plan.splits_panels) box.panel = take(plan.panels(), 1, index_max).begin;
    box.channel_blocks = take(per_group, plan.slice_blocks, channel_blocks);
    box.groups = take(ceil_div(plan.groups, plan.slice_groups), plan.slice_groups, plan.groups);
    KILN_DETAIL_UNROLL
    for (int i = 2; i >= 0; --i) box.positions[i] = take(blocks[i], plan.block[i], plan.axes[i].positions);
    box.samples = {task * plan.block_samples, min((task + 1) * plan.block_samples, batch)};
    return box;
  }

  /// The first output of a task, and their extent.
  struct output_box {
    point first;
    point extent;
  };

  KILN_DETAIL_INLINE static output_box outputs_of(const task_box& box) {
    constexpr index_t channel_block = plan.block_channels();
    const index_t begin = box.groups.begin * plan.out_channels + box.channel_blocks.begin * channel_block;
    const index_t end =
        (box.groups.end - 1) * plan.out_channels + min(box.channel_blocks.end * channel_block, plan.out_channels);
    output_box result{{box.samples.begin, begin, {}}, {box.samples.size(), end - begin, {}}};
    KILN_DETAIL_UNROLL
    for (int i = 0; i < 3; ++i) {
      const phased_axis& a = plan.axes[i];
      const interval all{box.positions[i].begin * a.output_stride - a.lead,
                         box.positions[i].end * a.output_stride - a.lead};
      const interval kept = intersect(all, {0, a.out});
      result.first.x[i] = kept.begin;
      result.extent.x[i] = kept.size();
    }
    return result;
  }

  /// The input channels of a task.
  KILN_DETAIL_INLINE static interval inputs_of(const task_box& box) {
    if constexpr (plan.use == lane_use::depthwise) {
      constexpr index_t channel_block = plan.block_channels();
      return {box.channel_blocks.begin * channel_block, min(box.channel_blocks.end * channel_block, plan.out_channels)};
    }
    return {box.groups.begin * plan.in_channels, box.groups.end * plan.in_channels};
  }

  /// A task's first sample, input channel and position.
  KILN_DETAIL_INLINE static point first_of(const task_box& box) {
    return {box.samples.begin,
            inputs_of(box).begin,
            {box.positions[0].begin, box.positions[1].begin, box.positions[2].begin}};
  }

  /// Repeats a value of each output channel for every folded phase.
  KILN_DETAIL_INLINE static const T* by_column(const T* values, std::byte* memory) {
    T* const columns = reinterpret_cast<T*>(memory);
    constexpr index_t used = plan.fold() * plan.out_channels;
    constexpr index_t size = plan.bias_size();
    for (index_t i = 0; i < used; i += plan.out_channels) copy_run<vec<T>>(values, columns + i, plan.out_channels);
    zero_run(columns + used, size - used);
    return columns;
  }

  /// What a unit of each sum stands for, from the output channel `first` on.
  KILN_DETAIL_INLINE static const T* scales_by_column(const requantization& q, index_t first, index_t count,
                                                      T* columns) {
    using V = vec<T>;
    constexpr T bound = std::numeric_limits<T>::max();  // An infinite scale would turn a sum of 0 into NaN.
    const V largest = broadcast<V>(bound);
    for (index_t o = 0; o < count; o += V::lanes) {
      const index_t lanes = min(count - o, V::lanes);
      const T* const given = q.weight_scales;
      const V scale =
          broadcast<V>(q.src.scale) * (!q.per_channel ? broadcast<V>(*given) : load_first<V>(given + first + o, lanes));
      store_first(columns + o, select(scale < largest, scale, largest), lanes);
    }
    if constexpr (plan.bias_size() == 0) return displaced(columns, -first);
    for (index_t i = count; i < plan.bias_size(); ++i) columns[i] = columns[i - count];
    return columns;
  }

  /// What the stage of inputs is filled from.
  KILN_DETAIL_INLINE static auto source_of(const arguments& a) {
    if constexpr (!Layer::quantized) {
      return a.src;
    } else if constexpr (Layer::problem.multiply == product::real) {
      return affine_pointer<const S>{a.src, {1, a.quantization.src.zero_point}};
    } else {
      return word_source<S, Layer::problem.multiply, Layer::problem.shape.in_channels>{a.src,
                                                                                       a.quantization.src.zero_point};
    }
  }

  KILN_DETAIL_INLINE static auto destination_of(const arguments& a) {
    if constexpr (quantized_element<D>) {
      return affine_pointer<D>{a.dst, a.quantization.dst};
    } else {
      return a.dst;
    }
  }

  /// From the channels of whole groups as the plan counts them, which may be in words, to those of the input.
  KILN_DETAIL_INLINE static constexpr point in_channels(point p) {
    if (depth_of(Layer::problem.multiply) > 1) p.c = p.c / plan.in_channels * Layer::problem.shape.in_channels;
    return p;
  }

  /// The size of the box that a task reads.
  static constexpr point src_extent = in_channels(inputs.read_extent(plan.problem.lane_shape().src_extent().c));
  static constexpr point dst_extent = plan.dst_box();

  /// Gives the function that, called at every step of a task, fetches the inputs and outputs of the tasks after it.
  KILN_DETAIL_INLINE static auto look_ahead(const arguments& a, index_t task) {
    // The slices of a group read the same inputs, and each fetches its share of the next ones.
    constexpr index_t sharers = plan.use == lane_use::depthwise ? 1 : plan.slices_per_group() * plan.block_tasks();
    constexpr index_t steps = plan.task_steps();
    constexpr index_t src_steps = plan.prefetches_src ? sharers * steps : 0;
    constexpr index_t dst_steps = plan.prefetches_dst ? steps : 0;
    using src_fetcher = box_prefetcher<S, Layer::src_strides, src_extent, src_steps>;
    using dst_fetcher = box_prefetcher<D, Layer::dst_strides, dst_extent, dst_steps>;

    const point first = in_channels(inputs.first_read(first_of(box_of(task - task % sharers + sharers, a.batch))));
    return paced_prefetch<src_fetcher, dst_fetcher>{{a.src, first, task % sharers * steps},
                                                    {a.dst, outputs_of(box_of(task + 1, a.batch)).first, 0}};
  }

  KILN_DETAIL_NOINLINE static void run_task(const arguments& a, const weight* packed, index_t task,
                                            [[maybe_unused]] std::byte* scratch) {
    task_box box = box_of(task, a.batch);
    if constexpr (constexpr int axis = Layer::problem.stream.axis; axis >= 0) {
      interval& along = box.positions[axis];
      along.end = min(along.end, ceil_div(a.wanted + plan.axes[axis].lead, plan.axes[axis].output_stride));
      if (along.empty()) return;
    }
    const output_box out = outputs_of(box);
    operands<Layer> o{{}, Layer::integer_only ? packed + integer_constants::words : packed, a.bias, {}, a.batch};

    if constexpr (plan.stages_src) {
      auto* const memory = reinterpret_cast<operand*>(scratch + own_at.src_stage);
      auto& held = *std::launder(reinterpret_cast<stage_contents*>(scratch));
      o.src = {memory, input_stager<inputs, Layer::src_strides>::fill(source_of(a), first_of(box), box.samples.size(),
                                                                      inputs_of(box).size(), memory, held)};
    } else {
      o.src = {a.src, 0};
      if constexpr (Layer::problem.stream.axis >= 0) o.seam = a.seam;
    }
    o.alpha = a.alpha;
    if constexpr (plan.bias_size() > 0) {
      if (!Layer::integer_only && a.bias != nullptr) o.bias = by_column(a.bias + out.first.c, scratch + own_at.bias);
      if constexpr (Layer::has_alpha) o.alpha = by_column(a.alpha + out.first.c, scratch + own_at.alpha);
    }
    if constexpr (Layer::quantized) {
      if constexpr (!Layer::integer_only)
        o.scales =
            scales_by_column(a.quantization, out.first.c, out.extent.c, reinterpret_cast<T*>(scratch + own_at.scales));
      if constexpr (plan.sums_weights) o.zero_point = source_of(a).offset();
    }

    if constexpr (plan.stages_dst) {
      o.dst = {reinterpret_cast<T*>(scratch + own_at.dst_stage), -offset_of(target, out.first)};
      if constexpr (Layer::post.add != residual::none)
        exchange<false>(o.dst.data, displaced(destination_of(a), a.addend_offset()), box, out);
    } else {
      o.dst = {destination_of(a), 0};
      o.addend = a.addend;
    }
    std::conditional_t<plan.by_rows, row_kernel_loops<Layer>, microkernel_loops<Layer>>::run(o, box,
                                                                                             look_ahead(a, task));

    if constexpr (plan.stages_dst) exchange<true>(o.dst.data, destination_of(a), box, out);
    if (out.first.c + out.extent.c == all_outputs && box.phase[0] + box.phase[1] + box.phase[2] + box.panel == 0) {
      zero_unused_lanes<Layer::dst_strides, all_outputs>(a.dst, out.first, out.extent);
    }
  }

  /// How many outputs apart a task's own lie along an axis.
  static constexpr index_t gap(int axis) { return plan.splits_phases ? plan.axes[axis].phases : 1; }

  static constexpr strides thinned(strides s) {
    for (int i = 0; i < 3; ++i) s.spatial[i] *= gap(i);
    return s;
  }

  /// Copies a task's outputs from their stage if `Drains` is set, and otherwise to it.
  template <bool Drains, class Pointer>
  KILN_DETAIL_INLINE static void exchange(T* staged, Pointer dst, const task_box& box, output_box out) {
    point skipped{};
    point first{0, 0, out.first.x};
    for (int i = 0; i < 3; ++i) {
      if (gap(i) > 1) skipped.x[i] = plan.axes[i].at(box.phase[i]).output;
      if (skipped.x[i] >= out.extent.x[i]) return;
      out.extent.x[i] = ceil_div(out.extent.x[i] - skipped.x[i], gap(i));
      first.x[i] += skipped.x[i];
    }
    constexpr strides stage = thinned(target);
    constexpr strides tensor = thinned(Layer::dst_strides);
    staged += distance_of(target, skipped);
    dst = dst + distance_of(Layer::dst_strides, first);
    const point at{out.first.n, out.first.c, {}};
    if constexpr (Drains) {
      copy_box<stage, tensor, plan.slice_outputs(), false>(staged, {}, dst, at, out.extent);
    } else {
      copy_box<tensor, stage, plan.slice_outputs(), true>(dst, at, staged, {}, out.extent);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
