// kiln::file_status: a status with a sentence about the file.
#pragma once

#include <concepts>
#include <filesystem>
#include <kiln/core/status.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace kiln {

/// What the file functions return. As a plain status it loses only its text.
struct [[nodiscard]] file_status : status {
  KILN_DETAIL_INLINE file_status(status s = {}, std::string sentence = {}) : status(s), text(std::move(sentence)) {}
  KILN_DETAIL_INLINE file_status(errc cause, const char* name, std::string sentence)
      : status{cause, name}, text(std::move(sentence)) {}

  std::string text;  ///< After a failure: the file, what is wrong with it, and what to do. In UTF-8 on Windows.
};

/// As for a status, with the text in what(). It is a template so that `check({code, name})` still means a status.
template <std::same_as<file_status> Status>
KILN_DETAIL_INLINE void check(const Status& s) {
#if defined(__cpp_exceptions)
  if (!s.ok() && !s.text.empty()) throw error(s, s.text);
#endif
  check(static_cast<const status&>(s));
}

namespace detail::inline KILN_DETAIL_TARGET {

/// The system refused to `act` on the file.
inline file_status file_failure(const char* act, std::error_code reason) {
  const std::error_condition portable = reason.default_error_condition();
  const index_t number = portable.category() == std::generic_category() ? portable.value() : 0;
  return {{errc::io_error, "path", number}, std::string("cannot be ").append(act).append(": ") + reason.message()};
}

/// Puts the file's name before the text of a failure.
inline file_status about(const std::filesystem::path& path, file_status s) {
  if (s.ok()) return s;
  std::string name = "\"";
  for (const char c : path.string()) name += static_cast<unsigned char>(c) < ' ' ? '?' : c;
  s.text.insert(0, name + "\" ");
  return s;
}

}  // namespace detail::inline KILN_DETAIL_TARGET
}  // namespace kiln
