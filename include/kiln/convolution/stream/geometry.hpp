// The ordinary deconvolution that does one step of a stream.
//
// Its input is a *window*: the last frames of earlier chunks, and then the new chunk. Its padding crops the output to
// the frames that the new chunk completes, so every output is summed once, and no partial sum is carried over.
#pragma once

#include <kiln/convolution/front/config.hpp>

namespace kiln::detail {

/// After a fault, `config` and `window` make a deconvolution that reports it.
struct stream_geometry {
  deconv_config config;
  point window;
  int axis = 2;  ///< Which of a point's spatial entries counts frames.
  index_t chunk_frames = 1;
  index_t history_frames = 0;
  index_t stride = 1;
  index_t latency = 0;
  index_t tail_frames = 0;

  [[nodiscard]] KILN_DETAIL_INLINE constexpr point with_frames(point p, index_t frames) const {
    p.x[axis] = frames;
    return p;
  }
};

constexpr stream_geometry make_stream_geometry(const deconv_config& c, point chunk, int rank) {
  if (chunk.n == dynamic) chunk.n = 1;
  stream_geometry result{c, chunk, 3 - static_cast<int>(max(rank, 1))};
  if (find_setting_fault(c, chunk, rank) != deconv_fault::none) return result;

  // A stream may outlast any padding, so the rules are checked on an input that does.
  const index_t frames = chunk.x[result.axis];
  const padding given = resolve_padding(c, 0, 0);
  const index_t enough = saturating_add(frames, saturating_add(given.before, given.after));
  const conv_geometry whole = make_geometry(c, result.with_frames(chunk, enough), rank);
  if (whole.fault != deconv_fault::none) {
    if (whole.fault != deconv_fault::too_large) result.window.x[result.axis] = enough;
    return result;
  }

  deconv_config& step = result.config;
  step.padding_mode = padding_mode::explicit_round_down;
  step.pre_padding.count = step.post_padding.count = step.output_padding.count = rank;
  for (int i = 0; i < rank; ++i) {
    const conv_axis& a = whole.axes[result.axis + i];
    const index_t extent = (a.kernel - 1) * a.dilation + 1;
    padding crop = resolve_padding(c, i, max(extent - a.output_stride, 0));
    index_t extra = value_or(c.output_padding, i, 0);
    if (i == 0) {
      result.chunk_frames = frames;
      result.history_frames = (extent - 1) / a.output_stride;
      result.stride = a.output_stride;
      result.latency = crop.before;
      result.tail_frames = max(extent - a.output_stride - crop.after + extra, 0);
      crop = {result.history_frames * a.output_stride, max(extent - a.output_stride, 0)};
      extra = max(a.output_stride - extent, 0);
    }
    step.pre_padding.values[i] = crop.before;
    step.post_padding.values[i] = crop.after;
    step.output_padding.values[i] = extra;
  }
  result.window.x[result.axis] = result.history_frames + frames;
  return result;
}

template <bool FixedBatch>
struct stream_rules {
  static_assert(FixedBatch, "kiln: deconv_stream needs a fixed N, since it holds its history inline");
};

}  // namespace kiln::detail
