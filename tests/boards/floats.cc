// The layers from FIRST_CASE up to LAST_CASE in float, which has kernels of its own with Helium.
#include <integer/layer_check.hpp>
#include <utility>

#include "board.hpp"

namespace {

using kiln::index_t;

alignas(16) std::array<std::byte, 480 * 1024> memory;

bool report(bool good, int number, index_t place) {
  if (!good) print("Layer "), print(number), print(" in float is wrong at "), print(place), print("\n");
  return good;
}

/// The values are small whole numbers, so the sums are exact.
template <int Number>
[[gnu::noinline]] bool passes() {
  using Op = typename decltype(test::operator_of<Number, true>())::type;
  static constexpr test::layer_case c = test::numbered_layer_case(Number);
  std::byte* next = memory.data() + 4;
  const auto take = [&]<class T>(T /*type*/, std::size_t count) {
    return std::span(reinterpret_cast<T*>(std::exchange(next, next + (count * sizeof(T) + 3) / 4 * 4)), count);
  };
  test::layer_data d{take(std::uint8_t{}, Op::src::size()),
                     {},
                     take(std::int8_t{}, Op::weights::size()),
                     take(std::int32_t{}, c.out_channels),
                     take(0.F, c.out_channels),
                     take(0.F, c.out_channels),
                     test::strides_of<typename Op::src>(),
                     test::strides_of<typename Op::dst>()};
  test::dice random(Number);
  test::draw_data(c, d, 2, random);
  const auto src = take(0.F, d.src.size()), weights = take(0.F, d.weights.size()), dst = take(0.F, Op::dst::size());
  for (std::size_t i = 0; i < src.size(); ++i) src[i] = static_cast<std::int8_t>(d.src[i] - d.src_map.zero_point);
  std::copy(d.weights.begin(), d.weights.end(), weights.begin());
  std::copy(d.bias.begin(), d.bias.end(), d.real_bias.begin());
  std::fill(dst.begin(), dst.end(), 0.5F);
  const auto scratch = take(std::byte{}, kiln::scratch_bytes<Op, kiln::pass::forward>());
  if (!Op::forward({.src = src, .weights = weights, .bias = d.real_bias, .dst = dst, .scratch = scratch}).ok())
    return report(false, Number, -1);

  const index_t cells = c.output(0) * c.output(1) * c.output(2);
  for (index_t i = 0; i < c.batch * c.out_channels * cells; ++i) {
    const test::layer_case::triple at{i % cells / c.output(2) / c.output(1), i / c.output(2) % c.output(1),
                                      i % c.output(2)};
    const index_t n = i / cells / c.out_channels, o = i / cells % c.out_channels;
    const auto sum = static_cast<float>(test::sum_at(c, d, n, o, at));
    const float wanted = std::array{sum, std::max(sum, 0.F), std::clamp(sum, -1.F, 6.F)}[c.activation];
    if (!report(dst[test::place_of(d.dst_strides, c.rank, n, o, at)] == wanted, Number, i)) return false;
  }
  return true;
}

/// A vector's activation against the same on single values.
template <kiln::activation Activation>
bool activates() {
  using Src = kiln::spec<float, kiln::channels_last, 1, 1, 41>;
  using Op = kiln::conv<Src, kiln::conv_config{.out_channels = 4, .kernel = 1, .activation = Activation}>;
  constexpr std::array weights{1.F, -0.3F, 0.01F, 7.F};
  kiln::static_tensor<Src> x;
  kiln::static_tensor<typename Op::dst> fused, apart;
  for (index_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i - 20) / 4;
  for (index_t i = 0; i < apart.size(); ++i) apart[i] = x[i / 4] * weights[i % 4];
  if (!Op::forward({.src = x, .weights = weights, .dst = fused, .scratch = memory}).ok()) return false;
  if (!kiln::activate<Activation>(apart, apart).ok()) return false;
  for (index_t i = 0; i < apart.size(); ++i) {
    if (!report(std::abs(fused[i] - apart[i]) <= 2e-6F * (1 + std::abs(apart[i])), -1, i)) return false;
  }
  return true;
}

}  // namespace

bool run_program() {
  return activates<kiln::gelu>() && activates<kiln::tanh>() && activates<kiln::softplus>() &&
         activates<kiln::hard_swish>()&&[]<int... I>(std::integer_sequence<int, I...>) {
    return (int{passes<FIRST_CASE + I>()} & ...) != 0;
  }
  (std::make_integer_sequence<int, LAST_CASE - FIRST_CASE + 1>{});
}
