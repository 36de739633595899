// A step of a stream that reads the chunk where it lies, and only the history from the window.
//
// With short sums, copying the chunk would be a third of the work. The row kernel can do without: it finds each tap of
// an outer axis, and each tile of a row, by an offset of its own.
#pragma once

#include <kiln/convolution/select.hpp>
#include <kiln/convolution/stream/geometry.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// `Pass` is the step's, with packed weights. A `Chunk` must lie as it would in the `Window`.
template <class Pass, class Chunk, class Window, stream_geometry Geometry>
struct stream_seam {
  static constexpr bool exists = false;
};

template <class Layer>
constexpr bool reads_rows_in_place = Layer::plan.by_rows && !Layer::plan.stages_src && !Layer::quantized;

template <class Layer, class Chunk, class Window, stream_geometry Geometry>
requires(reads_rows_in_place<Layer>&& interval{1, Geometry.chunk_frames + 1}.holds(Geometry.history_frames) &&
         Geometry.window.n == 1 && std::is_same_v<typename Chunk::layout, channels_last> &&
         std::is_same_v<typename Window::layout, channels_last>) class stream_seam<direct_pass<Layer>, Chunk, Window,
                                                                                   Geometry> {
  using T = typename Chunk::element;
  static constexpr index_t past = Geometry.history_frames;
  static constexpr int axis = Layer::problem.order[2] == Geometry.axis   ? 2
                              : Layer::problem.order[1] == Geometry.axis ? 1
                                                                         : 0;

  struct seamed_layer : Layer {
    static constexpr seam_place seam{axis, past};
    struct arguments : Layer::arguments {
      index_t seam;
    };
  };

 public:
  static constexpr bool exists = true;

  /// The first frames of the chunk, which must be in the window too, since tiles read them along with the history.
  static constexpr index_t shared_frames =
      axis == 2 ? min(round_up(Layer::plan.axes[2].halo, Layer::plan.span(2)), Geometry.chunk_frames) : 0;

  /// Where the window would start, if `chunk` were a part of it.
  KILN_DETAIL_INLINE static const T* window_around(const T* chunk) {
    return displaced(chunk, -past * Layer::src_strides.spatial[axis]);
  }

  /// Takes the history and the shared frames from `window`, and the rest from the window at `a.src`.
  template <class Executor>
  static status run(const typename Layer::arguments& a, const T* window, const typename Layer::weight* packed,
                    std::span<std::byte> lent, Executor& executor) {
    using pass = direct_pass<seamed_layer>;
    scratch_space scratch(lent, pass::packed_need, executor.threads());
    if (const status acquired = scratch.acquire(); !acquired.ok()) return acquired;
    const std::uintptr_t apart = reinterpret_cast<std::uintptr_t>(window) - reinterpret_cast<std::uintptr_t>(a.src);
    pass::run({a, static_cast<index_t>(apart) / index_t{sizeof(T)}}, packed, scratch, executor);
    return {};
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
