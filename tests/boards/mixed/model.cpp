// The layers, their parameters in read-only memory, and the one scratch that they share.
//
// The scales and variances are powers of two. The arithmetic is then exact, and every processor gives the same bits.
#include "model.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <kiln/kiln.hpp>

namespace model {
namespace {

using Up = kiln::deconv_stream<input, kiln::deconv_config{.out_channels = 8, .kernel = 8, .stride = 4}>;
using Norm = kiln::batch_norm<features, kiln::batch_norm_config{.activation = kiln::relu}>;
using Pool = kiln::max_pool<features, kiln::pool_config{.kernel = 3, .stride = 2}>;

/// Stands in for a trained table. Only the compiler ever sees it.
constexpr auto plain_weights = [] {
  std::array<std::int8_t, Up::weights::size()> table{};
  std::uint32_t state = 1;
  for (std::int8_t& weight : table) weight = static_cast<std::int8_t>((state = state * 1664525 + 1013904223) >> 24);
  return table;
}();

constexpr auto packed_weights = Up::pack(plain_weights);
constexpr std::array<float, 8> bias{0.5F, -1, 0, 2, -0.25F, 1, 3, -2};
constexpr std::array<float, 8> weight_scales{0x1p-8F, 0x1p-7F, 0x1p-8F, 0x1p-9F, 0x1p-8F, 0x1p-7F, 0x1p-8F, 0x1p-9F};
constexpr kiln::affine input_map{.scale = 0x1p-4F, .zero_point = -3};
constexpr kiln::affine output_map{.scale = 0x1p-2F, .zero_point = 5};

constexpr std::array<float, 8> mean{0.5F, -1, 0.25F, 2, 0, 1, 3, -2};
constexpr std::array<float, 8> variance{16, 64, 16, 4, 16, 64, 16, 4};
constexpr std::array<float, 8> scale{1, 0.5F, 1.5F, 1, -1, 2, 0.75F, 1};
constexpr std::array<float, 8> shift{0, 0.125F, -0.5F, 1, 0, 0.25F, 0, -0.125F};

using kiln::pass, kiln::scratch_bytes;
std::array<std::byte,
           std::max({scratch_bytes<Up, pass::forward_packed>(), scratch_bytes<Norm, pass::forward_inference>(),
                     scratch_bytes<Pool, pass::forward>(), scratch_bytes<Pool, pass::backward>()})>
    scratch;

Up stream;
kiln::static_tensor<Pool::dst> pooled;
kiln::static_tensor<Pool::workspace> winners;

}  // namespace

kiln::status upsample(kiln::const_view<input> chunk, kiln::index_t frames, kiln::view<upsampled> out) {
  return stream.push({.src = chunk,
                      .weights = packed_weights,
                      .bias = bias,
                      .dst = out,
                      .quantization = {.src = input_map, .weight_scales = weight_scales, .dst = output_map},
                      .frames = frames,
                      .scratch = scratch});
}

kiln::status step(kiln::const_view<input> chunk, results& out) {
  kiln::status s = upsample(chunk, input::dims[2], out.frames);
  if (s.ok()) s = kiln::dequantize(out.frames, out.normalized, output_map);
  if (s.ok()) {
    s = Norm::forward_inference({.src = out.normalized,
                                 .mean = mean,
                                 .variance = variance,
                                 .scale = scale,
                                 .shift = shift,
                                 .dst = out.normalized,
                                 .epsilon = 0,
                                 .scratch = scratch});
  }
  if (s.ok()) s = Pool::forward({.src = out.normalized, .dst = pooled, .workspace = winners, .scratch = scratch});
  if (!s.ok()) return s;
  return Pool::backward({.workspace = winners, .diff_dst = pooled, .diff_src = out.gradient, .scratch = scratch});
}

kiln::status finish(kiln::view<tail> out) {
  return stream.flush({.weights = packed_weights,
                       .bias = bias,
                       .dst = out,
                       .quantization = {.src = input_map, .weight_scales = weight_scales, .dst = output_map},
                       .scratch = scratch});
}

}  // namespace model
