// A deconvolution layer and its data, as run-time values.
#pragma once

#include <cstdint>
#include <vector>

#include "support/session.hpp"

namespace bench::deconv {

struct shape {
  std::int64_t batch, in_channels, out_channels, groups;
  std::vector<std::int64_t> input, kernel, stride, padding, output_padding, dilation;
};

struct problem {
  shape sizes;
  values src;
  values weights;  ///< C_in, C_out / groups, kernel...
  values diff_dst;
};

void add_onednn(session& target, const problem& given);

}  // namespace bench::deconv
