// im2col, for plain weights on maps so small that packing the weights would be most of the work.
//
// It copies the small tensors into matrices instead, and every pass is one product that touches each weight once, where
// it lies. Call the side with fewer pixels the *map*: a deconvolution's input, or a convolution's output. Each of its
// pixels has a *window* on the other side, whose cells, by channel and tap, are the *columns*.
//
//     weights: channels x columns        map: channels x pixels        windows: pixels x columns
//
//     scatter.hpp    windows = map' * weights, then col2im        a deconvolution
//     gather.hpp     im2col, then map = weights * windows'        a convolution
//     gradient.hpp   im2col, then weights = map * windows         backward_weights
//
// It costs scratch for the windows, and a scalar copy of each of their cells, so the map is at most 64 pixels.
#pragma once

#include <kiln/convolution/im2col/gather.hpp>
#include <kiln/convolution/im2col/gradient.hpp>
#include <kiln/convolution/im2col/scatter.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct im2col_algorithm {
  static constexpr bool estimates = false;
  static constexpr double margin(const request& /*r*/) { return 1; }

  static constexpr ranking<im2col::plan, 1> candidates(const request& r, const machine& target) {
    if (r.purpose == conv_job::packed || r.problem.allowed != algorithm::automatic || !im2col::suits(r, target))
      return {};
    const im2col::plan best = im2col::planner(r, target).best();
    if (!limits_of(r, target).admit(best.scratch(r.purpose))) return {};
    return {{{{best, best.cost, best.cost}}}, 1};
  }

  static constexpr im2col::plan plan(const request& /*r*/, const machine& /*target*/, const im2col::plan& chosen) {
    return chosen;
  }

  template <im2col::plan Plan, conv_job Job, class Layer = planned_layer<Plan>>
  using kernel =
      std::conditional_t<Job == conv_job::gradient, im2col::gradient<Layer>,
                         std::conditional_t<Plan.problem.flipped, im2col::gather<Layer>, im2col::scatter<Layer>>>;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
