// kiln's pooling as a user gets it, with scratch given. Compiled once for each layer.
#include "layer.hpp"
#include "pool/problem.hpp"
#include "support/tensors.hpp"

namespace bench {
namespace {

template <class Layout>
void add_passes(session& target, const pool::problem& given) {
  using op = layer<Layout>;
  const auto src = make_tensor<typename op::src>(given.src);
  const auto dst = make_tensor<typename op::dst>();
  const auto diff_dst = make_tensor<typename op::dst>(given.diff_dst);
  const auto diff_src = make_tensor<typename op::src>();
  const auto forward_scratch = make_scratch<op, kiln::pass::forward>();
  const auto backward_scratch = make_scratch<op, kiln::pass::backward>();
  const auto add = [&](const char* pass, auto result, auto call) {
    const label name = kiln_label<Layout>(pass);
    if (!target.wants(name)) return;
    target.add(name, {.run = [=] { kiln::check(call()); },
                      .results = [=] { return std::vector<values>{to_values(*result)}; }});
  };

  const auto forward = [=] { return op::forward({.src = *src, .dst = *dst, .scratch = *forward_scratch}); };
  add("forward", dst, forward);
  if constexpr (requires { typename op::workspace; }) {
    const auto workspace = make_tensor<typename op::workspace>();
    const auto diff_diff_src = make_tensor<typename op::src>(given.diff_diff_src);
    const auto diff_diff_dst = make_tensor<typename op::dst>();
    const auto scratch = make_scratch<op, kiln::pass::grad_grad>();
    const auto train = [=] {
      return op::forward({.src = *src, .dst = *dst, .workspace = *workspace, .scratch = *forward_scratch});
    };
    kiln::check(train());
    add("forward_workspace", dst, train);
    add("backward", diff_src, [=] {
      return op::backward(
          {.workspace = *workspace, .diff_dst = *diff_dst, .diff_src = *diff_src, .scratch = *backward_scratch});
    });
    add("backward_src", diff_src, [=] {
      return op::backward({.src = *src, .diff_dst = *diff_dst, .diff_src = *diff_src, .scratch = *backward_scratch});
    });
    add("grad_grad", diff_diff_dst, [=] {
      return op::grad_grad(
          {.src = *src, .diff_diff_src = *diff_diff_src, .diff_diff_dst = *diff_diff_dst, .scratch = *scratch});
    });
    add("grad_grad_dst", diff_diff_dst, [=] {
      return op::grad_grad({.src = *src,
                            .dst = *dst,
                            .diff_diff_src = *diff_diff_src,
                            .diff_diff_dst = *diff_diff_dst,
                            .scratch = *scratch});
    });
  } else {
    add("backward", diff_src,
        [=] { return op::backward({.diff_dst = *diff_dst, .diff_src = *diff_src, .scratch = *backward_scratch}); });
  }
}

}  // namespace

void add_layer(session& target) {
  using op = layer<kiln::channels_first>;
  const pool::problem given{.sizes = layer_shape<pool::shape>(),
                            .src = random_values(op::src::size(), 1),
                            .diff_dst = random_values(op::dst::size(), 2),
                            .diff_diff_src = random_values(op::src::size(), 3)};
  describe_kiln(target);
  add_passes<kiln::channels_first>(target, given);
  add_passes<kiln::channels_last>(target, given);
  if constexpr (KILN_BENCH_ONEDNN) pool::add_onednn(target, given);

  constexpr std::size_t large = bytes_of<op::src>;
  constexpr std::size_t small = bytes_of<op::dst>;
  const auto add_yardsticks = [&](const char* pass, std::size_t read, std::size_t written) {
    target.add_limit(pass, {.bytes_read = read, .bytes_written = written});
    target.add_copy(pass, large);
  };
  add_yardsticks("forward", large, small);
  add_yardsticks("backward", small, large);
  if (layer_averages) return;
  add_yardsticks("forward_workspace", large, small);
  add_yardsticks("backward_src", large + small, large);
  add_yardsticks("grad_grad", 2 * large, small);
  add_yardsticks("grad_grad_dst", 2 * large + small, small);
}

}  // namespace bench
