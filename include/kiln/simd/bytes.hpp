// `byte_unit`: products of 8-bit values on a processor without wide vectors. arch/bytes_plain.hpp describes its
// members.
#pragma once

#include <kiln/core/config.hpp>

#if defined(KILN_DETAIL_HELIUM)
#include <kiln/simd/arch/bytes_helium.hpp>
#elif defined(KILN_DETAIL_DSP)
#include <kiln/simd/arch/bytes_dsp.hpp>
#else
#include <kiln/simd/arch/bytes_plain.hpp>
#endif

namespace kiln::detail::inline KILN_DETAIL_TARGET {

#if defined(KILN_DETAIL_HELIUM)
using byte_unit = helium_bytes;
#elif defined(KILN_DETAIL_DSP)
using byte_unit = dsp_bytes;
#else
using byte_unit = plain_bytes;
#endif

/// One of a row of sums, which is an array or a quad.
KILN_DETAIL_INLINE std::int32_t lane(const std::int32_t* sums, int i) { return sums[i]; }
KILN_DETAIL_INLINE std::int32_t lane(const byte_unit::quad& sums, int i) { return sums.at[i]; }

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
