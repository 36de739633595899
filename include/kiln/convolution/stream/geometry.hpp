// The ordinary layer that does one step of a stream.
//
// Its input is a *window*: the last frames of earlier chunks, and then the new chunk. Its outputs are the frames that
// the new chunk completes, so every output is summed once, and no partial sum is carried over.
#pragma once

#include <kiln/convolution/front/geometry.hpp>

namespace kiln::detail {

/// After a fault it describes one frame, so that no further error follows.
struct stream_geometry {
  checked_geometry step;
  int axis = 2;  ///< Which of a point's spatial entries counts frames.
  index_t chunk_frames = 1;
  index_t history_frames = 0;
  index_t latency = 0;
  index_t tail_frames = 0;
  // The rules of conv_stream.
  bool whole_strides = true;
  bool short_padding = true;
  bool rounds_down = true;

  [[nodiscard]] KILN_DETAIL_INLINE constexpr point with_frames(point p, index_t frames) const {
    p.x[axis] = frames;
    return p;
  }

  /// The output frames that so many input frames complete.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t outputs_of(index_t frames) const {
    return frames * step.shape.axes[axis].output_stride / step.shape.axes[axis].input_stride;
  }
};

template <class Config>
constexpr stream_geometry make_stream_geometry(const Config& c, point chunk, int rank) {
  if (chunk.n == dynamic) chunk.n = 1;
  stream_geometry result{{find_setting_fault(c, chunk, rank)}, 3 - static_cast<int>(max(rank, 1))};
  if (result.step.fault != conv_fault::none) return result;

  // A stream may outlast any padding and kernel, so the rules are checked on an input that does.
  const index_t frames = chunk.x[result.axis];
  const index_t stride = value_or(c.stride, 0, 1);
  const index_t extent = conv_axis{.kernel = c.kernel[0], .dilation = value_or(c.dilation, 0, 1)}.extent();
  const padding pad = resolve_padding(c, 0, max(extent - stride, 0));
  const index_t enough = saturating_add(saturating_add(frames, extent), saturating_add(pad.before, pad.after));
  checked_geometry step = make_geometry(c, result.with_frames(chunk, enough), rank);
  if (step.fault != conv_fault::none) return {step, result.axis};

  conv_axis& a = step.shape.axes[result.axis];
  if constexpr (is_transposed<Config>) {
    result.history_frames = (extent - 1) / stride;
    result.latency = pad.before;
    result.tail_frames = max(extent - stride - pad.after + value_or(c.output_padding, 0, 0), 0);
    a.before = result.history_frames * stride;
  } else {
    result.rounds_down = !rounds_up(c.padding_mode);
    result.short_padding = !result.rounds_down || pad.before < extent;
    result.whole_strides = !result.rounds_down || !result.short_padding || frames % stride == 0;
    if (!result.rounds_down || !result.short_padding || !result.whole_strides) return result;
    result.latency = ceil_div(extent - pad.before, stride) - 1;
    result.history_frames = result.latency * stride + pad.before;
    result.tail_frames = result.latency + floor_div(pad.before + pad.after - extent, stride) + 1;
    a.before = extent - 1;
  }
  a.in = result.history_frames + frames;
  a.out = frames * a.output_stride / a.input_stride;
  result.step = step;
  result.chunk_frames = frames;
  return result;
}

}  // namespace kiln::detail
