// Feeds a stream any split of an input through guarded buffers, and compares every output with the reference.
#pragma once

#include <convolution/harness.hpp>
#include <kiln/deconv.hpp>
#include <numeric>
#include <vector>

namespace test {

/// Frames `first` to `first + count` of a tensor with `rank` spatial axes, followed by `fill` up to `length` frames.
inline values frames_of(const values& all, int rank, index_t first, index_t count, index_t length, double fill) {
  const int axis = 5 - rank;
  coordinates dims = all.dims;
  dims[axis] = length;
  values result(dims, fill);
  dims[axis] = count;
  for_each_index(dims, [&](const coordinates& at) {
    coordinates from = at;
    from[axis] += first;
    result[at] = all[from];
  });
  return result;
}

/// What a stream gives for the whole input `x`, before the activation: the deconvolution with nothing cropped from the
/// start of the first axis, to a length of `frames`.
inline values reference_stream(const values& x, const values& w, const values& bias, const kiln::deconv_config& config,
                               int rank, index_t frames) {
  // Enough silence before the input to make up for the padding, and enough after it to reach any length.
  const index_t stride = config.stride[0];
  const index_t extent = (config.kernel[0] - 1) * config.dilation[0] + 1;
  index_t before = (config.pre_padding.count > 0 ? config.pre_padding : config.padding)[0];
  if (config.padding_mode == kiln::padding_mode::same_upper) before = std::max<index_t>(extent - stride, 0) / 2;
  if (config.padding_mode == kiln::padding_mode::same_lower) before = (std::max<index_t>(extent - stride, 0) + 1) / 2;
  const index_t after = (config.post_padding.count > 0 ? config.post_padding : config.padding)[0];

  coordinates dims = x.dims;
  dims[5 - rank] += before + after + extent + 2;
  values padded(dims);
  for_each_index(x.dims, [&](const coordinates& at) {
    coordinates to = at;
    to[5 - rank] += before;
    padded[to] = x[at];
  });
  return frames_of(reference_forward(padded, w, &bias, config, rank), rank, before * (stride - 1), frames, frames, 0);
}

/// The same for a convolution: the first frames are what `latency` strides of further padding would give.
inline values reference_stream(const values& x, const values& w, const values& bias, const kiln::conv_config& config,
                               int rank, index_t frames) {
  const index_t stride = config.stride[0];
  const index_t extent = (config.kernel[0] - 1) * config.dilation[0] + 1;
  index_t before = (config.pre_padding.count > 0 ? config.pre_padding : config.padding)[0];
  if (config.padding_mode == kiln::padding_mode::same_upper) before = std::max<index_t>(extent - stride, 0) / 2;
  if (config.padding_mode == kiln::padding_mode::same_lower) before = (std::max<index_t>(extent - stride, 0) + 1) / 2;
  const index_t latency = (extent - before - 1) / stride;

  coordinates dims = x.dims;
  dims[5 - rank] += (latency + frames + extent) * stride;
  values padded(dims);
  for_each_index(x.dims, [&](const coordinates& at) {
    coordinates to = at;
    to[5 - rank] += latency * stride;
    padded[to] = x[at];
  });
  return frames_of(reference_forward(padded, w, &bias, config, rank), rank, 0, frames, frames, 0);
}

/// The lengths of some pushes: whole chunks, short ones and empty ones.
inline std::vector<index_t> random_split(index_t chunk, std::uint64_t seed, index_t step = 1, index_t most = 8) {
  dice random(seed);
  std::vector<index_t> split(static_cast<std::size_t>(random.below(most + 1)));
  for (index_t& frames : split) frames = random.below(2) == 0 ? chunk : random.below(chunk / step + 1) * step;
  return split;
}

/// Requires that the first `count` frames of `dst` are those of `wanted` from `first` on, and that no other byte
/// changed since it held `earlier`.
template <class T>
void require_frames(element_buffer<T>& dst, const std::vector<std::byte>& earlier, const values& wanted, int rank,
                    index_t block, index_t first, index_t count, double allowed) {
  std::vector<std::byte> rest = dst.bits();
  const values got = dst.read();
  const values part = frames_of(wanted, rank, first, count, count, 0);
  std::ostringstream fault;
  for_each_index(part.dims, [&](const coordinates& at) {
    if (!(std::abs(got[at] - part[at]) <= allowed) && fault.tellp() == 0) {
      fault << "frame " << first + at[5 - rank] << ", channel " << at[1] << ": " << got[at] << ", not " << part[at];
    }
    std::memcpy(&rest[dst.offset(at) * sizeof(T)], &earlier[dst.offset(at) * sizeof(T)], sizeof(T));
  });
  coordinates unused = part.dims;
  unused[1] = (block - part.dims[1] % block) % block;
  for_each_index(unused, [&](coordinates at) {
    at[1] += part.dims[1];
    if (static_cast<double>(dst.data()[dst.offset(at)]) != 0) fault << " an unused lane is not zero";
    std::memcpy(&rest[dst.offset(at) * sizeof(T)], &earlier[dst.offset(at) * sizeof(T)], sizeof(T));
  });
  if (rest != earlier) fault << " a byte outside the frames was written";
  require_no_fault(fault.str());
}

/// Runs one stream over several random splits in turn, so that each also tests the flush before it.
template <class Stream, kiln::pass Pass = kiln::pass::forward_packed>
void check_stream(int seed, index_t most_pushes = 8) {
  using element = typename Stream::src::element;
  using dst_element = typename Stream::dst::element;
  constexpr int rank = Stream::src::axes;
  constexpr index_t chunk = Stream::src::dims[2];
  constexpr bool transposed = is_transposed<decltype(Stream::config)>;
  constexpr index_t up = transposed ? Stream::config.stride[0] : 1;
  constexpr index_t down = transposed ? 1 : Stream::config.stride[0];
  constexpr index_t block = Stream::dst::layout::strides({1, 1, rank, {1, 1, 1}}).block;
  static_assert(Stream::dst::dims[2] == chunk * up / down && Stream::tail::dims[2] == Stream::tail_frames);

  const values w = random_values<element>(dims_of<typename Stream::weights>(), seed);
  const values b = random_values<float>(dims_of<typename Stream::bias>(), seed + 1);
  const buffer<typename Stream::weights> plain(w);
  const buffer<typename Stream::bias> bias(b);
  const buffer<typename Stream::bias> alpha(alpha_of<Stream>());
  kiln::tensor<typename Stream::packed> packed;
  const auto weights = [&] {
    if constexpr (Pass == kiln::pass::forward) {
      return plain.view();
    } else {
      require_ok(Stream::pack(plain.view(), packed));
      return kiln::const_view<typename Stream::packed>(packed);
    }
  }();

  Stream stream;
  for (int round = 0; round < 12; ++round) {
    const std::vector<index_t> split = random_split(chunk, 100 * seed + round, down, most_pushes);
    coordinates dims = dims_of<typename Stream::src>();
    dims[5 - rank] = std::reduce(split.begin(), split.end());
    const values x = random_values<element>(dims, seed + round);
    values y = reference_stream(x, w, b, Stream::config, rank, dims[5 - rank] * up / down + Stream::tail_frames);
    const values residual = random_values<dst_element>(y.dims, seed + round + 2);
    const double allowed = std::max(finish<Stream>(y, residual), 1.0) *
                           std::max(accuracy<dst_element>, accuracy<typename Stream::bias::element>);

    reversed_threads executor{1 + round % 3};
    const auto side = round % 2 == 0 ? guarded_bytes::guard::after : guarded_bytes::guard::before;
    guarded_bytes scratch(kiln::scratch_bytes<Stream, Pass>(executor.threads()), side);
    index_t done = 0;
    const auto check_call = [&](element_buffer<dst_element>& dst, element_buffer<dst_element>& added, index_t count,
                                auto call) {
      (Stream::config.accumulate ? dst : added)
          .assign(frames_of(residual, rank, done, count, dst.dims()[5 - rank], NAN));
      const std::vector<std::byte> earlier = dst.bits();
      scratch.poison();
      require_ok(call());
      require_that(scratch.margins_intact(), "a stream stays inside its scratch");
      require_frames(dst, earlier, y, rank, block, done, count, allowed);
      done += count;
    };

    for (const index_t frames : split) {
      const buffer<typename Stream::src> src(frames_of(x, rank, done * down / up, frames, chunk, NAN), side);
      buffer<typename Stream::dst> dst(1, side);
      buffer<typename Stream::dst> added(1, side);
      check_call(dst, added, frames * up / down, [&] {
        return stream.push({.src = src.view(),
                            .weights = weights,
                            .bias = bias.view(),
                            .alpha = given_if<has_alpha<Stream>>(alpha.view()),
                            .residual = given_if<has_residual<Stream>>(added.view()),
                            .dst = dst.view(),
                            .frames = frames,
                            .scratch = scratch.span()},
                           executor);
      });
    }
    buffer<typename Stream::tail> tail(1, side);
    buffer<typename Stream::tail> added(1, side);
    check_call(tail, added, Stream::tail_frames, [&] {
      return stream.flush({.weights = weights,
                           .bias = bias.view(),
                           .alpha = given_if<has_alpha<Stream>>(alpha.view()),
                           .residual = given_if<has_residual<Stream>>(added.view()),
                           .dst = tail.view(),
                           .scratch = scratch.span()},
                          executor);
    });
  }
}

}  // namespace test
