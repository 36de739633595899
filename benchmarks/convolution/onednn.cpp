// oneDNN's convolution and deconvolution in each layout, without a bias. Forward has its weights reordered beforehand.
// The backward passes reorder from or to plain weights in every call, as a training step must.
#include "support/onednn.hpp"

#include <numeric>
#include <utility>

#include "convolution/problem.hpp"

namespace bench::convolution {
namespace {

using onednn::dims;

struct geometry {
  dims src, dst, dilation, padding_after;
};

geometry make_geometry(const shape& sizes) {
  geometry result{{sizes.batch, sizes.in_channels}, {sizes.batch, sizes.out_channels}, {}, {}};
  const dims output = sizes.output();
  for (std::size_t i = 0; i < sizes.input.size(); ++i) {
    result.src.push_back(sizes.input[i]);
    result.dst.push_back(output[i]);
    result.dilation.push_back(sizes.dilation[i] - 1);
    result.padding_after.push_back(sizes.padding[i] - sizes.output_padding[i]);
  }
  return result;
}

// oneDNN numbers the axes (groups,) out, in, kernel... A deconvolution's data lie as (groups,) in, out, kernel...
dnnl::memory::desc plain_weights(const shape& sizes) {
  dims stored{sizes.out_channels / sizes.groups, sizes.in_channels / sizes.groups};
  if (sizes.transposed) std::swap(stored[0], stored[1]);
  if (sizes.groups > 1) stored.insert(stored.begin(), sizes.groups);
  const std::size_t second = stored.size() - 1;
  stored.insert(stored.end(), sizes.kernel.begin(), sizes.kernel.end());
  std::vector<int> order(stored.size());
  std::iota(order.begin(), order.end(), 0);
  if (sizes.transposed) std::swap(order[second - 1], order[second]);
  return onednn::plain(stored).permute_axes(order);
}

struct convolution_primitives {
  using forward = dnnl::convolution_forward;
  using backward_data = dnnl::convolution_backward_data;
  using backward_weights = dnnl::convolution_backward_weights;
  static constexpr auto algorithm = dnnl::algorithm::convolution_auto;
};

struct deconvolution_primitives {
  using forward = dnnl::deconvolution_forward;
  using backward_data = dnnl::deconvolution_backward_data;
  using backward_weights = dnnl::deconvolution_backward_weights;
  static constexpr auto algorithm = dnnl::algorithm::deconvolution_direct;
};

/// One layer in one layout.
template <class Primitives>
class candidates {
 public:
  candidates(session& target, const problem& given, const onednn::layout& layout)
      : target_(target),
        given_(given),
        tag_(layout.tag),
        layout_(layout.name),
        sizes_(make_geometry(given.sizes)),
        plain_(plain_weights(given.sizes)),
        src_(onednn::floats(sizes_.src, layout.tag)),
        weights_(onednn::floats(plain_.get_dims(), dnnl::memory::format_tag::any)),
        dst_(onednn::floats(sizes_.dst, layout.tag)) {}

  void add_forward() const {
    if (!wants("forward")) return;
    const auto descriptor = describe_forward(dnnl::prop_kind::forward_inference);
    if (!onednn::is_usable(descriptor)) return;
    const dnnl::memory dst(descriptor.dst_desc(), onednn::engine());
    const onednn::arguments arguments{
        {DNNL_ARG_SRC, onednn::make_memory(descriptor.src_desc(), given_.src)},
        {DNNL_ARG_WEIGHTS, onednn::make_memory(descriptor.weights_desc(), given_.weights, plain_)},
        {DNNL_ARG_DST, dst}};
    add("forward", descriptor, onednn::make_runner(descriptor, arguments), dst);
  }

  void add_quantized(const quantized_problem& given) const {
    if (!wants("forward_int8")) return;
    using type = dnnl::memory::data_type;
    dnnl::primitive_attr attributes = onednn::attributes();
    attributes.set_scales_mask(DNNL_ARG_SRC, 0);
    attributes.set_scales_mask(DNNL_ARG_WEIGHTS, given.sizes.groups > 1 ? 3 : 1);
    attributes.set_scales_mask(DNNL_ARG_DST, 0);
    const auto descriptor = describe_forward(dnnl::prop_kind::forward_inference, {sizes_.src, type::u8, tag_},
                                             {plain_.get_dims(), type::s8, dnnl::memory::format_tag::any},
                                             {sizes_.dst, type::s8, tag_}, attributes);
    if (!onednn::is_usable(descriptor)) return;

    const auto scales = [](const values& numbers) {
      return onednn::make_memory(onednn::plain({static_cast<std::int64_t>(numbers.size())}), numbers);
    };
    const dnnl::memory dst(descriptor.dst_desc(), onednn::engine());
    const onednn::arguments arguments{
        {DNNL_ARG_SRC, onednn::make_memory(descriptor.src_desc(), given.src)},
        {DNNL_ARG_WEIGHTS, onednn::make_memory(descriptor.weights_desc(), given.weights, plain_)},
        {DNNL_ARG_DST, dst},
        {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, scales({given.src_scale})},
        {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, scales(given.weight_scales)},
        {DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST, scales({given.dst_scale})}};
    add("forward_int8", descriptor, onednn::make_runner(descriptor, arguments), dst, one_step);
  }

  void add_backward_data() const {
    if (!wants("backward_data")) return;
    const auto descriptor = describe_backward<typename Primitives::backward_data>();
    if (!onednn::is_usable(descriptor)) return;
    const dnnl::memory plain = onednn::make_memory(plain_, given_.weights, plain_);
    const dnnl::memory weights = in_layout(plain, descriptor.weights_desc());
    const dnnl::memory diff_src(descriptor.diff_src_desc(), onednn::engine());
    const onednn::arguments arguments{
        {DNNL_ARG_DIFF_DST, onednn::make_memory(descriptor.diff_dst_desc(), given_.diff_dst)},
        {DNNL_ARG_WEIGHTS, weights},
        {DNNL_ARG_DIFF_SRC, diff_src}};
    add("backward_data", descriptor, in_turn(reorder(plain, weights), onednn::make_runner(descriptor, arguments)),
        diff_src);
  }

  void add_backward_weights() const {
    if (!wants("backward_weights")) return;
    const auto descriptor = describe_backward<typename Primitives::backward_weights>();
    if (!onednn::is_usable(descriptor)) return;
    const dnnl::memory plain(plain_, onednn::engine());
    const dnnl::memory diff_weights = in_layout(plain, descriptor.diff_weights_desc());
    const onednn::arguments arguments{
        {DNNL_ARG_SRC, onednn::make_memory(descriptor.src_desc(), given_.src)},
        {DNNL_ARG_DIFF_DST, onednn::make_memory(descriptor.diff_dst_desc(), given_.diff_dst)},
        {DNNL_ARG_DIFF_WEIGHTS, diff_weights}};
    const dnnl::memory as_stored(onednn::plain({given_.sizes.weights_size()}), onednn::engine(),
                                 plain.get_data_handle());
    add("backward_weights", descriptor,
        in_turn(onednn::make_runner(descriptor, arguments), reorder(diff_weights, plain)), as_stored);
  }

 private:
  using runner = std::function<void()>;

  [[nodiscard]] bool wants(const std::string& pass) const {
    return pass == given_.pass && target_.wants({pass, "onednn", layout_});
  }

  void add(const std::string& pass, const dnnl::primitive_desc& descriptor, const runner& run,
           const dnnl::memory& result, tolerance allowed = {}) const {
    onednn::describe(target_);
    target_.add({pass, "onednn", layout_},
                {.run = run,
                 .results = [result] { return std::vector<values>{onednn::to_values(result)}; },
                 .detail = descriptor.impl_info_str(),
                 .allowed = allowed,
                 // On AVX2, some of its 8-bit kernels disagree with its own float ones.
                 .may_err = pass == "forward_int8"});
  }

  [[nodiscard]] typename Primitives::forward::primitive_desc describe_forward(dnnl::prop_kind kind) const {
    return describe_forward(kind, src_, weights_, dst_, onednn::attributes());
  }

  [[nodiscard]] typename Primitives::forward::primitive_desc describe_forward(
      dnnl::prop_kind kind, const dnnl::memory::desc& src, const dnnl::memory::desc& weights,
      const dnnl::memory::desc& dst, const dnnl::primitive_attr& attributes) const {
    return {onednn::engine(),
            kind,
            Primitives::algorithm,
            src,
            weights,
            dst,
            given_.sizes.stride,
            sizes_.dilation,
            given_.sizes.padding,
            sizes_.padding_after,
            attributes,
            /*allow_empty=*/true};
  }

  template <class Primitive>
  [[nodiscard]] typename Primitive::primitive_desc describe_backward() const {
    return {onednn::engine(),
            Primitives::algorithm,
            src_,
            weights_,
            dst_,
            given_.sizes.stride,
            sizes_.dilation,
            given_.sizes.padding,
            sizes_.padding_after,
            describe_forward(dnnl::prop_kind::forward_training),
            onednn::attributes(),
            /*allow_empty=*/true};
  }

  /// `plain` itself if it already has the layout, so that no reorder is timed.
  static dnnl::memory in_layout(const dnnl::memory& plain, const dnnl::memory::desc& layout) {
    return plain.get_desc() == layout ? plain : dnnl::memory(layout, onednn::engine());
  }

  static runner reorder(const dnnl::memory& from, const dnnl::memory& to) {
    if (from == to) return [] {};
    return onednn::make_runner(dnnl::reorder::primitive_desc(from, to, onednn::attributes()),
                               {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  static runner in_turn(runner first, runner second) {
    return [first = std::move(first), second = std::move(second)] {
      first();
      second();
    };
  }

  session& target_;
  const problem& given_;
  dnnl::memory::format_tag tag_;
  std::string layout_;

  geometry sizes_;
  dnnl::memory::desc plain_, src_, weights_, dst_;
};

/// Calls `add(candidates)` for each layout. A layer of 1 axis is also posed as one row of 2, for which oneDNN
/// has other kernels, and the better time counts.
template <class Problem, class Add>
void for_each_form(session& target, Problem given, Add add) {
  for (const onednn::layout& layout : onednn::layouts(given.sizes.input.size() + 2)) {
    if (given.sizes.transposed) {
      add(candidates<deconvolution_primitives>(target, given, layout));
    } else {
      add(candidates<convolution_primitives>(target, given, layout));
    }
  }
  if (given.sizes.input.size() > 1) return;
  given.sizes = given.sizes.as_one_row();
  for_each_form(target, std::move(given), add);
}

}  // namespace

void add_onednn(session& target, const problem& given) {
  for_each_form(target, given, [](const auto& in_layout) {
    in_layout.add_forward();
    in_layout.add_backward_data();
    in_layout.add_backward_weights();
  });
}

void add_onednn(session& target, const quantized_problem& given) {
  for_each_form(target, given, [&](const auto& in_layout) { in_layout.add_quantized(given); });
}

}  // namespace bench::convolution
