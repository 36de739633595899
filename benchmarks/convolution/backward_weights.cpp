// The gradient of the weights.
#include "convolution/candidates.hpp"

void bench::add_layer(session& target) {
  const convolution::problem given = convolution::make_problem("backward_weights", layer_shape<convolution::shape>());
  describe_kiln(target);
  for_plain_layouts([&]<class Layout>(const char* layout) {
    using op = layer<Layout>;
    const label name{given.pass, "kiln", layout};
    if (!target.wants(name)) return;

    const auto src = make_tensor<typename op::src>(given.src);
    const auto diff_dst = make_tensor<typename op::dst>(given.diff_dst);
    const auto diff_weights = make_tensor<typename op::diff_weights>();
    const auto scratch = make_scratch<op, kiln::pass::backward_weights>();
    const auto run = [=] {
      kiln::check(op::backward_weights(
          {.src = *src, .diff_dst = *diff_dst, .diff_weights = *diff_weights, .scratch = *scratch}));
    };
    target.add(name, {run, results_of(diff_weights)});
  });
  convolution::add_peers(target, given);
}
