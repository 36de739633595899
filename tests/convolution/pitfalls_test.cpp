// Faults that other libraries have shipped, each with a small input and its right value.
#include <convolution/worked_example.hpp>

using kiln::deconv_config;
using kiln::padding_mode;
using test::check_example_in_lanes;

TEST_CASE("dilation counts in the output size, and is not the stride") {
  check_example_in_lanes<deconv_config{.out_channels = 1, .kernel = 3, .stride = 2, .dilation = 3}, 1, 1, 2>(
      {.src = {1, 2}, .weights = {1, 10, 100}, .dst = {1, 0, 2, 10, 0, 20, 100, 0, 200}});
}

TEST_CASE("the cells that output padding adds hold real taps and the bias") {
  check_example_in_lanes<deconv_config{.out_channels = 1, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1},
                         1, 1, 2>(
      {.src = {1, 2}, .weights = {1, 10, 100}, .bias = {0.5}, .dst = {10.5, 102.5, 20.5, 200.5}});
  check_example_in_lanes<deconv_config{.out_channels = 1, .kernel = 3, .stride = 2, .output_padding = 1}, 1, 1, 2>(
      {.src = {1, 2}, .weights = {1, 10, 100}, .bias = {0.5}, .dst = {1.5, 10.5, 102.5, 20.5, 200.5, 0.5}});
}

TEST_CASE("SAME crops the odd cell from the right end") {
  check_example_in_lanes<
      deconv_config{.out_channels = 1, .kernel = 3, .stride = 2, .padding_mode = padding_mode::same_upper}, 1, 1, 2>(
      {.src = {1, 2}, .weights = {1, 10, 100}, .dst = {1, 10, 102, 20}});
  check_example_in_lanes<
      deconv_config{.out_channels = 1, .kernel = 3, .stride = 2, .padding_mode = padding_mode::same_lower}, 1, 1, 2>(
      {.src = {1, 2}, .weights = {1, 10, 100}, .dst = {10, 102, 20, 200}});
}

TEST_CASE("the groups' output channels are joined end to end") {
  check_example_in_lanes<deconv_config{.out_channels = 4, .kernel = 1, .groups = 2}, 1, 4, 1>(
      {.src = {1, 10, 100, 1000}, .weights = {1, 2, 3, 4, 5, 6, 7, 8}, .dst = {31, 42, 7500, 8600}});
}

// The harness fills the output and the scratch with NaN before each of its two calls.
TEST_CASE("every sample is computed, whatever the output and scratch held") {
  check_example_in_lanes<deconv_config{.out_channels = 1, .kernel = 2, .stride = 3}, 2, 1, 2>(
      {.src = {1, 2, 3, 4}, .weights = {1, 10}, .dst = {1, 10, 0, 2, 20, 3, 30, 0, 4, 40}});
}

TEST_CASE("rows keep their place when the padding is no multiple of the stride") {
  check_example_in_lanes<deconv_config{.out_channels = 1, .kernel = {4, 1}, .stride = {2, 1}, .padding = {1, 0}}, 1, 1,
                         3, 1>(
      {.src = {1, 2, 3}, .weights = {1, 10, 100, 1000}, .dst = {10, 102, 1020, 203, 2030, 300}});
}
