// The integer-only layers that the host and the boards both test.
#pragma once

#include <array>
#include <cstdint>
#include <kiln/kiln.hpp>
#include <support/layouts.hpp>
#include <support/share.hpp>

namespace test {

/// Leading axes of size 1 bring every layer to three.
struct layer_case {
  using triple = std::array<index_t, 3>;

  bool transposed = false;
  int rank = 2;
  index_t batch = 1;
  index_t in_channels = 1;
  index_t out_channels = 1;
  index_t groups = 1;
  triple size{1, 1, 1};
  triple kernel{1, 1, 1};
  triple stride{1, 1, 1};
  triple dilation{1, 1, 1};
  triple before{0, 0, 0};
  triple after{0, 0, 0};
  int src_layout = 1;  ///< As numbered_layout counts them.
  int dst_layout = 1;
  bool unsigned_src = false;
  bool unsigned_dst = false;
  int activation = 0;  ///< None, relu, or a clamp from -1 to 6.
  index_t budget = 0;

  [[nodiscard]] constexpr index_t output(int i) const {
    const index_t extent = (kernel[i] - 1) * dilation[i] + 1;
    if (transposed) return (size[i] - 1) * stride[i] + extent - before[i] - after[i];
    return (size[i] + before[i] + after[i] - extent) / stride[i] + 1;
  }
};

/// Each reaches a part of the kernels that the ones before it do not.
inline constexpr std::array chosen_layers{
    // Whole steps, with a border, and positions that leave a tile part full.
    layer_case{.in_channels = 16,
               .out_channels = 10,
               .size = {1, 5, 7},
               .kernel = {1, 3, 3},
               .before = {0, 1, 1},
               .after = {0, 1, 1},
               .activation = 1},
    // A first layer, whose taps are no whole steps.
    layer_case{.in_channels = 3,
               .out_channels = 8,
               .size = {1, 9, 10},
               .kernel = {1, 3, 3},
               .stride = {1, 2, 2},
               .after = {0, 1, 1},
               .unsigned_src = true,
               .activation = 2},
    // Phases with different taps.
    layer_case{.transposed = true,
               .batch = 2,
               .in_channels = 8,
               .out_channels = 3,
               .size = {1, 4, 5},
               .kernel = {1, 3, 3},
               .stride = {1, 2, 2},
               .before = {0, 1, 1},
               .unsigned_dst = true},
    // Depthwise, with channels left over.
    layer_case{.in_channels = 30,
               .out_channels = 30,
               .groups = 30,
               .size = {1, 5, 4},
               .kernel = {1, 3, 3},
               .before = {0, 1, 1},
               .after = {0, 1, 1},
               .unsigned_src = true},
    // Dense, and too long for the scratch.
    layer_case{.rank = 1, .in_channels = 2101, .out_channels = 7},
    // Blocks and bands.
    layer_case{.in_channels = 50,
               .out_channels = 21,
               .size = {1, 3, 3},
               .kernel = {1, 2, 2},
               .before = {0, 1, 0},
               .budget = 400},
    // Phases that no tap feeds, in groups, between other layouts.
    layer_case{.transposed = true,
               .rank = 1,
               .in_channels = 6,
               .out_channels = 10,
               .groups = 2,
               .size = {1, 1, 9},
               .kernel = {1, 1, 3},
               .stride = {1, 1, 4},
               .dilation = {1, 1, 2},
               .src_layout = 0,
               .dst_layout = 2},
    // A depthwise deconvolution of three axes.
    layer_case{.transposed = true,
               .rank = 3,
               .in_channels = 8,
               .out_channels = 8,
               .groups = 8,
               .size = {2, 3, 3},
               .kernel = {2, 1, 3},
               .stride = {1, 2, 2},
               .src_layout = 6,
               .dst_layout = 5},
};

constexpr layer_case random_layer_case(int seed) {
  dice random(seed);
  const auto chance = [&](index_t one_in) { return random.below(one_in) == 0; };
  layer_case c{.transposed = chance(2), .rank = random.pick({1, 2, 2, 3}), .batch = random.pick({1, 1, 3})};
  const bool depthwise = chance(4);
  c.groups = depthwise ? random.pick({2, 4, 7, 16, 24, 33}) : random.pick({1, 1, 1, 2, 3});
  c.in_channels = c.groups * (depthwise ? 1 : random.pick({1, 2, 3, 4, 8, 13, 16, 32, 48}));
  c.out_channels = c.groups * (depthwise ? random.pick({1, 1, 1, 2}) : random.pick({1, 2, 3, 4, 6, 8, 17}));
  for (int i = 3 - c.rank; i < 3; ++i) {
    c.kernel[i] = 1 + random.below(c.rank == 1 ? 9 : 6 - c.rank);
    c.stride[i] = random.pick({1, 1, 2, c.rank == 3 ? 2 : 3});
    c.dilation[i] = random.pick({1, 1, 1, 2});
    c.size[i] = 1 + random.below(c.rank == 1 ? 30 : 9 - 2 * c.rank);
    c.before[i] = random.below(c.kernel[i] + 1);
    c.after[i] = random.below(c.kernel[i]);
    const index_t extent = (c.kernel[i] - 1) * c.dilation[i] + 1;
    while (c.transposed ? c.output(i) < 1 : c.size[i] + c.before[i] + c.after[i] < extent) ++c.size[i];
  }
  if (chance(3)) c.src_layout = static_cast<int>(random.below(layout_count));
  if (chance(3)) c.dst_layout = static_cast<int>(random.below(layout_count));
  c.unsigned_src = chance(3);
  c.unsigned_dst = chance(3);
  c.activation = static_cast<int>(random.below(3));
  if (chance(3)) c.budget = 512;
  return c;
}

constexpr layer_case numbered_layer_case(int number) {
  return number < static_cast<int>(chosen_layers.size()) ? chosen_layers[number] : random_layer_case(number);
}

template <class Config>
constexpr Config config_of(const layer_case& c, bool real) {
  const auto last = [&](const layer_case::triple& t) {
    return c.rank == 1 ? kiln::axes(t[2]) : c.rank == 2 ? kiln::axes(t[1], t[2]) : kiln::axes(t[0], t[1], t[2]);
  };
  return {
      .out_channels = c.out_channels,
      .kernel = last(c.kernel),
      .stride = last(c.stride),
      .pre_padding = last(c.before),
      .post_padding = last(c.after),
      .groups = c.groups,
      .dilation = last(c.dilation),
      .activation = std::array{kiln::activation{}, kiln::relu, kiln::clamp(-1, 6)}[c.activation],
      // The budgets are a microcontroller's.
      .scratch_budget = !real && kiln::detail::this_machine.integers == kiln::detail::product::bytes ? c.budget : 0};
}

/// With `Real`, the same shape in float.
template <int Number, bool Real = false>
constexpr auto operator_of() {
  constexpr layer_case c = numbered_layer_case(Number);
  using S = std::conditional_t<Real, float, std::conditional_t<c.unsigned_src, std::uint8_t, std::int8_t>>;
  using D = std::conditional_t<Real, float, std::conditional_t<c.unsigned_dst, std::uint8_t, std::int8_t>>;
  using Src = kiln::detail::spec_with_extent<S, numbered_layout<c.src_layout, c.rank>, c.rank,
                                             kiln::detail::point{c.batch, c.in_channels, c.size}>;
  using DstLayout = numbered_layout<c.dst_layout, c.rank>;
  if constexpr (c.transposed) {
    return std::type_identity<kiln::deconv<Src, config_of<kiln::deconv_config>(c, Real), D, DstLayout>>{};
  } else {
    return std::type_identity<kiln::conv<Src, config_of<kiln::conv_config>(c, Real), D, DstLayout>>{};
  }
}

}  // namespace test
