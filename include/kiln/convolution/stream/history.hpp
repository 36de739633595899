// The input frames that a stream keeps, and the window in which they meet the next chunk.
//
// A short history is copied to a window in scratch and back, which keeps the object small and the cache warm across
// layers. A longer one stays in the object with its window, and moves down. One that dwarfs the chunk never moves: the
// window slides along a *ring* of twice its length, and each new frame in the second half is also written to the first,
// where the window finds it when it starts over.
//
//     | 0           start: history ... chunk |
//     |<---- length ---->|<---- length ---->|
#pragma once

#include <kiln/convolution/stream/frames.hpp>
#include <kiln/convolution/stream/geometry.hpp>
#include <kiln/tensor/storage.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// `Dense`, with room for `Frames` frames.
template <class Dense, index_t Frames>
struct with_room {
  static constexpr kiln::strides strides(shape s) {
    s.spatial[0] = Frames;
    return Dense::strides(s);
  }
};

template <class Src, stream_geometry Geometry>
class stream_history {
  using T = typename Src::element;
  static constexpr index_t past = Geometry.history_frames;
  static constexpr index_t length = past + Geometry.chunk_frames;
  static constexpr bool channels_adjacent = channels_are_adjacent(placement_of<Src>.strides);
  static constexpr point extent = Geometry.step.shape.src_extent();

  static constexpr bool holds_window = Geometry.chunk_frames <= 2 * past;
  static constexpr bool slides = past > 2 * Geometry.chunk_frames;
  static constexpr index_t room = slides ? 2 * length : length;
  using dense = with_room<std::conditional_t<channels_adjacent, channels_last, channels_first>, room>;

 public:
  /// Without a history, a whole chunk is its own window. Otherwise the layout is the dense one nearest to Src's.
  using window = spec_with_extent<T, std::conditional_t<past == 0, typename Src::layout, dense>, Src::axes, extent>;

  /// The elements of scratch that open() needs.
  static constexpr index_t scratch_size = holds_window ? 0 : window::size();

  constexpr void clear() {
    start_ = 0;
    started_ = false;
  }

  /// Gives a window that is ready for `count` frames after the history. Where there is no input, its bytes are
  /// `silence`. The history stays as it was.
  T* open(T* scratch, index_t count, int silence) {
    T* const frames = holds_window ? kept_.data() + (slides ? start_ * cells : 0) : scratch;
    if constexpr (past == 0) {
      fill_bytes(frames, silence, window::size());
    } else {
      if (!started_) {
        fill(frames, {0, past}, silence);
      } else if constexpr (!holds_window) {
        move(kept_.data(), kept_frames, frames, room, past);
      }
      fill(frames, {past + count, length}, silence);
    }
    return frames;
  }

  /// Moves the history on by `count` frames of the window.
  void advance([[maybe_unused]] const T* frames, [[maybe_unused]] index_t count) {
    if constexpr (slides) {
      const interval late = intersect({start_ + past, start_ + past + count}, {length, room});
      T* const ring = kept_.data();
      if (!late.empty()) move(ring + late.begin * cells, room, ring + (late.begin - length) * cells, room, late.size());
      start_ += count - (start_ + count >= length ? length : 0);
    } else if constexpr (past > 0) {
      move(displaced(frames, count * cells), room, kept_.data(), kept_frames, past);
    }
    started_ = true;
  }

 private:
  // A dense window is `runs` runs of frames, each frame of `cells` elements.
  static constexpr index_t runs = extent.n * (channels_adjacent ? 1 : extent.c);
  static constexpr index_t cells = past > 0 ? saturating_volume(extent) / runs / length : 0;
  static constexpr index_t kept_frames = holds_window ? room : past;

  KILN_DETAIL_INLINE static void move(const T* from, index_t from_frames, T* to, index_t to_frames, index_t count) {
    for (index_t run = 0; run < runs; ++run) {
      __builtin_memmove(static_cast<void*>(to + run * to_frames * cells), from + run * from_frames * cells,
                        static_cast<std::size_t>(count * cells) * sizeof(T));
    }
  }

  static void fill(T* frames, interval part, int value) {
    for (index_t run = 0; !part.empty() && run < runs; ++run) {
      fill_bytes(frames + (run * room + part.begin) * cells, value, part.size() * cells);
    }
  }

  static_tensor<spec<T, channels_first, 1, 1, runs * kept_frames * cells>> kept_;
  index_t start_ = 0;     ///< Of the window, in the ring.
  bool started_ = false;  ///< Until then, the history counts as silence.
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
