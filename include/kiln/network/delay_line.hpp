// kiln::delay_line: all the state that a streamed network has for one tensor.
//
// A layer writes each chunk to the end of a longer tensor, the window. The delay line puts the last frames of earlier
// chunks before it. A convolution with no padding then runs on the window, and a branch that must wait for a slower one
// reads an earlier slice of it. So only the past is ever copied.
//
//     window   | past | chunk           |
//                               | past  |   kept for the next push
//
// Frames from before the signal's start or after its end hold what earlier layers made of silence, which their biases
// make differ from padding. The delay line replaces them, and so both ends are exact.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <kiln/network/border.hpp>
#include <kiln/network/points.hpp>
#include <kiln/tensor/reorder.hpp>

namespace kiln {

/// Where a stream is, in frames of its input.
struct stream_clock {
  index_t chunk = 1;         ///< The frames of a whole push.
  std::int64_t start = 0;    ///< Those before this push.
  index_t frames = 0;        ///< Those of this push.
  std::int64_t length = -1;  ///< Those of the whole input, once it has ended.
};

struct delay_config {
  int axis = 2;       ///< Which of the window's `dims` counts frames. It must be the outermost in memory.
  index_t past = 0;   ///< The frames before the chunk.
  index_t delay = 0;  ///< The frames that come before the signal's first.
  index_t extra = 0;  ///< How much longer the signal is than the input's length accounts for.
  border_mode mode = border_mode::constant;
  double value = 0;
};

inline namespace KILN_DETAIL_TARGET {

template <class Window, delay_config Config>
class delay_line {
  using element = typename Window::element;
  static constexpr index_t frames = Window::dims[Config.axis];
  static constexpr index_t frame = Window::size() / frames;  // In elements.
  static constexpr index_t chunk = frames - Config.past;
  static_assert(Config.past >= 0 && chunk > 0, "kiln: a delay line's window must be longer than its .past");

 public:
  /// Completes a window whose chunk has been written, and remembers its end. A clock that starts again forgets it.
  status advance(view<Window> window, const stream_clock& clock) {
    element* const data = window.data();
    const index_t given = clock.frames * chunk / clock.chunk;
    const std::int64_t first = clock.start * chunk / clock.chunk - Config.past - Config.delay;
    const std::int64_t length = clock.length < 0 ? first + frames : clock.length * chunk / clock.chunk + Config.extra;
    const auto replace = [&](index_t at) {
      const std::int64_t source = detail::border_source(Config.mode, first + at, length);
      if (source >= std::max<std::int64_t>(first, 0) && source < std::min(length, first + frames)) {
        std::copy_n(data + (source - first) * frame, frame, data + at * frame);
      } else {
        std::fill_n(data + at * frame, frame, silence());
      }
    };
    std::copy(past_.begin(), past_.end(), data);
    std::fill(data + (Config.past + given) * frame, data + frames * frame, silence());
    for (index_t at = 0; at < frames && first + at < 0; ++at) replace(at);
    for (index_t at = frames; at-- > 0 && first + at >= length;) replace(at);
    std::copy_n(data + given * frame, past_.size(), past_.begin());
    return {};
  }

 private:
  static constexpr element silence() {
    return static_cast<element>(static_cast<detail::compute_t<element>>(Config.value));
  }

  std::array<element, static_cast<std::size_t>(Config.past* frame)> past_{};
};

/// Copies the first `count` frames of `from` to those of `to` from `start` on. `Axis` indexes `dims`.
template <int Axis, class From, class To>
status copy_frames(view<From> from, view<To> to, index_t start, index_t count) {
  if constexpr (From::dims == To::dims) {
    if (count == To::dims[Axis]) return reorder(from, to);
  }
  constexpr auto axis = static_cast<std::size_t>(1 - To::axes + Axis);
  constexpr detail::placement target = detail::placement_of<To>;
  detail::point extent = target.extent;
  extent.x[axis] = count;
  extent.c = detail::round_up(extent.c, target.strides.block);  // A last block's unused lanes become zero.
  auto* const first = to.data() + start * target.strides.spatial[axis];
  detail::for_each_point<detail::interleaves_channels<To>>(extent, [&](const detail::point& i) {
    first[detail::offset_of(target.strides, i)] =
        i.c < To::dims[1] ? from.data()[detail::offset_of(detail::placement_of<From>.strides, i)]
                          : typename To::element{};
  });
  return {};
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
