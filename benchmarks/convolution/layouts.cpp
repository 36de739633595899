// A study of forward in layouts other than the two plain ones.
#include <string_view>

#include "convolution/candidates.hpp"

namespace {

constexpr std::string_view isa = kiln::isa;
constexpr kiln::index_t lanes = isa == "avx512" ? 16 : isa == "avx2" ? 8 : 4;

/// Channels-last, inside a border of one position on every side.
struct halo {
  static constexpr kiln::strides strides(kiln::shape s) {
    for (int i = 0; i < s.axes; ++i) s.spatial[i] += 2;
    kiln::strides result = kiln::channels_last::strides(s);
    for (int i = 0; i < s.axes; ++i) result.origin += result.spatial[i];
    return result;
  }
};

/// The upper half of the channels of a channels-last buffer.
struct slice {
  static constexpr kiln::strides strides(kiln::shape s) {
    kiln::strides result = kiln::channels_last::strides({s.batch, 2 * s.channels, s.axes, s.spatial});
    result.origin = s.channels;
    return result;
  }
};

}  // namespace

void bench::add_study(session& target) {
  using mixed = layer<kiln::channels_first, float, float, kiln::channels_last>;
  convolution::add_forward<layer<kiln::blocked<lanes>>>(target, {"forward", "kiln_blocked", "own"});
  convolution::add_forward<layer<halo>>(target, {"forward", "kiln_halo", "own"});
  convolution::add_forward<layer<slice>>(target, {"forward", "kiln_slice", "own"});
  convolution::add_forward<mixed>(target, {"forward", "kiln_first_to_last", "own"});
}
