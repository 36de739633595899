#include "support/tensors.hpp"

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace bench {
namespace {

using kiln::index_t;

index_t volume(const kiln::shape& s) { return s.batch * s.channels * s.spatial[0] * s.spatial[1] * s.spatial[2]; }

/// Calls f(logical index, offset) for each element, in runs of pixels short enough for either order to stay in cache.
template <class F>
void for_each_element(const kiln::shape& sizes, const kiln::strides& s, F f) {
  std::vector<index_t> pixels;
  for (index_t z = 0; z < sizes.spatial[0]; ++z) {
    for (index_t y = 0; y < sizes.spatial[1]; ++y) {
      for (index_t x = 0; x < sizes.spatial[2]; ++x) {
        pixels.push_back(z * s.spatial[0] + y * s.spatial[1] + x * s.spatial[2]);
      }
    }
  }
  constexpr index_t run = 64;
  const auto count = static_cast<index_t>(pixels.size());
  for (index_t n = 0; n < sizes.batch; ++n) {
    for (index_t first = 0; first < count; first += run) {
      for (index_t c = 0; c < sizes.channels; ++c) {
        const index_t plane = s.origin + n * s.sample + c / s.block * s.channel + c % s.block;
        for (index_t p = first; p < std::min(first + run, count); ++p) {
          f((n * sizes.channels + c) * count + p, plane + pixels[p]);
        }
      }
    }
  }
}

}  // namespace

template <class Element>
void scatter(const values& from, Element* to, const kiln::shape& sizes, const kiln::strides& strides) {
  if (static_cast<index_t>(from.size()) != volume(sizes)) throw std::runtime_error("kiln expects another size");
  for_each_element(sizes, strides, [&](index_t i, index_t offset) { to[offset] = static_cast<Element>(from[i]); });
}

template <class Element>
values gather(const Element* from, const kiln::shape& sizes, const kiln::strides& strides) {
  values result(static_cast<std::size_t>(volume(sizes)));
  for_each_element(sizes, strides, [&](index_t i, index_t offset) { result[i] = static_cast<float>(from[offset]); });
  return result;
}

template void scatter(const values&, float*, const kiln::shape&, const kiln::strides&);
template void scatter(const values&, double*, const kiln::shape&, const kiln::strides&);
template void scatter(const values&, kiln::float16*, const kiln::shape&, const kiln::strides&);
template void scatter(const values&, kiln::bfloat16*, const kiln::shape&, const kiln::strides&);
template void scatter(const values&, std::int8_t*, const kiln::shape&, const kiln::strides&);
template void scatter(const values&, std::uint8_t*, const kiln::shape&, const kiln::strides&);
template values gather(const float*, const kiln::shape&, const kiln::strides&);
template values gather(const double*, const kiln::shape&, const kiln::strides&);
template values gather(const kiln::float16*, const kiln::shape&, const kiln::strides&);
template values gather(const kiln::bfloat16*, const kiln::shape&, const kiln::strides&);
template values gather(const std::int8_t*, const kiln::shape&, const kiln::strides&);
template values gather(const std::uint8_t*, const kiln::shape&, const kiln::strides&);

}  // namespace bench
