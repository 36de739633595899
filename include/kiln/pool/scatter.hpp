// The gradient of maxima whose windows overlap a great deal. An input would have to ask hundreds of windows whether it
// won them, so each window adds its gradient to its winner instead, at a cost that does not depend on its size.
#pragma once

#include <cstdint>
#include <kiln/pool/walk.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// `sums` is a tile of double that holds the box of inputs, since one of them may win very many windows. A winner
/// outside the box is another task's, or else comes from a corrupt workspace.
template <class Layer, class DiffDst, class Winners, class Sums, class DiffSrc>
struct scatter_kernel {
  DiffDst diff_dst;
  Winners winners;
  Sums sums;
  DiffSrc diff_src;

  KILN_DETAIL_KERNEL void run(const pool_box& given_inputs, const pool_box& given_outputs) const {
    // Copies, which no store can alias.
    const pool_box inputs = given_inputs;
    const pool_box outputs = given_outputs;
    const scatter_kernel all = *this;
    for_each_run<Layer>(inputs, [&](index_t n, index_t c, index_t count) KILN_DETAIL_LOOP_BODY {
      const scatter_kernel plane{all.diff_dst.from(n, c), all.winners.from(n, c), all.sums.from(n, c),
                                 all.diff_src.from(n, c)};
      for_each_vector_of(inputs, count, [&](const point& at, auto /*inner*/) KILN_DETAIL_LOOP_BODY {
        __builtin_memset(plane.sums.at(at.c, at.x[0], at.x[1], at.x[2]), 0, V::lanes * sizeof(double));
      });
      for (index_t d = outputs.along(0).begin; d < outputs.along(0).end; ++d) {
        for (index_t h = outputs.along(1).begin; h < outputs.along(1).end; ++h) {
          for (index_t w = outputs.along(2).begin; w < outputs.along(2).end; ++w) plane.send(inputs, count, d, h, w);
        }
      }
      for_each_vector_of(inputs, count, [&](const point& at, auto inner) KILN_DETAIL_LOOP_BODY {
        plane.template write<inner.value>(at);
      });
    });
  }

 private:
  using V = typename Layer::vector;
  static constexpr row_places places{Layer::width.input, Layer::plan.pixels(), {0, Layer::width.input}};

  template <class F>
  KILN_DETAIL_LOOP static void for_each_vector_of(const pool_box& box, index_t count, const F& f) {
    for (index_t d = box.along(0).begin; d < box.along(0).end; ++d) {
      for (index_t h = box.along(1).begin; h < box.along(1).end; ++h) {
        for_each_place<places, true>(box.along(2), [&](index_t w, auto inner) KILN_DETAIL_LOOP_BODY {
          for_each_vector<Layer>(count, [&](index_t c) KILN_DETAIL_LOOP_BODY { f(point{0, c, {d, h, w}}, inner); });
        });
      }
    }
  }

  KILN_DETAIL_LOOP void send(const pool_box& box, index_t count, index_t d, index_t h, index_t w) const {
    constexpr auto wide = static_cast<std::uint32_t>(Layer::width.kernel);
    constexpr auto high = static_cast<std::uint32_t>(Layer::height.kernel);
    const auto inside = [&](std::size_t axis, index_t x) KILN_DETAIL_LOOP_BODY {
      return static_cast<std::size_t>(x - box.at.x[axis]) < static_cast<std::size_t>(box.extent.x[axis]);
    };
    for (index_t c = 0; c < count; ++c) {
      const std::uint32_t cell = *winners.at(c, d, h, w);
      constexpr bool flat = Layer::depth.kernel == 1;
      const index_t z =
          Layer::depth.start(d) + (flat ? 0 : static_cast<index_t>(cell / wide / high) * Layer::depth.dilation);
      const index_t y = Layer::height.start(h) +
                        static_cast<index_t>(flat ? cell / wide : cell / wide % high) * Layer::height.dilation;
      const index_t x = Layer::width.start(w) + static_cast<index_t>(cell % wide) * Layer::width.dilation;
      if (inside(0, z) && inside(1, y) && inside(2, x))
        *sums.at(c, z, y, x) += static_cast<double>(*diff_dst.at(c, d, h, w));
    }
  }

  template <bool Inner>
  KILN_DETAIL_LOOP void write(const point& at) const {
    const double* const from = sums.at(at.c, at.x[0], at.x[1], at.x[2]);
    typename Layer::real rounded[V::lanes];
    for (int i = 0; i < V::lanes; ++i) rounded[i] = static_cast<typename Layer::real>(from[i]);
    store_in_row<Layer, Layer::width.input, Inner>(diff_src.at(at.c, at.x[0], at.x[1], at.x[2]), at.x[2],
                                                   load<V>(rounded));
  }
};

template <class Layer, class... Operands>
KILN_DETAIL_LOOP void scatter_gradients(const pool_box& inputs, const pool_box& outputs, Operands... operands) {
  scatter_kernel<Layer, Operands...>{operands...}.run(inputs, outputs);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
