// Checking a layer against numbers that were worked out elsewhere.
#pragma once

#include <convolution/harness.hpp>
#include <vector>

namespace test {

/// Lists are in N, C, spatial order.
struct worked_example {
  std::vector<double> src;
  std::vector<double> weights;
  std::vector<double> bias = {};
  std::vector<index_t> dst_dims = {};
  std::vector<double> dst;
};

/// `list` as a tensor of `dims`, repeated `copies` times along `axis` (0 or 1), on which it is that much shorter.
inline values repeated(const std::vector<double>& list, const coordinates& dims, int axis, index_t copies) {
  coordinates small = dims;
  small[axis] /= copies;
  values one(small);
  REQUIRE(one.data.size() == list.size());
  one.data = list;
  values result(dims);
  for_each_index(dims, [&](const coordinates& at) {
    coordinates source = at;
    source[axis] %= small[axis];
    result[at] = one[source];
  });
  return result;
}

template <class Op>
void check_copies(const worked_example& e, index_t copies) {
  using T = typename Op::src::element;
  const values bias = e.bias.empty() ? values() : repeated(e.bias, dims_of<typename Op::bias>(), 1, copies);
  forward_harness<Op> harness(repeated(e.src, dims_of<typename Op::src>(), 1, copies),
                              repeated(e.weights, dims_of<typename Op::weights>(), 0, copies),
                              e.bias.empty() ? nullptr : &bias);
  harness.run();
  const values wanted = repeated(e.dst, dims_of<typename Op::dst>(), 1, copies);
  require_no_fault(harness.dst.fault(wanted, accuracy<T> * wanted.largest()));
}

/// In double, in which the smallest digits of the examples still count.
template <kiln::deconv_config Config, index_t... Dims>
void check_example(const worked_example& e) {
  using Op = kiln::deconv<kiln::spec<double, kiln::channels_first, Dims...>, Config>;
  require_that(e.dst_dims.empty() || std::ranges::equal(e.dst_dims, Op::dst::dims),
               "the output has the example's dims");
  check_copies<Op>(e, 1);
}

constexpr kiln::deconv_config side_by_side(kiln::deconv_config config, index_t copies) {
  config.groups *= copies;
  config.out_channels *= copies;
  return config;
}

/// The same, and then in float as 19 groups side by side, to meet both whole vectors and their tail.
template <kiln::deconv_config Config, index_t N, index_t C, index_t... Spatial>
void check_example_in_lanes(const worked_example& e) {
  check_example<Config, N, C, Spatial...>(e);
  constexpr kiln::deconv_config wide = side_by_side(Config, 19);
  check_copies<kiln::deconv<kiln::spec<float, kiln::channels_last, N, 19 * C, Spatial...>, wide>>(e, 19);
}

}  // namespace test
