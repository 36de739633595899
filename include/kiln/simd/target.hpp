// What the planners know about the machine.
#pragma once

#include <kiln/core/config.hpp>

namespace kiln::detail {

/// A plan is a function of a shape and of one of these, so the tests can plan for any machine.
struct machine {
  int vector_bytes;  ///< 0 without SIMD.
  int registers;
  bool fused;  ///< Whether a multiply and an add are one instruction, which needs no spare register.

  /// What a plan may assume of a core's second cache: the smaller sizes among current processors of the kind.
  [[nodiscard]] constexpr index_t level2_bytes() const { return index_t{vector_bytes == 64 ? 1024 : 512} * 1024; }

  [[nodiscard]] constexpr int lanes(int element_bytes) const {
    return vector_bytes == 0 ? 1 : vector_bytes / element_bytes;
  }

  /// The fewest lanes, in a register of 16 bytes or more, that hold `count` elements; at most lanes().
  [[nodiscard]] constexpr int lanes_for(index_t count, int element_bytes) const {
    int result = lanes(element_bytes);
    while (result * element_bytes > 16 && result / 2 >= count) result /= 2;
    return result;
  }
};

inline namespace KILN_DETAIL_TARGET {

inline constexpr machine this_machine {
  .vector_bytes = KILN_DETAIL_VECTOR_BYTES, .registers = KILN_DETAIL_REGISTERS,
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || KILN_DETAIL_VECTOR_BYTES == 64
  .fused = true,
#else
  .fused = false,
#endif
};

/// The lanes of the widest vector of `T`.
template <class T>
inline constexpr int native_lanes = this_machine.lanes(sizeof(T));

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln::detail
