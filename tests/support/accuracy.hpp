// The accuracy that kiln promises.
#pragma once

#include <kiln/tensor.hpp>
#include <type_traits>

namespace test {

/// The largest error allowed in an output of type `T`, as a share of the largest result.
template <class T>
constexpr double accuracy = std::is_same_v<T, double>          ? 1e-12
                            : std::is_same_v<T, float>         ? 2e-5
                            : std::is_same_v<T, kiln::float16> ? 1e-3
                                                               : 8e-3;

}  // namespace test
