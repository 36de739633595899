// The gradient of the input, from plain weights.
#include "convolution/candidates.hpp"

void bench::add_layer(session& target) {
  const convolution::problem given = convolution::make_problem("backward_data", layer_shape<convolution::shape>());
  describe_kiln(target);
  for_plain_layouts([&]<class Layout>(const char* layout) {
    using op = layer<Layout>;
    const label name{given.pass, "kiln", layout};
    if (!target.wants(name)) return;

    const auto diff_dst = make_tensor<typename op::dst>(given.diff_dst);
    const auto weights = make_tensor<typename op::weights>(given.weights);
    const auto diff_src = make_tensor<typename op::src>();
    const auto scratch = make_scratch<op, kiln::pass::backward_data>();
    const auto run = [=] {
      kiln::check(
          op::backward_data({.diff_dst = *diff_dst, .weights = *weights, .diff_src = *diff_src, .scratch = *scratch}));
    };
    target.add(name, {run, results_of(diff_src)});
  });
  convolution::add_peers(target, given);
}
