// A study of forward with plain weights, as a training step calls it.
#include "convolution/candidates.hpp"

void bench::add_study(session& target) {
  for_plain_layouts([&]<class Layout>(const char* layout) {
    using op = layer<Layout>;
    const label name{"forward", "kiln_plain_weights", layout};
    if (!target.wants(name)) return;

    const auto src = make_tensor<typename op::src>(convolution::forward_problem().src);
    const auto weights = make_tensor<typename op::weights>(convolution::forward_problem().weights);
    const auto dst = make_tensor<typename op::dst>();
    const auto scratch = make_scratch<op, kiln::pass::forward>();
    const auto run = [=] {
      kiln::check(op::forward({.src = *src, .weights = *weights, .dst = *dst, .scratch = *scratch}));
    };
    target.add(name, {run, results_of(dst)});
  });
}
