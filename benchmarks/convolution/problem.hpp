// A convolution or a deconvolution, and its data, as run-time values.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/session.hpp"

namespace bench::convolution {

struct shape {
  bool transposed;  ///< Whether it is a deconvolution.
  std::int64_t batch, in_channels, out_channels, groups;
  std::vector<std::int64_t> input, kernel, stride, padding, output_padding, dilation;

  [[nodiscard]] std::vector<std::int64_t> output() const;
  [[nodiscard]] std::int64_t src_size() const;
  [[nodiscard]] std::int64_t weights_size() const;
  [[nodiscard]] std::int64_t dst_size() const;

  /// The same layer of 1 axis, as one of 2 with a single row.
  [[nodiscard]] shape as_one_row() const;
};

/// The two tensors that a pass reads. The third is empty.
struct problem {
  std::string pass;
  shape sizes;
  values src = {};
  values weights = {};  ///< As in PyTorch.
  values diff_dst = {};
};

/// The same data on every call. `pass` is "forward", "backward_data" or "backward_weights".
problem make_problem(const std::string& pass, const shape& sizes);

/// Adds oneDNN's candidates, if it is installed, and the limit.
void add_peers(session& target, const problem& given);

/// An unsigned input and a signed output, with zero points of 0. The tensors hold whole numbers.
struct quantized_problem : problem {
  float src_scale;
  values weight_scales;
  float dst_scale;
};

quantized_problem make_quantized_problem(const shape& sizes);

/// The weights times their own scales and the input's, over the output's: in `float` they give the unrounded output.
values rescaled_weights(const quantized_problem& given);

/// Rounds to std::int8_t's values.
values saturated(values exact);

/// An 8-bit result may differ by one step, since libraries round their scales differently.
inline constexpr tolerance one_step{.relative = 0, .absolute = 1};

void add_onednn(session& target, const problem& given);
void add_onednn(session& target, const quantized_problem& given);

}  // namespace bench::convolution
