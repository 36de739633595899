// Opening files, and replacing one so that a failure leaves the older contents whole.
#pragma once

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <kiln/core/status.hpp>
#include <memory>
#include <string>
#include <system_error>

#if __has_include(<unistd.h>)
#include <unistd.h>
#endif

namespace kiln::detail::inline KILN_DETAIL_TARGET {

struct file_closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using open_file = std::unique_ptr<std::FILE, file_closer>;

inline constexpr status file_failure{errc::io_error, "path"};

/// The system would stop reading such a name early, and so use another file.
inline bool holds_nul(const std::filesystem::path& path) { return path.string().find('\0') != std::string::npos; }

inline open_file open_path(const std::filesystem::path& path, const char* mode) {
  return open_file(std::fopen(path.string().c_str(), mode));
}

inline bool reach_disk(std::FILE* file) {
  if (std::fflush(file) != 0) return false;
#if __has_include(<unistd.h>)
  return fsync(fileno(file)) == 0 || errno == EINVAL;  // Not every file system can.
#else
  return true;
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
    if (open_file file = open_path(name, "wbx"); file != nullptr || errno != EEXIST) return file;
  }
  return nullptr;
}

/// Makes `path` hold what `write(file)` writes, if that returns true. A device or pipe is written directly.
template <class F>
status replace_file(const std::filesystem::path& path, F write) {
  namespace fs = std::filesystem;
  std::error_code failed;
  const fs::file_status older = fs::status(path, failed);
  if (holds_nul(path) || !path.has_filename() || !fs::status_known(older)) return file_failure;
  if (fs::exists(older) && !fs::is_regular_file(older)) {
    open_file file = open_path(path, "wb");
    return file != nullptr && write(file.get()) && std::fclose(file.release()) == 0 ? status{} : file_failure;
  }
  // Renaming would replace even a file that is protected from writing.
  if (fs::exists(older) && open_path(path, "ab") == nullptr) return file_failure;

  const fs::path target = link_target(path);
  fs::path part;
  open_file file = create_beside(target, part);
  if (file == nullptr) return file_failure;
  if (fs::exists(older)) fs::permissions(part, older.permissions() & fs::perms::all, failed);
  if (write(file.get()) && reach_disk(file.get()) && std::fclose(file.release()) == 0) {
    fs::rename(part, target, failed);
    if (!failed) return {};
  }
  file.reset();
  fs::remove(part, failed);
  return file_failure;
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
