// Opening files, and replacing one so that a failure leaves the older contents whole.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <kiln/npy/status.hpp>
#include <memory>
#include <string>
#include <system_error>

#if defined(_WIN32)
#include <io.h>
#else
#include <unistd.h>
#endif

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct file_closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using open_file = std::unique_ptr<std::FILE, file_closer>;

inline std::error_code last_error() { return {errno, std::generic_category()}; }

/// The system would stop reading such a name early, and so use another file.
inline bool holds_nul(const std::filesystem::path& path) {
  return path.native().find(std::filesystem::path::value_type{}) != std::string::npos;
}

/// Null, with errno set, if it fails. `mode` is fopen's.
inline open_file open_path(const std::filesystem::path& path, const std::filesystem::path& mode) {
  errno = EINVAL;
  if (holds_nul(path)) return nullptr;
#if defined(_WIN32)
  return open_file(_wfopen(path.c_str(), mode.c_str()));  // fopen would read the name in the ANSI code page.
#else
  return open_file(std::fopen(path.c_str(), mode.c_str()));
#endif
}

/// Fails if `path` exists. Nobody may open the new file who may not open `older`, if there is such a file.
inline open_file create_like(const std::filesystem::path& path, [[maybe_unused]] const std::filesystem::path& older) {
#if defined(_WIN32)
  const int descriptor = _wopen(path.c_str(), O_WRONLY | O_BINARY | O_CREAT | O_EXCL, S_IREAD | S_IWRITE);
#else
  struct stat model {};
  const bool replaces = stat(older.c_str(), &model) == 0;
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
  if (descriptor >= 0 && replaces) {
    const bool same_group = fchown(descriptor, model.st_uid, model.st_gid) == 0 ||
                            fchown(descriptor, static_cast<uid_t>(-1), model.st_gid) == 0;
    fchmod(descriptor, model.st_mode & (same_group ? 0777 : 0707));
  }
#endif
  return open_file(descriptor < 0 ? nullptr : fdopen(descriptor, "wb"));
}

inline bool reach_disk(std::FILE* file) {
  if (std::fflush(file) != 0) return false;
#if defined(_WIN32)
  return _commit(_fileno(file)) == 0;
#else
  return fsync(fileno(file)) == 0 || errno == EINVAL;  // Not every file system can.
#endif
}

/// Where a chain of symbolic links ends, whether or not a file is there.
inline std::filesystem::path link_target(std::filesystem::path path) {
  std::error_code not_a_link;
  for (int hops = 0; hops < 64; ++hops) {
    const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

/// Creates a file of an unused name beside `target`.
inline open_file create_beside(const std::filesystem::path& target, std::filesystem::path& name) {
  const auto now = static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  for (std::uint64_t attempt = 0; attempt < 100; ++attempt) {
    name = target.parent_path() / std::string(".kiln-").append(std::to_string(now + attempt)).append(".part");
    if (open_file file = create_like(name, target); file != nullptr || errno != EEXIST) return file;
  }
  return nullptr;
}

/// Makes `path` hold what `write(file)` writes, if that returns true. A device or pipe is written directly.
template <class F>
file_status replace_file(const std::filesystem::path& path, F write) {
  namespace fs = std::filesystem;
  if (holds_nul(path) || path.empty())
    return file_failure("written", std::make_error_code(std::errc::invalid_argument));
  if (!path.has_filename()) return file_failure("written", std::make_error_code(std::errc::is_a_directory));
  std::error_code failed;
  const fs::file_status older = fs::status(path, failed);
  if (!fs::status_known(older)) return file_failure("written", failed);
  if (fs::exists(older) && !fs::is_regular_file(older)) {
    open_file file = open_path(path, "wb");
    if (file != nullptr && write(file.get()) && std::fclose(file.release()) == 0) return {};
    return file_failure("written", last_error());
  }
  // Renaming would replace even a file that is protected from writing.
  if (fs::exists(older) && open_path(path, "ab") == nullptr) return file_failure("written", last_error());

  const fs::path target = link_target(path);
  fs::path part;
  open_file file = create_beside(target, part);
  if (file == nullptr) return file_failure("created in its folder", last_error());
  if (write(file.get()) && reach_disk(file.get()) && std::fclose(file.release()) == 0) {
    fs::rename(part, target, failed);
    if (!failed) return {};
  } else {
    failed = last_error();
  }
  file.reset();
  std::error_code ignored;
  fs::remove(part, ignored);
  return file_failure("written", failed);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
