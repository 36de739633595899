// The input frames that a stream keeps, and the window in which they meet the next chunk.
#pragma once

#include <kiln/convolution/stream/frames.hpp>
#include <kiln/convolution/stream/geometry.hpp>
#include <kiln/tensor/storage.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Src, stream_geometry Geometry>
class stream_history {
  using T = typename Src::element;
  static constexpr index_t past = Geometry.history_frames;
  static constexpr index_t length = past + Geometry.chunk_frames;

  static constexpr bool channels_adjacent = channels_are_adjacent(placement_of<Src>.strides);
  using dense = std::conditional_t<channels_adjacent, channels_last, channels_first>;
  static constexpr point extent = Geometry.window;

  /// Where the history is a large part of the window, copying it out and back would cost more than the chunk does. The
  /// window then stays here. Any other lies in scratch, which keeps the object small, and the cache warm across layers.
  static constexpr bool holds_window = Geometry.chunk_frames <= 2 * past;

 public:
  /// Without a history, a whole chunk is its own window. Otherwise the layout is the dense one nearest to Src's.
  using window = spec_with_extent<T, std::conditional_t<past == 0, typename Src::layout, dense>, Src::axes, extent>;

  /// The elements of scratch that open() needs.
  static constexpr index_t scratch_size = holds_window ? 0 : window::size();

  constexpr void clear() { held_ = 0; }

  /// Gives a window that is ready for `count` frames after the history. Where there is no input, its bytes are
  /// `silence`. The history stays as it was.
  T* open(T* scratch, index_t count, int silence) {
    T* const frames = holds_window ? kept_.data() : scratch;
    if constexpr (past == 0) {
      fill_bytes(frames, silence, window::size());
    } else {
      if constexpr (!holds_window) move_past(kept_.data(), kept_frames, frames, length);
      fill(frames, {0, past - held_}, silence);
      fill(frames, {past + count, length}, silence);
    }
    return frames;
  }

  /// Moves the history on by `count` frames of the window.
  void advance(const T* frames, index_t count) {
    if constexpr (past > 0) move_past(displaced(frames, count * cells), length, kept_.data(), kept_frames);
    held_ = min(held_ + count, past);
  }

 private:
  // A dense window is `runs` runs of frames, each frame of `cells` elements.
  static constexpr index_t runs = extent.n * (channels_adjacent ? 1 : extent.c);
  static constexpr index_t cells = past > 0 ? window::size() / runs / length : 0;
  static constexpr index_t kept_frames = holds_window ? length : past;

  KILN_DETAIL_INLINE static void move_past(const T* from, index_t from_frames, T* to, index_t to_frames) {
    for (index_t run = 0; run < runs; ++run) {
      __builtin_memmove(static_cast<void*>(to + run * to_frames * cells), from + run * from_frames * cells,
                        past * cells * sizeof(T));
    }
  }

  static void fill(T* frames, interval part, int value) {
    for (index_t run = 0; !part.empty() && run < runs; ++run) {
      fill_bytes(frames + (run * length + part.begin) * cells, value, part.size() * cells);
    }
  }

  static_tensor<spec<T, channels_first, 1, 1, runs * kept_frames * cells>> kept_;
  index_t held_ = 0;  ///< How many of the history's last frames are input. Those before them count as silence.
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
