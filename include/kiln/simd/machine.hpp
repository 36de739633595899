// What the planners know about the machine.
#pragma once

#include <kiln/core/config.hpp>

#if defined(KILN_DETAIL_X86) && (KILN_DETAIL_VECTOR_BYTES == 64 ? defined(__AVX512VNNI__) : defined(__AVXVNNI__))
#define KILN_DETAIL_VNNI
#endif

namespace kiln::detail {

/// How a lane of inputs and a lane of weights are multiplied. All but the first are summed in 32-bit integers.
enum class product {
  real,
  singles,         ///< One integer by another.
  pairs,           ///< The dot product of two 16-bit integers with two.
  unsigned_quads,  ///< That of four unsigned bytes with four signed ones.
  signed_quads,    ///< That of four signed bytes with four.
};

/// The products in one lane.
constexpr int depth_of(product p) { return p == product::pairs ? 2 : p > product::pairs ? 4 : 1; }

/// A plan is a function of a shape and of one of these, so the tests can plan for any machine.
struct machine {
  int vector_bytes;  ///< 0 without SIMD.
  int registers;
  bool fused;  ///< Whether a multiply and an add are one instruction, which needs no spare register.
  product integers = product::singles;  ///< Its fastest exact product of 8-bit values.

  /// What a plan may assume of a core's second cache: the smaller sizes among current processors of the kind.
  [[nodiscard]] constexpr index_t level2_bytes() const { return index_t{vector_bytes == 64 ? 1024 : 512} * 1024; }

  /// Whether a prefetch can stop at the second cache. Where it cannot, as on AMD's processors before AVX-512, it takes
  /// the buffers that loads need, and costs more than it saves.
  [[nodiscard]] constexpr bool prefetches_to_level2() const { return vector_bytes == 64; }

  /// What a kernel loses, in multiply-adds, on each vector that it must take from the second cache. The 32 registers of
  /// other machines hold tiles that hide it.
  [[nodiscard]] constexpr double streamed_vector_slots() const { return vector_bytes == 32 ? 0.8 : 0; }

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

inline constexpr machine this_machine = [] {
  machine m{KILN_DETAIL_VECTOR_BYTES, KILN_DETAIL_REGISTERS, KILN_DETAIL_VECTOR_BYTES == 64};
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  m.fused = true;
#endif
#if defined(KILN_DETAIL_VNNI) || defined(KILN_DETAIL_PORTABLE_BYTES)
  m.integers = product::unsigned_quads;
#elif defined(KILN_DETAIL_X86)
  m.integers = product::pairs;
#elif defined(KILN_DETAIL_NEON) && defined(__ARM_FEATURE_DOTPROD)
  m.integers = product::signed_quads;
#endif
  return m;
}();

/// The lanes of the widest vector of `T`.
template <class T>
inline constexpr int native_lanes = this_machine.lanes(sizeof(T));

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln::detail
