// kiln's deconvolution as a user gets it: automatic, packed weights, scratch given. Compiled once for each layer.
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

}  // namespace

void add_layer(session& target) {
  using op = layer<kiln::channels_first>;
  const deconv::problem given{.sizes = layer_shape<deconv::shape>(),
                              .src = random_values(op::src::size(), 1),
                              .weights = random_values(op::weights::size(), 2)};
  describe_kiln(target);
  add_forward<kiln::channels_first>(target, given);
  add_forward<kiln::channels_last>(target, given);
  if constexpr (KILN_BENCH_ONEDNN) deconv::add_onednn(target, given);
  target.add_limit("forward", {.flops = static_cast<double>(op::flops) * static_cast<double>(op::src::dims[0]),
                               .bytes_read = bytes_of<op::src> + bytes_of<op::weights>,
                               .bytes_written = bytes_of<op::dst>});
}

}  // namespace bench
