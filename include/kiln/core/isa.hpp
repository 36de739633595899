// The name of the instruction set.
#pragma once

#include <kiln/core/config.hpp>

namespace kiln::inline KILN_DETAIL_TARGET {

/// The instruction set that this unit's kernels use: "avx512", "avx2", "sse2", "neon" or "scalar".
inline constexpr const char* isa = KILN_DETAIL_ISA;

}  // namespace kiln::inline KILN_DETAIL_TARGET
