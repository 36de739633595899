// A pooling layer and its data, as run-time values.
#pragma once

#include <cstdint>
#include <vector>

#include "support/session.hpp"

namespace bench::pool {

struct shape {
  bool averages;
  std::vector<std::int64_t> src;
  std::int64_t kernel, stride, padding;  ///< The same on every axis.
};

struct problem {
  shape sizes;
  values src;
  values diff_dst;
  values diff_diff_src;
};

void add_onednn(session& target, const problem& given);

}  // namespace bench::pool
