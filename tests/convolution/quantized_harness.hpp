// Runs an 8-bit operator on guarded, poisoned buffers, and compares every output with the definition.
#pragma once

#include <cmath>
#include <convolution/harness.hpp>
#include <limits>
#include <vector>

namespace test {

/// A case of an 8-bit layer. `src` and `weights` hold the stored integers.
struct quantized_case {
  values src;
  values weights;
  values bias;
  kiln::affine src_map;
  std::vector<float> scales;
  kiln::affine dst_map;
};

inline values random_integers(const coordinates& dims, std::uint64_t seed, int lowest) {
  values result(dims);
  dice random(seed);
  for (double& x : result.data) x = static_cast<double>(lowest + random.below(256));
  return result;
}

/// The real outputs, before the activation.
template <class Config>
values reference_quantized(const quantized_case& c, const Config& config, int rank) {
  values centred = c.src;
  for (double& x : centred.data) x -= c.src_map.zero_point;
  values y = reference_forward(centred, c.weights, nullptr, config, rank);
  for_each_index(y.dims, [&](const coordinates& at) {
    y[at] = y[at] * c.src_map.scale * c.scales[c.scales.size() == 1 ? 0 : at[1]] + c.bias.data[at[1]];
  });
  return y;
}

template <class Element>
double stored_value(double real, kiln::affine q) {
  if (std::is_floating_point_v<Element>) return static_cast<float>(real);
  const double steps = std::isnan(real) ? 0 : std::nearbyint(real / q.scale);
  return std::clamp<double>(steps + q.zero_point, std::numeric_limits<Element>::lowest(),
                            std::numeric_limits<Element>::max());
}

template <class Op>
auto quantization_of(const quantized_case& c) {
  using arguments = kiln::detail::quantization_arguments<typename Op::dst::element>;
  if constexpr (std::is_floating_point_v<typename Op::dst::element>) {
    return arguments{c.src_map, c.scales};
  } else {
    return arguments{c.src_map, c.scales, c.dst_map};
  }
}

/// Requires `wanted` within `allowed`, from plain weights on one thread and from packed ones on three.
template <class Op>
void require_quantized(const quantized_case& c, const values& wanted, double allowed = 0, const values* old = nullptr) {
  for (const auto side : {guarded_bytes::guard::after, guarded_bytes::guard::before}) {
    const buffer<typename Op::src> src(c.src, side);
    const buffer<typename Op::weights> weights(c.weights, side);
    const buffer<typename Op::bias> bias(c.bias, side);
    const auto run = [&](auto given, std::size_t bytes, int threads) {
      buffer<typename Op::dst> dst(c.src.dims[0], side);
      if (old != nullptr) dst.assign(*old);
      const guarded_bytes scratch(bytes);
      require_ok(Op::forward({.src = src.view(),
                              .weights = given,
                              .bias = bias.view(),
                              .dst = dst.view(),
                              .quantization = quantization_of<Op>(c),
                              .scratch = scratch.span()},
                             reversed_threads{threads}));
      require_that(scratch.margins_intact(), "forward stays inside its scratch");
      require_no_fault(dst.fault(wanted, allowed));
    };
    run(weights.view(), kiln::scratch_bytes<Op, kiln::pass::forward>(), 1);

    const guarded_bytes memory(Op::packed::size() * sizeof(typename Op::packed::element), side);
    const kiln::view<typename Op::packed> packed(reinterpret_cast<typename Op::packed::element*>(memory.span().data()));
    require_ok(Op::pack(weights.view(), packed));
    require_that(memory.margins_intact(), "pack stays inside its output");
    run(packed, kiln::scratch_bytes<Op, kiln::pass::forward_packed>(3), 3);
  }
}

/// On seeded data over the whole range of each type. The scales are powers of two and the bias a whole number of
/// units, so that float arithmetic is exact, and every output must be.
template <class Op>
void check_quantized(int seed, index_t batch = 3) {
  using dst_element = typename Op::dst::element;
  constexpr int src_lowest = std::is_signed_v<typename Op::src::element> ? -128 : 0;
  constexpr int dst_lowest = std::is_signed_v<dst_element> ? -128 : 0;
  dice random(seed);
  quantized_case c{random_integers(dims_of<typename Op::src>(batch), seed, src_lowest),
                   random_integers(dims_of<typename Op::weights>(), seed + 1000, -128),
                   random_integers(dims_of<typename Op::bias>(), seed + 2000, -128),
                   {0x1p-7F, src_lowest + static_cast<int>(random.below(256))},
                   std::vector<float>(seed % 4 == 1 ? 1 : Op::config.out_channels),
                   {1, dst_lowest + static_cast<int>(random.below(256))}};
  for (float& scale : c.scales) scale = random.pick({0x1p-7F, 0x1p-8F, 0x1p-9F});
  for (double& b : c.bias.data) b /= 128;

  values y = reference_quantized(c, Op::config, Op::src::axes);
  for (double& v : y.data) v = activated(v, Op::config.activation);
  c.dst_map.scale = std::exp2(std::floor(std::log2(static_cast<float>(y.largest()) + 0.01F)) - 7);
  values old = random_integers(y.dims, seed + 3000, dst_lowest);
  if constexpr (Op::config.accumulate) {
    const kiln::affine old_map = std::is_floating_point_v<dst_element> ? kiln::affine{} : c.dst_map;
    y = reference_quantized(c, Op::config, Op::src::axes);
    for (std::size_t i = 0; i < y.data.size(); ++i) {
      y.data[i] = activated(y.data[i] + (old.data[i] - old_map.zero_point) * old_map.scale, Op::config.activation);
    }
  }
  for (double& v : y.data) v = stored_value<dst_element>(v, c.dst_map);
  require_quantized<Op>(c, y, 0, Op::config.accumulate ? &old : nullptr);
}

}  // namespace test
