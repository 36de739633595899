// Any split of an input gives the whole input's result, for each rank, element, kind of layout and kind of window.
#include <stream/harness.hpp>
#include <support/layouts.hpp>

namespace {

using config = kiln::deconv_config;
using kiln::channels_first, kiln::channels_last, kiln::deconv_stream, kiln::spec;

template <int Index>
void check_case() {
  if constexpr (Index == 0) {  // A vocoder's residual: the history and the tail are longer than a chunk.
    static constexpr config c{
        .out_channels = 5, .kernel = 5, .padding = 6, .dilation = 3, .accumulate = true, .activation = kiln::relu};
    test::check_stream<deconv_stream<spec<float, channels_last, 1, 5, 4>, c>>(Index);
  } else if constexpr (Index == 1) {
    static constexpr config c{.out_channels = 3,
                              .kernel = 7,
                              .stride = 3,
                              .pre_padding = 4,
                              .post_padding = 1,
                              .algorithm = kiln::algorithm::winograd};
    test::check_stream<deconv_stream<spec<double, channels_first, 2, 2, 9>, c>, kiln::pass::forward>(Index);
  } else if constexpr (Index == 2) {  // No history, frames that no tap reaches, and a tail of the bias alone.
    static constexpr config c{.out_channels = 2, .kernel = 2, .stride = {3, 2}, .output_padding = {2, 1}};
    test::check_stream<deconv_stream<spec<float, test::halo, 2, 3, 3, 4>, c>>(Index);
  } else if constexpr (Index == 3) {
    static constexpr config c{
        .out_channels = 6, .kernel = {4, 3}, .stride = 2, .groups = 6, .padding_mode = kiln::padding_mode::same_lower};
    test::check_stream<deconv_stream<spec<kiln::float16, kiln::blocked<4>, 1, 6, 5, 3>, c>>(Index);
  } else if constexpr (Index == 4) {
    static constexpr config c{.out_channels = 3, .kernel = {3, 1, 2}, .stride = {2, 1, 2}, .output_padding = {1, 0, 0}};
    test::check_stream<deconv_stream<spec<kiln::bfloat16, kiln::ndc1hwc0, 2, 2, 2, 2, 3>, c, float>>(Index);
  } else if constexpr (Index == 5) {  // One frame at a time, whose padding crops more than it gives, and no tail.
    static constexpr config c{.out_channels = 4,
                              .kernel = 3,
                              .stride = 2,
                              .padding = {3, 1},
                              .groups = 2,
                              .padding_mode = kiln::padding_mode::caffe_round_down};
    test::check_stream<deconv_stream<spec<float, test::slice, 1, 4, 1, 5>, c, float, test::scattered>>(Index);
  } else if constexpr (Index == 6) {  // These four have short sums, and so read their chunks in place.
    static constexpr config c{.out_channels = 32, .kernel = 7, .stride = 2, .padding = 1, .groups = 32};
    test::check_stream<deconv_stream<spec<float, channels_last, 1, 32, 31>, c>>(Index);
  } else if constexpr (Index == 7) {
    static constexpr config c{.out_channels = 16, .kernel = 3, .padding = {6, 1}, .groups = 16, .dilation = {3, 1}};
    test::check_stream<deconv_stream<spec<float, channels_last, 1, 16, 9, 11>, c>>(Index);
  } else if constexpr (Index == 8) {
    static constexpr config c{
        .out_channels = 8, .kernel = {4, 2, 3}, .stride = {2, 1, 2}, .groups = 8, .accumulate = true};
    test::check_stream<deconv_stream<spec<double, channels_last, 1, 8, 3, 2, 6>, c>>(Index);
  } else if constexpr (Index == 9) {  // AVX-512 widens these as it loads them, a part of a vector too.
    static constexpr config c{.out_channels = 13, .kernel = 4, .stride = 2, .groups = 13};
    test::check_stream<deconv_stream<spec<kiln::float16, channels_last, 1, 13, 19>, c>>(Index);
  } else {
    static constexpr config c{.out_channels = 1, .kernel = 3, .stride = 2, .dilation = 2, .accumulate = true};
    test::check_stream<deconv_stream<spec<float, channels_first, 1, 1, 17>, c, kiln::float16, test::slice>>(Index);
  }
}

}  // namespace

TEST_CASE("any split of a stream's input gives the result of the whole") {
  test::for_share_of<11>([]<int Index>() {
    INFO("case " << Index);
    check_case<Index>();
  });
}
