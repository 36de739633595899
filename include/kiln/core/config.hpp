// Compiler attributes, and the instruction set that the compiler's flags select.
#pragma once

#include <cstddef>
#include <kiln/core/preprocessor.hpp>

// Members of the types that all instruction sets share must be inlined even at -O0. Otherwise the linker would keep
// one unit's copy, with that unit's instructions, for the whole program.
#define KILN_DETAIL_INLINE [[gnu::always_inline]] inline
#define KILN_DETAIL_LAMBDA_INLINE __attribute__((always_inline))
#define KILN_DETAIL_NOINLINE [[gnu::noinline]]

// KILN_DETAIL_UNROLL goes before a loop over registers, and KILN_DETAIL_ROLLED before one that must stay small.
#if defined(__clang__)
#define KILN_DETAIL_UNROLL _Pragma("unroll")
#define KILN_DETAIL_ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#else
#define KILN_DETAIL_UNROLL _Pragma("GCC unroll 64")
#define KILN_DETAIL_ROLLED _Pragma("GCC unroll 1")
#endif

// KILN_DETAIL_PORTABLE_BYTES lets the tests run the plans of a wider machine on the compiler's generic vectors.
#if defined(KILN_DETAIL_PORTABLE_BYTES)
#define KILN_DETAIL_ISA "portable"
#define KILN_DETAIL_VECTOR_BYTES KILN_DETAIL_PORTABLE_BYTES
#elif defined(KILN_NO_SIMD) || !(defined(__SSE2__) || (defined(__aarch64__) && defined(__ARM_NEON)))
#define KILN_DETAIL_ISA "scalar"
#define KILN_DETAIL_VECTOR_BYTES 0
#elif defined(__AVX512F__) && defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__AVX512DQ__)
#define KILN_DETAIL_ISA "avx512"
#define KILN_DETAIL_VECTOR_BYTES 64
#define KILN_DETAIL_X86
#elif defined(__AVX2__)
#define KILN_DETAIL_ISA "avx2"
#define KILN_DETAIL_VECTOR_BYTES 32
#define KILN_DETAIL_X86
#elif defined(__SSE2__)
#define KILN_DETAIL_ISA "sse2"
#define KILN_DETAIL_VECTOR_BYTES 16
#define KILN_DETAIL_X86
#else
#define KILN_DETAIL_ISA "neon"
#define KILN_DETAIL_VECTOR_BYTES 16
#define KILN_DETAIL_NEON
#endif

// The packed instructions of Cortex-M and 32-bit Arm. Only the integer kernels use them.
#if defined(__ARM_FEATURE_MVE) && !defined(KILN_NO_SIMD)
#define KILN_DETAIL_HELIUM
#elif defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_SIMD32) && defined(__arm__) && !defined(KILN_NO_SIMD)
#define KILN_DETAIL_DSP
#endif

// Whether the compiler may regroup floating-point arithmetic.
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
#define KILN_DETAIL_REGROUPS 1
#else
#define KILN_DETAIL_REGROUPS 0
#endif

// All generated code lives in the inline namespace KILN_DETAIL_TARGET, such as avx2_v32_ffe000000, so that units built
// with different flags share no function. The name has a level, the vector's bytes, and a bit for each further flag
// that changes kiln's code or lets the compiler emit other instructions.
#if defined(__AVX512F__)
#define KILN_DETAIL_LEVEL avx512_v
#elif defined(__AVX2__)
#define KILN_DETAIL_LEVEL avx2_v
#elif defined(__AVX__)
#define KILN_DETAIL_LEVEL avx_v
#elif defined(__ARM_FEATURE_SVE_BITS) && __ARM_FEATURE_SVE_BITS > 0
#define KILN_DETAIL_LEVEL KILN_DETAIL_JOIN(sve, __ARM_FEATURE_SVE_BITS, _v, , , , , )
#elif defined(__ARM_FEATURE_SVE)
#define KILN_DETAIL_LEVEL sve_v
#elif defined(KILN_DETAIL_HELIUM)
#define KILN_DETAIL_LEVEL mve_v
#elif defined(KILN_DETAIL_DSP)
#define KILN_DETAIL_LEVEL dsp_v
#else
#define KILN_DETAIL_LEVEL base_v
#endif

#if defined(__x86_64__) || defined(__i386__)
#define KILN_DETAIL_EXTENSIONS                                                                        \
  KILN_DETAIL_JOIN(KILN_DETAIL_HEX(__SSE3__, __SSSE3__, __SSE4_1__, __SSE4_2__),                      \
                   KILN_DETAIL_HEX(__FMA__, __F16C__, __POPCNT__, __MOVBE__),                         \
                   KILN_DETAIL_HEX(__BMI__, __BMI2__, __LZCNT__, __GFNI__),                           \
                   KILN_DETAIL_HEX(__AVXVNNI__, __AVXVNNIINT8__, __FMA4__, __APX_F__),                \
                   KILN_DETAIL_HEX(__AVX512VL__, __AVX512BW__, __AVX512DQ__, __AVX512CD__),           \
                   KILN_DETAIL_HEX(__AVX512VNNI__, __AVX512VBMI__, __AVX512VBMI2__, __AVX512IFMA__),  \
                   KILN_DETAIL_HEX(__AVX512BF16__, __AVX512FP16__, __AVX512VPOPCNTDQ__, __AVX10_2__), \
                   KILN_DETAIL_HEX(__SSE4A__, , , ))
#else
#define KILN_DETAIL_EXTENSIONS                                                                                       \
  KILN_DETAIL_JOIN(KILN_DETAIL_HEX(__ARM_NEON, __ARM_FEATURE_FMA, __ARM_FEATURE_DOTPROD, __ARM_FEATURE_MATMUL_INT8), \
                   KILN_DETAIL_HEX(__ARM_FEATURE_SVE2, __ARM_FEATURE_FP16_SCALAR_ARITHMETIC, __ARM_FEATURE_ATOMICS,  \
                                   __ARM_FEATURE_SHA3),                                                              \
                   KILN_DETAIL_HEX(__ARM_FEATURE_QRDMX, __ARM_FEATURE_COMPLEX, __riscv_vector, __VSX__), , , , , )
#endif

#if defined(KILN_NO_HEAP)
#define KILN_DETAIL_NO_HEAP 1
#endif
#if !defined(__cpp_exceptions)
#define KILN_DETAIL_NO_EXCEPTIONS 1
#endif

#define KILN_DETAIL_TARGET                                                                                           \
  KILN_DETAIL_JOIN(                                                                                                  \
      KILN_DETAIL_LEVEL, KILN_DETAIL_VECTOR_BYTES, _, KILN_DETAIL_EXTENSIONS,                                        \
      KILN_DETAIL_HEX(KILN_DETAIL_NO_HEAP, KILN_DETAIL_NO_EXCEPTIONS, KILN_DETAIL_REGROUPS, __FINITE_MATH_ONLY__), , \
      , )

namespace kiln {

/// The type of every size, index and stride.
using index_t = std::ptrdiff_t;

}  // namespace kiln

// Unrolls the steps of a register tile, which gains most where another thread shares the core. Only GCC on x86 leaves
// their loads in order. The others move them up, and spill sums.
#if defined(KILN_DETAIL_X86) && !defined(__clang__)
#define KILN_DETAIL_STEPS(count) KILN_DETAIL_PRAGMA(GCC unroll count)
#else
#define KILN_DETAIL_STEPS(count) KILN_DETAIL_ROLLED
#endif
