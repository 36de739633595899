// Reading and writing the array of a .npy file. Sizes and strides are values here, so all specs share the code.
#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <kiln/core/element.hpp>
#include <kiln/core/floating.hpp>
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

inline constexpr const char* cut_off = "is cut off. Copy or save it again";

/// `part` names the cause if the file ends first.
inline file_status read_exactly(std::FILE* file, void* to, std::size_t bytes, const char* part) {
  if (std::fread(to, 1, bytes, file) == bytes) return {};
  return std::ferror(file) != 0 ? file_failure("read", last_error()) : file_status{errc::bad_format, part, cut_off};
}

/// What a file that starts otherwise than a .npy file is.
inline const char* other_format(std::string_view start) {
  if (start.starts_with("PK")) {
    return "is a zip archive, such as an .npz or a PyTorch checkpoint. Save each array of it with numpy.save";
  }
  if (start.starts_with("version ")) return "is a pointer of Git LFS. Run git lfs pull";
  if (start.starts_with("\x1f\x8b")) return "is compressed with gzip. Unpack it first";
  return "is not a .npy file. Save the array with numpy.save";
}

inline file_status read_npy_header(std::FILE* file, npy_header& header) {
  std::array<char, 8> start{};
  const std::size_t got = std::fread(start.data(), 1, start.size(), file);
  if (std::ferror(file) != 0) return file_failure("read", last_error());
  if (!npy_magic.starts_with({start.data(), std::min(got, npy_magic.size())})) {
    return {errc::bad_format, "magic", other_format({start.data(), got})};
  }
  if (got < start.size()) return {errc::bad_format, "truncated header", got == 0 ? "is empty" : cut_off};
  if (start[6] < 1 || start[6] > 3 || start[7] != 0) {
    return {errc::bad_format, "version", "is not of version 1, 2 or 3 of the .npy format"};
  }

  std::array<unsigned char, 4> digits{};
  if (file_status s = read_exactly(file, digits.data(), start[6] == 1 ? 2 : 4, "truncated header"); !s.ok()) return s;
  std::size_t length = 0;
  for (std::size_t i = digits.size(); i-- > 0;) length = 256 * length + digits[i];
  if (length > longest_npy_header) return {errc::bad_format, "oversized header", "has a header of over 64 KiB"};

  const std::unique_ptr<char[]> text(new (std::nothrow) char[length]);
  if (text == nullptr) return {errc::out_of_memory, "path", "does not fit in memory"};
  if (file_status s = read_exactly(file, text.get(), length, "truncated header"); !s.ok()) return s;
  return npy_header_parser({text.get(), length}).parse(header);
}

inline file_status check_type(npy_type stored, npy_type needed) {
  const bool sized =
      needed.kind == 'f' ? stored.bytes == 2 || stored.bytes == 4 || stored.bytes == 8 : stored.bytes == 1;
  if (stored.kind == needed.kind && sized) return {};
  return {errc::bad_format, "dtype",
          "holds " + stored.name() + ", but the tensor loads from " + needed.name() + ". Save it as array.astype('" +
              needed.name() + "')"};
}

inline std::string python_tuple(std::span<const index_t> sizes) {
  std::string text = "(";
  for (const index_t size : sizes) text.append(text.size() > 1 ? ", " : "").append(std::to_string(size));
  return text.append(sizes.size() == 1 ? ",)" : ")");
}

/// Whether a file's shape is `dims`, less any of its leading sizes of 1.
inline bool shape_matches(const npy_header& header, std::span<const index_t> dims) {
  if (header.rank > dims.size()) return false;
  const auto first = dims.end() - static_cast<index_t>(header.rank);
  return std::all_of(dims.begin(), first, [](index_t size) { return size == 1; }) &&
         std::equal(first, dims.end(), header.shape.begin());
}

inline file_status check_shape(const npy_header& header, std::span<const index_t> dims) {
  if (shape_matches(header, dims)) return {};
  const auto shape = std::span(header.shape).first(std::min(header.rank, header.shape.size()));
  std::string text = header.rank > shape.size() ? "has " + std::to_string(header.rank) + " axes"
                                                : "has the shape " + python_tuple(shape);
  text.append(", but the tensor's is ").append(python_tuple(dims)).append(". ");

  std::array<index_t, 5> moved{};  // The tensor's sizes, with the channels last.
  std::copy(dims.begin(), dims.end(), moved.begin());
  std::rotate(moved.begin() + 1, moved.begin() + 2, moved.begin() + static_cast<index_t>(dims.size()));
  if (shape_matches(header, std::span(moved).first(dims.size()))) {
    text.append("Its channels are last. Save it as numpy.moveaxis(array, -1, ");
    text.append(std::to_string(1 - static_cast<index_t>(dims.size()))).append(")");
  } else {
    text.append("Save it in that shape, in the order N, C, spatial..., or change the tensor's spec");
  }
  return {errc::size_mismatch, "shape", text};
}

inline strides file_strides(const point& e, bool fortran_order) {
  if (fortran_order) return {1, e.n, {e.n * e.c, e.n * e.c * e.x[0], e.n * e.c * e.x[0] * e.x[1]}};
  const index_t plane = e.x[1] * e.x[2];
  return {e.c * e.x[0] * plane, e.x[0] * plane, {plane, e.x[2], 1}};
}

template <class Stored>
Stored stored_element(const char* bytes, index_t index, const npy_header& header) {
  std::array<char, sizeof(Stored)> raw;
  std::memcpy(raw.data(), bytes + index * index_t{sizeof raw}, sizeof raw);
  if (header.swapped) std::reverse(raw.begin(), raw.end());
  return __builtin_bit_cast(Stored, raw);
}

/// Refuses a finite value that would become infinite in `T`.
template <class Stored, class T>
file_status check_range(const char* bytes, index_t count, const npy_header& header) {
  if constexpr (sizeof(Stored) > sizeof(T)) {
    for (index_t i = 0; i < count; ++i) {
      const auto x = stored_element<Stored>(bytes, i, header);
      if (is_finite(static_cast<float>(static_cast<T>(x))) || !is_finite(x)) continue;
      char value[32];
      std::snprintf(value, sizeof value, "%.9g", static_cast<double>(x));
      const std::string type = std::is_same_v<T, bfloat16> ? "bfloat16" : npy_type_of<T>.name();
      return {errc::invalid_argument, "overflow",
              std::string("holds ") + value + ", which is too large for " + type +
                  ". Load it into a wider type, or scale it down"};
    }
  }
  return {};
}

/// Converts all `count` elements, rounding once, and zeroes the unused lanes of a last block. Or else it writes
/// nothing.
template <class Stored, class T>
file_status place_elements(const char* bytes, index_t count, const npy_header& header, const npy_tensor<T>& to) {
  [[maybe_unused]] const nearest_rounding rounding;
  if (file_status s = check_range<Stored, T>(bytes, count, header); !s.ok()) return s;
  const strides from = file_strides(to.extent, header.fortran_order);
  point blocks = to.extent;
  blocks.c = round_up(blocks.c, to.layout.block);
  for_each_row(blocks, [&](const point& p) {
    const index_t source = offset_of(from, p);
    const index_t target = offset_of(to.layout, p);
    for (index_t x = 0; x < blocks.x[2]; ++x) {
      const Stored value =
          p.c < to.extent.c ? stored_element<Stored>(bytes, source + x * from.spatial[2], header) : Stored{};
      to.data[target + x * to.layout.spatial[2]] = static_cast<T>(value);
    }
  });
  return {};
}

/// Writes to the tensor only once all the data has been read. The tensor's shape bounds what is allocated.
template <class T>
file_status read_npy(std::FILE* file, const npy_tensor<T>& to) {
  npy_header header;
  if (file_status s = read_npy_header(file, header); !s.ok()) return s;
  if (file_status s = check_type(header.type, npy_type_of<T>); !s.ok()) return s;
  const std::array<index_t, 5> dims = to.dims();
  if (file_status s = check_shape(header, std::span(dims).first(2 + to.axes)); !s.ok()) return s;

  const point& e = to.extent;
  const index_t count = e.x[0] * e.x[1] * e.x[2] * e.c * e.n;
  const index_t bytes = saturating_mul(count, header.type.bytes);
  if (bytes == 0) return {};
  const std::unique_ptr<char[]> data(new (std::nothrow) char[bytes]);
  if (data == nullptr) return {errc::out_of_memory, "path", "does not fit in memory"};
  if (file_status s = read_exactly(file, data.get(), bytes, "truncated data"); !s.ok()) return s;

  if constexpr (quantized_element<T>) {
    return place_elements<T>(data.get(), count, header, to);
  } else {
    if (header.type.bytes == 2) return place_elements<float16>(data.get(), count, header, to);
    if (header.type.bytes == 4) return place_elements<float>(data.get(), count, header, to);
    return place_elements<double>(data.get(), count, header, to);
  }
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
