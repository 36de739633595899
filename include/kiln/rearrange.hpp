// Pad, crop, resize and pixel shuffle. dst's spec gives the output's sizes. See docs/rearranging.md.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/rearrange/pad.hpp>
#include <kiln/rearrange/resize.hpp>
#include <kiln/rearrange/walks.hpp>
#include <kiln/tensor.hpp>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET::traversal {

template <class Src, class Dst>
constexpr bool check_movable() {
  using from = typename spec_of<Src>::element;
  using to = typename spec_of<Dst>::element;
  constexpr bool typed = std::is_same_v<from, to> || (floating_element<from> && floating_element<to>);
  static_assert(typed, "kiln: src and dst must have the same element type, or both a floating-point one");
  return typed && check_writable<Dst>();
}

}  // namespace detail::inline KILN_DETAIL_TARGET::traversal

inline namespace KILN_DETAIL_TARGET {

/// Pads the spatial axes.
template <pad_config Config, detail::traversal::plain_tensor Src, detail::traversal::plain_tensor Dst,
          executor Executor = serial>
status pad(const Src& src, Dst&& dst, Executor&& executor = {}) {
  using namespace detail::traversal;
  using from = detail::spec_of<Src>;
  using to = detail::spec_of<Dst>;
  if constexpr (check_movable<Src, Dst>() && check_pad<Config, from, to>()) {
    if (const status s = check_call<pairing::moving>(src_and_dst, executor, dst, src); !s.ok()) return s;
    if constexpr (placed<Dst>.cells > 0)
      run_rows<pad_kernel<Config, from, to>>(executor, dst, read_only(src.data()), dst.data());
  }
  return {};
}

/// Copies the box of dst's sizes that starts at n, c, spatial... = `First...`.
template <index_t... First, detail::traversal::plain_tensor Src, detail::traversal::plain_tensor Dst,
          executor Executor = serial>
status crop(const Src& src, Dst&& dst, Executor&& executor = {}) {
  using namespace detail::traversal;
  using from = detail::spec_of<Src>;
  using to = detail::spec_of<Dst>;
  if constexpr (check_movable<Src, Dst>() && check_crop<from, to, First...>()) {
    return copy_along<crop_walk<from, to, First...>(), pairing::cropping>(src_and_dst, executor, src, dst);
  }
  return {};
}

/// Resizes the spatial axes, as ONNX's Resize does.
template <resize_config Config = resize_config{}, detail::traversal::plain_tensor Src,
          detail::traversal::plain_tensor Dst, executor Executor = serial>
status resize(const Src& src, Dst&& dst, Executor&& executor = {}) {
  using namespace detail::traversal;
  using from = detail::spec_of<Src>;
  using to = detail::spec_of<Dst>;
  if constexpr (check_movable<Src, Dst>() && check_resize<Config, from, to>()) {
    if (const status s = check_call<pairing::moving>(src_and_dst, executor, dst, src); !s.ok()) return s;
    const auto run = [&]<class In, class Out>(In in, Out out) {
      if constexpr (placed<Dst>.cells > 0) run_rows<resize_kernel<Config, from, to, In, Out>>(executor, dst, in, out);
    };
    if constexpr (Config.mode == resize_mode::nearest) {
      run(read_only(src.data()), dst.data());
    } else {
      run(read_only(values_of(src)), values_of(dst));
    }
  }
  return {};
}

/// Trades channels for pixels: each spatial size grows by `Factor`. ONNX calls it DepthToSpace.
template <index_t Factor, shuffle_order Order = shuffle_order::crd, detail::traversal::plain_tensor Src,
          detail::traversal::plain_tensor Dst, executor Executor = serial>
status pixel_shuffle(const Src& src, Dst&& dst, Executor&& executor = {}) {
  using namespace detail::traversal;
  using from = detail::spec_of<Src>;
  using to = detail::spec_of<Dst>;
  if constexpr (check_movable<Src, Dst>() && check_shuffle<Factor, from, to>()) {
    return copy_along<shuffle_walk<Factor, Order, from, to, true>()>(src_and_dst, executor, src, dst);
  }
  return {};
}

/// The inverse of pixel_shuffle().
template <index_t Factor, shuffle_order Order = shuffle_order::crd, detail::traversal::plain_tensor Src,
          detail::traversal::plain_tensor Dst, executor Executor = serial>
status pixel_unshuffle(const Src& src, Dst&& dst, Executor&& executor = {}) {
  using namespace detail::traversal;
  using from = detail::spec_of<Src>;
  using to = detail::spec_of<Dst>;
  if constexpr (check_movable<Src, Dst>() && check_shuffle<Factor, to, from>()) {
    return copy_along<shuffle_walk<Factor, Order, to, from, false>()>(src_and_dst, executor, src, dst);
  }
  return {};
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln

#include <kiln/core/pop_macros.hpp>
