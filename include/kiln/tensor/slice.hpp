// kiln::slice and kiln::permute: other views of a tensor's memory. They move nothing.
#pragma once

#include <array>
#include <cstddef>
#include <kiln/tensor/view.hpp>
#include <type_traits>
#include <utility>

namespace kiln {
namespace detail {

/// A view if `T` is a tensor or view that may be written, and a const_view otherwise.
template <class T, class Spec = spec_of<T>>
using view_like = std::conditional_t<std::is_convertible_v<T, view<spec_of<T>>>, view<Spec>, const_view<Spec>>;

/// A shape's sizes, or a layout's strides, by their index in `dims`.
KILN_DETAIL_INLINE constexpr index_t& dim_of(shape& s, std::size_t i) {
  return i == 0 ? s.batch : i == 1 ? s.channels : s.spatial[i - 2];
}
KILN_DETAIL_INLINE constexpr index_t& dim_of(strides& s, std::size_t i) {
  return i == 0 ? s.sample : i == 1 ? s.channel : s.spatial[i - 2];
}

/// Every `Step`th index from `First` on, along an axis of size `Total` in the layout `Whole`.
template <class Whole, std::size_t Axis, index_t First, index_t Total, index_t Step>
struct sliced {
  KILN_DETAIL_INLINE static constexpr kiln::strides strides(shape s) {
    const index_t end = First + (dim_of(s, Axis) - 1) * Step + 1;
    dim_of(s, Axis) = Total;
    kiln::strides result = Whole::strides(s);
    const index_t block = Axis == 1 ? result.block : 1;
    result.origin += First / block * dim_of(result, Axis);
    dim_of(result, Axis) *= Step;
    // An operator may give this layout to an output of another size. It must not reach into the neighbours.
    if (end > Total || (end % block != 0 && end != Total)) result.block = 0;
    return result;
  }
};

/// Axis i is axis Order[i] of the layout `Whole`.
template <class Whole, std::size_t... Order>
struct permuted {
  KILN_DETAIL_INLINE static constexpr kiln::strides strides(shape s) {
    shape before = s;
    std::size_t i = 0;
    ((dim_of(before, Order) = dim_of(s, i++)), ...);
    kiln::strides whole = Whole::strides(before);
    kiln::strides result = whole;
    i = 0;
    ((dim_of(result, i++) = dim_of(whole, Order)), ...);
    return result;
  }
};

template <class Element, class Layout, auto Dims, std::size_t... I>
auto spec_with_dims(std::index_sequence<I...>) -> spec<Element, Layout, Dims[I]...>;

template <class Spec, int Axis, index_t First, index_t Count, index_t Step>
constexpr auto make_slice() {
  constexpr bool named = !opaque<Spec> && 0 <= Axis && Axis < 2 + Spec::axes && (Axis > 0 || !is_dynamic<Spec>);
  constexpr std::size_t axis = named ? Axis : 1;
  constexpr index_t total = Spec::dims[axis];
  constexpr bool inside =
      First >= 0 && Count >= 1 && Step >= 1 && First < total && Count - 1 <= (total - 1 - First) / max(Step, 1);
  constexpr index_t block = Axis == 1 ? placement_of<Spec>.strides.block : 1;
  constexpr bool aligned =
      block == 1 || (Step == 1 && First % block == 0 && (Count % block == 0 || Count == total - First));
  static_assert(named, "kiln: a slice's axis must be one of the spec's dims, and not a dynamic N");
  static_assert(!named || inside, "kiln: a slice must lie inside its tensor, with a count and a step of at least 1");
  static_assert(!named || !inside || aligned,
                "kiln: a slice of channels must hold whole blocks; kiln::crop copies any");
  if constexpr (named && inside && aligned) {
    constexpr auto dims = [] {
      auto result = Spec::dims;
      result[axis] = Count;
      return result;
    }();
    using layout = sliced<typename Spec::layout, axis, First, total, Step>;
    return decltype(spec_with_dims<typename Spec::element, layout, dims>(std::make_index_sequence<dims.size()>{})){};
  } else {
    return Spec{};
  }
}

template <class Spec, int... Order>
constexpr auto make_permutation() {
  constexpr int rank = 2 + Spec::axes;
  constexpr int order[] = {Order..., 0, 1};
  constexpr bool complete =
      sizeof...(Order) == rank && ((0 <= Order && Order < rank ? 1 << Order : 0) | ... | 0) == (1 << rank) - 1;
  constexpr bool movable =
      !opaque<Spec> && (order[0] == 0 || !is_dynamic<Spec>)&&(order[1] == 1 || placement_of<Spec>.strides.block == 1);
  static_assert(complete, "kiln: permute must name each of the spec's dims once");
  static_assert(!complete || movable, "kiln: permute cannot move a dynamic N, or channels that lie in blocks");
  if constexpr (complete && movable) {
    return spec<typename Spec::element, permuted<typename Spec::layout, Order...>, Spec::dims[Order]...>{};
  } else {
    return Spec{};
  }
}

/// A view of `data` if `valid`, and otherwise one that every operator refuses: it has no length, or a negative batch.
template <class View, class T>
KILN_DETAIL_INLINE constexpr View view_if(bool valid, T* data, [[maybe_unused]] index_t batch) {
  if constexpr (is_dynamic<spec_of<View>>) {
    return View(data, valid ? batch : -1);
  } else {
    return valid ? View(data) : View(std::span<T>(data, std::size_t{0}));
  }
}

/// The memory of `t` as `Spec`. A view of the wrong length stays wrong.
template <class Spec, class T>
KILN_DETAIL_INLINE constexpr view_like<T&&, Spec> viewed_as(T&& t) {
  const bool valid = is_valid_batch<spec_of<T>>(t.batch()) && t.size() == spec_of<T>::size(t.batch());
  return view_if<view_like<T&&, Spec>>(valid, t.data(), t.batch());
}

}  // namespace detail

/// The spec of `Count` indices of dims[Axis], from `First` on and `Step` apart.
template <class Spec, int Axis, index_t First, index_t Count, index_t Step = 1>
using slice_spec = decltype(detail::make_slice<Spec, Axis, First, Count, Step>());

/// A view of that part of a tensor or view. Writing to slices concatenates, and reading them splits.
template <int Axis, index_t First, index_t Count, index_t Step = 1, detail::tensor_like T>
KILN_DETAIL_INLINE constexpr auto slice(T&& t) {
  return detail::viewed_as<slice_spec<detail::spec_of<T>, Axis, First, Count, Step>>(static_cast<T&&>(t));
}

/// The spec whose dims[i] is dims[Order[i]] of `Spec`, over the same memory.
template <class Spec, int... Order>
using permute_spec = decltype(detail::make_permutation<Spec, Order...>());

template <int... Order, detail::tensor_like T>
KILN_DETAIL_INLINE constexpr auto permute(T&& t) {
  return detail::viewed_as<permute_spec<detail::spec_of<T>, Order...>>(static_cast<T&&>(t));
}

}  // namespace kiln
