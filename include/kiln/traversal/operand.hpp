// The arguments of the operators between layers: tensors, 8-bit tensors with their meaning, and numbers.
#pragma once

#include <kiln/core/affine.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/tensor/copy_box.hpp>
#include <kiln/tensor/slice.hpp>
#include <kiln/tensor/validate.hpp>
#include <kiln/tensor/view.hpp>
#include <kiln/traversal/walk.hpp>
#include <type_traits>

namespace kiln {
namespace detail {

/// A view of 8-bit elements, and what they stand for.
template <class View>
struct real_view {
  using spec = spec_of<View>;
  View stored;
  affine map;
};

/// Whether all sizes are equal, counting a dynamic N as equal to any.
template <class A, class B>
constexpr bool dims_agree() {
  if (A::axes != B::axes) return false;
  for (std::size_t i = is_dynamic<A> || is_dynamic<B> ? 1 : 0; i < A::dims.size(); ++i) {
    if (A::dims[i] != B::dims[i]) return false;
  }
  return true;
}

}  // namespace detail

/// An 8-bit tensor or view as an operand that reads and writes the numbers that its elements stand for.
template <detail::tensor_like T>
KILN_DETAIL_INLINE constexpr detail::real_view<detail::view_like<T>> as_real(T&& t, affine q) {
  static_assert(detail::quantized_element<typename detail::spec_of<T>::element>, "kiln: as_real takes 8-bit elements");
  return {static_cast<T&&>(t), q};
}

namespace detail::inline KILN_DETAIL_TARGET::traversal {

template <class T>
inline constexpr bool is_real_view = false;
template <class View>
inline constexpr bool is_real_view<real_view<View>> = true;

template <class T>
concept number = std::is_arithmetic_v<std::remove_cvref_t<T>>;

template <class T>
concept plain_tensor = tensor_like<T> && !opaque<spec_of<T>>;

template <class T>
concept tensor_operand = plain_tensor<T> || is_real_view<std::remove_cvref_t<T>>;

template <class T>
concept operand = tensor_operand<T> || number<T>;

template <class T>
struct operand_traits {
  using spec = spec_of<T>;
};
template <number T>
struct operand_traits<T> {
  using spec = kiln::spec<float, channels_first, 1, 1>;
};

template <class T>
using operand_spec = typename operand_traits<T>::spec;

template <class T>
inline constexpr placement placed = placement_of<operand_spec<T>>;

template <class... T>
inline constexpr bool holds_double = (std::is_same_v<typename operand_spec<T>::element, double> || ...);

/// What a call computes in: double if a tensor holds it.
template <class... T>
using real_for = std::conditional_t<holds_double<T...>, double, float>;

template <class T>
concept writable = (tensor_like<T> && std::is_convertible_v<T, view<spec_of<T>>>) ||
                   std::is_same_v<std::remove_cvref_t<T>, real_view<view<spec_of<T>>>>;

template <class Out>
constexpr bool check_writable() {
  static_assert(writable<Out>, "kiln: an output must be writable, and not a temporary tensor");
  return writable<Out>;
}

/// Whether each size of `Small` is that of `Large` or 1. It may also lack the spatial axes.
template <class Small, class Large>
constexpr bool broadcasts_to() {
  if (Small::axes != Large::axes && Small::axes != 0) return false;
  for (std::size_t i = is_dynamic<Small> || is_dynamic<Large> ? 1 : 0; i < Small::dims.size(); ++i) {
    if (Small::dims[i] != Large::dims[i] && Small::dims[i] != 1) return false;
  }
  return true;
}

/// Whether a spec has these sizes, counting a dynamic N as equal to any.
template <class Spec>
constexpr bool has_extent(int axes, const point& wanted) {
  constexpr point e = placement_of<Spec>.extent;
  return Spec::axes == axes && (e.n == wanted.n || e.n == dynamic || wanted.n == dynamic) && e.c == wanted.c &&
         e.x == wanted.x;
}

/// Whether two tensors that start at one address have each element at one address.
template <class A, class B>
constexpr bool lie_alike() {
  constexpr placement a = placement_of<A>;
  constexpr placement b = placement_of<B>;
  for (int axis = 0; axis < point_axes; ++axis) {
    if (shift_along(a, axis) != shift_along(b, axis)) return false;
  }
  const bool blocks =
      a.strides.block == b.strides.block && (a.strides.block == 1 || a.strides.channel == b.strides.channel);
  return blocks && dims_agree<A, B>() && sizeof(typename A::element) == sizeof(typename B::element);
}

/// The tensor of an operand.
template <class T>
KILN_DETAIL_INLINE constexpr auto& stored(T& t) {
  if constexpr (is_real_view<std::remove_const_t<T>>) {
    return t.stored;
  } else {
    return t;
  }
}

/// Points to the values of a tensor. Bare 8-bit elements stand for themselves.
template <class T>
KILN_DETAIL_INLINE constexpr auto values_of(T& t) {
  using element = std::remove_pointer_t<decltype(stored(t).data())>;
  if constexpr (is_real_view<std::remove_const_t<T>>) {
    return affine_pointer<element>{t.stored.data(), t.map};
  } else if constexpr (quantized_element<std::remove_const_t<element>>) {
    return affine_pointer<element>{t.data()};
  } else {
    return t.data();
  }
}

template <class E>
KILN_DETAIL_INLINE constexpr const E* read_only(E* p) {
  return p;
}
template <class E>
KILN_DETAIL_INLINE constexpr affine_pointer<const E> read_only(affine_pointer<E> p) {
  return {p.data, p.map};
}

/// Gives an input's values a pointer. For a number, that points into this object.
template <class Real, class T>
struct input_values {
  const T& tensor;
  [[nodiscard]] KILN_DETAIL_INLINE constexpr auto pointer() const { return read_only(values_of(tensor)); }
};
template <class Real, number T>
struct input_values<Real, T> {
  Real value;
  KILN_DETAIL_INLINE constexpr input_values(T given) : value(static_cast<Real>(given)) {}
  [[nodiscard]] KILN_DETAIL_INLINE constexpr const Real* pointer() const { return &value; }
};

template <class T>
KILN_DETAIL_INLINE constexpr bool has_valid_map([[maybe_unused]] const T& t) {
  if constexpr (is_real_view<T>) return is_valid_for<typename T::spec::element>(t.map);
  return true;
}

/// What may differ between an input and the output.
enum class pairing {
  elementwise,  ///< An input with an N of 1 serves every sample, and the output may be the input.
  reducing,     ///< An output with an N of 1 gathers every sample.
  moving,       ///< The batches are equal.
  cropping,     ///< Fixed batches differ as the operator says.
};

/// Checks one input and the output, on their own and against each other.
template <pairing Pairing, class In, class Out>
status check_pair([[maybe_unused]] const char* in_name, [[maybe_unused]] const In& in, const char* out_name,
                  const Out& out) {
  using out_spec = operand_spec<Out>;
  if constexpr (number<In>) {
    if (const status s = status_of(out_name, stored(out)); !s.ok()) return s;
  } else {
    using in_spec = operand_spec<In>;
    constexpr int in_place_with = Pairing == pairing::elementwise && lie_alike<in_spec, out_spec>() ? 0 : -1;
    const status s = validate(input(in_name, stored(in)), output<in_place_with>(out_name, stored(out)));
    if (!s.ok()) return s;
    constexpr bool unrelated = (Pairing == pairing::elementwise && in_spec::dims[0] == 1) ||
                               (Pairing == pairing::reducing && out_spec::dims[0] == 1) ||
                               (Pairing == pairing::cropping && !is_dynamic<in_spec> && !is_dynamic<out_spec>);
    if (!unrelated && stored(in).batch() != stored(out).batch()) return {errc::size_mismatch, out_name};
    if (!has_valid_map(in)) return {errc::invalid_argument, in_name};
  }
  return has_valid_map(out) ? status{} : status{errc::invalid_argument, out_name};
}

inline constexpr const char* src_and_dst[] = {"src", "dst"};

/// Checks a call before anything is written. `names` has those of the inputs, and then the output's.
template <pairing Pairing, class Executor, class Out, class... In>
KILN_DETAIL_INLINE status check_call(const char* const* names, Executor& executor, const Out& out, const In&... in) {
  status result;
  const char* const out_name = names[sizeof...(In)];
  if (!((result = check_pair<Pairing>(*names++, in, out_name, out)).ok() && ...)) return result;
  return executor.threads() < 1 ? status{errc::invalid_argument, "executor"} : status{};
}

/// Checks that inputs have one sample, or `batch`.
template <class... In>
KILN_DETAIL_INLINE status check_batches([[maybe_unused]] const char* const* names, [[maybe_unused]] index_t batch,
                                        const In&... in) {
  [[maybe_unused]] const auto fits = [batch]<class T>(const T& t) {
    if constexpr (placed<T>.extent.n != 1) return stored(t).batch() == batch;
    return true;
  };
  return ((fits(in) && ++names != nullptr) && ...) ? status{} : status{errc::size_mismatch, *names};
}

/// The extent of a tensor, with its batch.
template <class T>
KILN_DETAIL_INLINE constexpr point extent_of(const T& t) {
  return {stored(t).batch(), placed<T>.extent.c, placed<T>.extent.x};
}

/// Every output ends with this.
template <class Out>
KILN_DETAIL_INLINE constexpr void zero_unused_lanes_of([[maybe_unused]] Out& out) {
  constexpr placement p = placed<Out>;
  if constexpr (p.extent.c % p.strides.block != 0) {
    zero_unused_lanes<p.strides, p.extent.c>(stored(out).data(), {}, extent_of(out));
  }
}

}  // namespace detail::inline KILN_DETAIL_TARGET::traversal
}  // namespace kiln
