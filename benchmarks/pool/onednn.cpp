// oneDNN's pooling in each layout. It has no second-order gradient, and no backward pass without a workspace.
#include "support/onednn.hpp"

#include "pool/problem.hpp"

namespace bench::pool {
namespace {

using onednn::dims;

void add_layout(session& target, const problem& given, const onednn::layout& layout) {
  const shape& sizes = given.sizes;
  const std::size_t axes = sizes.src.size() - 2;
  const dims kernel(axes, sizes.kernel);
  const dims stride(axes, sizes.stride);
  const dims padding(axes, sizes.padding);
  const dims dense(axes, 0);
  dims dst_sizes = sizes.src;
  for (std::size_t i = 2; i < dst_sizes.size(); ++i) {
    dst_sizes[i] = (sizes.src[i] + 2 * sizes.padding - sizes.kernel) / sizes.stride + 1;
  }
  const auto algorithm = sizes.averages ? dnnl::algorithm::pooling_avg_include_padding : dnnl::algorithm::pooling_max;
  const dnnl::memory::desc large = onednn::floats(sizes.src, layout.tag);
  const dnnl::memory::desc small = onednn::floats(dst_sizes, layout.tag);
  const auto forward = [&](dnnl::prop_kind kind) {
    return dnnl::pooling_forward::primitive_desc(onednn::engine(), kind, algorithm, large, small, stride, kernel, dense,
                                                 padding, padding, onednn::attributes(), /*allow_empty=*/true);
  };
  const auto add = [&](const char* pass, const dnnl::primitive_desc& descriptor, const onednn::arguments& arguments,
                       const dnnl::memory& result) {
    const label name{pass, "onednn", layout.name};
    if (!target.wants(name) || !onednn::is_usable(descriptor)) return;
    onednn::describe(target);
    target.add(name, {.run = onednn::make_runner(descriptor, arguments),
                      .results = [result] { return std::vector<values>{onednn::to_values(result)}; },
                      .detail = descriptor.impl_info_str()});
  };

  const auto training = forward(dnnl::prop_kind::forward_training);
  if (!onednn::is_usable(training)) return;
  const dnnl::memory src = onednn::make_memory(large, given.src);
  const dnnl::memory dst(small, onednn::engine());
  const dnnl::memory diff_src(large, onednn::engine());
  const dnnl::memory workspace(training.workspace_desc(), onednn::engine());
  const onednn::arguments recording{{DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst}, {DNNL_ARG_WORKSPACE, workspace}};
  onednn::make_runner(training, recording)();

  add("forward", forward(dnnl::prop_kind::forward_inference), {{DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst}}, dst);
  if (!sizes.averages) add("forward_workspace", training, recording, dst);
  add("backward",
      dnnl::pooling_backward::primitive_desc(onednn::engine(), algorithm, large, small, stride, kernel, dense, padding,
                                             padding, training, onednn::attributes(), /*allow_empty=*/true),
      {{DNNL_ARG_DIFF_DST, onednn::make_memory(small, given.diff_dst)},
       {DNNL_ARG_DIFF_SRC, diff_src},
       {DNNL_ARG_WORKSPACE, workspace}},
      diff_src);
}

}  // namespace

void add_onednn(session& target, const problem& given) {
  for (const onednn::layout& layout : onednn::layouts(given.sizes.src.size())) {
    // A pooling's source must have a layout.
    if (layout.tag != dnnl::memory::format_tag::any) add_layout(target, given, layout);
  }
}

}  // namespace bench::pool
