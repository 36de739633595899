// What the programs that tests compile against an exported header share.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <kiln/core/status.hpp>
#include <span>
#include <string_view>
#include <vector>

namespace driver {

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

inline void refused(kiln::status s, kiln::errc code, std::string_view argument) {
  require(s.code == code && std::string_view(s.argument).starts_with(argument), argument.data());
}

inline std::vector<float> read_all() {
  std::vector<float> values;
  for (float value = 0; std::fread(&value, sizeof value, 1, stdin) == 1;) values.push_back(value);
  return values;
}

inline void write(std::span<const float> values) {
  require(values.empty() || std::fwrite(values.data(), sizeof(float), values.size(), stdout) == values.size(), "write");
}

/// Every float in it is a NaN.
inline std::vector<std::byte> poisoned(std::size_t size) { return std::vector<std::byte>(size, std::byte{0xff}); }

}  // namespace driver
