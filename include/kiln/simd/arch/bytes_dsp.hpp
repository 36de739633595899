// Products of 8-bit values with the DSP extension of the Cortex-M4, M7 and M33.
//
// SMLAD adds two products of 16-bit halves, and SXTB16 widens bytes 0 and 2 of a word, or 1 and 3, to such halves.
// Inputs are widened once, when they are staged. Weights stay bytes in flash, and are widened for all rows of a tile.
//
// Each instruction is its own volatile statement: the order is ours, and the registers are the compiler's. Loads use
// offsets, since one that updates its base does not pipeline with the next.
#pragma once

#include <kiln/simd/arch/bytes_plain.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct dsp_bytes : plain_bytes {
  static constexpr byte_machine machine = dsp_byte_machine;

  /// A step is two halves, of inputs 0 and 2 and of inputs 1 and 3. The weights are pairs, by half and then by column,
  /// and a word interleaves two pairs.
  static constexpr int weight_place(int k, int column, int columns) {
    const int pair = k % 2 * columns + column;
    return pair / 2 * 4 + pair % 2 + k / 2 * 2;
  }

  template <int Rows, std::uint8_t Flip>
  KILN_DETAIL_INLINE static void stage(const void* from, std::int32_t* to) {
    two halves = widened<std::int8_t>(word_at<Flip>(from));
    to[0] = halves.first;
    to[Rows] = halves.second;
  }

  template <int Steps, int Rows, int Columns>
  KILN_DETAIL_INLINE static void multiply(std::int32_t (&sums)[Rows][Columns], const std::int32_t*& staged,
                                          const std::int32_t*& weights) {
    [&]<int... Step>(std::integer_sequence<int, Step...>) KILN_DETAIL_LAMBDA_INLINE {
      (multiply_step<Step>(sums, staged, weights), ...);
    }
    (std::make_integer_sequence<int, Steps>{});
    staged += 2 * Steps * Rows;
    weights += Steps * Columns;
  }

  template <class E>
  KILN_DETAIL_INLINE static void multiply_lanes(quad (&sums)[1], const E* x, const std::int32_t*& weights) {
    two a = widened<E>(word_at<0>(x));
    two b = widened<std::int8_t>(*weights++);
    auto& s = sums[0].at;
    asm volatile("smlabb %0, %2, %3, %0\n\tsmlatt %1, %2, %3, %1"
                 : "+r"(s[0]), "+r"(s[2])
                 : "r"(a.first), "r"(b.first));
    asm volatile("smlabb %0, %2, %3, %0\n\tsmlatt %1, %2, %3, %1"
                 : "+r"(s[1]), "+r"(s[3])
                 : "r"(a.second), "r"(b.second)
                 : "memory");
  }

  template <class E>
  KILN_DETAIL_INLINE static std::int32_t rescaled(std::int32_t sum, const rescaler& r) {
    std::int32_t x = r.offset + (sum >> 31) + sum;
    asm("smmlar %0, %1, %2, %3" : "=r"(x) : "r"(sum), "r"(r.factor), "r"(x));
    return saturated<E>(x >> r.bits);
  }

 private:
  /// Variables of this type are never const, which would make GCC 12 keep them in memory.
  struct two {
    std::int32_t first;
    std::int32_t second;
  };

  template <class E>
  KILN_DETAIL_INLINE static two widened(std::int32_t word) {
    std::int32_t even = 0;
    if constexpr (std::is_signed_v<E>) {
      asm volatile("sxtb16 %0, %1\n\tsxtb16 %1, %1, ror #8" : "=&r"(even), "+r"(word));
    } else {
      asm volatile("uxtb16 %0, %1\n\tuxtb16 %1, %1, ror #8" : "=&r"(even), "+r"(word));
    }
    return {even, word};
  }

  /// `Count` words, one or two, from `from[At]` on.
  template <int At, int Count>
  KILN_DETAIL_INLINE static two load(const std::int32_t* from) {
    std::int32_t first = 0;
    std::int32_t second = 0;
    if constexpr (Count == 1) {
      asm volatile("ldr %0, [%1, %2]" : "=r"(first) : "r"(from), "i"(4 * At) : "memory");
    } else {
      asm volatile("ldrd %0, %1, [%2, %3]" : "=r"(first), "=r"(second) : "r"(from), "i"(4 * At) : "memory");
    }
    return {first, second};
  }

  KILN_DETAIL_INLINE static void add_dot(std::int32_t& sum, std::int32_t a, std::int32_t b) {
    std::int32_t result = sum;
    asm volatile("smlad %0, %1, %2, %0" : "+r"(result) : "r"(a), "r"(b));
    sum = result;
  }

  /// Adds the products of up to two rows from `Row` on, with up to two columns from `Column` on.
  template <int Row, int Column, int Rows, int Columns>
  KILN_DETAIL_INLINE static void add_block(std::int32_t (&sums)[Rows][Columns], two x, two w) {
    add_dot(sums[Row][Column], x.first, w.first);
    if constexpr (Columns > 1) add_dot(sums[Row][Column + 1], x.first, w.second);
    if constexpr (Rows > 1) add_dot(sums[Row + 1][Column], x.second, w.first);
    if constexpr (Rows > 1 && Columns > 1) add_dot(sums[Row + 1][Column + 1], x.second, w.second);
  }

  /// Half a step, whose inputs start at `staged[X]`, and whose first two columns' weights are `w`. Any others are in
  /// `weights[W]`.
  template <int X, int W, int Rows, int Columns>
  KILN_DETAIL_INLINE static void multiply_half(std::int32_t (&sums)[Rows][Columns], const std::int32_t* staged, two w,
                                               [[maybe_unused]] const std::int32_t* weights) {
    two x = load<X, (Rows > 1 ? 2 : 1)>(staged);
    add_block<0, 0>(sums, x, w);
    if constexpr (Columns == 4) add_block<0, 2>(sums, x, widened<std::int8_t>(load<W, 1>(weights).first));
    if constexpr (Rows == 4) add_block<2, 0>(sums, load<X + 2, 2>(staged), w);
  }

  template <int Step, int Rows, int Columns>
  KILN_DETAIL_INLINE static void multiply_step(std::int32_t (&sums)[Rows][Columns], const std::int32_t* staged,
                                               const std::int32_t* weights) {
    constexpr int first = Step * Columns;
    constexpr int second = first + Columns / 2;
    two w = widened<std::int8_t>(load<first, 1>(weights).first);
    multiply_half<2 * Step * Rows, first + 1>(sums, staged, w, weights);
    two next = Columns == 1 ? two{w.second, 0} : widened<std::int8_t>(load<second, 1>(weights).first);
    multiply_half<(2 * Step + 1) * Rows, second + 1>(sums, staged, next, weights);
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
