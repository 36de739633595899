// The members of an operator's struct of arguments: those that a caller must give, and those that it may leave out.
#pragma once

#include <kiln/tensor/view.hpp>
#include <type_traits>

namespace kiln {
namespace detail {

/// A tensor that is meant for `View`, but has another spec. Plain, packed and prepared weights pick between overloads,
/// so none is meant for another.
template <class From, class View>
concept of_another_spec =
    tensor_like<From> && !std::is_same_v<spec_of<From>, spec_of<View>> &&
    opaque<spec_of<From>> == opaque<spec_of<View>> && prepared_spec<spec_of<From>> == prepared_spec<spec_of<View>>;

template <class View>
KILN_DETAIL_INLINE constexpr View null_view() {
  if constexpr (is_dynamic<spec_of<View>>) {
    return View(nullptr, 0);
  } else {
    return View(nullptr);
  }
}

template <class View>
struct required_view : View {
  template <class From>
  requires std::is_convertible_v<From, View> KILN_DETAIL_INLINE constexpr required_view(
      From&& from)  // NOLINT(*-forwarding-reference-overload)
      : View(static_cast<From&&>(from)) {}

  /// Refuses by name, where the compiler would list every overload. The views themselves cannot do this, since programs
  /// overload their own functions on them.
  template <of_another_spec<View> From>
  required_view(const From& /*from*/) : View(null_view<View>()) {
    if constexpr (opaque<spec_of<View>>) {
      static_assert(std::is_same_v<spec_of<From>, spec_of<View>>,
                    "kiln: these packed weights, or this workspace, belong to another operator");
    } else {
      static_assert(std::is_same_v<spec_of<From>, spec_of<View>>,
                    "kiln: an argument has another spec than the operator needs. "
                    "If the sizes agree, kiln::reorder copies between layouts and types");
    }
  }
};

struct none_t {};

/// A view, or nothing. It has no default constructor: `= none` on the member is what makes an argument optional, and
/// without that the caller must give a tensor or kiln::none.
template <class View>
class optional_view {
 public:
  KILN_DETAIL_INLINE constexpr optional_view(none_t /*unused*/) : view_(null_view<View>()) {}

  template <class From>
  requires std::is_convertible_v<From, View> KILN_DETAIL_INLINE constexpr optional_view(
      From&& from)  // NOLINT(*-forwarding-reference-overload)
      : view_(static_cast<From&&>(from)), given_(true) {}

  template <of_another_spec<View> From>
  optional_view(const From& from) : view_(required_view<View>(from)) {}

  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool given() const { return given_; }

  /// Null if the argument was left out.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr auto* data() const { return view_.data(); }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr const View& view() const { return view_; }

 private:
  View view_;
  bool given_ = false;
};

template <class Spec>
using required_input = required_view<const_view<Spec>>;
template <class Spec>
using required_output = required_view<view<Spec>>;
template <class Spec>
using optional_input = optional_view<const_view<Spec>>;
template <class Spec>
using optional_output = optional_view<view<Spec>>;

}  // namespace detail

/// Stands for an optional tensor that is not given.
inline constexpr detail::none_t none{};

}  // namespace kiln
