// Layouts of the kind that users write, and a numbering of all layouts for sweeps.
#pragma once

#include <kiln/tensor.hpp>
#include <tuple>

namespace test {

using kiln::index_t;

/// Channels-first, with a spare cell around every plane.
struct halo {
  static constexpr kiln::strides strides(kiln::shape s) {
    const kiln::shape padded{s.batch, s.channels, s.axes, {s.spatial[0] + 2, s.spatial[1] + 2, s.spatial[2] + 2}};
    kiln::strides result = kiln::channels_first::strides(padded);
    result.origin = result.spatial[0] + result.spatial[1] + result.spatial[2];
    return result;
  }
};

/// The channels from `First` on, of a buffer in the layout `Whole` that has `Extra` more channels.
template <class Whole, index_t First, index_t Extra>
struct slice_of {
  static constexpr kiln::strides strides(kiln::shape s) {
    s.channels += Extra;
    kiln::strides result = Whole::strides(s);
    result.origin = First / result.block * result.channel;
    return result;
  }
};

using slice = slice_of<kiln::channels_last, 3, 4>;

/// Column-major, on every other element: no axis is adjacent.
struct scattered {
  static constexpr kiln::strides strides(kiln::shape s) {
    kiln::strides result{.channel = 2};
    for (int i = 0; i < s.axes; ++i) {
      result.spatial[i] = result.channel;
      result.channel *= s.spatial[i];
    }
    result.sample = result.channel * s.channels;
    return result;
  }
};

inline constexpr int layout_count = 9;

/// Layout 0 is channels-first, and 1 is channels-last.
template <int Index, int Axes>
using numbered_layout = std::tuple_element_t<
    Index, std::tuple<kiln::channels_first, kiln::channels_last, kiln::blocked<4>, kiln::blocked<8>, kiln::blocked<16>,
                      halo, slice, scattered, std::conditional_t<Axes == 3, kiln::ndc1hwc0, kiln::blocked<16>>>>;

}  // namespace test
