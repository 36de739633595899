// How a call reports a failure that the compiler could not foresee.
#pragma once

#include <kiln/core/config.hpp>

#if defined(__cpp_exceptions)
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#else
#include <cstdlib>
#endif

namespace kiln {

enum class errc {
  ok,
  null_pointer,
  size_mismatch,
  overlap,
  invalid_argument,
  scratch_too_small,
  out_of_memory,
  io_error,
  bad_format,
  communication,
};

/// The result of a call. When it is not ok(), the call has written nothing.
struct [[nodiscard]] status {
  errc code = errc::ok;
  const char* argument = "";  ///< The name of the argument at fault, such as "dst". Never null.

  /// For a length, a batch or a scratch of the wrong size: what it is, and what it must be. Otherwise they are equal,
  /// except that `given` is the system's errno for an io_error.
  index_t given = 0;
  index_t needed = 0;

  [[nodiscard]] KILN_DETAIL_INLINE constexpr bool ok() const { return code == errc::ok; }

  [[nodiscard]] KILN_DETAIL_INLINE constexpr const char* message() const {
    switch (code) {
      case errc::ok:
        return "success";
      case errc::null_pointer:
        return "the pointer is null";
      case errc::size_mismatch:
        return "the length or the batch does not match";
      case errc::overlap:
        return "an output overlaps another argument";
      case errc::invalid_argument:
        return "the value is out of range";
      case errc::scratch_too_small:
        return "the scratch is smaller than kiln::scratch_bytes";
      case errc::out_of_memory:
        return "out of memory";
      case errc::io_error:
        return "the file cannot be read or written";
      case errc::bad_format:
        return "the file's format is wrong";
      case errc::communication:
        return "the group could not communicate, or another member's arguments were refused";
    }
    return "unknown error";
  }
};

#if defined(__cpp_exceptions)
/// What check() throws. what() reads "kiln: <argument>: <message>", and goes on with any numbers that the status has.
class error : public std::runtime_error {
 public:
  KILN_DETAIL_INLINE explicit error(status s) : error(s, explain(s)) {}
  KILN_DETAIL_INLINE error(status s, const std::string& text)
      : std::runtime_error(std::string("kiln: ").append(name(s)).append(": ").append(text)),
        code(s.code),
        argument(name(s)) {}

  [[nodiscard]] KILN_DETAIL_INLINE const char* message() const { return status{code, argument}.message(); }

  errc code;
  const char* argument;

 private:
  KILN_DETAIL_INLINE static const char* name(status s) { return s.argument != nullptr ? s.argument : ""; }

  KILN_DETAIL_INLINE static std::string explain(status s) {
    std::string text = s.message();
    if (s.given == s.needed) return text;
    if (s.code == errc::io_error) return text.append(": ").append(std::strerror(static_cast<int>(s.given)));
    char numbers[80];
    std::snprintf(numbers, sizeof numbers, ": it is %td, and must be %td", s.given, s.needed);
    return text.append(numbers);
  }
};
#endif

namespace detail::inline KILN_DETAIL_TARGET {

// Two names, so that units built with and without exceptions can be linked together.
#if defined(__cpp_exceptions)
[[noreturn, gnu::cold]] inline void throw_error(status s) { throw error(s); }
[[noreturn]] KILN_DETAIL_INLINE void fail(status s) { throw_error(s); }
#else
[[noreturn]] KILN_DETAIL_INLINE void fail(status /*unused*/) { std::abort(); }
#endif

}  // namespace detail::inline KILN_DETAIL_TARGET

/// Throws kiln::error unless `s` is ok. Without exceptions, aborts.
KILN_DETAIL_INLINE constexpr void check(status s) {
  if (!s.ok()) detail::fail(s);
}

}  // namespace kiln
