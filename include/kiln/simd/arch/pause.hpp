// The instruction for a loop that waits on another thread.
#pragma once

#include <kiln/core/config.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

KILN_DETAIL_INLINE void pause_spinning() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
