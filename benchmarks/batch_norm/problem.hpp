// A batch normalization layer and its data, as run-time values.
#pragma once

#include <cstdint>
#include <vector>

#include "support/session.hpp"

namespace bench::batch_norm {

inline constexpr float epsilon = 1e-5F;

struct problem {
  std::vector<std::int64_t> dims;
  values src, diff_dst;
  values mean, variance, scale, shift;
};

void add_onednn(session& target, const problem& given);

}  // namespace bench::batch_norm
