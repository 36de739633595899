// 8-bit forward with per-channel scales, beside the direct algorithm in `float`, which gives the expected result.
#include <cstdint>

#include "convolution/candidates.hpp"

namespace bench::convolution {
namespace {

template <class Layout>
void add_float(session& target, const label& name, const quantized_problem& given) {
  if (!target.wants(name)) return;
  using op = layer<Layout, float, float, Layout, kiln::algorithm::direct>;
  candidate entry = packed_forward<op>(given.src, rescaled_weights(given));
  entry.results = [exact = entry.results] { return std::vector<values>{saturated(exact().front())}; };
  entry.allowed = one_step;
  target.add(name, entry);
}

template <class Layout>
void add_int8(session& target, const label& name, const quantized_problem& given) {
  if (!target.wants(name)) return;
  using op = layer<Layout, std::uint8_t, std::int8_t>;
  const forward_data<op> d(given.src, given.weights);
  const kiln::affine from{.scale = given.src_scale, .zero_point = 0}, to{.scale = given.dst_scale, .zero_point = 0};
  candidate entry = d.with([d, from, to, scales = given.weight_scales] {
    kiln::check(op::forward({.src = *d.src,
                             .weights = *d.weights,
                             .dst = *d.dst,
                             .quantization = {.src = from, .weight_scales = scales, .dst = to},
                             .scratch = *d.scratch}));
  });
  entry.allowed = one_step;
  target.add(name, entry);
}

}  // namespace
}  // namespace bench::convolution

void bench::add_layer(session& target) {
  const convolution::quantized_problem given = convolution::make_quantized_problem(layer_shape<convolution::shape>());
  describe_kiln(target);
  for_plain_layouts([&]<class Layout>(const char* layout) {
    convolution::add_float<Layout>(target, {given.pass, "kiln_float", layout}, given);
    convolution::add_int8<Layout>(target, {given.pass, "kiln", layout}, given);
  });
  if constexpr (KILN_BENCH_ONEDNN) convolution::add_onednn(target, given);
}
