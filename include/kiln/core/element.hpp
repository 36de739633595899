// The element types, and the type that each is computed in.
#pragma once

#include <cstdint>
#include <kiln/core/float16.hpp>
#include <type_traits>

namespace kiln::detail {

template <class T>
concept half_element = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;

template <class T>
concept floating_element = std::is_same_v<T, float> || std::is_same_v<T, double> || half_element<T>;

template <class T>
concept quantized_element = std::is_same_v<T, std::int8_t> || std::is_same_v<T, std::uint8_t>;

/// The type of sums, biases and statistics.
template <class T>
using compute_t = std::conditional_t<std::is_same_v<T, double>, double, float>;

}  // namespace kiln::detail
