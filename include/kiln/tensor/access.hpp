// Element access, shared by tensors and views.
#pragma once

#include <concepts>
#include <kiln/tensor/spec.hpp>
#include <type_traits>

namespace kiln::detail {

struct tensor_tag {};

/// Any of tensor, static_tensor, view and const_view.
template <class T>
concept tensor_like = std::is_base_of_v<tensor_tag, std::remove_cvref_t<T>>;

template <class Spec>
constexpr bool has_no_gaps() {
  constexpr placement p = placement_of<Spec>;
  constexpr index_t batch = is_dynamic<Spec> ? 2 : Spec::dims[0];
  return p.size(batch) == batch * p.cells;
}

/// Builds the rest of a tensor's interface on `Derived`'s data() and size().
template <class Derived, class Spec>
class element_access : public tensor_tag {
 public:
  using spec = Spec;

  /// The element at an offset in storage order.
  KILN_DETAIL_INLINE constexpr auto& operator[](index_t i) { return self().data()[i]; }
  KILN_DETAIL_INLINE constexpr auto& operator[](index_t i) const { return self().data()[i]; }

  /// The element at n, c, spatial...
  template <std::integral... Index>
  KILN_DETAIL_INLINE constexpr auto& operator()(index_t n, index_t c, Index... x) {
    return self().data()[Spec::offset(n, c, x...)];
  }
  template <std::integral... Index>
  KILN_DETAIL_INLINE constexpr auto& operator()(index_t n, index_t c, Index... x) const {
    return self().data()[Spec::offset(n, c, x...)];
  }

  KILN_DETAIL_INLINE constexpr auto* begin() requires(has_no_gaps<Spec>()) { return self().data(); }
  KILN_DETAIL_INLINE constexpr auto* end() requires(has_no_gaps<Spec>()) { return self().data() + self().size(); }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr auto* begin() const requires(has_no_gaps<Spec>()) { return self().data(); }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr auto* end() const requires(has_no_gaps<Spec>()) {
    return self().data() + self().size();
  }

 private:
  KILN_DETAIL_INLINE constexpr Derived& self() { return static_cast<Derived&>(*this); }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr const Derived& self() const { return static_cast<const Derived&>(*this); }
};

template <class T>
using spec_of = typename std::remove_cvref_t<T>::spec;

/// Whether a batch is neither negative nor so large that offsets would overflow.
template <class Spec>
KILN_DETAIL_INLINE constexpr bool is_valid_batch(index_t batch) {
  constexpr index_t largest = placement_of<Spec>.largest_batch(sizeof(typename Spec::element));
  return 0 <= batch && batch <= largest;
}

}  // namespace kiln::detail
