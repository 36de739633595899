// Reading and writing the array of a .npy file. Sizes and strides are values here, so all specs share the code.
#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <kiln/core/element.hpp>
#include <kiln/npy/file.hpp>
#include <kiln/npy/header.hpp>
#include <kiln/tensor/placement.hpp>
#include <memory>
#include <new>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

inline constexpr std::size_t longest_npy_header = 64 * 1024;

/// A tensor that is known to be good.
template <class T>
struct npy_tensor {
  T* data;
  strides layout;
  point extent;
  int axes;

  /// N, C and the spatial sizes, in the first 2 + axes entries.
  [[nodiscard]] std::array<index_t, 5> dims() const {
    std::array<index_t, 5> result{extent.n, extent.c};
    for (int i = 0; i < axes; ++i) result[2 + i] = extent.x[3 - axes + i];
    return result;
  }
};

/// NumPy has no bfloat16, and a float holds one exactly.
template <class T>
using npy_element = std::conditional_t<std::is_same_v<T, bfloat16>, float, T>;

template <class T>
inline constexpr npy_type npy_type_of{floating_element<T> ? 'f' : (std::is_signed_v<T> ? 'i' : 'u'),
                                      sizeof(npy_element<T>)};

/// Calls `body` with the first point of every row, in C order.
template <class F>
void for_each_row(const point& extent, F body) {
  for (point p{}; p.n < extent.n; ++p.n) {
    for (p.c = 0; p.c < extent.c; ++p.c) {
      for (p.x[0] = 0; p.x[0] < extent.x[0]; ++p.x[0]) {
        for (p.x[1] = 0; p.x[1] < extent.x[1]; ++p.x[1]) body(p);
      }
    }
  }
}

/// `cut_off` names the cause if the file ends first.
inline status read_exactly(std::FILE* file, void* to, std::size_t bytes, const char* cut_off) {
  if (std::fread(to, 1, bytes, file) == bytes) return {};
  return std::ferror(file) != 0 ? file_failure : status{errc::bad_format, cut_off};
}

inline status read_npy_header(std::FILE* file, npy_header& header) {
  std::array<char, 8> start{};
  const std::size_t got = std::fread(start.data(), 1, start.size(), file);
  if (std::ferror(file) != 0) return file_failure;
  if (!npy_magic.starts_with({start.data(), std::min(got, npy_magic.size())})) return {errc::bad_format, "magic"};
  if (got < start.size()) return {errc::bad_format, "truncated header"};
  if (start[6] < 1 || start[6] > 3 || start[7] != 0) return {errc::bad_format, "version"};

  std::array<unsigned char, 4> digits{};
  if (const status s = read_exactly(file, digits.data(), start[6] == 1 ? 2 : 4, "truncated header"); !s.ok()) return s;
  std::size_t length = 0;
  for (std::size_t i = digits.size(); i-- > 0;) length = 256 * length + digits[i];
  if (length > longest_npy_header) return {errc::bad_format, "oversized header"};

  const std::unique_ptr<char[]> text(new (std::nothrow) char[length]);
  if (text == nullptr) return {errc::out_of_memory, "path"};
  if (const status s = read_exactly(file, text.get(), length, "truncated header"); !s.ok()) return s;
  return npy_header_parser({text.get(), length}).parse(header);
}

/// Whether a file's shape is `dims`, less any of its leading sizes of 1.
inline bool shape_matches(const npy_header& header, std::span<const index_t> dims) {
  if (header.rank > dims.size()) return false;
  const auto first = dims.end() - static_cast<index_t>(header.rank);
  return std::all_of(dims.begin(), first, [](index_t size) { return size == 1; }) &&
         std::equal(first, dims.end(), header.shape.begin());
}

inline strides file_strides(const point& e, bool fortran_order) {
  if (fortran_order) return {1, e.n, {e.n * e.c, e.n * e.c * e.x[0], e.n * e.c * e.x[0] * e.x[1]}};
  const index_t plane = e.x[1] * e.x[2];
  return {e.c * e.x[0] * plane, e.x[0] * plane, {plane, e.x[2], 1}};
}

/// Converts every element, rounding once, and zeroes the unused lanes of a last block.
template <class Stored, class T>
void place_elements(const char* bytes, const npy_header& header, const npy_tensor<T>& to) {
  const strides from = file_strides(to.extent, header.fortran_order);
  point blocks = to.extent;
  blocks.c = round_up(blocks.c, to.layout.block);
  for_each_row(blocks, [&](const point& p) {
    const index_t source = offset_of(from, p);
    const index_t target = offset_of(to.layout, p);
    for (index_t x = 0; x < blocks.x[2]; ++x) {
      std::array<char, sizeof(Stored)> raw{};
      if (p.c < to.extent.c) std::memcpy(raw.data(), bytes + (source + x * from.spatial[2]) * raw.size(), raw.size());
      if (header.swapped) std::reverse(raw.begin(), raw.end());
      to.data[target + x * to.layout.spatial[2]] = static_cast<T>(__builtin_bit_cast(Stored, raw));
    }
  });
}

/// Writes to the tensor only once all the data has been read. The tensor's shape bounds what is allocated.
template <class T>
status read_npy(std::FILE* file, const npy_tensor<T>& to) {
  npy_header header;
  if (const status s = read_npy_header(file, header); !s.ok()) return s;
  if (header.type.kind != npy_type_of<T>.kind) return {errc::bad_format, "dtype"};
  const std::array<index_t, 5> dims = to.dims();
  if (!shape_matches(header, std::span(dims).first(2 + to.axes))) return {errc::size_mismatch, "shape"};

  const point& e = to.extent;
  const index_t bytes = saturating_mul(e.x[0] * e.x[1] * e.x[2] * e.c * e.n, header.type.bytes);
  if (bytes == 0) return {};
  const std::unique_ptr<char[]> data(new (std::nothrow) char[bytes]);
  if (data == nullptr) return {errc::out_of_memory, "path"};
  if (const status s = read_exactly(file, data.get(), bytes, "truncated data"); !s.ok()) return s;

  if constexpr (quantized_element<T>) {
    place_elements<T>(data.get(), header, to);
  } else if (header.type.bytes == 2) {
    place_elements<float16>(data.get(), header, to);
  } else if (header.type.bytes == 4) {
    place_elements<float>(data.get(), header, to);
  } else {
    place_elements<double>(data.get(), header, to);
  }
  return {};
}

template <class T>
bool write_npy(std::FILE* file, const npy_tensor<const T>& from) {
  const std::array<index_t, 5> dims = from.dims();
  const std::string preamble = npy_preamble(npy_type_of<T>, std::span(dims).first(2 + from.axes));
  bool written = std::fwrite(preamble.data(), 1, preamble.size(), file) == preamble.size();

  std::array<npy_element<T>, 512> pending{};
  std::size_t count = 0;
  const auto drain = [&] {
    written = written && std::fwrite(pending.data(), sizeof(pending[0]), count, file) == count;
    count = 0;
  };
  for_each_row(from.extent, [&](const point& p) {
    const index_t source = offset_of(from.layout, p);
    for (index_t x = 0; written && x < from.extent.x[2]; ++x) {
      pending[count++] = from.data[source + x * from.layout.spatial[2]];
      if (count == pending.size()) drain();
    }
  });
  drain();
  return written;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
