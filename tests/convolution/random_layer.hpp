// Random valid layers, drawn at compile time, with sizes around the vector widths.
#pragma once

#include <kiln/conv.hpp>
#include <kiln/deconv.hpp>
#include <support/layouts.hpp>
#include <support/share.hpp>
#include <tuple>

namespace test {

template <class Config>
struct random_layer {
  int rank = 1;
  kiln::detail::point extent{};
  Config config;
  int element = 0;
  int src_layout = 0;
  int dst_layout = 0;
};

constexpr kiln::axes draw_axes(dice& random, int rank, std::initializer_list<int> choices) {
  kiln::axes result = random.pick(choices);
  if (random.below(2) == 0) return result;
  result.count = rank;
  for (int i = 0; i < rank; ++i) result.values[i] = random.pick(choices);
  return result;
}

template <class Config>
constexpr void draw_window(dice& random, int rank, Config& c) {
  c.kernel =
      rank == 1 ? draw_axes(random, 1, {1, 2, 3, 4, 5, 8, 16, 19}) : draw_axes(random, rank, {1, 2, 2, 3, 3, 4, 5});
  c.stride = rank == 1 ? draw_axes(random, 1, {1, 2, 2, 3, 4, 6, 8, 17}) : draw_axes(random, rank, {1, 2, 2, 2, 3, 4});
  if (random.below(4) == 0) c.dilation = draw_axes(random, rank, {1, 2, 3, 6});
  if (random.below(2) == 0) c.padding = draw_axes(random, rank, {0, 1, 1, 2, 5});
  if (random.below(5) == 0) c.pre_padding = draw_axes(random, rank, {0, 1, 3});
  if (random.below(5) == 0) c.post_padding = draw_axes(random, rank, {0, 1, 2});
  if constexpr (requires { c.output_padding; }) {
    if (random.below(3) == 0) c.output_padding = draw_axes(random, rank, {0, 1, 1, 2});
  }
  if (random.below(3) == 0) c.padding_mode = static_cast<kiln::padding_mode>(random.below(6));
}

template <class Config>
constexpr random_layer<Config> draw_layer(std::uint64_t seed, bool linear, kiln::algorithm algorithm = {}) {
  dice random(seed);
  for (;;) {
    random_layer<Config> l;
    l.rank = random.pick({1, 2, 2, 3});
    const auto channels = [&] { return random.pick({1, 1, 2, 3, 4, 7, 8, 15, 16, 17, 24, 32, 33, 67}); };
    const int groups = random.pick({1, 1, 1, 1, 2, 3, 0, 0});
    l.config.groups = groups == 0 ? channels() : groups;
    l.config.out_channels = l.config.groups * (groups == 0 ? random.pick({1, 1, 1, 2}) : channels());
    l.extent = {
        random.pick<index_t>({1, 1, 2, 5, kiln::dynamic}), l.config.groups * (groups == 0 ? 1 : channels()), {1, 1, 1}};
    for (int i = 3 - l.rank; i < 3; ++i) {
      l.extent.x[i] = l.rank == 1 ? random.pick({1, 2, 16, 37, 257, 1000})
                      : i == 2    ? random.pick({1, 3, 8, 15, 16, 17, 33, 70})
                                  : random.pick({1, 2, 5, 9, 20});
    }
    draw_window(random, l.rank, l.config);
    l.config.activation =
        random.pick<kiln::activation>({{}, {}, {}, kiln::relu, kiln::leaky_relu(0.25), kiln::clamp(-1, 2)});
    if (linear) l.config.activation = {};
    l.config.algorithm = algorithm;
    if (algorithm == kiln::algorithm::winograd) l.config.accumulate = seed % 5 == 2;

    l.element = random.pick({0, 0, 0, 0, 0, 0, 1, 1, 2, 3});
    l.src_layout = static_cast<int>(random.below(random.below(2) == 0 ? 2 : layout_count));
    l.dst_layout = random.below(4) == 0 ? static_cast<int>(random.below(layout_count)) : l.src_layout;

    const auto [fault, g] = kiln::detail::make_geometry(l.config, l.extent, l.rank);
    const index_t work = kiln::detail::saturating_volume(l.extent) * g.out_channels * g.taps();
    const bool small = work < 2'000'000 && kiln::detail::saturating_volume(g.dst_extent()) < 200'000;
    if (fault == kiln::detail::conv_fault::none && small) return l;
  }
}

/// The operator that a config is for.
template <class Src, auto Config, class DstElement = typename Src::element, class DstLayout = typename Src::layout>
constexpr auto operator_for() {
  if constexpr (requires { Config.output_padding; }) {
    return kiln::deconv<Src, Config, DstElement, DstLayout>{};
  } else {
    return kiln::conv<Src, Config, DstElement, DstLayout>{};
  }
}

/// The operator of a seed, without an activation if `Linear` is set.
template <class Config, int Seed, bool Linear, kiln::algorithm Algorithm>
struct random_operator {
  static constexpr random_layer<Config> layer = draw_layer<Config>(Seed, Linear, Algorithm);
  static constexpr kiln::detail::point extent = layer.extent;
  static constexpr Config config = layer.config;
  using element = std::tuple_element_t<layer.element, std::tuple<float, double, kiln::float16, kiln::bfloat16>>;
  using src =
      kiln::detail::spec_with_extent<element, numbered_layout<layer.src_layout, layer.rank>, layer.rank, extent>;
  using dst_layout = numbered_layout<layer.dst_layout, layer.rank>;
  using automatic = decltype(operator_for<src, config, element, dst_layout>());

  /// Two seeds in three force a variant, so that every family of kernels meets every shape.
  template <class Op = automatic>
  using varied = typename Op::template with_variant<Seed % 3 == 0 ? -1 : Seed / 3 % Op::variants>;
};

template <int Seed, bool Linear = false, kiln::algorithm Algorithm = kiln::algorithm::automatic>
using random_deconv = random_operator<kiln::deconv_config, Seed, Linear, Algorithm>;
template <int Seed, bool Linear = false, kiln::algorithm Algorithm = kiln::algorithm::automatic>
using random_conv = random_operator<kiln::conv_config, Seed, Linear, Algorithm>;

}  // namespace test
