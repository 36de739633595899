// Comparing statuses.
#pragma once

#include <kiln/tensor.hpp>
#include <string_view>

namespace test {

inline bool refused(kiln::status s, kiln::errc code, std::string_view argument) {
  return !s.ok() && s.code == code && s.argument == argument;
}

}  // namespace test
