// A plain loop over a box whose sizes are known only at run time, as at the end of a signal or a picture.
#pragma once

#include <kiln/tensor/spec.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Calls `f(point)` for each point of a box, with the channels innermost if `Interleaved`.
template <bool Interleaved, class F>
KILN_DETAIL_INLINE void for_each_point(const point& box, F f) {
  for (index_t n = 0; n < box.n; ++n) {
    for (index_t plane = 0; plane < (Interleaved ? 1 : box.c); ++plane) {
      for (index_t row = 0; row < box.x[0] * box.x[1]; ++row) {
        const index_t z = row / box.x[1];
        const index_t y = row % box.x[1];
        for (index_t x = 0; x < box.x[2]; ++x) {
          for (index_t c = 0; c < (Interleaved ? box.c : 1); ++c) f(point{n, plane + c, {z, y, x}});
        }
      }
    }
  }
}

template <class Spec>
inline constexpr bool interleaves_channels = Spec::dims[1] > 1 && (placement_of<Spec>.strides.channel == 1 ||
                                                                   placement_of<Spec>.strides.block > 1);

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
