// kiln::deconv_stream: a deconvolution that takes its input chunk by chunk.
#pragma once

#include <cstddef>
#include <kiln/convolution/front/operator.hpp>
#include <kiln/convolution/stream/frames.hpp>
#include <kiln/convolution/stream/geometry.hpp>
#include <kiln/convolution/stream/history.hpp>
#include <kiln/convolution/stream/seam.hpp>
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
  static constexpr index_t chunk_outputs = chunk_frames * geometry.stride;

  using element = typename Src::element;
  static constexpr bool quantized = detail::quantized_element<element>;

  using history = detail::stream_history<Src, geometry>;
  using window = typename history::window;

  static constexpr deconv_config step_config = geometry.config;
  using step = deconv<window, step_config, DstElement, DstLayout>;
  using seam = detail::stream_seam<typename detail::forward_choice<step>::packed, Src, window, geometry>;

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
  struct real_push_arguments {
    const_view<deconv_stream::src> src;
    const_view<Weights> weights;
    detail::optional_input<deconv_stream::bias> bias = none;
    view<deconv_stream::dst> dst;
    index_t frames = chunk_frames;  ///< How many of src's frames count. Only frames * stride of dst's are written.
    std::span<std::byte> scratch = {};
  };

  template <class Weights>
  struct real_flush_arguments {
    const_view<Weights> weights;
    detail::optional_input<deconv_stream::bias> bias = none;
    view<tail> dst;
    std::span<std::byte> scratch = {};
  };

  template <class Weights>
  struct quantized_push_arguments {
    const_view<deconv_stream::src> src;
    const_view<Weights> weights;
    detail::optional_input<deconv_stream::bias> bias = none;
    view<deconv_stream::dst> dst;
    detail::quantization_arguments<DstElement> quantization;
    index_t frames = chunk_frames;
    std::span<std::byte> scratch = {};
  };

  template <class Weights>
  struct quantized_flush_arguments {
    const_view<Weights> weights;
    detail::optional_input<deconv_stream::bias> bias = none;
    view<tail> dst;
    detail::quantization_arguments<DstElement> quantization;
    std::span<std::byte> scratch = {};
  };

  template <class W>
  using push_arguments = std::conditional_t<quantized, quantized_push_arguments<W>, real_push_arguments<W>>;
  template <class W>
  using flush_arguments = std::conditional_t<quantized, quantized_flush_arguments<W>, real_flush_arguments<W>>;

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
  constexpr void reset() { history_.clear(); }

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
  static constexpr index_t outputs_at = detail::round_up(history::scratch_size * index_t{sizeof(element)}, line);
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
                                      output("dst", a.dst), quantization_of(a), scratch.as_argument());
    if (!s.ok()) return s;
    if (a.frames < 0 || a.frames > chunk_frames) return {errc::invalid_argument, "frames"};
    if (a.frames == 0) return {};
    if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;

    const bool whole = a.frames == chunk_frames;
    if (geometry.history_frames == 0 && whole) return run_step<Pass>(a, a.src.data(), a.dst.data(), scratch, executor);

    element* const frames = history_.open(scratch.shared<element>(), a.frames, silence(a));
    if constexpr (Pass == pass::forward_packed && seam::exists) {
      if (whole) {
        detail::copy_frames<src, window>(a.src.data(), 0, frames, geometry.history_frames, seam::shared_frames);
        const element* const around = seam::window_around(a.src.data());
        const status ran = seam::run({around, a.bias.data(), a.dst.data(), 1}, frames, a.weights.data(),
                                     step_scratch<Pass>(scratch), executor);
        if (ran.ok()) history_.advance(around, chunk_frames);
        return ran;
      }
    }
    detail::copy_frames<src, window>(a.src.data(), 0, frames, geometry.history_frames, a.frames);
    const status ran = whole ? run_step<Pass>(a, frames, a.dst.data(), scratch, executor)
                             : run_partial_step<Pass>(a, frames, {0, a.frames * geometry.stride}, scratch, executor);
    if (ran.ok()) history_.advance(frames, a.frames);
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
      for (index_t done = 0; done < tail_frames; done += chunk_outputs) {
        const element* const frames = history_.open(scratch.shared<element>(), 0, silence(a));
        const detail::interval kept{done, detail::min(done + chunk_outputs, tail_frames)};
        if (const status ran = run_partial_step<Pass>(a, frames, kept, scratch, executor); !ran.ok()) return ran;
        history_.advance(frames, chunk_frames);
      }
    }
    reset();
    return {};
  }

  /// The argument for validate().
  template <class Arguments>
  KILN_DETAIL_INLINE static detail::argument<false> quantization_of([[maybe_unused]] const Arguments& a) {
    if constexpr (quantized) {
      return detail::describe_quantization<element, DstElement, bias::dims[1]>(
          detail::requantization_of(a.quantization));
    } else {
      return {"quantization"};
    }
  }

  /// The byte that stands for no input.
  template <class Arguments>
  KILN_DETAIL_INLINE static int silence([[maybe_unused]] const Arguments& a) {
    if constexpr (quantized) return a.quantization.src.zero_point;
    return 0;
  }

  template <pass Pass>
  KILN_DETAIL_INLINE static std::span<std::byte> step_scratch(const detail::scratch_space& scratch) {
    return {scratch.shared<std::byte>() + step_at, scratch_bytes<step, Pass>(scratch.threads())};
  }

  template <pass Pass, class Arguments, class Executor>
  KILN_DETAIL_INLINE static status run_step(const Arguments& a, const element* from, DstElement* to,
                                            const detail::scratch_space& scratch, Executor& executor) {
    const std::span<std::byte> rest = step_scratch<Pass>(scratch);
    if constexpr (Pass == pass::forward_packed && seam::exists) {
      return seam::run({from, a.bias.data(), to, 1}, from, a.weights.data(), rest, executor);
    } else if constexpr (quantized) {
      return forward_window(from, a.weights, a.bias, to, rest, executor, a.quantization);
    } else {
      return forward_window(from, a.weights, a.bias, to, rest, executor);
    }
  }

  /// One function for push() and flush(), so that a program holds one copy of the step's front.
  template <class Weights, class Executor, class... Quantization>
  KILN_DETAIL_NOINLINE static status forward_window(const element* from, const_view<Weights> w,
                                                    const detail::optional_input<bias>& b, DstElement* to,
                                                    std::span<std::byte> scratch, Executor& executor,
                                                    const Quantization&... q) {
    const const_view<window> x(from);
    const view<dst> y(to);
    if constexpr (quantized) {
      return step::forward({.src = x, .weights = w, .bias = b, .dst = y, .quantization = (q, ...), .scratch = scratch},
                           executor);
    } else {
      return step::forward({.src = x, .weights = w, .bias = b, .dst = y, .scratch = scratch}, executor);
    }
  }

  /// Runs a step on the window, and keeps its first outputs as the frames `kept` of a.dst.
  template <pass Pass, class Arguments, class Executor>
  static status run_partial_step(const Arguments& a, const element* frames, detail::interval kept,
                                 const detail::scratch_space& scratch, Executor& executor) {
    using target = detail::spec_of<decltype(a.dst)>;
    auto* const outputs = reinterpret_cast<DstElement*>(scratch.shared<std::byte>() + outputs_at);
    if constexpr (config.accumulate) {
      detail::fill_bytes(outputs, 0, dst::size());
      detail::copy_frames<target, dst>(a.dst.data(), kept.begin, outputs, 0, kept.size());
    }
    const status ran = run_step<Pass>(a, frames, outputs, scratch, executor);
    if (ran.ok()) detail::copy_frames<dst, target>(outputs, 0, a.dst.data(), kept.begin, kept.size());
    return ran;
  }

  history history_;
};

}  // namespace kiln::inline KILN_DETAIL_TARGET
