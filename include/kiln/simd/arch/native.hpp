// The file of this unit's instruction set. All intrinsics and assembly are in this folder.
//
// The headers of simd/ define every operation portably, on the compiler's generic vectors. A file here overloads those
// that its instructions do better, under the same name: with exact types, or with the same template and a constraint.
// Overload resolution then prefers it, so a new instruction set starts as an empty file, and is right at every step.
#pragma once

#include <kiln/simd/register.hpp>

#if defined(KILN_DETAIL_X86)
#include <xsimd/config/xsimd_config.hpp>
#if XSIMD_VERSION_MAJOR * 100 + XSIMD_VERSION_MINOR > 1301 &&                                                        \
    ((defined(__AVX512DQ__) && !defined(__AVX512CD__)) || (defined(__AVX512BW__) && !defined(__AVX512DQ__)) ||       \
     (defined(__AVX512IFMA__) && !defined(__AVX512BW__)) || (defined(__AVX512VBMI__) && !defined(__AVX512IFMA__)) || \
     (defined(__AVX512VBMI2__) && !defined(__AVX512VBMI__)))
#error "kiln: xsimd wants each of -mavx512cd, dq, bw, ifma, vbmi and vbmi2 with all before it. Try -march=x86-64-v4"
#endif
#endif

#if defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 64
#define KILN_DETAIL_XSIMD_ARCH avx512bw
#include <kiln/simd/arch/avx512.hpp>
#elif defined(KILN_DETAIL_X86) && KILN_DETAIL_VECTOR_BYTES == 32
#define KILN_DETAIL_XSIMD_ARCH avx2
#include <kiln/simd/arch/avx2.hpp>
#elif defined(KILN_DETAIL_X86) && defined(__SSE4_1__)
#define KILN_DETAIL_XSIMD_ARCH sse4_1
#include <kiln/simd/arch/sse2.hpp>
#elif defined(KILN_DETAIL_X86)
#define KILN_DETAIL_XSIMD_ARCH sse2
#include <kiln/simd/arch/sse2.hpp>
#elif defined(KILN_DETAIL_NEON)
#define KILN_DETAIL_XSIMD_ARCH neon64
#include <kiln/simd/arch/neon.hpp>
#elif defined(KILN_DETAIL_HELIUM) && (__ARM_FEATURE_MVE & 2) != 0
#include <kiln/simd/arch/helium.hpp>
#endif
