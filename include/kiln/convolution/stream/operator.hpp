// The calls of conv_stream and deconv_stream.
#pragma once

#include <cstddef>
#include <kiln/convolution/front/prepared.hpp>
#include <kiln/convolution/stream/history.hpp>
#include <span>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The step of a stream, and the scratch that the stream takes before it, in bytes: the window, and a chunk of outputs
/// for calls that keep only some.
template <class Src, auto Config, class DstElement, class DstLayout>
struct stream_step {
  static constexpr stream_geometry geometry = make_stream_geometry(Config, placement_of<Src>.extent, Src::axes);
  static_assert(sizeof(stream_rules<is_transposed<decltype(Config)>, !is_dynamic<Src>, geometry.whole_strides,
                                    geometry.short_padding, geometry.rounds_down>) > 0);

  using history = stream_history<Src, geometry>;
  static constexpr point dst_extent = geometry.step.shape.dst_extent();
  static constexpr point tail_extent = geometry.with_frames(dst_extent, geometry.tail_frames);
  using dst = spec_with_extent<DstElement, DstLayout, Src::axes, dst_extent>;
  using tail = spec_with_extent<DstElement, DstLayout, Src::axes, tail_extent>;
  static constexpr index_t outputs_at =
      round_up(history::scratch_size * index_t{sizeof(typename Src::element)}, cache_line);
  static constexpr index_t step_at = outputs_at + round_up(dst::size() * index_t{sizeof(DstElement)}, cache_line);

  /// With short sums, copying the chunk would be a third of the work. Some plans can read it where it lies, and only
  /// the history from the window, if the two lie alike.
  static constexpr bool offers_seam = geometry.history_frames <= geometry.chunk_frames && Src::dims[0] == 1 &&
                                      std::is_same_v<typename Src::layout, channels_last>;

  using front =
      preparing<forward_front<typename history::window, Config, DstElement, DstLayout, geometry.step,
                              stream_place{geometry.axis, offers_seam ? geometry.history_frames : 0, step_at}>>;
};

/// Runs a layer along the first spatial axis, whose entries are *frames*. `Src` is one chunk of T frames.
///
/// The outputs of every push() and then of flush(), less the first `latency` frames, are those of the layer on the
/// whole input, however that was split. The object holds its history inline, and can be copied. A call that is refused
/// leaves it as it was.
template <class Src, auto Config, class DstElement, class DstLayout>
class convolution_stream : public stream_step<Src, Config, DstElement, DstLayout>::front {
  friend operator_access;
  using step = stream_step<Src, Config, DstElement, DstLayout>;
  using front = typename step::front;
  using window = typename step::history::window;
  using typename front::element;
  static constexpr stream_geometry frames_at = step::geometry;
  static constexpr index_t chunk_frames = frames_at.chunk_frames;
  static constexpr index_t chunk_outputs = frames_at.outputs_of(chunk_frames);
  static constexpr index_t past = frames_at.history_frames;

 public:
  using src = Src;
  using typename front::bias;
  using typename front::dst;
  using typename front::packed;
  using typename front::weights;

  /// The first output frames, which the whole layer would not give.
  static constexpr index_t latency = frames_at.latency;
  /// The output frames that flush() gives. There may be none.
  static constexpr index_t tail_frames = frames_at.tail_frames;
  using tail = typename step::tail;

 private:
  template <class Weights>
  struct push_arguments {
    required_input<convolution_stream::src> src;
    required_input<Weights> weights;
    typename front::template bias_member<Weights> bias = none;
    typename front::alpha_member alpha = left_out<decltype(alpha)>();
    typename front::template residual_member<convolution_stream::dst> residual = left_out<decltype(residual)>();
    required_output<convolution_stream::dst> dst;
    typename front::template quantization_member<Weights> quantization = left_out<decltype(quantization)>();
    index_t frames = chunk_frames;  ///< How many of src's frames count. Only those of dst that they give are written.
    std::span<std::byte> scratch = {};
  };

  template <class Weights>
  struct flush_arguments {
    required_input<Weights> weights;
    typename front::template bias_member<Weights> bias = none;
    typename front::alpha_member alpha = left_out<decltype(alpha)>();
    typename front::template residual_member<tail> residual = left_out<decltype(residual)>();
    required_output<tail> dst;
    typename front::template quantization_member<Weights> quantization = left_out<decltype(quantization)>();
    std::span<std::byte> scratch = {};
  };

 public:
  /// Takes the next chunk, and gives the output frames that it completes. Plain weights are packed on every call.
  template <executor Executor = serial>
  status push(const push_arguments<weights>& arguments, Executor&& executor = {}) {
    return run_push(arguments, executor);
  }
  template <executor Executor = serial>
  status push(const push_arguments<packed>& arguments, Executor&& executor = {}) {
    return run_push(arguments, executor);
  }
  template <executor Executor = serial>
  status push(const push_arguments<typename front::prepared_or_none>& arguments, Executor&& executor = {}) {
    return run_push(arguments, executor);
  }

  /// Gives the output frames that follow the last chunk's, and then resets.
  template <executor Executor = serial>
  status flush(const flush_arguments<weights>& arguments, Executor&& executor = {}) {
    return run_flush(arguments, executor);
  }
  template <executor Executor = serial>
  status flush(const flush_arguments<packed>& arguments, Executor&& executor = {}) {
    return run_flush(arguments, executor);
  }
  template <executor Executor = serial>
  status flush(const flush_arguments<typename front::prepared_or_none>& arguments, Executor&& executor = {}) {
    return run_flush(arguments, executor);
  }

  /// Forgets all input.
  constexpr void reset() { history_.clear(); }

 private:
  template <pass Pass>
  static constexpr scratch_need scratch_for(pass_tag<Pass> /*unused*/) requires(Pass == pass::forward ||
                                                                                Pass == pass::forward_packed) {
    constexpr scratch_need inner = front::template selected<Pass>::need;
    return front::template budgeted<scratch_need{inner.shared + own_bytes<Pass>, inner.per_thread}>();
  }

  /// The stream's part of the shared scratch follows the step's.
  template <pass Pass>
  static constexpr index_t own_at = round_up(front::template selected<Pass>::need.shared, cache_line);
  template <pass Pass>
  static constexpr index_t own_bytes = own_at<Pass> - front::template selected<Pass>::need.shared + step::step_at;

  template <pass Pass, class T>
  KILN_DETAIL_INLINE static T* own(const scratch_space& scratch, index_t offset) {
    return reinterpret_cast<T*>(scratch.shared<std::byte>() + own_at<Pass> + offset);
  }

  template <pass Pass>
  static constexpr bool reads_seam() {
    constexpr auto plan = front::template selected<Pass>::plan;
    if constexpr (requires { plan.can_read_seam(); }) return plan.can_read_seam();
    return false;
  }

  template <class Weights, class Executor>
  status run_push(const push_arguments<Weights>& a, Executor& executor) {
    constexpr pass kind = front::template pass_for<Weights>;
    constexpr scratch_need need = scratch_for(pass_tag<kind>{});
    scratch_space scratch(a.scratch, need, executor.threads());
    if (const status s = front::validate_forward(input("src", a.src), a, scratch); !s.ok()) return s;
    constexpr index_t stride = front::geometry.axes[frames_at.axis].input_stride;
    if (a.frames < 0 || a.frames > chunk_frames || a.frames % stride != 0) return {errc::invalid_argument, "frames"};
    if (a.frames == 0) return {};
    if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;

    const bool whole = a.frames == chunk_frames;
    auto given = front::arguments_of(a, a.src.data(), a.dst.data(), front::addend_of(a), Src::dims[0]);
    given.wanted = chunk_outputs;
    if (past > 0 || !whole) {
      element* const frames = history_.open(own<kind, element>(scratch, 0), a.frames, silence(a));
      index_t copied = a.frames;
      given.src = frames;
      if constexpr (reads_seam<kind>()) {
        if (whole) {
          constexpr index_t overlap = front::template selected<kind>::plan.seam_overlap();
          copied = min(overlap, chunk_frames);
          given.src = displaced(a.src.data(), -past * placement_of<Src>.strides.spatial[frames_at.axis]);
          given.seam = front::elements_between(given.src, frames);
        }
      }
      copy_frames<src, window>(a.src.data(), 0, frames, past, copied);
    }
    if (whole) {
      run_step<Weights>(given, a.weights.data(), scratch, executor);
    } else {
      run_part<kind>(a, given.src, {0, frames_at.outputs_of(a.frames)}, scratch, executor);
    }
    history_.advance(given.src, a.frames);
    return {};
  }

  /// Pushes silence until the tail is complete.
  template <class Weights, class Executor>
  status run_flush(const flush_arguments<Weights>& a, Executor& executor) {
    constexpr pass kind = front::template pass_for<Weights>;
    constexpr scratch_need need = scratch_for(pass_tag<kind>{});
    scratch_space scratch(a.scratch, need, executor.threads());
    if (const status s = front::validate_forward({"src"}, a, scratch); !s.ok()) return s;
    if constexpr (tail_frames > 0) {
      if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;
      for (index_t done = 0; done < tail_frames; done += chunk_outputs) {
        const element* const frames = history_.open(own<kind, element>(scratch, 0), 0, silence(a));
        run_part<kind>(a, frames, {done, min(done + chunk_outputs, tail_frames)}, scratch, executor);
        history_.advance(frames, chunk_frames);
      }
    }
    reset();
    return {};
  }

  /// The byte that stands for no input.
  template <class Arguments>
  KILN_DETAIL_INLINE static int silence([[maybe_unused]] const Arguments& a) {
    if constexpr (front::quantized)
      return front::arguments_of(a, nullptr, nullptr, nullptr, 0).quantization.src.zero_point;
    return 0;
  }

  /// One function for push() and flush(), so that a program holds one copy of it.
  template <class Weights, class W, class Executor>
  KILN_DETAIL_NOINLINE static void run_step(const typename front::kernel_arguments& a, const W* given,
                                            const scratch_space& scratch, Executor& executor) {
    front::template run<Weights>(a, given, scratch, executor);
  }

  /// Computes the first outputs of a window in scratch, and keeps them as the frames `kept` of a.dst.
  template <pass Pass, class Arguments, class Executor>
  static void run_part(const Arguments& a, const element* frames, interval kept, const scratch_space& scratch,
                       Executor& executor) {
    using target = spec_of<decltype(a.dst)>;
    auto* const outputs = own<Pass, DstElement>(scratch, step::outputs_at);
    if constexpr (front::problem.post.add != residual::none) {
      fill_bytes(outputs, 0, dst::size());
      copy_frames<target, dst>(front::addend_of(a), kept.begin, outputs, 0, kept.size());
    }
    auto given = front::arguments_of(a, frames, outputs, outputs, Src::dims[0]);
    given.wanted = kept.size();
    run_step<typename front::template weights_of<Arguments>>(given, a.weights.data(), scratch, executor);
    copy_frames<dst, target>(outputs, 0, a.dst.data(), kept.begin, kept.size());
  }

  typename step::history history_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
