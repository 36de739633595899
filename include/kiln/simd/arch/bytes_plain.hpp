// Products of 8-bit values in ordinary registers, for any processor. It also defines the interface of bytes.hpp, which
// the other instruction sets override in part.
#pragma once

#include <cstdint>
#include <kiln/core/fixed_point.hpp>
#include <kiln/simd/byte_machine.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Makes a value complete before any later load starts. GCC would move them all up, and spill the sums.
KILN_DETAIL_INLINE std::int32_t in_order(std::int32_t value) {
  asm volatile("" : "+r"(value) : : "memory");
  return value;
}

struct plain_bytes {
  static constexpr byte_machine machine = plain_byte_machine;

  /// Four sums, of adjacent channels.
  struct quad {
    std::int32_t at[4];
  };

  /// Which byte of a step's weights multiplies input `k` of that step, for one of `columns` columns.
  static constexpr int weight_place(int k, int column, int columns) { return k * columns + column; }

  /// From one row of a staged step to the next.
  static constexpr int row_words = 1;

  /// Copies one step of inputs, from any address, to a row of a staged step. Every input is xored with `Flip`.
  template <int Rows, std::uint8_t Flip>
  KILN_DETAIL_INLINE static void stage(const void* from, std::int32_t* to) {
    *to = word_at<Flip>(from);
  }

  /// Adds the products of `Steps` staged steps with as many of weights, and moves both pointers past them.
  template <int Steps, int Rows, int Columns>
  KILN_DETAIL_INLINE static void multiply(std::int32_t (&sums)[Rows][Columns], const std::int32_t*& staged,
                                          const std::int32_t*& weights) {
    const auto* const x = reinterpret_cast<const std::int8_t*>(staged);
    const auto* const w = reinterpret_cast<const std::int8_t*>(weights);
    KILN_DETAIL_UNROLL
    for (int k = 0; k < 4 * Steps; ++k) {
      // The shorter side of the tile is held in registers, and the longer one streams past it.
      constexpr bool tall = Rows > Columns;
      const auto input = [&](int i) KILN_DETAIL_LAMBDA_INLINE { return +x[(k / 4 * Rows + i) * 4 + k % 4]; };
      const auto weight = [&](int j) KILN_DETAIL_LAMBDA_INLINE { return +w[k * Columns + j]; };
      std::int32_t held[tall ? Columns : Rows];
      KILN_DETAIL_UNROLL
      for (int a = 0; a < (tall ? Columns : Rows); ++a) held[a] = tall ? weight(a) : input(a);
      KILN_DETAIL_UNROLL
      for (int b = 0; b < (tall ? Rows : Columns); ++b) {
        const std::int32_t passing = tall ? input(b) : weight(b);
        KILN_DETAIL_UNROLL
        for (int a = 0; a < (tall ? Columns : Rows); ++a) add_product(tall ? sums[b][a] : sums[a][b], held[a], passing);
      }
    }
    staged += Steps * Rows;
    weights += Steps * Columns;
  }

  KILN_DETAIL_INLINE static quad load_quad(const std::int32_t* from) { return {{from[0], from[1], from[2], from[3]}}; }

  /// Adds to each sum the product of its own input and weight, and moves past the weights.
  template <int Quads, class E>
  KILN_DETAIL_INLINE static void multiply_lanes(quad (&sums)[Quads], const E* x, const std::int32_t*& weights) {
    const auto* const w = reinterpret_cast<const std::int8_t*>(weights);
    KILN_DETAIL_UNROLL
    for (int i = 0; i < 4 * Quads; ++i) add_product(sums[i / 4].at[i % 4], x[i], w[i]);
    weights += Quads;
  }

  /// With h the upper word of sum * (2 mantissa) + 2^31, and b = -shift, rounding twice and adding the zero point z is
  ///
  ///     (h + (sum < 0 ? -1 : 0) + (2 z + 1) 2^(b - 1)) >> b.
  ///
  /// Read as a signed word, 2 mantissa is 2^32 too small, and adding the sum to h makes up for that.
  struct rescaler {
    std::int32_t factor;
    std::int32_t bits;
    std::int32_t offset;  ///< Never 0.

    /// Whether nothing overflows for sums up to `largest` in size.
    static constexpr bool serves(multiplier m, std::int64_t largest) {
      return m.shift < 0 && m.shift >= -22 && largest < 1 << 30;
    }
    static constexpr rescaler of(multiplier m, std::int32_t zero_point) {
      return {m.mantissa << 1, -m.shift, (2 * zero_point + 1) << (-m.shift - 1)};
    }
  };

  template <class E>
  KILN_DETAIL_INLINE static std::int32_t rescaled(std::int32_t sum, const rescaler& r) {
    const auto high = static_cast<std::int32_t>((std::int64_t{sum} * r.factor + 0x80000000) >> 32);
    return saturated<E>((r.offset + (sum >> 31) + sum + high) >> r.bits);
  }

 protected:
  template <std::uint8_t Flip>
  KILN_DETAIL_INLINE static std::int32_t word_at(const void* from) {
    std::uint32_t word = 0;
    __builtin_memcpy(&word, from, sizeof word);
    return static_cast<std::int32_t>(word ^ Flip * 0x01010101U);
  }

  template <class E>
  KILN_DETAIL_INLINE static std::int32_t saturated(std::int32_t x) {
#if defined(__thumb2__) && defined(__ARM_FEATURE_SAT)
    if constexpr (std::is_signed_v<E>) {
      asm("ssat %0, #8, %1" : "=r"(x) : "r"(x) : "cc");
    } else {
      asm("usat %0, #8, %1" : "=r"(x) : "r"(x) : "cc");
    }
    return x;
#else
    return clamped<std::int32_t>(x, lowest_value<E>, lowest_value<E> + 255);
#endif
  }

 private:
  KILN_DETAIL_INLINE static void add_product(std::int32_t& sum, std::int32_t a, std::int32_t b) {
    sum = in_order(wrapping_add(sum, a * b));
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
