// The settings of batch normalization, and what it refuses at compile time.
#pragma once

#include <kiln/core/activation.hpp>
#include <kiln/tensor/spec.hpp>

namespace kiln {

struct batch_norm_config {
  kiln::activation activation = {};  ///< Applied to the normalized, scaled and shifted value.
};

namespace detail {

enum class norm_fault {
  none,
  not_a_spec,
  refused_spec,
  not_floating,
  unequal_dims,
  empty,
  foreign_activation,
  bad_activation
};

/// Whether one bit an element, which is what the workspace keeps, tells the activation's slope.
constexpr bool has_two_slopes(activation a) {
  return a.kind == activation_kind::none || a.kind == activation_kind::relu || a.kind == activation_kind::leaky_relu ||
         a.kind == activation_kind::clamp;
}

/// Under Clang, a spec that has given its own error has no members.
template <class Spec>
concept has_dims = requires {
  Spec::dims;
};

template <class Src, class Diff>
consteval norm_fault find_norm_fault(batch_norm_config config) {
  if constexpr (!is_spec<Src> || !is_spec<Diff>) {
    return norm_fault::not_a_spec;
  } else if constexpr (!has_dims<Src> || !has_dims<Diff>) {
    return norm_fault::refused_spec;
  } else if constexpr (!floating_element<typename Src::element> || !floating_element<typename Diff::element>) {
    return norm_fault::not_floating;
  } else if constexpr (Src::axes != Diff::axes) {
    return norm_fault::unequal_dims;
  } else {
    if (Src::dims != Diff::dims) return norm_fault::unequal_dims;
    if (placement_of<Src>.cells == 0) return norm_fault::empty;
    if (!has_two_slopes(config.activation)) return norm_fault::foreign_activation;
    return is_valid(config.activation) ? norm_fault::none : norm_fault::bad_activation;
  }
}

/// A number that the caller cannot leave out, since it has no default constructor.
struct required_number {
  KILN_DETAIL_INLINE constexpr required_number(double given) : value(given) {}

  double value;
};

}  // namespace detail
}  // namespace kiln
