// kiln::view and kiln::const_view: a spec laid over memory that the caller owns.
#pragma once

#include <cstddef>
#include <kiln/tensor/access.hpp>
#include <span>
#include <type_traits>
#include <utility>

namespace kiln {
namespace detail {

template <class T>
inline constexpr bool is_view = false;

/// A tensor or view of `Spec` that a view of `T` may refer to. Nothing writes through a view to a temporary tensor.
template <class From, class Spec, class T>
concept viewable_tensor = tensor_like<From> && std::is_same_v<spec_of<From>, Spec> &&
    std::is_convertible_v<decltype(std::declval<From&>().data()), T*> &&
    (std::is_const_v<T> || std::is_lvalue_reference_v<From> || is_view<std::remove_cvref_t<From>>);

template <class From, class Spec, class T>
concept viewable_range = !tensor_like<From> && !opaque<Spec> && std::is_convertible_v<From, std::span<T>>;

template <class From, class Spec, class T>
concept viewable = viewable_tensor<From, Spec, T> || viewable_range<From, Spec, T>;

/// A pointer proper. An array is a range, and its length is checked.
template <class From, class T>
concept pointer_to = !std::is_array_v<std::remove_reference_t<From>> && std::is_convertible_v<From, T*>;

/// The common base of view and const_view. `T` is the spec's element, const or not. They repeat its constructors,
/// because an inherited one is not always inlined, and units for different instruction sets would share it.
template <class Spec, class T>
class basic_view : public element_access<basic_view<Spec, T>, Spec> {
 public:
  template <viewable_tensor<Spec, T> From>
  KILN_DETAIL_INLINE constexpr basic_view(From&& from)  // NOLINT(*-forwarding-reference-overload)
      : data_(from.data()), size_(from.size()), batch_(from.batch()) {}

  template <viewable_range<Spec, T> From>
  KILN_DETAIL_INLINE constexpr basic_view(From&& from)  // NOLINT(*-forwarding-reference-overload)
      : data_(std::data(from)), size_(static_cast<index_t>(std::size(from))), batch_(batch_for(size_)) {
    constexpr std::size_t length = decltype(std::span(from))::extent;
    if constexpr (length != std::dynamic_extent) {
      static_assert(Spec::size(batch_for(length)) == length,
                    "kiln: the range's length must equal the spec's size(), or size(batch) if N is dynamic");
    }
  }

  template <pointer_to<T> From>
  KILN_DETAIL_INLINE constexpr explicit basic_view(From&& pointer)  // NOLINT(*-forwarding-reference-overload)
      requires(!is_dynamic<Spec>)
      : data_(pointer), size_(Spec::size()), batch_(Spec::dims[0]) {}

  KILN_DETAIL_INLINE constexpr explicit basic_view(T* pointer, index_t batch) requires(is_dynamic<Spec>)
      : data_(pointer), size_(is_valid_batch<Spec>(batch) ? Spec::size(batch) : 0), batch_(batch) {}

  [[nodiscard]] KILN_DETAIL_INLINE constexpr T* data() const { return data_; }

  /// The length of the buffer. If a range gave one that the spec does not allow, operators return size_mismatch.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t size() const { return size_; }

  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t batch() const { return is_dynamic<Spec> ? batch_ : Spec::dims[0]; }

 private:
  KILN_DETAIL_INLINE static constexpr index_t batch_for(index_t length) {
    constexpr index_t first = Spec::size(1);
    constexpr index_t step = max(placement_of<Spec>.strides.sample, 1);
    if (!is_dynamic<Spec>) return Spec::dims[0];
    return first == 0 || length < first ? 0 : 1 + (length - first) / step;
  }

  T* data_;
  index_t size_;
  index_t batch_;
};

}  // namespace detail

/// Refers to a writable buffer, which needs only its element's alignment. Made implicitly from a tensor, a view or a
/// contiguous range, and explicitly from `(pointer)`, or `(pointer, batch)` if N is dynamic.
template <class Spec>
class view : public detail::basic_view<Spec, typename Spec::element> {
  using base = detail::basic_view<Spec, typename Spec::element>;

 public:
  template <detail::viewable<Spec, typename Spec::element> From>
  KILN_DETAIL_INLINE constexpr view(From&& from) : base(static_cast<From&&>(from)) {}

  template <detail::pointer_to<typename Spec::element> From>
  KILN_DETAIL_INLINE constexpr explicit view(From&& pointer) requires(!detail::is_dynamic<Spec>)
      : base(static_cast<From&&>(pointer)) {}

  KILN_DETAIL_INLINE constexpr explicit view(typename Spec::element* pointer,
                                             index_t batch) requires(detail::is_dynamic<Spec>)
      : base(pointer, batch) {}
};

/// The same for a buffer that is only read.
template <class Spec>
class const_view : public detail::basic_view<Spec, const typename Spec::element> {
  using base = detail::basic_view<Spec, const typename Spec::element>;

 public:
  template <detail::viewable<Spec, const typename Spec::element> From>
  KILN_DETAIL_INLINE constexpr const_view(From&& from) : base(static_cast<From&&>(from)) {}

  template <detail::pointer_to<const typename Spec::element> From>
  KILN_DETAIL_INLINE constexpr explicit const_view(From&& pointer) requires(!detail::is_dynamic<Spec>)
      : base(static_cast<From&&>(pointer)) {}

  KILN_DETAIL_INLINE constexpr explicit const_view(const typename Spec::element* pointer,
                                                   index_t batch) requires(detail::is_dynamic<Spec>)
      : base(pointer, batch) {}
};

namespace detail {

template <class Spec>
inline constexpr bool is_view<view<Spec>> = true;

}  // namespace detail
}  // namespace kiln
