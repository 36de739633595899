// What max_pool and avg_pool refuse at compile time.
#include <kiln/pool.hpp>

using kiln::channels_first;
using kiln::pool_config;
using kiln::spec;
using enum kiln::padding_mode;
using Image = spec<float, channels_first, 1, 2, 8, 8>;

// Using a refused operator must add no further error.
template <class Op>
kiln::status use() {
  kiln::tensor<typename Op::src> x;
  kiln::tensor<typename Op::dst> y;
  return Op::forward({.src = x, .dst = y});
}

const auto accepted = use<kiln::max_pool<Image, pool_config{.kernel = 9, .padding_mode = explicit_round_up}>>();

#if REFUSAL == 1  // expect: kiln: a pooling's first argument must be a kiln::spec
const auto refused = use<kiln::max_pool<int, pool_config{.kernel = 2}>>();
#endif
#if REFUSAL == 2  // expect: kiln: 8-bit pooling has only a forward pass
using Bytes = kiln::avg_pool<Image::with_element<std::int8_t>, pool_config{.kernel = 2}>;
kiln::tensor<Bytes::src> dx;
kiln::tensor<Bytes::dst> dy;
const auto refused = Bytes::backward({.diff_dst = dy, .diff_src = dx});
#endif
#if REFUSAL == 3  // expect: kiln: pooling needs 1 to 3 spatial axes
const auto refused = use<kiln::avg_pool<spec<float, channels_first, 1, 2>, pool_config{.kernel = 1}>>();
#endif
#if REFUSAL == 4  // expect: kiln: a pooling's input sizes must be at least 1
const auto refused = use<kiln::max_pool<spec<float, channels_first, 1, 2, 0>, pool_config{.kernel = 1}>>();
#endif
#if REFUSAL == 5  // expect: kiln: pooling needs a .kernel
const auto refused = use<kiln::max_pool<Image, pool_config{.stride = 2}>>();
#endif
#if REFUSAL == 6  // expect: one number, or one for each axis
const auto refused = use<kiln::avg_pool<Image, pool_config{.kernel = {2, 2, 2}}>>();
#endif
#if REFUSAL == 7  // expect: .dilation must be at least 1
const auto refused = use<kiln::max_pool<Image, pool_config{.kernel = 2, .stride = {1, 0}}>>();
#endif
#if REFUSAL == 8  // expect: must not be negative
const auto refused = use<kiln::max_pool<Image, pool_config{.kernel = 2, .post_padding = -1}>>();
#endif
#if REFUSAL == 9  // expect: too large for its index arithmetic
const auto refused = use<kiln::max_pool<Image, pool_config{.kernel = 2, .dilation = 1LL << 62}>>();
#endif
#if REFUSAL == 10  // expect: .post_padding must be equal
const auto refused =
    use<kiln::max_pool<Image, pool_config{.kernel = 3, .pre_padding = 1, .padding_mode = caffe_round_up}>>();
#endif
#if REFUSAL == 11  // expect: kiln: a pooling's output size must be at least 1
const auto refused = use<kiln::avg_pool<Image, pool_config{.kernel = 9}>>();
#endif
#if REFUSAL == 12  // expect: kiln: every pooling window must hold an input
const auto refused = use<kiln::max_pool<Image, pool_config{.kernel = 2, .padding = 2}>>();
#endif
#if REFUSAL == 13  // expect: kiln: every pooling window must hold an input
const auto refused = use<kiln::max_pool<Image, pool_config{.kernel = 2, .stride = 1, .padding = 9, .dilation = 9}>>();
#endif
#if REFUSAL == 14  // expect: kiln: the layout ndc1hwc0 needs 3 spatial axes
const auto refused = use<kiln::max_pool<Image, pool_config{.kernel = 2}, kiln::ndc1hwc0>>();
#endif
#if REFUSAL == 15  // expect: kiln: a spec's N and C must be at least 1
const auto refused = use<kiln::max_pool<spec<float, channels_first, 1, 0, 8>, pool_config{.kernel = 2}>>();
#endif
#if REFUSAL == 16  // expect: kiln: scratch_bytes names a pass
const auto refused = kiln::scratch_bytes<kiln::avg_pool<Image, pool_config{.kernel = 2}>, kiln::pass::grad_grad>();
#endif
#if REFUSAL == 17  // expect: kiln: an argument has another spec than the operator needs
using Max = kiln::max_pool<Image, pool_config{.kernel = 2}>;
kiln::tensor<Image::with_layout<kiln::channels_last>> x;
kiln::tensor<Max::dst> y;
const auto refused = Max::forward({.src = x, .dst = y});
#endif
#if REFUSAL == 18  // expect: kiln: these packed weights, or this workspace, belong to another operator
using Max = kiln::max_pool<Image, pool_config{.kernel = 2}>;
kiln::tensor<Image> x;
kiln::tensor<Max::dst> y;
kiln::tensor<kiln::max_pool<Image, pool_config{.kernel = 4}>::workspace> winners;
const auto refused = Max::forward({.src = x, .dst = y, .workspace = winners});
#endif
