// kiln's deconvolution as a user gets it: automatic, scratch given, and packed weights for forward.
// Compiled once for each layer.
#include "deconv/problem.hpp"
#include "layer.hpp"
#include "support/tensors.hpp"

namespace bench {
namespace {

template <class Layout>
void add_forward(session& target, const deconv::problem& given) {
  using op = layer<Layout>;
  const label name = kiln_label<Layout>("forward");
  if (!target.wants(name)) return;

  const auto src = make_tensor<typename op::src>(given.src);
  const auto weights = make_tensor<typename op::packed>();
  const auto dst = make_tensor<typename op::dst>();
  const auto scratch = make_scratch<op, kiln::pass::forward_packed>();
  kiln::check(op::pack(kiln::const_view<typename op::weights>(given.weights), *weights));
  const auto run = [=] {
    kiln::check(op::forward({.src = *src, .weights = *weights, .dst = *dst, .scratch = *scratch}));
  };
  target.add(name, {.run = run, .results = [=] { return std::vector<values>{to_values(*dst)}; }});
}

template <class Layout>
void add_backward_data(session& target, const deconv::problem& given) {
  using op = layer<Layout>;
  const label name = kiln_label<Layout>("backward_data");
  if (!target.wants(name)) return;

  const auto diff_dst = make_tensor<typename op::dst>(given.diff_dst);
  const auto weights = make_tensor<typename op::weights>(given.weights);
  const auto diff_src = make_tensor<typename op::src>();
  const auto scratch = make_scratch<op, kiln::pass::backward_data>();
  const auto run = [=] {
    kiln::check(
        op::backward_data({.diff_dst = *diff_dst, .weights = *weights, .diff_src = *diff_src, .scratch = *scratch}));
  };
  target.add(name, {.run = run, .results = [=] { return std::vector<values>{to_values(*diff_src)}; }});
}

template <class Layout>
void add_backward_weights(session& target, const deconv::problem& given) {
  using op = layer<Layout>;
  const label name = kiln_label<Layout>("backward_weights");
  if (!target.wants(name)) return;

  const auto src = make_tensor<typename op::src>(given.src);
  const auto diff_dst = make_tensor<typename op::dst>(given.diff_dst);
  const auto diff_weights = make_tensor<typename op::diff_weights>();
  const auto scratch = make_scratch<op, kiln::pass::backward_weights>();
  const auto run = [=] {
    kiln::check(
        op::backward_weights({.src = *src, .diff_dst = *diff_dst, .diff_weights = *diff_weights, .scratch = *scratch}));
  };
  target.add(name, {.run = run, .results = [=] { return std::vector<values>{to_values(*diff_weights)}; }});
}

template <class Layout>
void add_passes(session& target, const deconv::problem& given) {
  add_forward<Layout>(target, given);
  add_backward_data<Layout>(target, given);
  add_backward_weights<Layout>(target, given);
}

}  // namespace

void add_layer(session& target) {
  using op = layer<kiln::channels_first>;
  const deconv::problem given{.sizes = layer_shape<deconv::shape>(),
                              .src = random_values(op::src::size(), 1),
                              .weights = random_values(op::weights::size(), 2),
                              .diff_dst = random_values(op::dst::size(), 3)};
  describe_kiln(target);
  add_passes<kiln::channels_first>(target, given);
  add_passes<kiln::channels_last>(target, given);
  if constexpr (KILN_BENCH_ONEDNN) deconv::add_onednn(target, given);

  constexpr double flops = op::flops * static_cast<double>(op::src::dims[0]);
  constexpr std::size_t all = bytes_of<op::src> + bytes_of<op::weights> + bytes_of<op::dst>;
  target.add_limit("forward", {flops, all - bytes_of<op::dst>, bytes_of<op::dst>});
  target.add_limit("backward_data", {flops, all - bytes_of<op::src>, bytes_of<op::src>});
  target.add_limit("backward_weights", {flops, all - bytes_of<op::weights>, bytes_of<op::weights>});
}

}  // namespace bench
