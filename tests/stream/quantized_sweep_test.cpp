// An 8-bit stream is exact for any split, and treats the frames before its input as the zero point.
#include <cstdint>
#include <stream/harness.hpp>
#include <support/layouts.hpp>
#include <support/status.hpp>

namespace {

using config = kiln::deconv_config;
using kiln::index_t, kiln::spec, test::values;

template <class T>
values random_bytes(const test::coordinates& dims, int seed) {
  return test::random_values<T>(dims, seed, 127.9, std::is_signed_v<T> ? -0.5 : 128);
}

/// The scales are powers of two, so that the arithmetic in float is exact, and so is the reference.
template <class Stream>
void check_quantized_stream(int zero_point) {
  using element = typename Stream::src::element;
  using dst_element = typename Stream::dst::element;
  constexpr int rank = Stream::src::axes;
  constexpr index_t chunk = Stream::src::dims[2];
  constexpr index_t stride = Stream::config.stride[0];
  constexpr index_t block = Stream::dst::layout::strides({1, 1, rank, {1, 1, 1}}).block;
  constexpr bool rounds = !std::is_same_v<dst_element, float>;

  const values w = random_bytes<std::int8_t>(test::dims_of<typename Stream::weights>(), 1);
  const values b = random_bytes<std::int8_t>(test::dims_of<typename Stream::bias>(), 2);
  const test::buffer<typename Stream::bias> bias(b);
  kiln::tensor<typename Stream::packed> packed;
  test::require_ok(Stream::pack(test::buffer<typename Stream::weights>(w).view(), packed));
  std::vector<float> scales(b.data.size());
  for (std::size_t o = 0; o < scales.size(); ++o) scales[o] = o % 2 == 0 ? 1.F / 64 : 1.F / 32;
  const auto quantization = [&](int zero) -> kiln::detail::quantization_arguments<dst_element> {
    if constexpr (rounds) {
      return {.src = {0.5F, zero}, .weight_scales = scales, .dst = {4, 100}};
    } else {
      return {.src = {0.5F, zero}, .weight_scales = scales};
    }
  };

  Stream stream;
  for (int round = 0; round < 12; ++round) {
    const std::vector<index_t> split = test::random_split(chunk, round);
    test::coordinates dims = test::dims_of<typename Stream::src>();
    dims[5 - rank] = std::reduce(split.begin(), split.end());
    const values x = random_bytes<element>(dims, round);
    values centred = x;
    for (double& value : centred.data) value -= zero_point;
    values y = reference_stream(centred, w, values(b.dims), Stream::config, rank,
                                dims[5 - rank] * stride + Stream::tail_frames);
    test::for_each_index(y.dims, [&](const test::coordinates& at) {
      y[at] = test::activated(y[at] * 0.5 * scales[at[1]] + b.data[at[1]], Stream::config.activation);
      constexpr double low = std::is_signed_v<dst_element> ? -128 : 0;
      if (rounds) y[at] = std::clamp(std::nearbyint(y[at] / 4) + 100, low, low + 255);
    });

    // Each call is first made with a bad zero point, which must change nothing.
    index_t done = 0;
    const auto check_call = [&](test::element_buffer<dst_element>& dst, index_t count, auto call) {
      const std::vector<std::byte> earlier = dst.bits();
      test::require_that(test::refused(call(300), kiln::errc::invalid_argument, "quantization") && dst.untouched(),
                         "a bad zero point is refused");
      test::require_ok(call(zero_point));
      require_frames(dst, earlier, y, rank, block, done, count, 0);
      done += count;
    };
    for (const index_t frames : split) {
      const test::buffer<typename Stream::src> src(frames_of(x, rank, done / stride, frames, chunk, 77));
      test::buffer<typename Stream::dst> dst;
      check_call(dst, frames * stride, [&](int zero) {
        return stream.push({.src = src.view(),
                            .weights = packed,
                            .bias = bias.view(),
                            .dst = dst.view(),
                            .quantization = quantization(zero),
                            .frames = frames});
      });
    }
    test::buffer<typename Stream::tail> tail;
    check_call(tail, Stream::tail_frames, [&](int zero) {
      return stream.flush(
          {.weights = packed, .bias = bias.view(), .dst = tail.view(), .quantization = quantization(zero)});
    });
  }
}

template <int Index>
void check_case() {
  using kiln::deconv_stream, std::int8_t, std::uint8_t;
  if constexpr (Index % 3 == 0) {
    static constexpr config c{.out_channels = 5, .kernel = 8, .stride = 2, .padding = 1, .activation = kiln::relu};
    check_quantized_stream<deconv_stream<spec<int8_t, kiln::channels_last, 1, 6, 2>, c>>(-5);
  } else if constexpr (Index % 3 == 1) {
    static constexpr config c{.out_channels = 3, .kernel = 3, .stride = {2, 1}, .groups = 3};
    check_quantized_stream<deconv_stream<spec<uint8_t, kiln::channels_first, 2, 3, 5, 4>, c, float>>(131);
  } else {
    static constexpr config c{.out_channels = 3, .kernel = 2, .stride = 2, .output_padding = 1};
    check_quantized_stream<deconv_stream<spec<uint8_t, kiln::blocked<4>, 1, 5, 3>, c>>(200);
  }
}

}  // namespace

TEST_CASE("an 8-bit stream is exact for any split") {
  test::for_share_of<7>([]<int Index>() {
    INFO("case " << Index);
    check_case<Index>();
  });
}
