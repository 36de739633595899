// Products of 8-bit values with Helium, the vector extension of the Cortex-M55 and M85.
//
// VMLADAVA adds the dot product of 16 bytes to an even scalar register, of which there are eight. A load overlaps the
// multiplication beside it, so the two alternate. Loads are assembly, since GCC 12 computes a new address for nearly
// every intrinsic one.
#pragma once

#include <arm_mve.h>

#include <kiln/simd/arch/bytes_dsp.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct helium_bytes : dsp_bytes {
  static constexpr byte_machine machine = helium_byte_machine;

  struct quad {
    int32x4_t at;
  };

  static constexpr int weight_place(int k, int column, int /*columns*/) { return column * 16 + k; }

  static constexpr int row_words = 4;

  template <int Rows, std::uint8_t Flip>
  KILN_DETAIL_INLINE static void stage(const void* from, std::int32_t* to) {
    uint8x16_t v = vldrbq_u8(static_cast<const std::uint8_t*>(from));
    if constexpr (Flip != 0) v = veorq_u8(v, vdupq_n_u8(Flip));
    vstrwq_s32(to, vreinterpretq_s32_u8(v));
  }

  template <int Steps, int Rows, int Columns>
  KILN_DETAIL_INLINE static void multiply(std::int32_t (&sums)[Rows][Columns], const std::int32_t*& staged,
                                          const std::int32_t*& weights) {
    KILN_DETAIL_UNROLL
    for (int step = 0; step < Steps; ++step) {
      int32x4_t x[Rows];
      KILN_DETAIL_UNROLL
      for (int j = 0; j < Columns; ++j) {
        const int32x4_t w = next(weights);
        KILN_DETAIL_UNROLL
        for (int i = 0; i < Rows; ++i) {
          if (j == 0) x[i] = next(staged);
          std::int32_t sum = sums[i][j];
          asm volatile("vmladava.s8 %0, %q1, %q2" : "+Te"(sum) : "w"(x[i]), "w"(w));
          sums[i][j] = sum;
        }
      }
    }
  }

  /// The usual tile needs all eight even registers, which GCC grants only to a single statement.
  template <int Steps>
  KILN_DETAIL_INLINE static void multiply(std::int32_t (&sums)[2][4], const std::int32_t*& staged,
                                          const std::int32_t*& weights) {
    auto& [a, b] = sums;
    int32x4_t x0, x1, w0, w1;
    asm volatile(
        ".rept %c[steps]\n\t"
        "vldrw.32 %q[w0], [%[w]], #16\n\tvldrw.32 %q[x0], [%[x]], #16\n\t"
        "vmladava.s8 %0, %q[x0], %q[w0]\n\tvldrw.32 %q[w1], [%[w]], #16\n\t"
        "vmladava.s8 %1, %q[x0], %q[w1]\n\tvldrw.32 %q[x1], [%[x]], #16\n\t"
        "vmladava.s8 %4, %q[x1], %q[w0]\n\tvldrw.32 %q[w0], [%[w]], #16\n\t"
        "vmladava.s8 %5, %q[x1], %q[w1]\n\tvldrw.32 %q[w1], [%[w]], #16\n\t"
        "vmladava.s8 %2, %q[x0], %q[w0]\n\tvmladava.s8 %6, %q[x1], %q[w0]\n\t"
        "vmladava.s8 %3, %q[x0], %q[w1]\n\tvmladava.s8 %7, %q[x1], %q[w1]\n\t"
        ".endr"
        : "+Te"(a[0]), "+Te"(a[1]), "+Te"(a[2]), "+Te"(a[3]), "+Te"(b[0]), "+Te"(b[1]), "+Te"(b[2]), "+Te"(b[3]),
          [x] "+r"(staged), [w] "+r"(weights), [x0] "=&w"(x0), [x1] "=&w"(x1), [w0] "=&w"(w0), [w1] "=&w"(w1)
        : [steps] "i"(Steps)
        : "memory");
  }

  KILN_DETAIL_INLINE static quad load_quad(const std::int32_t* from) { return {vldrwq_s32(from)}; }

  template <int Quads, class E>
  KILN_DETAIL_INLINE static void multiply_lanes(quad (&sums)[Quads], const E* x, const std::int32_t*& weights) {
    KILN_DETAIL_UNROLL
    for (int i = 0; i < Quads; ++i) {
      const int32x4_t product = vmulq_s32(next_widened<E>(x), next_widened<std::int8_t>(weights));
      sums[i].at = in_order(vaddq_s32(sums[i].at, product));
    }
  }

  KILN_DETAIL_INLINE static quad as_quad(quad sums) { return sums; }
  KILN_DETAIL_INLINE static quad as_quad(const std::int32_t (&sums)[4]) {
    int32x4_t v;
    asm volatile("vmov %e0, %1, %2\n\tvmov %f0, %3, %4"
                 : "=w"(v)
                 : "r"(sums[0]), "r"(sums[1]), "r"(sums[2]), "r"(sums[3]));
    return {v};
  }

  KILN_DETAIL_INLINE static quad quad_of(std::int32_t x) { return {vdupq_n_s32(x)}; }

  /// scaled((x - ZeroPoint) << Bits, M) for four adjacent bytes x, where M is below 1.
  template <int ZeroPoint, int Bits, multiplier M>
  KILN_DETAIL_INLINE static quad scaled_quad(const std::int8_t* from) {
    const int32x4_t steps = vsubq_n_s32(vldrbq_s32(from), ZeroPoint);
    if constexpr (M.mantissa == 1 << 30 && M.shift > -Bits) return {steps << (Bits - 1 + M.shift)};
    const int32x4_t high = vqrdmulhq_n_s32(steps << Bits, M.mantissa);
    if constexpr (M.shift == 0) return {high};
    return {vrshlq_n_s32(high + (high >> 31), M.shift)};
  }

  /// Rounds a quad twice, bounds it, and stores it as four adjacent bytes.
  class quad_rescaler {
   public:
    KILN_DETAIL_INLINE quad_rescaler(std::int32_t zero_point, step_range range)
        : zero_point_(zero_point), low_(vdupq_n_s32(range.low)), high_(vdupq_n_s32(range.high)) {}

    /// Rounding twice needs a shift to the right.
    static constexpr bool serves(multiplier m) { return m.shift < 0 || m.mantissa == 0; }

    KILN_DETAIL_INLINE void store(void* to, quad sums, quad mantissas, quad shifts) const {
      int32x4_t v = vqrdmulhq_s32(sums.at, mantissas.at);
      v = vrshlq_s32(vqaddq_s32(v, vshrq_n_s32(v, 31)), shifts.at);  // Alone, VRSHL rounds ties upward.
      vstrbq_s32(static_cast<std::int8_t*>(to), vaddq_n_s32(vminq_s32(vmaxq_s32(v, low_), high_), zero_point_));
    }

   private:
    std::int32_t zero_point_;
    int32x4_t low_;
    int32x4_t high_;
  };

  /// Sums of `4 * Quads` adjacent elements.
  template <class E, int Quads>
  class totals {
   public:
    KILN_DETAIL_INLINE explicit totals(std::int32_t start) {
      KILN_DETAIL_UNROLL
      for (int32x4_t& sum : sums_) sum = vdupq_n_s32(start);
    }

    KILN_DETAIL_INLINE void add(const E* from) {
      KILN_DETAIL_UNROLL
      for (int32x4_t& sum : sums_) sum = in_order(vaddq_s32(sum, next_widened<E>(from)));
    }

    /// Stores high_product(sum, factor).
    KILN_DETAIL_INLINE void store_times(E* to, std::int32_t factor) const {
      KILN_DETAIL_UNROLL
      for (int i = 0; i < Quads; ++i)
        vstrbq_s32(reinterpret_cast<std::int8_t*>(to) + 4 * i, vqrdmulhq_n_s32(sums_[i], factor));
    }

   private:
    int32x4_t sums_[Quads];
  };

  /// Their maxima, in one register. Fewer than 16 are widened, which leaves the low byte of each lane as it was.
  template <class E, int Quads>
  class maxima {
   public:
    KILN_DETAIL_INLINE void add(const E* from) {
      const auto* const bytes = reinterpret_cast<const std::uint8_t*>(from);
      const uint8x16_t v = Quads == 4   ? vldrbq_u8(bytes)
                           : Quads == 2 ? vreinterpretq_u8_u16(vldrbq_u16(bytes))
                                        : vreinterpretq_u8_u32(vldrbq_u32(bytes));
      if constexpr (std::is_signed_v<E>) {
        largest_ = vreinterpretq_u8_s8(vmaxq_s8(vreinterpretq_s8_u8(largest_), vreinterpretq_s8_u8(v)));
      } else {
        largest_ = vmaxq_u8(largest_, v);
      }
    }

    KILN_DETAIL_INLINE void store(E* to) const {
      auto* const bytes = reinterpret_cast<std::uint8_t*>(to);
      if constexpr (Quads == 4) vstrbq_u8(bytes, largest_);
      if constexpr (Quads == 2) vstrbq_u16(bytes, vreinterpretq_u16_u8(largest_));
      if constexpr (Quads == 1) vstrbq_u32(bytes, vreinterpretq_u32_u8(largest_));
    }

   private:
    uint8x16_t largest_ = vdupq_n_u8(static_cast<std::uint8_t>(lowest_value<E>));
  };

 private:
  KILN_DETAIL_INLINE static int32x4_t in_order(int32x4_t v) {
    asm volatile("" : "+w"(v));
    return v;
  }

  KILN_DETAIL_INLINE static int32x4_t next(const std::int32_t*& from) {
    int32x4_t v;
    asm volatile("vldrw.32 %q0, [%1], #16" : "=w"(v), "+r"(from) : : "memory");
    return v;
  }

  /// Widening loads take only r0 to r7 as their base.
  template <class E, class T>
  KILN_DETAIL_INLINE static int32x4_t next_widened(const T*& from) {
    int32x4_t v;
    if constexpr (std::is_signed_v<E>) {
      asm volatile("vldrb.s32 %q0, [%1], #4" : "=w"(v), "+l"(from) : : "memory");
    } else {
      asm volatile("vldrb.u32 %q0, [%1], #4" : "=w"(v), "+l"(from) : : "memory");
    }
    return v;
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
