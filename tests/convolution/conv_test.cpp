// conv and conv_stream on worked examples: faults that other projects have shipped, the orders of weights, and errors.
#include <convolution/gradient_harness.hpp>
#include <vector>

namespace {

using kiln::channels_first, kiln::channels_last, kiln::conv, kiln::conv_config, kiln::errc, kiln::index_t, kiln::spec;
using floats = std::vector<float>;
constexpr auto same_upper = kiln::padding_mode::same_upper;

template <index_t Channels, index_t Length>
using row = spec<float, channels_first, 1, Channels, Length>;

template <class Src, conv_config Config>
floats convolved(const floats& x, const floats& w, float bias = 0) {
  using Op = conv<Src, Config>;
  floats y(Op::dst::size(), NAN);
  test::require_ok(Op::forward({.src = x, .weights = w, .bias = floats(Config.out_channels, bias), .dst = y}));
  return y;
}

/// Pushes the first `frames` of `x`.
template <class Stream>
floats pushed(Stream& stream, floats x, const floats& w, float bias = 0) {
  const auto frames = std::ssize(x);
  x.resize(Stream::src::size(), NAN);
  floats y(Stream::dst::size(), NAN);
  test::require_ok(stream.push({.src = x, .weights = w, .bias = floats{bias}, .dst = y, .frames = frames}));
  y.resize(frames / Stream::config.stride[0]);
  return y;
}

}  // namespace

TEST_CASE("SAME puts a convolution's odd pad at the end, also with a stride above the kernel") {
  CHECK(convolved<row<1, 4>, conv_config{.out_channels = 1, .kernel = 3, .stride = 2, .padding_mode = same_upper}>(
            {1, 2, 3, 4}, {1, 10, 100}) == floats{321, 43});
  CHECK(convolved<row<1, 6>, conv_config{.out_channels = 1, .kernel = 3, .stride = 4, .padding_mode = same_upper}>(
            {1, 2, 3, 4, 5, 6}, {1, 10, 100}) == floats{321, 65});
}

TEST_CASE("a kernel of 1 minds its stride and padding") {
  CHECK(convolved<row<1, 4>, conv_config{.out_channels = 1, .kernel = 1, .stride = 2, .padding = 1}>(
            {1, 2, 3, 4}, {2}, 1) == floats{1, 5, 9});
}

TEST_CASE("a depthwise convolution may have several outputs for each input") {
  CHECK(convolved<row<2, 4>, conv_config{.out_channels = 4, .kernel = 2, .stride = 2, .groups = 2}>(
            {1, 2, 3, 4, 5, 6, 7, 8}, {1, 0, 0, 1, 1, 1, 1, -1}) == floats{1, 3, 2, 4, 11, 15, -1, -1});
}

TEST_CASE("a dilated 8-bit convolution pads with the zero point") {
  using Op = conv<spec<std::int8_t, channels_first, 1, 1, 5>,
                  conv_config{.out_channels = 1, .kernel = 3, .stride = 2, .padding = 2, .dilation = 2}, float>;
  floats y(3);
  test::require_ok(Op::forward({.src = std::array<std::int8_t, 5>{11, 12, 13, 14, 15},
                                .weights = std::array<std::int8_t, 3>{1, 2, 3},
                                .dst = y,
                                .quantization = {.src = {1.F, 10}, .weight_scales = floats{1}}}));
  CHECK(y == floats{11, 22, 13});
}

TEST_CASE("a causal stream gives its newest input at once") {
  kiln::conv_stream<row<1, 2>, conv_config{.out_channels = 1, .kernel = 4, .stride = 2, .pre_padding = 2}> stream;
  static_assert(stream.latency == 0 && stream.tail_frames == 0);
  CHECK(pushed(stream, {1, 2}, {1, 10, 100, 1000}) == floats{2100});
  CHECK(pushed(stream, {3, 4}, {1, 10, 100, 1000}) == floats{4321});
}

TEST_CASE("a strided stream keeps its place, and refuses part of a stride") {
  kiln::conv_stream<row<1, 4>, conv_config{.out_channels = 1, .kernel = 3, .stride = 2, .pre_padding = 1}> stream;
  const floats w{1, 10, 100};
  CHECK(pushed(stream, {1, 2}, w) == floats{210});
  floats y{7, 7};
  const kiln::status refused = stream.push({.src = floats{9, 9, 9, 9}, .weights = w, .dst = y, .frames = 3});
  CHECK((refused.code == errc::invalid_argument && refused.argument == std::string("frames") && y == floats{7, 7}));
  CHECK(pushed(stream, {3, 4, 5, 6}, w) == floats{432, 654});
}

TEST_CASE("a stream's history reaches as far as its dilation") {
  kiln::conv_stream<row<1, 1>, conv_config{.out_channels = 1, .kernel = 2, .pre_padding = 4, .dilation = 4}> stream;
  for (int round = 0; round < 2; ++round) {
    floats y;
    for (const float x : {1.F, 2.F, 3.F, 4.F, 5.F, 6.F}) y.push_back(pushed(stream, {x}, {1, 10})[0]);
    CHECK(y == floats{10, 20, 30, 40, 51, 62});
    stream.reset();
  }
}

TEST_CASE("a stream's first history is padding, and not the bias of past silence") {
  kiln::conv_stream<row<1, 3>, conv_config{.out_channels = 1, .kernel = 2, .pre_padding = 1}> first;
  auto second = first;
  CHECK(pushed(second, pushed(first, {0, 0, 0}, {1, 1}, 1), {1, 10}) == floats{10, 11, 11});
}

TEST_CASE("a convolution's weights pack from the orders of PyTorch, Keras and TFLite") {
  const auto check = []<kiln::algorithm Algorithm>() {
    using Op = conv<spec<float, channels_last, 1, 10, 7, 6>,
                    conv_config{.out_channels = 6, .kernel = {3, 2}, .groups = 2, .algorithm = Algorithm}>;
    floats pytorch, keras(180), tflite(180);
    for (int o = 0; o < 6; ++o) {
      for (int c = 0; c < 5; ++c) {
        for (int tap = 0; tap < 6; ++tap)
          pytorch.push_back(keras[(tap * 5 + c) * 6 + o] = tflite[(o * 6 + tap) * 5 + c] =
                                static_cast<float>(pytorch.size()));
      }
    }
    kiln::tensor<typename Op::weights::template with_layout<kiln::blocked<4>>> blocked;
    test::require_ok(kiln::reorder(kiln::const_view<typename Op::weights>(pytorch), blocked));
    const auto packed = [](const auto& from) {
      kiln::tensor<typename Op::packed> to;
      test::require_ok(Op::pack(from, to));
      return floats(to.begin(), to.end());
    };
    CHECK(packed(kiln::const_view<typename Op::weights::template with_layout<kiln::hwio>>(keras)) == packed(pytorch));
    CHECK(packed(kiln::const_view<typename Op::weights::template with_layout<channels_last>>(tflite)) ==
          packed(pytorch));
    CHECK(packed(blocked) == packed(pytorch));
  };
  check.template operator()<kiln::algorithm::direct>();
  check.template operator()<kiln::algorithm::winograd>();
}

TEST_CASE("fold_batch_norm scales a convolution's outputs, and refuses to make finite values infinite") {
  using Op = conv<spec<kiln::float16, channels_first, 1, 2, 4>, conv_config{.out_channels = 2, .kernel = 1}>;
  const kiln::static_tensor<Op::weights> w(
      std::array{kiln::float16(1), kiln::float16(2), kiln::float16(3), kiln::float16(4)});
  kiln::static_tensor<Op::weights> folded;
  floats bias(2);
  const auto fold = [&](const floats& variance) {
    return Op::fold_batch_norm({.weights = w,
                                .mean = floats{1, 2},
                                .variance = variance,
                                .folded_weights = folded,
                                .folded_bias = bias,
                                .epsilon = 0});
  };
  test::require_ok(fold({4, 0.25}));
  CHECK(fold({1, 1e-12F}).code == errc::invalid_argument);
  CHECK(fold({1, -1}).argument == std::string("variance"));
  CHECK(floats(folded.begin(), folded.end()) == floats{0.5, 1, 6, 8});
  CHECK(bias == floats{-0.5, -4});
}

TEST_CASE("a residual may be dst itself, but no other part of it") {
  using Op = conv<row<1, 2>, conv_config{.out_channels = 1,
                                         .kernel = 1,
                                         .activation = kiln::prelu,
                                         .residual = kiln::residual::after_activation}>;
  floats y{10, 20, 30};
  const auto run = [&](index_t shift, const floats& alpha) {
    return Op::forward({.src = floats{-1, 2},
                        .weights = floats{4},
                        .alpha = alpha,
                        .residual = std::span(y).subspan(shift, 2),
                        .dst = kiln::view<Op::dst>(y.data())});
  };
  CHECK(run(1, {0.5}).code == errc::overlap);
  CHECK(run(0, {0.5, 1}).argument == std::string("alpha"));
  test::require_ok(run(0, {0.5}));
  CHECK(y == floats{8, 28, 30});
}

TEST_CASE("every pass shrinks to a budget, and is right") {
  constexpr index_t budget = 12'000;
  using Src = spec<float, channels_first, 2, 40, 19, 21>;
  using Op =
      conv<Src, conv_config{.out_channels = 24, .kernel = 3, .stride = 2, .padding = 1, .scratch_budget = budget * 4}>;
  using Tight =
      kiln::deconv<Src, kiln::deconv_config{.out_channels = 9, .kernel = 3, .stride = 2, .scratch_budget = budget}>;
  static_assert(kiln::scratch_bytes<Op, kiln::pass::forward>() <= budget * 4);
  static_assert(kiln::scratch_bytes<Tight, kiln::pass::forward>() <= budget);
  static_assert(kiln::scratch_bytes<Tight, kiln::pass::backward_data>() <= budget);
  static_assert(kiln::scratch_bytes<Tight, kiln::pass::backward_weights>() <= budget);
  test::check_against_reference<Op>(1);
  test::check_against_reference<Tight>(2);
  test::check_gradients<Tight>(3);
}

TEST_CASE("a window too large for any stage is read where it lies") {
  using Op = conv<spec<kiln::float16, channels_first, 1, 70, 9, 9>,
                  conv_config{.out_channels = 5, .kernel = 7, .stride = 2, .padding = 2}, float, channels_last>;
  using Tight =
      conv<Op::src, conv_config{.out_channels = 5, .kernel = 7, .stride = 2, .padding = 2, .scratch_budget = 1000},
           float, channels_last>;
  static_assert(kiln::scratch_bytes<Tight, kiln::pass::forward_packed>() <= 1000);
  const auto x = test::random_values<kiln::float16>(test::dims_of<Op::src>(), 1);
  const auto w = test::random_values<kiln::float16>(test::dims_of<Op::weights>(), 2);
  const test::buffer<Op::src> src(x);
  const test::buffer<Op::dst> dst(1);
  kiln::tensor<Tight::packed> packed;
  test::require_ok(Tight::pack(test::buffer<Op::weights>(w).view(), packed));
  test::require_ok(Tight::forward({.src = src.view(), .weights = packed, .dst = dst.view()}));
  const auto wanted = test::reference_forward(x, w, nullptr, Op::config, 2);
  test::require_no_fault(dst.fault(wanted, test::accuracy<float> * wanted.largest()));
}

TEST_CASE("Winograd's weights pack at compile time") {
  constexpr kiln::index_t channels = kiln::detail::this_machine.has_vectors() ? 16 : 4;  // Scalars take more steps.
  using Op = kiln::deconv<spec<float, channels_last, 1, channels, 8, 8>,
                          kiln::deconv_config{
                              .out_channels = 16, .kernel = 4, .stride = 2, .algorithm = kiln::algorithm::winograd}>;
  static constexpr auto table = [] {
    std::array<float, Op::weights::size()> result{};
    test::dice random(5);
    for (float& weight : result) weight = static_cast<float>(random.uniform());
    return result;
  }();
  static constexpr auto early = Op::pack(table);
  kiln::tensor<Op::packed> late;
  test::require_ok(Op::pack(table, late));
  const float largest = *std::max_element(late.begin(), late.end());
  CHECK(std::equal(late.begin(), late.end(), early.begin(),
                   [&](float a, float b) { return std::abs(a - b) <= 1e-6F * largest; }));
}
