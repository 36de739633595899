// kiln::load_npy and kiln::save_npy: NumPy's .npy files. See docs/files.md.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <filesystem>
#include <kiln/npy/array.hpp>
#include <kiln/npy/file.hpp>
#include <kiln/tensor.hpp>
#include <type_traits>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET {

template <class View>
auto as_npy_tensor(const View& v) {
  constexpr placement p = placement_of<spec_of<View>>;
  return npy_tensor<std::remove_pointer_t<decltype(v.data())>>{
      v.data(), p.strides, {v.batch(), p.extent.c, p.extent.x}, spec_of<View>::axes};
}

}  // namespace detail::inline KILN_DETAIL_TARGET

inline namespace KILN_DETAIL_TARGET {

/// Fills a tensor or view from a file of the shape N, C, spatial..., less any leading sizes of 1. Floating-point types
/// are converted. After a failure the tensor is untouched, and the status's `text` says why.
template <detail::tensor_like To>
file_status load_npy(const std::filesystem::path& path, To&& to) {
  using to_spec = detail::spec_of<To>;
  constexpr bool plain = !detail::opaque<to_spec>;
  constexpr bool writable = std::is_convertible_v<To, view<to_spec>>;
  static_assert(plain, "kiln: load_npy does not take packed weights or workspaces");
  static_assert(!plain || writable, "kiln: load_npy's second argument must be writable, and not a temporary tensor");
  if constexpr (plain && writable) {
    const view<to_spec> target = to;
    if (const status s = detail::status_of("to", target); !s.ok()) return s;
    const detail::open_file file = detail::open_path(path, "rb");
    if (file == nullptr) return detail::about(path, detail::file_failure("opened", detail::last_error()));
    return detail::about(path, detail::read_npy(file.get(), detail::as_npy_tensor(target)));
  } else {
    return {};
  }
}

/// Writes a tensor or view in the order N, C, spatial..., whatever its layout. A bfloat16 is written as a float.
/// After a failure, an older file of that name is still whole.
template <detail::tensor_like From>
file_status save_npy(const std::filesystem::path& path, const From& from) {
  using from_spec = detail::spec_of<From>;
  static_assert(!detail::opaque<from_spec>, "kiln: save_npy does not take packed weights or workspaces");
  if constexpr (!detail::opaque<from_spec>) {
    const const_view<from_spec> source = from;
    if (const status s = detail::status_of("from", source); !s.ok()) return s;
    const auto write = [&](std::FILE* file) { return detail::write_npy(file, detail::as_npy_tensor(source)); };
    return detail::about(path, detail::replace_file(path, write));
  } else {
    return {};
  }
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln

#include <kiln/core/pop_macros.hpp>
