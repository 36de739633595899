// Noticing cells that dwarf the rest of a tensor, such as the -9999, 1e20 or NaN that mark missing data. A fast
// algorithm would let them spoil outputs that they do not feed.
#pragma once

#include <array>
#include <cstdint>
#include <kiln/simd/math.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/tensor/placement.hpp>
#include <limits>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class T>
using magnitude_t = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;

/// An integer that orders as |x| does, with NaN above infinity, whatever the compiler's flags.
template <class T>
KILN_DETAIL_INLINE constexpr magnitude_t<T> magnitude(T x) {
  constexpr magnitude_t<T> all_but_sign = std::numeric_limits<magnitude_t<T>>::max();
  return __builtin_bit_cast(magnitude_t<T>, x) & all_but_sign;
}

/// Whether any of the values that it is shown exceeds a magnitude.
template <class V>
class outlier_scan {
  using M = magnitude_t<typename V::element>;
  using bits = typename vec<M, V::lanes>::raw_type;

 public:
  KILN_DETAIL_INLINE explicit outlier_scan(M limit) : limit_(limit) {}

  /// Shows it `count` values from each of `from + offsets[i] * Pitch`.
  template <index_t Pitch = 0, class E, std::size_t Runs = 1>
  KILN_DETAIL_INLINE void add(const E* from, index_t count, const std::array<int, Runs>& offsets = {}) {
    const E* const end = from + count / V::lanes * V::lanes;
    KILN_DETAIL_ROLLED
    for (; from != end; from += V::lanes) {
      KILN_DETAIL_UNROLL
      for (std::size_t i = 0; i < Runs; ++i) add(load<V>(from + offsets[i] * Pitch));
    }
    for (std::size_t i = 0; count % V::lanes != 0 && i < Runs; ++i)
      add(load_first<V>(from + offsets[i] * Pitch, count % V::lanes));
  }

  [[nodiscard]] KILN_DETAIL_INLINE bool found() const {
    return sum_of_lanes(vec<M, V::lanes>{(limit_ - largest_) >> (8 * sizeof(M) - 1)}) != 0;
  }

 private:
  static constexpr M all_but_sign = std::numeric_limits<M>::max();

  KILN_DETAIL_INLINE void add(V v) {
    const bits m = __builtin_bit_cast(bits, v.raw) & all_but_sign;
    largest_ = largest_ > m ? largest_ : m;
  }

  M limit_;
  bits largest_{};
};

/// The magnitude up to which no cell of sample `n` can do harm: Winograd's rounding moves an output by some millionths
/// of the largest input in its tile. It is a multiple of the lower quartile of a few nonzero cells, and has a ceiling
/// in case nearly all cells are marks. A limit that is too low costs only a closer look.
template <class T, strides Tensor, point Extent, class E>
KILN_DETAIL_NOINLINE magnitude_t<T> harmless_magnitude(const E* data, index_t n) {
  constexpr T ratio = 512;
  constexpr T ceiling = 4096;
  constexpr int wanted = 16;
  constexpr int most_probes = 64;
  constexpr index_t channels_a_probe = min(Extent.c, 16);

  magnitude_t<T> lowest[wanted / 4];  // In order.
  for (auto& m : lowest) m = magnitude(ceiling / ratio);
  int found = 0;
  for (std::uint32_t probe = 1; probe <= most_probes && found < wanted; ++probe) {
    // Multiples of irrational fractions spread evenly.
    const auto along = [&](std::uint32_t fraction, index_t size) KILN_DETAIL_LAMBDA_INLINE {
      return static_cast<index_t>(std::uint64_t{probe * fraction} * static_cast<std::uint64_t>(min(size, INT32_MAX)) >>
                                  32U);
    };
    point at{n,
             along(0x3c6ef372, Extent.c - channels_a_probe + 1),
             {along(0xbb67ae85, Extent.x[0]), along(0x6a09e667, Extent.x[1]), along(0x9e3779b9, Extent.x[2])}};
    magnitude_t<T> m = 0;
    for (const index_t end = at.c + channels_a_probe; at.c < end && m == 0; ++at.c)
      m = magnitude(static_cast<T>(data[offset_of(Tensor, at)]));
    if (m == 0) continue;
    ++found;
    for (auto& kept : lowest) {
      const magnitude_t<T> smaller = kept < m ? kept : m;
      m = kept < m ? m : kept;
      kept = smaller;
    }
  }
  return magnitude(ratio * __builtin_bit_cast(T, lowest[max(found - 1, 0) / 4]));
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
