// Compiler attributes, and the instruction set that the compiler's flags select.
#pragma once

#include <cstddef>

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
#define KILN_DETAIL_REGISTERS 32
#elif defined(KILN_NO_SIMD) || !(defined(__SSE2__) || (defined(__aarch64__) && defined(__ARM_NEON)))
#define KILN_DETAIL_ISA "scalar"
#define KILN_DETAIL_VECTOR_BYTES 0
#define KILN_DETAIL_REGISTERS 16
#elif defined(__AVX512F__) && defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__AVX512DQ__)
#define KILN_DETAIL_ISA "avx512"
#define KILN_DETAIL_VECTOR_BYTES 64
#define KILN_DETAIL_REGISTERS 32
#define KILN_DETAIL_X86
#elif defined(__AVX2__)
#define KILN_DETAIL_ISA "avx2"
#define KILN_DETAIL_VECTOR_BYTES 32
#define KILN_DETAIL_REGISTERS 16
#define KILN_DETAIL_X86
#elif defined(__SSE2__)
#define KILN_DETAIL_ISA "sse2"
#define KILN_DETAIL_VECTOR_BYTES 16
#define KILN_DETAIL_REGISTERS 16
#define KILN_DETAIL_X86
#else
#define KILN_DETAIL_ISA "neon"
#define KILN_DETAIL_VECTOR_BYTES 16
#define KILN_DETAIL_REGISTERS 32
#define KILN_DETAIL_NEON
#endif

// All generated code lives in the inline namespace KILN_DETAIL_TARGET. Its name spells out what the compiler may emit,
// not only what kiln asks for, so that units built with different flags share no function.
#if defined(__AVX512VNNI__)
#define KILN_DETAIL_LEVEL avx512vnni
#elif defined(__AVX512BW__)
#define KILN_DETAIL_LEVEL avx512bw
#elif defined(__AVX512F__)
#define KILN_DETAIL_LEVEL avx512f
#elif defined(__AVXVNNI__)
#define KILN_DETAIL_LEVEL avxvnni
#elif defined(__AVX2__)
#define KILN_DETAIL_LEVEL avx2
#elif defined(__AVX__)
#define KILN_DETAIL_LEVEL avx
#elif defined(__SSE4_1__)
#define KILN_DETAIL_LEVEL sse4
#elif defined(__SSE3__)
#define KILN_DETAIL_LEVEL sse3
#elif defined(__ARM_FEATURE_SVE)
#define KILN_DETAIL_LEVEL sve
#elif defined(__ARM_FEATURE_DOTPROD)
#define KILN_DETAIL_LEVEL dotprod
#else
#define KILN_DETAIL_LEVEL base
#endif

#if defined(__FMA__) && defined(__F16C__)
#define KILN_DETAIL_EXTRAS _fma_f16c
#elif defined(__FMA__)
#define KILN_DETAIL_EXTRAS _fma
#elif defined(__F16C__)
#define KILN_DETAIL_EXTRAS _f16c
#else
#define KILN_DETAIL_EXTRAS
#endif

#if defined(KILN_NO_HEAP)
#define KILN_DETAIL_HEAP _no_heap
#else
#define KILN_DETAIL_HEAP
#endif

#define KILN_DETAIL_PASTE(level, bytes, extras, heap) level##_v##bytes##extras##heap
#define KILN_DETAIL_NAME(level, bytes, extras, heap) KILN_DETAIL_PASTE(level, bytes, extras, heap)
#define KILN_DETAIL_TARGET \
  KILN_DETAIL_NAME(KILN_DETAIL_LEVEL, KILN_DETAIL_VECTOR_BYTES, KILN_DETAIL_EXTRAS, KILN_DETAIL_HEAP)

namespace kiln {

/// The type of every size, index and stride.
using index_t = std::ptrdiff_t;

}  // namespace kiln

// Unrolls the steps of a register tile, which gains most where another thread shares the core. Only GCC on x86 leaves
// their loads in order. The others move them up, and spill sums.
#define KILN_DETAIL_PRAGMA(text) _Pragma(#text)
#if defined(KILN_DETAIL_X86) && !defined(__clang__)
#define KILN_DETAIL_STEPS(count) KILN_DETAIL_PRAGMA(GCC unroll count)
#else
#define KILN_DETAIL_STEPS(count) KILN_DETAIL_ROLLED
#endif
