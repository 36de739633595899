// Any split of an input gives the whole input's convolution, with each way of keeping the history.
#include <stream/harness.hpp>
#include <support/layouts.hpp>

namespace {

using config = kiln::conv_config;
using kiln::channels_first, kiln::channels_last, kiln::conv_stream, kiln::residual, kiln::spec;

template <int Index>
void check_case() {
  if constexpr (Index == 0) {  // An audio effect's block, whose window goes round its ring many times.
    static constexpr config c{.out_channels = 8,
                              .kernel = 3,
                              .pre_padding = 32,
                              .dilation = 16,
                              .activation = kiln::prelu,
                              .residual = residual::after_activation};
    static_assert(conv_stream<spec<float, channels_last, 1, 8, 7>, c>::latency == 0);
    test::check_stream<conv_stream<spec<float, channels_last, 1, 8, 7>, c>>(Index, 60);
  } else if constexpr (Index == 1) {  // A ring for each channel and sample, one output frame at a time.
    static constexpr config c{.out_channels = 3, .kernel = 7, .stride = 3, .padding = 4, .dilation = 2};
    test::check_stream<conv_stream<spec<double, channels_first, 2, 2, 3>, c>, kiln::pass::forward>(Index, 40);
  } else if constexpr (Index == 2) {  // No history, and frames that no tap reads.
    static constexpr config c{
        .out_channels = 2, .kernel = 2, .stride = {3, 2}, .post_padding = {4, 1}, .accumulate = true};
    test::check_stream<conv_stream<spec<float, test::halo, 2, 3, 6, 5>, c>>(Index);
  } else if constexpr (Index == 3) {
    static constexpr config c{
        .out_channels = 6, .kernel = {5, 3}, .stride = 2, .groups = 6, .padding_mode = kiln::padding_mode::same_lower};
    test::check_stream<conv_stream<spec<kiln::float16, kiln::blocked<4>, 1, 6, 4, 5>, c>>(Index);
  } else if constexpr (Index == 4) {
    static constexpr config c{.out_channels = 9,
                              .kernel = 3,
                              .padding = 1,
                              .residual = residual::before_activation,
                              .algorithm = kiln::algorithm::winograd};
    test::check_stream<conv_stream<spec<float, channels_last, 1, 8, 19, 6>, c>>(Index);
  } else if constexpr (Index == 5) {  // These two have short sums. Only the first can read its chunks in place.
    static constexpr config c{.out_channels = 32, .kernel = 5, .padding = 2, .groups = 32};
    test::check_stream<conv_stream<spec<float, channels_last, 1, 32, 45>, c>>(Index);
  } else if constexpr (Index == 6) {
    static constexpr config c{.out_channels = 16, .kernel = 4, .stride = 2, .pre_padding = 2, .groups = 16};
    test::check_stream<conv_stream<spec<float, channels_last, 1, 16, 50>, c>>(Index);
  } else {  // Long, dilated and wide enough for Winograd.
    static constexpr config c{.out_channels = 32, .kernel = 11, .pre_padding = 30, .dilation = 3};
    test::check_stream<conv_stream<spec<float, channels_last, 1, 32, 150>, c>>(Index);
  }
}

}  // namespace

TEST_CASE("any split of a convolution's stream gives the result of the whole") {
  test::for_share_of<8>([]<int Index>() {
    INFO("case " << Index);
    check_case<Index>();
  });
}
