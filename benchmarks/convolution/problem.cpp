#include "convolution/problem.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace bench::convolution {
namespace {

std::int64_t product(const std::vector<std::int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

values whole_numbers(std::int64_t count, unsigned seed, float low, float high) {
  values result = random_values(count, seed, low, high);
  for (float& value : result) value = std::nearbyint(value);
  return result;
}

}  // namespace

std::vector<std::int64_t> shape::output() const {
  std::vector<std::int64_t> result(input.size());
  for (std::size_t i = 0; i < input.size(); ++i) {
    const std::int64_t extent = (kernel.at(i) - 1) * dilation.at(i) + 1;
    result[i] = transposed ? (input[i] - 1) * stride.at(i) + extent - 2 * padding.at(i) + output_padding.at(i)
                           : (input[i] + 2 * padding.at(i) - extent) / stride.at(i) + 1;
  }
  return result;
}

std::int64_t shape::src_size() const { return batch * in_channels * product(input); }
std::int64_t shape::weights_size() const { return in_channels * (out_channels / groups) * product(kernel); }
std::int64_t shape::dst_size() const { return batch * out_channels * product(output()); }

shape shape::as_one_row() const {
  shape result = *this;
  for (auto* sizes : {&result.input, &result.kernel, &result.stride, &result.dilation})
    sizes->insert(sizes->begin(), 1);
  for (auto* sizes : {&result.padding, &result.output_padding}) sizes->insert(sizes->begin(), 0);
  return result;
}

problem make_problem(const std::string& pass, const shape& sizes) {
  problem result{pass, sizes};
  if (pass != "backward_data") result.src = random_values(sizes.src_size(), 1);
  if (pass != "backward_weights") result.weights = random_values(sizes.weights_size(), 2);
  if (pass != "forward") result.diff_dst = random_values(sizes.dst_size(), 3);
  return result;
}

void add_peers(session& target, const problem& given) {
  if constexpr (KILN_BENCH_ONEDNN) add_onednn(target, given);

  const shape& s = given.sizes;
  const std::int64_t positions = s.batch * product(s.transposed ? s.input : s.output());
  const double flops = 2.0 * static_cast<double>(s.weights_size()) * static_cast<double>(positions);
  const auto all = static_cast<std::size_t>(s.src_size() + s.weights_size() + s.dst_size());
  const std::size_t read = given.src.size() + given.weights.size() + given.diff_dst.size();
  target.add_limit(given.pass, {flops, read * sizeof(float), (all - read) * sizeof(float)});
}

quantized_problem make_quantized_problem(const shape& sizes) {
  auto terms = static_cast<float>(sizes.in_channels) / static_cast<float>(sizes.groups);
  for (std::size_t i = 0; i < sizes.input.size(); ++i) {
    const std::int64_t step = sizes.transposed ? sizes.stride[i] : 1;
    terms *= static_cast<float>(std::min(sizes.input[i], (sizes.kernel[i] + step - 1) / step));
  }
  // The weights have 7 bits. Without dot-product instructions oneDNN sums pairs in 16 bits, and 8 would saturate them.
  return {{.pass = "forward_int8",
           .sizes = sizes,
           .src = whole_numbers(sizes.src_size(), 1, 0, 255),
           .weights = whole_numbers(sizes.weights_size(), 2, -63, 63)},
          1.F / 255,
          random_values(sizes.out_channels, 4, 1.F / 64, 2.F / 64),
          std::sqrt(terms) / 64};  // A typical output is 32 steps.
}

values rescaled_weights(const quantized_problem& given) {
  const shape& s = given.sizes;
  const std::int64_t taps = product(s.kernel), in = s.in_channels / s.groups, out = s.out_channels / s.groups;
  values result = given.weights;
  for (std::int64_t pair = 0; pair < s.in_channels * out; ++pair) {
    const std::int64_t channel = s.transposed ? pair / out / in * out + pair % out : pair / in;
    const float scale = given.weight_scales[channel] * given.src_scale / given.dst_scale;
    for (std::int64_t tap = 0; tap < taps; ++tap) result[pair * taps + tap] *= scale;
  }
  return result;
}

values saturated(values exact) {
  for (float& value : exact) value = std::clamp(std::nearbyint(value), -128.F, 127.F);
  return exact;
}

}  // namespace bench::convolution
