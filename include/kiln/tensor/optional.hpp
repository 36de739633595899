// Arguments that a caller may leave out.
#pragma once

#include <kiln/tensor/view.hpp>
#include <type_traits>

namespace kiln {
namespace detail {

struct none_t {};

/// A view, or nothing. It has no default constructor: `= none` on the member is what makes an argument optional, and
/// without that the caller must give a tensor or kiln::none.
template <class View>
class optional_view {
 public:
  KILN_DETAIL_INLINE constexpr optional_view(none_t /*unused*/) : view_(empty()) {}

  template <class From>
  requires std::is_convertible_v<From, View> KILN_DETAIL_INLINE constexpr optional_view(
      From&& from)  // NOLINT(*-forwarding-reference-overload)
      : view_(static_cast<From&&>(from)), given_(true) {}

  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool given() const { return given_; }

  /// Null if the argument was left out.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr auto* data() const { return view_.data(); }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr const View& view() const { return view_; }

 private:
  KILN_DETAIL_INLINE static constexpr View empty() {
    if constexpr (is_dynamic<spec_of<View>>) {
      return View(nullptr, 0);
    } else {
      return View(nullptr);
    }
  }

  View view_;
  bool given_ = false;
};

template <class Spec>
using optional_input = optional_view<const_view<Spec>>;
template <class Spec>
using optional_output = optional_view<view<Spec>>;

}  // namespace detail

/// Stands for an optional tensor that is not given.
inline constexpr detail::none_t none{};

}  // namespace kiln
