// kiln's side of the benchmark of the operators between layers. compare.py holds the peers' side, and the timing.
#include <cstring>
#include <kiln/elementwise.hpp>
#include <kiln/rearrange.hpp>
#include <kiln/reduce.hpp>
#include <string>
#include <utility>
#include <vector>

namespace {

using kiln::index_t;

constexpr index_t channels = 32;
using channel = kiln::spec<float, kiln::channels_first, 1, channels>;

/// The upper half of a channels-last tensor of twice the channels.
struct slice {
  static constexpr kiln::strides strides(kiln::shape s) {
    s.channels *= 2;
    kiln::strides result = kiln::channels_last::strides(s);
    result.origin = s.channels / 2;
    return result;
  }
};

/// Channels-first, with a spare cell around each plane.
struct halo {
  static constexpr kiln::strides strides(kiln::shape s) {
    kiln::strides result =
        kiln::channels_first::strides({s.batch, s.channels, 2, {s.spatial[0] + 2, s.spatial[1] + 2}});
    result.origin = result.spatial[0] + 1;
    return result;
  }
};

struct benchmark_case {
  std::string name;
  kiln::status (*run)(const float* x, const float* other, float* y);
};

std::vector<benchmark_case> cases;

/// `F` takes views of x, of the second input and of y.
template <class Src, class Other, class Dst, class F>
void add_case(const std::string& name, F /*unused*/) {
  cases.push_back({name, [](const float* x, const float* other, float* y) {
                     return F{}(kiln::const_view<Src>(x), kiln::const_view<Other>(other), kiln::view<Dst>(y));
                   }});
}

template <kiln::activation A, class Spec>
void add_activation(const std::string& name) {
  add_case<Spec, channel, Spec>(name, [](auto x, [[maybe_unused]] auto alpha, auto y) {
    if constexpr (A == kiln::prelu || A == kiln::snake) {
      return kiln::activate<A>(x, alpha, y);
    } else {
      return kiln::activate<A>(x, y);
    }
  });
}

template <class Layout, index_t Side>
void add_simple(const std::string& layout) {
  const std::string tail = "/" + layout + "/" + std::to_string(Side);
  using full = kiln::spec<float, Layout, 1, channels, Side, Side>;
  add_activation<kiln::relu, full>("relu" + tail);
  add_activation<kiln::prelu, full>("prelu" + tail);
  add_case<full, full, full>("add" + tail, [](auto x, auto other, auto y) { return kiln::add(x, other, y); });
}

template <class Layout, class Opposite, index_t Side>
void add_all(const std::string& layout) {
  add_simple<Layout, Side>(layout);
  const std::string tail = "/" + layout + "/" + std::to_string(Side);
  using full = kiln::spec<float, Layout, 1, channels, Side, Side>;
  using inner = kiln::spec<float, Layout, 1, channels, Side - 2, Side - 2>;
  using half = kiln::spec<float, Layout, 1, channels, Side / 2, Side / 2>;
  using deep = kiln::spec<float, Layout, 1, 4 * channels, Side / 2, Side / 2>;
  using enum kiln::resize_mode;

  add_case<full, channel, full>("scale" + tail, [](auto x, auto by, auto y) { return kiln::multiply(x, by, y); });
  add_activation<kiln::hard_swish, full>("hard_swish" + tail);
  add_activation<kiln::elu(), full>("elu" + tail);
  add_activation<kiln::sigmoid, full>("sigmoid" + tail);
  add_activation<kiln::tanh, full>("tanh" + tail);
  add_activation<kiln::silu, full>("silu" + tail);
  add_activation<kiln::gelu, full>("gelu" + tail);
  add_activation<kiln::gelu_tanh, full>("gelu_tanh" + tail);
  add_activation<kiln::softplus, full>("softplus" + tail);
  add_activation<kiln::snake, full>("snake" + tail);

  add_case<full, channel, typename full::template with_layout<Opposite>>(
      "reorder" + tail, [](auto x, auto, auto y) { return kiln::reorder(x, y); });
  add_case<full, channel, inner>("crop" + tail, [](auto x, auto, auto y) { return kiln::crop<0, 0, 1, 1>(x, y); });
  add_case<inner, channel, full>("pad_constant" + tail, [](auto x, auto, auto y) {
    return kiln::pad<kiln::pad_config{1, 1}>(x, y);
  });
  add_case<inner, channel, full>("pad_reflect" + tail, [](auto x, auto, auto y) {
    return kiln::pad<kiln::pad_config{1, 1, kiln::pad_mode::reflect}>(x, y);
  });
  add_case<half, channel, full>("resize_nearest" + tail, [](auto x, auto, auto y) { return kiln::resize(x, y); });
  add_case<half, channel, full>("resize_linear" + tail,
                                [](auto x, auto, auto y) { return kiln::resize<kiln::resize_config{linear}>(x, y); });
  add_case<half, channel, full>("resize_corners" + tail, [](auto x, auto, auto y) {
    return kiln::resize<kiln::resize_config{linear, kiln::resize_coordinates::align_corners}>(x, y);
  });
  add_case<deep, channel, full>("pixel_shuffle" + tail,
                                [](auto x, auto, auto y) { return kiln::pixel_shuffle<2>(x, y); });
  add_case<full, channel, deep>("pixel_unshuffle" + tail,
                                [](auto x, auto, auto y) { return kiln::pixel_unshuffle<2>(x, y); });

  add_case<full, channel, full>("softmax" + tail, [](auto x, auto, auto y) { return kiln::softmax(x, y); });
  add_case<full, channel, full>("instance_norm" + tail,
                                [](auto x, auto p, auto y) { return kiln::instance_norm(x, p, p, y); });
  add_case<full, channel, full>("group_norm" + tail,
                                [](auto x, auto p, auto y) { return kiln::group_norm<8>(x, p, p, y); });
  add_case<full, channel, full>("layer_norm" + tail,
                                [](auto x, auto p, auto y) { return kiln::layer_norm<1>(x, p, p, y); });
  add_case<full, channel, channel>("mean" + tail, [](auto x, auto, auto y) { return kiln::mean(x, y); });
}

template <index_t Side>
void add_size() {
  add_all<kiln::channels_first, kiln::channels_last, Side>("first");
  add_all<kiln::channels_last, kiln::channels_first, Side>("last");
  add_simple<kiln::blocked<8>, Side>("blocked");
  add_simple<slice, Side>("slice");
  add_simple<halo, Side>("halo");
}

}  // namespace

/// operator/layout/side, or null past the last.
extern "C" const char* case_name(std::size_t index) {
  if (cases.empty()) {
    add_size<32>();    // 128 KiB a tensor.
    add_size<1620>();  // 320 MiB.
  }
  return index < cases.size() ? cases[index].name.c_str() : nullptr;
}

extern "C" bool run_case(std::size_t index, const float* x, const float* other, float* y, std::size_t calls) {
  bool good = true;
  for (std::size_t i = 0; i < calls; ++i) good &= cases[index].run(x, other, y).ok();
  return good;
}

extern "C" void run_copy(const void* from, void* to, std::size_t bytes, std::size_t calls) {
  for (std::size_t i = 0; i < calls; ++i) {
    std::memcpy(to, from, bytes);
    asm volatile("" : : : "memory");
  }
}
