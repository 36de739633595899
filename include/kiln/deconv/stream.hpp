// kiln::deconv_stream: a deconvolution that takes its input chunk by chunk.
#pragma once

#include <cstddef>
#include <kiln/deconv/operator.hpp>
#include <kiln/deconv/stream_config.hpp>
#include <kiln/deconv/stream_frames.hpp>
#include <span>
#include <type_traits>

namespace kiln::inline KILN_DETAIL_TARGET {

/// Runs a deconvolution along the first spatial axis, whose entries are *frames*. `Src` is one chunk of T frames.
///
/// The outputs of every push() and then of flush(), less the first `latency` frames, are the deconvolution of the whole
/// input, however that was split. The object holds a few input frames inline, and can be copied. A call that is refused
/// leaves it as it was. See docs/streaming.md.
template <class Src, deconv_config Config, class DstElement = typename Src::element,
          class DstLayout = typename Src::layout>
class deconv_stream {
  friend detail::operator_access;

  static_assert(sizeof(detail::stream_rules<!detail::is_dynamic<Src>>) > 0);
  static constexpr detail::stream_geometry geometry =
      detail::make_stream_geometry(Config, detail::placement_of<Src>.extent, Src::axes);
  static constexpr index_t chunk_frames = geometry.chunk_frames;
  static constexpr index_t history_frames = geometry.history_frames;
  static constexpr index_t chunk_outputs = chunk_frames * geometry.stride;

  using element = typename Src::element;

  // Without a history, a chunk is its own window. Any other window is a copy, in the dense layout nearest to Src's.
  static constexpr bool channels_adjacent = detail::channels_are_adjacent(detail::placement_of<Src>.strides);
  using window_layout = std::conditional_t<history_frames == 0, typename Src::layout,
                                           std::conditional_t<channels_adjacent, channels_last, channels_first>>;
  static constexpr detail::point window_extent = geometry.window;
  static constexpr detail::point history_extent = geometry.with_frames(window_extent, history_frames);
  using window = detail::spec_with_extent<element, window_layout, Src::axes, window_extent>;
  using history =
      detail::spec_with_extent<element, std::conditional_t<channels_adjacent, channels_last, channels_first>, Src::axes,
                               history_extent>;

  static constexpr deconv_config step_config = geometry.config;
  using step = deconv<window, step_config, DstElement, DstLayout>;

  static constexpr detail::point tail_extent =
      geometry.with_frames(detail::placement_of<typename step::dst>.extent, geometry.tail_frames);

 public:
  using src = Src;
  using dst = typename step::dst;  ///< Of T * stride frames.
  using tail = detail::spec_with_extent<DstElement, DstLayout, Src::axes, tail_extent>;
  using weights = typename step::weights;
  using bias = typename step::bias;
  using packed = typename step::packed;  ///< Serves push() and flush() of this type of stream.

  static constexpr deconv_config config = Config;
  static constexpr kiln::algorithm algorithm = step::algorithm;

  /// The first output frames, which the padding would crop.
  static constexpr index_t latency = geometry.latency;
  /// The output frames that flush() gives. There may be none.
  static constexpr index_t tail_frames = geometry.tail_frames;

 private:
  template <class Weights>
  struct push_arguments {
    const_view<deconv_stream::src> src;
    const_view<Weights> weights;
    detail::optional_input<deconv_stream::bias> bias = none;
    view<deconv_stream::dst> dst;
    index_t frames = chunk_frames;  ///< How many of src's frames count. Only frames * stride of dst's are written.
    std::span<std::byte> scratch = {};
  };

  template <class Weights>
  struct flush_arguments {
    const_view<Weights> weights;
    detail::optional_input<deconv_stream::bias> bias = none;
    view<tail> dst;
    std::span<std::byte> scratch = {};
  };

 public:
  /// Takes the next chunk, and gives the output frames that it completes. Plain weights are packed on every call.
  template <executor Executor = serial>
  status push(const push_arguments<weights>& arguments, Executor&& executor = {}) {
    return run_push<pass::forward>(arguments, executor);
  }
  template <executor Executor = serial>
  status push(const push_arguments<packed>& arguments, Executor&& executor = {}) {
    return run_push<pass::forward_packed>(arguments, executor);
  }

  /// Gives the output frames that follow the last chunk's, and then resets.
  template <executor Executor = serial>
  status flush(const flush_arguments<weights>& arguments, Executor&& executor = {}) {
    return run_flush<pass::forward>(arguments, executor);
  }
  template <executor Executor = serial>
  status flush(const flush_arguments<packed>& arguments, Executor&& executor = {}) {
    return run_flush<pass::forward_packed>(arguments, executor);
  }

  /// Forgets all input.
  constexpr void reset() { held_ = 0; }

  /// As deconv's.
  template <class From>
  static status pack(const From& from, view<packed> to) {
    return step::pack(from, to);
  }
  template <class From>
  static consteval static_tensor<packed> pack(const From& from) {
    return step::pack(from);
  }

 private:
  // The shared scratch, in bytes: the window, a chunk of outputs for calls that keep only some, and then the step's.
  static constexpr index_t line = detail::cache_line;
  static constexpr index_t outputs_at = detail::round_up(window::size() * index_t{sizeof(element)}, line);
  static constexpr index_t step_at = outputs_at + detail::round_up(dst::size() * index_t{sizeof(DstElement)}, line);

  template <pass Pass>
  static constexpr detail::scratch_need scratch_for(detail::pass_tag<Pass> /*unused*/) requires(
      Pass == pass::forward || Pass == pass::forward_packed) {
    constexpr detail::scratch_need inner = detail::operator_access::need<step, Pass>(0);
    return {step_at + line + inner.shared, inner.per_thread};  // The step asks for a line to align itself.
  }

  template <pass Pass, class Arguments, class Executor>
  status run_push(const Arguments& a, Executor& executor) {
    using detail::input, detail::output;
    constexpr detail::scratch_need need = scratch_for(detail::pass_tag<Pass>{});
    detail::scratch_space scratch(a.scratch, need, executor.threads());
    const status s = detail::validate(input("src", a.src), input("weights", a.weights), input("bias", a.bias),
                                      output("dst", a.dst), scratch.as_argument());
    if (!s.ok()) return s;
    if (a.frames < 0 || a.frames > chunk_frames) return {errc::invalid_argument, "frames"};
    if (a.frames == 0) return {};
    if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;

    element* const frames = scratch.shared<element>();
    const bool whole = a.frames == chunk_frames;
    if (history_frames == 0 && whole) return run_step<Pass>(a, a.src.data(), a.dst.data(), scratch, executor);

    start_window(frames, whole);
    detail::copy_frames<src, window>(a.src.data(), 0, frames, history_frames, a.frames);
    const status ran = whole ? run_step<Pass>(a, frames, a.dst.data(), scratch, executor)
                             : run_partial_step<Pass>(a, {0, a.frames * geometry.stride}, scratch, executor);
    if (ran.ok()) advance(frames, a.frames);
    return ran;
  }

  /// Pushes silence until the tail is complete.
  template <pass Pass, class Arguments, class Executor>
  status run_flush(const Arguments& a, Executor& executor) {
    using detail::input, detail::output;
    constexpr detail::scratch_need need = scratch_for(detail::pass_tag<Pass>{});
    detail::scratch_space scratch(a.scratch, need, executor.threads());
    const status s = detail::validate(input("weights", a.weights), input("bias", a.bias), output("dst", a.dst),
                                      scratch.as_argument());
    if (!s.ok()) return s;
    if constexpr (tail_frames > 0) {
      if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;
      element* const frames = scratch.shared<element>();
      for (index_t done = 0; done < tail_frames; done += chunk_outputs) {
        start_window(frames, false);
        const detail::interval kept{done, detail::min(done + chunk_outputs, tail_frames)};
        if (const status ran = run_partial_step<Pass>(a, kept, scratch, executor); !ran.ok()) return ran;
        advance(frames, chunk_frames);
      }
    }
    reset();
    return {};
  }

  /// Puts the history in the window, and silence wherever neither that nor a whole chunk will lie.
  void start_window(element* frames, bool whole_chunk) const {
    if (!whole_chunk || held_ < history_frames) detail::fill_bytes<window>(frames, 0);
    if constexpr (history_frames > 0) {
      const index_t first = history_frames - held_;
      detail::copy_frames<history, window>(history_.data(), first, frames, first, held_);
    }
  }

  /// Moves the history on by `count` frames of the window.
  void advance([[maybe_unused]] const element* frames, [[maybe_unused]] index_t count) {
    if constexpr (history_frames > 0) {
      detail::copy_frames<window, history>(frames, count, history_.data(), 0, history_frames);
      held_ = detail::min(held_ + count, history_frames);
    }
  }

  template <pass Pass, class Arguments, class Executor>
  static status run_step(const Arguments& a, const element* from, DstElement* to, const detail::scratch_space& scratch,
                         Executor& executor) {
    const std::span<std::byte> rest(scratch.shared<std::byte>() + step_at,
                                    scratch_bytes<step, Pass>(scratch.threads()));
    return forward_window(a.weights, a.bias, from, to, rest, executor);
  }

  /// The one place where the kernels are called.
  template <class Weights, class Executor>
  KILN_DETAIL_NOINLINE static status forward_window(const_view<Weights> w, const detail::optional_input<bias>& b,
                                                    const element* from, DstElement* to, std::span<std::byte> scratch,
                                                    Executor& executor) {
    return step::forward(
        {.src = const_view<window>(from), .weights = w, .bias = b, .dst = view<dst>(to), .scratch = scratch}, executor);
  }

  /// Runs a step on the window, and keeps its first outputs as the frames `kept` of a.dst.
  template <pass Pass, class Arguments, class Executor>
  static status run_partial_step(const Arguments& a, detail::interval kept, const detail::scratch_space& scratch,
                                 Executor& executor) {
    using target = detail::spec_of<decltype(a.dst)>;
    auto* const outputs = reinterpret_cast<DstElement*>(scratch.shared<std::byte>() + outputs_at);
    if constexpr (Config.accumulate) {
      detail::fill_bytes<dst>(outputs, 0);
      detail::copy_frames<target, dst>(a.dst.data(), kept.begin, outputs, 0, kept.size());
    }
    const status ran = run_step<Pass>(a, scratch.shared<element>(), outputs, scratch, executor);
    if (ran.ok()) detail::copy_frames<dst, target>(outputs, 0, a.dst.data(), kept.begin, kept.size());
    return ran;
  }

  static_tensor<history> history_;
  index_t held_ = 0;  ///< How many of the history's last frames are input. Those before them count as silence.
};

}  // namespace kiln::inline KILN_DETAIL_TARGET
