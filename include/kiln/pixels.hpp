// From and to interleaved 8-bit pixels with a run-time row pitch, as cameras and image libraries hold them.
// See docs/buffers.md.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <cstdint>
#include <kiln/tensor.hpp>
#include <kiln/traversal/map.hpp>
#include <span>

namespace kiln {

struct pixel_format {
  index_t bytes = 0;      ///< From one pixel to the next: the channels by default, and 4 to pass over RGBA's alpha.
  bool reversed = false;  ///< Whether a pixel holds the last channel first, as BGR does.
};

namespace detail::inline KILN_DETAIL_TARGET::traversal {

/// One row of pixels.
constexpr placement pixel_row_of(pixel_format format, const point& extent) {
  const index_t bytes = format.bytes == 0 ? extent.c : format.bytes;
  return {.extent = {1, extent.c, {1, 1, extent.x[2]}},
          .strides = {.channel = format.reversed ? -1 : 1,
                      .spatial = {0, 0, bytes},
                      .origin = format.reversed ? extent.c - 1 : 0},
          .reach = (extent.x[2] - 1) * bytes + extent.c};
}

template <pixel_format Format, class Tensor, class... Parameter>
constexpr bool check_pixels() {
  using spec = spec_of<Tensor>;
  using channel = kiln::spec<float, channels_first, 1, spec::dims[1]>;
  constexpr bool shaped = spec::axes == 2 && (Format.bytes == 0 || Format.bytes >= spec::dims[1]);
  constexpr bool scaled =
      ((broadcasts_to<operand_spec<Parameter>, channel>() && placed<Parameter>.extent.n == 1) && ...);
  static_assert(shaped, "kiln: pixels need a tensor of 2 spatial axes, and .bytes of at least its channels");
  static_assert(scaled, "kiln: the scale and offset of pixels are numbers, or tensors of 1 by C");
  return shaped && scaled;
}

/// `Byte` is const if the pixels are read.
template <pixel_format Format, class Byte, class Tensor, class Scale, class Offset, class Executor>
status convert_pixels(std::span<Byte> pixels, index_t pitch, Tensor& tensor, const Scale& scale, const Offset& offset,
                      Executor& executor) {
  constexpr bool reads = std::is_const_v<Byte>;
  constexpr placement p = placed<Tensor>;
  constexpr placement row = pixel_row_of(Format, p.extent);
  constexpr const char* name = reads ? "dst" : "src";
  if (const status s = status_of(name, stored(tensor)); !s.ok()) return s;
  if (!has_valid_map(tensor)) return {errc::invalid_argument, name};
  if (!has_valid_map(scale) || !has_valid_map(offset))
    return {errc::invalid_argument, has_valid_map(scale) ? "offset" : "scale"};
  if (executor.threads() < 1) return {errc::invalid_argument, "executor"};
  const index_t rows = stored(tensor).batch() * p.extent.x[1];
  if constexpr (p.cells > 0) {
    if (rows == 0) return {};
    if (pitch < row.reach) return {errc::invalid_argument, "pitch"};
    const index_t needed = saturating_add(saturating_mul(rows - 1, pitch), row.reach);
    if (std::ssize(pixels) < needed) return {errc::size_mismatch, "pixels", std::ssize(pixels), needed};
    if (pixels.data() == nullptr) return {errc::null_pointer, "pixels"};

    const auto first = reinterpret_cast<std::uintptr_t>(pixels.data());
    const argument<!reads> bytes{"pixels", errc::ok, dynamic, {first, first + static_cast<std::uintptr_t>(needed)}};
    const auto parameter = []<class T>(const char* called, [[maybe_unused]] const T& t) {
      if constexpr (!number<T>) return input(called, stored(t));
      return argument<false>{called};
    };
    const status s = validate(bytes, parameter("scale", scale), parameter("offset", offset),
                              describe<argument<reads>>(name, stored(tensor)));
    if (!s.ok()) return s;

    using real = real_for<Tensor, Scale, Offset>;
    const input_values<real, Scale> scales{scale};
    const input_values<real, Offset> offsets{offset};
    constexpr auto walk = walk_over(row.extent, reads ? p : row, reads ? row : p, placed<Scale>, placed<Offset>);
    share_out(executor, rows, rows * row.reach / 2, [&](index_t begin, index_t end) {
      constexpr auto line = [](auto x, auto slope, auto at_zero) { return times_plus(x, slope, at_zero); };
      constexpr index_t height = placed<Tensor>.extent.x[1];
      serial here;
      for (index_t y = begin; y < end; ++y) {
        const affine_pointer<Byte> in_picture{pixels.data() + y * pitch};
        const auto in_tensor = values_of(tensor) + (y / height * placed<Tensor>.strides.sample +
                                                    y % height * placed<Tensor>.strides.spatial[1]);
        if constexpr (std::is_const_v<Byte>) {
          traverse<walk, real>(here, line, 1, in_tensor, in_picture, scales.pointer(), offsets.pointer());
        } else {
          traverse<walk, real>(here, line, 1, in_picture, read_only(in_tensor), scales.pointer(), offsets.pointer());
        }
      }
    });
    if constexpr (reads) zero_unused_lanes_of(tensor);
  }
  return {};
}

}  // namespace detail::inline KILN_DETAIL_TARGET::traversal

inline namespace KILN_DETAIL_TARGET {

/// dst = pixel * scale + offset. Rows start `pitch` bytes apart, and each sample's follow those of the one before.
template <pixel_format Format = pixel_format{}, detail::traversal::operand Scale, detail::traversal::operand Offset,
          detail::traversal::tensor_operand Dst, executor Executor = serial>
status from_pixels(std::span<const std::uint8_t> pixels, index_t pitch, const Scale& scale, const Offset& offset,
                   Dst&& dst, Executor&& executor = {}) {
  using namespace detail::traversal;
  if constexpr (check_writable<Dst>() && check_pixels<Format, Dst, Scale, Offset>()) {
    return convert_pixels<Format>(pixels, pitch, dst, scale, offset, executor);
  }
  return {};
}

/// pixel = src * scale + offset, rounded with ties to even and saturated. NaN gives 0. Other bytes are left alone.
template <pixel_format Format = pixel_format{}, detail::traversal::tensor_operand Src, detail::traversal::operand Scale,
          detail::traversal::operand Offset, executor Executor = serial>
status to_pixels(const Src& src, const Scale& scale, const Offset& offset, std::span<std::uint8_t> pixels,
                 index_t pitch, Executor&& executor = {}) {
  using namespace detail::traversal;
  if constexpr (check_pixels<Format, Src, Scale, Offset>())
    return convert_pixels<Format>(pixels, pitch, src, scale, offset, executor);
  return {};
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln

#include <kiln/core/pop_macros.hpp>
