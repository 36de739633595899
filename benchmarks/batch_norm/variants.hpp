// What a suite's `variant` column can name. `plain` is float in three layouts, beside the peers. The others are one
// operator each, beside a copy alone.
#pragma once

#include <kiln/batch_norm.hpp>

namespace bench::variant {

template <class Element, class Layout, kiln::activation Activation = kiln::activation{}, class DiffLayout = Layout>
struct of {
  template <kiln::index_t... Dims>
  using op = kiln::batch_norm<kiln::spec<Element, Layout, Dims...>, kiln::batch_norm_config{Activation},
                              kiln::spec<Element, DiffLayout, Dims...>>;
};

/// Channels-first planes with a spare cell all round.
struct halo_layout {
  static constexpr kiln::strides strides(kiln::shape s) {
    kiln::strides result =
        kiln::channels_first::strides({s.batch, s.channels, 2, {s.spatial[0] + 2, s.spatial[1] + 2}});
    result.origin = result.spatial[0] + 1;
    return result;
  }
};

/// The upper half of the channels of a channels-last buffer.
struct slice_layout {
  static constexpr kiln::strides strides(kiln::shape s) {
    kiln::strides result = kiln::channels_last::strides({s.batch, 2 * s.channels, s.axes, s.spatial});
    result.origin = s.channels;
    return result;
  }
};

using plain = of<float, kiln::channels_first>;
using float16_first = of<kiln::float16, kiln::channels_first>;
using float16_last = of<kiln::float16, kiln::channels_last>;
using bfloat16_first = of<kiln::bfloat16, kiln::channels_first>;
using bfloat16_last = of<kiln::bfloat16, kiln::channels_last>;
using double_last = of<double, kiln::channels_last>;
using relu_first = of<float, kiln::channels_first, kiln::relu>;
using relu_last = of<float, kiln::channels_last, kiln::relu>;
using halo = of<float, halo_layout>;
using slice = of<float, slice_layout>;
using first_with_last_gradients = of<float, kiln::channels_first, kiln::activation{}, kiln::channels_last>;
using last_with_first_gradients = of<float, kiln::channels_last, kiln::activation{}, kiln::channels_first>;

}  // namespace bench::variant
