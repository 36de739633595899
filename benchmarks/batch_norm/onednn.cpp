// oneDNN's batch normalization in each layout, with a scale and a shift.
#include "support/onednn.hpp"

#include "batch_norm/problem.hpp"

namespace bench::batch_norm {
namespace {

using forward = dnnl::batch_normalization_forward::primitive_desc;
using flags = dnnl::normalization_flags;

/// Adds a candidate that reads `inputs` and writes `outputs`, whose order is that of kiln's results.
void add(session& target, const label& name, const dnnl::primitive_desc& descriptor, onednn::arguments inputs,
         const std::vector<std::pair<int, dnnl::memory::desc>>& outputs) {
  if (!target.wants(name) || !onednn::is_usable(descriptor)) return;
  onednn::describe(target);
  std::vector<dnnl::memory> written;
  for (const auto& [key, shape] : outputs) inputs.emplace(key, written.emplace_back(shape, onednn::engine()));
  const auto results = [written] {
    std::vector<values> all;
    all.reserve(written.size());
    for (const dnnl::memory& memory : written) all.push_back(onednn::to_values(memory));
    return all;
  };
  target.add(
      name, {.run = onednn::make_runner(descriptor, inputs), .results = results, .detail = descriptor.impl_info_str()});
}

void add_layout(session& target, const problem& given, const onednn::layout& layout) {
  const dnnl::memory::desc data = onednn::floats(given.dims, layout.tag);
  const dnnl::memory::desc channel = onednn::plain({given.dims[1]});
  const flags affine = flags::use_scale | flags::use_shift;
  const auto name = [&](const char* pass) { return label{pass, "onednn", layout.name}; };
  const onednn::arguments common{{DNNL_ARG_SRC, onednn::make_memory(data, given.src)},
                                 {DNNL_ARG_SCALE, onednn::make_memory(channel, given.scale)},
                                 {DNNL_ARG_SHIFT, onednn::make_memory(channel, given.shift)}};
  onednn::arguments with_moments = common;
  with_moments.emplace(DNNL_ARG_MEAN, onednn::make_memory(channel, given.mean));
  with_moments.emplace(DNNL_ARG_VARIANCE, onednn::make_memory(channel, given.variance));

  const forward inference(onednn::engine(), dnnl::prop_kind::forward_inference, data, data, epsilon,
                          affine | flags::use_global_stats, onednn::attributes(), /*allow_empty=*/true);
  add(target, name("inference"), inference, with_moments, {{DNNL_ARG_DST, data}});

  const forward training(onednn::engine(), dnnl::prop_kind::forward_training, data, data, epsilon, affine,
                         onednn::attributes(), /*allow_empty=*/true);
  add(target, name("training"), training, common,
      {{DNNL_ARG_DST, data}, {DNNL_ARG_MEAN, channel}, {DNNL_ARG_VARIANCE, channel}});
  if (!training) return;

  const dnnl::batch_normalization_backward::primitive_desc backward(onednn::engine(), dnnl::prop_kind::backward, data,
                                                                    data, data, epsilon, affine, training,
                                                                    onednn::attributes(), /*allow_empty=*/true);
  with_moments.erase(DNNL_ARG_SHIFT);
  with_moments.emplace(DNNL_ARG_DIFF_DST, onednn::make_memory(data, given.diff_dst));
  add(target, name("backward"), backward, with_moments,
      {{DNNL_ARG_DIFF_SRC, data}, {DNNL_ARG_DIFF_SCALE, channel}, {DNNL_ARG_DIFF_SHIFT, channel}});
}

}  // namespace

void add_onednn(session& target, const problem& given) {
  for (const onednn::layout& layout : onednn::layouts(given.dims.size())) {
    // This primitive takes its layout from src, which cannot be `any`.
    if (layout.tag != dnnl::memory::format_tag::any) add_layout(target, given, layout);
  }
}

}  // namespace bench::batch_norm
