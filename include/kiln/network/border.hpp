// What lies beyond the ends of a signal or a picture, where those ends are known only at run time.
#pragma once

#include <cstdint>
#include <kiln/core/integer.hpp>

namespace kiln {

enum class border_mode { constant, edge, reflect };

namespace detail::inline KILN_DETAIL_TARGET {

/// The position whose value stands at `i`, which is outside 0 to `size`. It is outside too if there is none.
constexpr std::int64_t border_source(border_mode mode, std::int64_t i, std::int64_t size) {
  if (mode == border_mode::edge) return i < 0 ? 0 : size - 1;
  if (mode == border_mode::reflect) return i < 0 ? -i : 2 * (size - 1) - i;
  return i;
}

}  // namespace detail::inline KILN_DETAIL_TARGET
}  // namespace kiln
