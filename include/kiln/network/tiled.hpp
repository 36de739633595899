// kiln::tiled: one convolution, deconvolution or pool on spatial sizes that are known only at run time.
#pragma once

#include <kiln/core/window.hpp>
#include <kiln/network/arena.hpp>
#include <kiln/network/tiles.hpp>
#include <limits>
#include <utility>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET {

template <class Config>
concept convolves = requires(Config c) {
  c.out_channels;
};

template <class Config>
concept transposes = requires(Config c) {
  c.output_padding;
};

template <class Op>
concept takes_maxima = !convolves<decltype(Op::config)> && requires {
  typename Op::workspace;
};

/// Whether an operator does at every size what it would on an input that goes on with one value.
template <class Op>
constexpr bool pads_alike() {
  constexpr auto c = Op::config;
  using config = decltype(Op::config);
  bool alike = c.padding_mode == padding_mode::explicit_round_down || is_same_mode(c.padding_mode);
  for (int i = 0; i < Op::src::axes; ++i) {
    const index_t stride = value_or(c.stride, i, c.kernel[i]);
    if (!transposes<config> && is_same_mode(c.padding_mode) && stride > 1) alike = false;
    if constexpr (!convolves<config> && !takes_maxima<Op>) {
      const padding p = resolve_padding(c, i, c.kernel[i] - 1);
      if (!c.count_padding && p.before + p.after > 0) alike = false;
    }
  }
  if constexpr (convolves<config>) alike = alike && !c.accumulate && c.residual == decltype(c.residual){};
  return alike;
}

template <class Op>
constexpr tile_axis tile_axis_of(std::size_t axis) {
  constexpr auto c = Op::config;
  const auto i = static_cast<int>(axis);
  const index_t tile = Op::src::dims[2 + axis];
  const index_t stride = value_or(c.stride, i, convolves<decltype(c)> ? 1 : c.kernel[i]);
  const index_t extent = (c.kernel[i] - 1) * value_or(c.dilation, i, 1) + 1;
  const padding p = resolve_padding(c, i, max(extent - stride, 0));
  if constexpr (transposes<decltype(c)>) {
    const size_rule output{.multiply = stride, .extra = Op::dst::dims[2 + axis] - tile * stride};
    const index_t skip = max(extent - stride - p.before, 0);
    const index_t end = min(tile * stride - p.before, output(tile));
    return {min((end - skip) / stride, tile), skip, output, max(floor_div(-output.extra, stride) + 1, 1)};
  } else {
    const size_rule output{.add = p.before + p.after - extent + stride, .divide = stride};
    const index_t skip = ceil_div(p.before, stride);
    const index_t end = floor_div(tile + p.before - extent, stride) + 1;
    return {min(end - skip, tile / stride) * stride, skip, output, max(stride - output.add, 1)};
  }
}

template <class Op, std::size_t... Axis>
auto tiling_of(std::index_sequence<Axis...>) -> tiling<typename Op::src, typename Op::dst, tile_axis_of<Op>(Axis)...>;

/// A tile's input, its output, and then the operator's scratch.
template <class Op, pass Pass>
struct tile_memory {
  template <class Spec>
  static constexpr index_t bytes = round_up(Spec::size() * index_t{sizeof(typename Spec::element)}, cache_line);
  static constexpr index_t dst_start = bytes<typename Op::src>;
  static constexpr index_t scratch_start = dst_start + bytes<typename Op::dst>;
  using type = arena<scratch_start, scratch_from<scratch_start, Op, Pass>>;
};

}  // namespace detail::inline KILN_DETAIL_TARGET

inline namespace KILN_DETAIL_TARGET {

/// `Op` is the operator for one tile, and `Pass` the one that will run on each. See docs/any_size.md.
template <class Op, pass Pass = pass::forward>
class tiled : public decltype(detail::tiling_of<Op>(std::make_index_sequence<Op::src::axes>{})),
              public detail::tile_memory<Op, Pass>::type::user {
  static_assert(detail::pads_alike<Op>(),
                "kiln: tiled needs padding that rounds down, does not depend on the size, and counts in an average, "
                "and no .accumulate or .residual");

  using memory = detail::tile_memory<Op, Pass>;
  using element = typename Op::src::element;

 public:
  struct options {
    int threads = 1;          ///< Those of the executor that `run` uses.
    element zero_point = {};  ///< Of an 8-bit input.
  };

  /// Calls `run(x, y, scratch)` for each tile, which must run `Op` from `x` to `y` and return its status.
  template <class Run>
  static status forward(const typename tiled::arguments& a, Run run) requires(!detail::quantized_element<element>) {
    return forward(a, run, options{});
  }

  template <class Run>
  static status forward(const typename tiled::arguments& a, Run run, const options& given) {
    using src = typename Op::src;
    using dst = typename Op::dst;
    typename memory::type m(a.scratch, given.threads);
    const auto each = [&](const auto& /*size*/) {
      return run(m.template at<src>(0), m.template at<dst>(memory::dst_start), m.from(memory::scratch_start));
    };
    return tiled::template cover<src, dst>(a, m, 0, memory::dst_start, each, outside(given));
  }

 private:
  static element outside([[maybe_unused]] const options& given) {
    if constexpr (!detail::takes_maxima<Op>) {
      return given.zero_point;
    } else if constexpr (detail::quantized_element<element>) {
      return std::numeric_limits<element>::lowest();
    } else {
      return static_cast<element>(-std::numeric_limits<detail::compute_t<element>>::infinity());
    }
  }
};

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
