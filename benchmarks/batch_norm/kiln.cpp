// kiln's batch normalization as a user gets it: scale, shift and scratch given. Compiled once for each layer.
#include <algorithm>
#include <string>
#include <type_traits>

#include "batch_norm/problem.hpp"
#include "layer.hpp"
#include "support/tensors.hpp"

namespace bench {
namespace {

using batch_norm::epsilon;
using batch_norm::problem;

constexpr const char* passes[] = {"inference", "training", "backward"};

template <class Op>
void add_passes(session& target, const problem& given, const std::string& layout) {
  using channel = typename Op::channel;
  const auto name = [&](const char* pass) { return label{pass, "kiln", layout}; };
  if (std::ranges::none_of(passes, [&](const char* pass) { return target.wants(name(pass)); })) return;

  const auto src = make_tensor<typename Op::src>(given.src);
  const auto dst = make_tensor<typename Op::dst>();
  const auto diff_dst = make_tensor<typename Op::diff>(given.diff_dst);
  const auto diff_src = make_tensor<typename Op::diff>();
  const auto workspace = make_tensor<typename Op::workspace>();
  const auto mean = make_tensor<channel>(given.mean);
  const auto variance = make_tensor<channel>(given.variance);
  const auto scale = make_tensor<channel>(given.scale);
  const auto shift = make_tensor<channel>(given.shift);
  const auto first = make_tensor<channel>();
  const auto second = make_tensor<channel>();
  const auto running_mean = make_tensor<channel>();
  const auto running_variance = make_tensor<channel>();
  const auto scratch = make_scratch<Op, kiln::pass::backward>();

  const auto infer = [=] {
    kiln::check(Op::forward_inference({.src = *src,
                                       .mean = *mean,
                                       .variance = *variance,
                                       .scale = *scale,
                                       .shift = *shift,
                                       .dst = *dst,
                                       .epsilon = epsilon,
                                       .scratch = *scratch}));
  };
  const auto train = [=] {
    kiln::check(Op::forward_training({.src = *src,
                                      .scale = *scale,
                                      .shift = *shift,
                                      .dst = *dst,
                                      .batch_mean = *first,
                                      .batch_variance = *second,
                                      .running_mean = *running_mean,
                                      .running_variance = *running_variance,
                                      .workspace = *workspace,
                                      .epsilon = epsilon,
                                      .scratch = *scratch}));
  };
  const auto differentiate = [=] {
    kiln::check(Op::backward({.src = *src,
                              .mean = *mean,
                              .variance = *variance,
                              .scale = *scale,
                              .workspace = *workspace,
                              .diff_dst = *diff_dst,
                              .diff_src = *diff_src,
                              .diff_scale = *first,
                              .diff_shift = *second,
                              .epsilon = epsilon,
                              .scratch = *scratch}));
  };
  const auto with_channels = [=](auto tensor) {
    return [=] { return std::vector<values>{to_values(*tensor), to_values(*first), to_values(*second)}; };
  };
  target.add(name("inference"), {.run = infer, .results = [=] { return std::vector<values>{to_values(*dst)}; }});
  target.add(name("training"), {.run = train, .results = with_channels(dst)});
  target.add(name("backward"), {.run = differentiate, .results = with_channels(diff_src)});
}

template <class Variant>
void add_variant(session& target) {
  using op = layer<Variant>;
  using src = typename op::src;
  constexpr kiln::index_t size = src::template with_layout<kiln::channels_first>::size();
  constexpr kiln::index_t channels = src::dims[1];
  const problem given{.dims = {src::dims.begin(), src::dims.end()},
                      .src = random_values(size, 1, -0.5F, 1.5F),
                      .diff_dst = random_values(size, 2, -0.5F, 1.5F),
                      .mean = random_values(channels, 3),
                      .variance = random_values(channels, 4, 0.5F, 1.5F),
                      .scale = random_values(channels, 5),
                      .shift = random_values(channels, 6)};
  describe_kiln(target);
  for (const char* pass : passes) target.add_copy(pass, size * sizeof(typename src::element));

  if constexpr (std::is_same_v<Variant, variant::plain>) {
    using blocked = layer<variant::of<typename src::element, kiln::blocked<16>>>;
    add_passes<op>(target, given, "channels_first");
    add_passes<layer<variant::of<typename src::element, kiln::channels_last>>>(target, given, "channels_last");
    add_passes<blocked>(target, given, "blocked");
    if (channels % 16 != 0) {
      for (const char* pass : passes) target.add_copy(pass, bytes_of<typename blocked::src>, "blocked");
    }
    if constexpr (KILN_BENCH_ONEDNN) batch_norm::add_onednn(target, given);
  } else {
    add_passes<op>(target, given, "variant");
  }
}

}  // namespace

void add_layer(session& target) { add_variant<layer_variant>(target); }

}  // namespace bench
