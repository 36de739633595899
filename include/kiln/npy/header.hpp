// The header of a .npy file: a Python dictionary with the keys 'descr', 'fortran_order' and 'shape'.
#pragma once

#include <array>
#include <cstddef>
#include <kiln/core/integer.hpp>
#include <kiln/npy/status.hpp>
#include <span>
#include <string>
#include <string_view>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

inline constexpr std::string_view npy_magic = "\x93NUMPY";
inline constexpr bool is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;

struct npy_type {
  char kind = 'f';  ///< NumPy's letter.
  int bytes = 4;

  /// NumPy's, such as "float32".
  [[nodiscard]] std::string name() const {
    if (kind == 'b') return "bool";
    const char* const stem = kind == 'f'   ? "float"
                             : kind == 'i' ? "int"
                             : kind == 'u' ? "uint"
                             : kind == 'c' ? "complex"
                                           : nullptr;
    return stem != nullptr ? std::string(stem).append(std::to_string(8 * bytes)) : "something other than numbers";
  }
};

struct npy_header {
  npy_type type;
  bool swapped = false;  ///< Whether the byte order is not this machine's.
  bool fortran_order = false;
  std::size_t rank = 0;
  std::array<index_t, 5> shape{};  ///< The first sizes. One too large for an index is index_max.
};

/// Reads only the literals that a header can hold. Nothing is evaluated, and nothing nests.
class npy_header_parser {
 public:
  explicit npy_header_parser(std::string_view text) : rest_(text) {}

  file_status parse(npy_header& header) {
    bool has_type = false;
    bool has_order = false;
    bool has_shape = false;
    if (!take("{")) return malformed();
    while (!take("}")) {
      std::string_view key;
      if (!take_string(key) || !take(":")) return malformed();
      if (key == "descr" && !has_type) {
        has_type = true;
        if (file_status s = take_type(header); !s.ok()) return s;
      } else if (key == "fortran_order" && !has_order) {
        header.fortran_order = take("True");
        has_order = header.fortran_order || take("False");
        if (!has_order) return malformed();
      } else if (key == "shape" && !has_shape && take_shape(header)) {
        has_shape = true;
      } else {
        return malformed();
      }
      if (!take(",") && !next_is("}")) return malformed();
    }
    skip_space();
    return rest_.empty() && has_type && has_order && has_shape ? file_status{} : malformed();
  }

 private:
  static file_status malformed() { return {errc::bad_format, "header", "has a header that NumPy would not write"}; }

  void skip_space() {
    while (!rest_.empty() && std::string_view(" \t\r\n").find(rest_[0]) != std::string_view::npos) {
      rest_.remove_prefix(1);
    }
  }

  bool next_is(std::string_view token) {
    skip_space();
    return rest_.starts_with(token);
  }

  bool take(std::string_view token) {
    if (!next_is(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  bool take_string(std::string_view& contents) {
    if (!next_is("'") && !next_is("\"")) return false;
    const std::size_t end = rest_.find(rest_[0], 1);
    if (end == std::string_view::npos) return false;
    contents = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return true;
  }

  bool take_size(index_t& size) {
    const auto at_digit = [&] { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; };
    skip_space();
    if (!at_digit()) return false;
    for (size = 0; at_digit(); rest_.remove_prefix(1)) size = saturating_add(saturating_mul(size, 10), rest_[0] - '0');
    take("L");  // Python 2's mark of a long integer.
    return true;
  }

  bool take_shape(npy_header& header) {
    if (!take("(")) return false;
    for (header.rank = 0; !take(")"); ++header.rank) {
      index_t size = 0;
      if (!take_size(size)) return false;
      if (header.rank < header.shape.size()) header.shape[header.rank] = size;
      if (!take(",") && (header.rank == 0 || !next_is(")"))) return false;
    }
    return true;
  }

  file_status take_type(npy_header& header) {
    if (next_is("[")) return {errc::bad_format, "structured dtype", "holds records. Save one field, as array['name']"};
    std::string_view name;
    if (!take_string(name)) return malformed();
    header.swapped = name.starts_with(is_big_endian ? '<' : '>');
    if (name.find_first_of("<>=|") == 0) name.remove_prefix(1);
    if (name.starts_with('O')) {
      return {errc::bad_format, "object dtype", "holds pickled Python objects. Save one array of numbers in each file"};
    }
    index_t bytes = 0;
    npy_header_parser digits(name.substr(name.empty() ? 0 : 1));
    const bool sized = digits.take_size(bytes) && digits.rest_.empty() && bytes <= 32;
    header.type = sized ? npy_type{name[0], static_cast<int>(bytes)} : npy_type{'?', 0};
    return {};
  }

  std::string_view rest_;
};

/// All that comes before the data in a file of version 1, in C order and this machine's byte order.
inline std::string npy_preamble(npy_type type, std::span<const index_t> shape) {
  std::string text(npy_magic);
  text.append({1, 0, 0, 0});  // The version, and room for the length.
  const std::size_t start = text.size();
  text.append("{'descr': '").append(1, type.bytes == 1 ? '|' : (is_big_endian ? '>' : '<')).append(1, type.kind);
  text.append(std::to_string(type.bytes)).append("', 'fortran_order': False, 'shape': (");
  for (const index_t size : shape) text.append(std::to_string(size)).append(", ");
  text.append(")}");
  text.append(63 - text.size() % 64, ' ').append("\n");
  text[start - 2] = static_cast<char>((text.size() - start) % 256);
  text[start - 1] = static_cast<char>((text.size() - start) / 256);
  return text;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
