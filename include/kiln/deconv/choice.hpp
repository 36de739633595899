// Which algorithm runs each pass of an operator.
#pragma once

#include <kiln/deconv/direct.hpp>
#include <kiln/deconv/layer.hpp>
#include <kiln/deconv/weight_gradient.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Op>
struct forward_choice {
  static constexpr int variants = direct_tilings<forward_tensors<Op>>.count;
  static constexpr int variant = interval{0, variants}.holds(Op::config.variant) ? Op::config.variant : 0;

  using packed = direct_pass<direct_layer<forward_tensors<Op>, variant>>;
  using plain = packed;
};

template <class Op>
using backward_data_pass = direct_pass<direct_layer<adjoint_tensors<Op>, 0>>;

template <class Op>
using backward_weights_pass = weight_gradient<gradient_layer<Op>>;

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
