// Checks an integer-only layer against plain loops. It uses no heap, so that it also runs on the boards.
#pragma once

#include <algorithm>
#include <cmath>
#include <integer/layer_cases.hpp>
#include <span>

namespace test {

/// What went wrong, and at which output.
struct layer_fault {
  const char* what = nullptr;
  int regime = 0;
  index_t place = 0;
  int got = 0;
  int wanted = 0;
};

/// An operator's buffers, as bytes.
struct layer_data {
  std::span<std::uint8_t> src, dst;
  std::span<std::int8_t> weights;
  std::span<std::int32_t> bias;
  std::span<float> real_bias, scales;
  kiln::strides src_strides, dst_strides;
  kiln::affine src_map{}, dst_map{};
  kiln::rounding rounding{};
};

inline index_t place_of(const kiln::strides& s, int rank, index_t n, index_t c, const layer_case::triple& x) {
  index_t place = s.origin + n * s.sample + c / s.block * s.channel + c % s.block;
  for (int i = 0; i < rank; ++i) place += x[3 - rank + i] * s.spatial[i];
  return place;
}

/// The manual's formulas, in 64 bits.
inline std::int64_t requantized(std::int64_t sum, double real, kiln::rounding rounding) {
  int shift = 0;
  std::int64_t m = std::llround(std::ldexp(std::frexp(real, &shift), 31));
  if (m == std::int64_t{1} << 31) m /= 2, ++shift;
  if (shift < -31) m = shift = 0;
  const auto halves_up = [](std::int64_t x, int bits) { return (x + (std::int64_t{1} << (bits - 1))) >> bits; };
  if (rounding == kiln::rounding::once || shift >= 0) return halves_up(sum * m, 31 - shift);
  const std::int64_t t = halves_up(sum * m, 31);
  return t < 0 ? -halves_up(-t, -shift) : halves_up(t, -shift);
}

/// The bias and the products of one output.
inline std::int64_t sum_at(const layer_case& c, const layer_data& d, index_t n, index_t o,
                           const layer_case::triple& at) {
  const index_t inputs = c.in_channels / c.groups, outputs = c.out_channels / c.groups, group = o / outputs;
  const index_t taps = c.kernel[0] * c.kernel[1] * c.kernel[2];
  std::int64_t sum = d.bias[o];
  for (index_t tap = 0; tap < taps; ++tap) {
    layer_case::triple x{tap / c.kernel[2] / c.kernel[1], tap / c.kernel[2] % c.kernel[1], tap % c.kernel[2]};
    bool exists = true;
    for (int i = 0; i < 3; ++i) {
      const index_t reach = x[i] * c.dilation[i] - c.before[i];
      x[i] = c.transposed ? (at[i] - reach) / c.stride[i] : at[i] * c.stride[i] + reach;
      exists = exists && x[i] >= 0 && x[i] < c.size[i] && (!c.transposed || x[i] * c.stride[i] + reach == at[i]);
    }
    for (index_t i = 0; exists && i < inputs; ++i) {
      const std::uint8_t byte = d.src[place_of(d.src_strides, c.rank, n, group * inputs + i, x)];
      const index_t filter = c.transposed ? (group * inputs + i) * outputs + o % outputs : o * inputs + i;
      sum += ((c.unsigned_src ? byte : (byte ^ 128) - 128) - d.src_map.zero_point) * d.weights[filter * taps + tap];
    }
  }
  return sum;
}

inline int expected_output(const layer_case& c, const layer_data& d, index_t n, index_t o,
                           const layer_case::triple& at) {
  const double real = static_cast<double>(d.src_map.scale) * d.scales[o] / d.dst_map.scale;
  std::int64_t steps = requantized(sum_at(c, d, n, o, at), real, d.rounding);
  if (c.activation == 1) steps = std::max<std::int64_t>(steps, 0);
  if (c.activation == 2)
    steps = std::clamp(steps, std::int64_t{std::lround(-1 / d.dst_map.scale)},
                       std::int64_t{std::lround(6 / d.dst_map.scale)});
  const int lowest = c.unsigned_dst ? 0 : -128;
  return static_cast<int>(std::clamp<std::int64_t>(steps + d.dst_map.zero_point, lowest, lowest + 255));
}

/// Regime 0 has a trained layer's scales, and 1 the same with one rounding. Regime 2 has powers of two and small
/// values, so that ties abound. In regime 3, scales and biases are of every size.
inline void draw_data(const layer_case& c, layer_data& d, int regime, dice& random) {
  const int src_zero = static_cast<int>(regime == 2 ? 3 + random.below(250) : random.below(256));
  d.src_map = {regime == 2 ? 0.5F : 0.047F, src_zero - (c.unsigned_src ? 0 : 128)};
  const int dst_zero = static_cast<int>(regime == 0 && c.activation == 1 ? 0 : 64 + random.below(128));
  d.dst_map = {regime == 2 ? 0.125F : 0.083F, dst_zero - (c.unsigned_dst ? 0 : 128)};
  d.rounding = regime == 1 ? kiln::rounding::once : kiln::rounding::twice;
  for (std::uint8_t& x : d.src)
    x = static_cast<std::uint8_t>(regime == 2 ? d.src_map.zero_point + random.below(5) - 2 : random.below(256));
  for (std::int8_t& w : d.weights) w = static_cast<std::int8_t>(regime == 2 ? random.below(9) - 4 : random.below(256));
  const auto terms = static_cast<double>(d.weights.size()) / static_cast<double>(c.out_channels);
  for (index_t o = 0; o < c.out_channels; ++o) {
    const int size = static_cast<int>(random.below(40));
    d.scales[o] = static_cast<float>(regime == 2   ? std::ldexp(1, -3 - size % 4)
                                     : regime == 3 ? std::ldexp(1.5 + random.uniform() / 2, 4 - size)
                                                   : (0.012 + 0.004 * random.uniform()) / std::sqrt(terms));
    d.bias[o] = static_cast<std::int32_t>(random.uniform() * (regime == 3   ? std::ldexp(1.9, std::min(size, 30))
                                                              : regime == 2 ? 40
                                                                            : 4000));
    d.real_bias[o] = static_cast<float>(d.bias[o] * static_cast<double>(d.src_map.scale) * d.scales[o]);
  }
}

inline constexpr std::uint8_t unwritten = 0xa5;

/// Compares every byte of dst, and then marks all as unwritten again.
inline layer_fault compare_outputs(const layer_case& c, layer_data& d, const char* what, int regime, int allowed) {
  const index_t cells = c.output(0) * c.output(1) * c.output(2);
  const index_t lanes = (c.out_channels + d.dst_strides.block - 1) / d.dst_strides.block * d.dst_strides.block;
  for (index_t i = 0; i < c.batch * lanes * cells; ++i) {
    const layer_case::triple at{i % cells / c.output(2) / c.output(1), i / c.output(2) % c.output(1), i % c.output(2)};
    const index_t n = i / cells / lanes, o = i / cells % lanes, place = place_of(d.dst_strides, c.rank, n, o, at);
    const int got = c.unsigned_dst ? d.dst[place] : (d.dst[place] ^ 128) - 128;
    const int wanted = o < c.out_channels ? expected_output(c, d, n, o, at) : 0;
    if (std::abs(got - wanted) > allowed) return {what, regime, place, got, wanted};
    d.dst[place] = unwritten;
  }
  const auto stray = std::find_if(d.dst.begin(), d.dst.end(), [](std::uint8_t byte) { return byte != unwritten; });
  return {stray == d.dst.end() ? nullptr : "a gap was written", regime, stray - d.dst.begin()};
}

template <class Spec>
constexpr kiln::strides strides_of() {
  kiln::shape s{Spec::dims[0], Spec::dims[1], Spec::axes, {}};
  std::copy(Spec::dims.begin() + 2, Spec::dims.end(), s.spatial.begin());
  return Spec::layout::strides(s);
}

/// `memory(bytes, alignment)` gives a buffer that lasts for the call.
/// With `AlsoFloat`, the forward that takes `.quantization` must come within one step too.
template <int Number, bool AlsoFloat, class Memory, class Executor = kiln::serial>
layer_fault check_layer(Memory&& memory, Executor&& executor = {}) {
  using Op = typename decltype(operator_of<Number>())::type;
  static constexpr layer_case c = numbered_layer_case(Number);
  const auto take = [&]<class T>(T /*type*/, std::size_t count) {
    return std::span(reinterpret_cast<T*>(memory(count * sizeof(T), alignof(T))), count);
  };
  layer_data d{take(std::uint8_t{}, Op::src::size()),
               take(std::uint8_t{}, Op::dst::size()),
               take(std::int8_t{}, Op::weights::size()),
               take(std::int32_t{}, c.out_channels),
               take(0.F, c.out_channels),
               take(0.F, c.out_channels),
               strides_of<typename Op::src>(),
               strides_of<typename Op::dst>()};
  const kiln::view<typename Op::src> src(reinterpret_cast<typename Op::src::element*>(d.src.data()));
  const kiln::view<typename Op::dst> dst(reinterpret_cast<typename Op::dst::element*>(d.dst.data()));
  const kiln::view<typename Op::prepared> prepared(take(typename Op::prepared::element{}, Op::prepared::size()).data());
  const auto scratch = take(std::byte{}, kiln::scratch_bytes<Op, kiln::pass::forward_packed>(executor.threads()));
  std::fill(d.dst.begin(), d.dst.end(), unwritten);

  dice random(Number);
  for (int regime = 0; regime < 4; ++regime) {
    draw_data(c, d, regime, random);
    kiln::status s = Op::prepare({.weights = d.weights,
                                  .bias = d.bias,
                                  .quantization = {.src = d.src_map, .weight_scales = d.scales, .dst = d.dst_map},
                                  .rounding = d.rounding},
                                 prepared);
    if (s.ok()) s = Op::forward({.src = src, .weights = prepared, .dst = dst, .scratch = scratch}, executor);
    if (!s.ok()) return {s.argument, regime};
    if (const layer_fault f = compare_outputs(c, d, "prepared", regime, 0); f.what != nullptr) return f;

    if constexpr (AlsoFloat) {
      if (regime != 0) continue;
      const kiln::view<typename Op::packed> packed(take(typename Op::packed::element{}, Op::packed::size()).data());
      s = Op::pack(d.weights, packed);
      if (s.ok()) {
        s = Op::forward({.src = src,
                         .weights = packed,
                         .bias = d.real_bias,
                         .dst = dst,
                         .quantization = {.src = d.src_map, .weight_scales = d.scales, .dst = d.dst_map},
                         .scratch = scratch},
                        executor);
      }
      if (!s.ok()) return {s.argument, regime};
      if (const layer_fault f = compare_outputs(c, d, "packed", regime, 1); f.what != nullptr) return f;
    }
  }
  return {};
}

}  // namespace test
