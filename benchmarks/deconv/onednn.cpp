// oneDNN's deconvolution in each layout, without a bias, and with its weights reordered beforehand.
#include "support/onednn.hpp"

#include <numeric>
#include <utility>

#include "deconv/problem.hpp"

namespace bench::deconv {
namespace {

using onednn::dims;

struct geometry {
  dims src, dst, dilation, padding_after;
};

geometry make_geometry(const shape& sizes) {
  geometry result{{sizes.batch, sizes.in_channels}, {sizes.batch, sizes.out_channels}, {}, {}};
  for (std::size_t i = 0; i < sizes.input.size(); ++i) {
    const auto extent = (sizes.kernel.at(i) - 1) * sizes.dilation.at(i) + 1;
    const auto after = sizes.padding.at(i) - sizes.output_padding.at(i);
    result.src.push_back(sizes.input[i]);
    result.dst.push_back((sizes.input[i] - 1) * sizes.stride.at(i) + extent - sizes.padding[i] - after);
    result.dilation.push_back(sizes.dilation[i] - 1);
    result.padding_after.push_back(after);
  }
  return result;
}

// The data lie as (groups,) in, out, kernel..., and oneDNN numbers the axes (groups,) out, in, kernel...
dnnl::memory::desc plain_weights(const shape& sizes) {
  dims stored{sizes.in_channels / sizes.groups, sizes.out_channels / sizes.groups};
  if (sizes.groups > 1) stored.insert(stored.begin(), sizes.groups);
  const std::size_t out_axis = stored.size() - 1;
  stored.insert(stored.end(), sizes.kernel.begin(), sizes.kernel.end());
  std::vector<int> order(stored.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[out_axis - 1], order[out_axis]);
  return onednn::plain(stored).permute_axes(order);
}

}  // namespace

void add_onednn(session& target, const problem& given) {
  const geometry sizes = make_geometry(given.sizes);
  const dnnl::memory::desc weights = plain_weights(given.sizes);
  for (const onednn::layout& layout : onednn::layouts(sizes.src.size())) {
    const label name{"forward", "onednn", layout.name};
    if (!target.wants(name)) continue;
    onednn::describe(target);
    const dnnl::deconvolution_forward::primitive_desc descriptor(
        onednn::engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::deconvolution_direct,
        onednn::floats(sizes.src, layout.tag), onednn::floats(weights.get_dims(), dnnl::memory::format_tag::any),
        onednn::floats(sizes.dst, layout.tag), given.sizes.stride, sizes.dilation, given.sizes.padding,
        sizes.padding_after, onednn::attributes(), /*allow_empty=*/true);
    if (!onednn::is_usable(descriptor)) continue;

    const dnnl::memory dst(descriptor.dst_desc(), onednn::engine());
    const onednn::arguments arguments{
        {DNNL_ARG_SRC, onednn::make_memory(descriptor.src_desc(), given.src)},
        {DNNL_ARG_WEIGHTS, onednn::make_memory(descriptor.weights_desc(), given.weights, weights)},
        {DNNL_ARG_DST, dst}};
    target.add(name, {.run = onednn::make_runner(descriptor, arguments),
                      .results = [dst] { return std::vector<values>{onednn::to_values(dst)}; },
                      .detail = descriptor.impl_info_str()});
  }
}

}  // namespace bench::deconv
