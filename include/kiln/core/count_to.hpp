// A loop that the caller chooses to unroll or not.
#pragma once

#include <kiln/core/config.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Calls `f(i)` for each i below `count`, which is at most `Most`.
template <index_t Most, bool Unrolled, class F>
KILN_DETAIL_INLINE void count_to(index_t count, F f) {
  if constexpr (Unrolled || Most == 1) {
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < Most; ++i) {
      if (i < count) f(i);
    }
  } else {
    KILN_DETAIL_ROLLED
    for (index_t i = 0; i < count; ++i) f(i);
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
