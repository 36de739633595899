// The layers of the benchmark suites, for tests that run the planners as ordinary functions.
#pragma once

#include <algorithm>
#include <fstream>
#include <kiln/deconv.hpp>
#include <sstream>
#include <string>
#include <support/catch.hpp>
#include <vector>

namespace test {

struct suite_layer {
  std::string name;
  kiln::detail::conv_geometry shape;
};

inline std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

inline kiln::axes parse_axes(const std::string& text) {
  kiln::axes result;
  for (const std::string& size : split(text, 'x')) result.values.at(result.count++) = std::stol(size);
  return result;
}

inline std::vector<suite_layer> read_suite(const std::string& suite) {
  std::vector<suite_layer> result;
  std::ifstream file(KILN_TEST_DIR "/../benchmarks/suite/" + suite + ".csv");
  std::string line;
  REQUIRE(std::getline(file, line));
  while (std::getline(file, line)) {
    const auto field = split(line, ',');
    const kiln::axes input = parse_axes(field.at(6));
    kiln::detail::point extent{std::stol(field[2]), std::stol(field[3]), {1, 1, 1}};
    std::copy_n(input.values.begin(), input.count, extent.x.end() - input.count);
    const kiln::deconv_config config{.out_channels = std::stol(field[4]),
                                     .kernel = parse_axes(field.at(7)),
                                     .stride = parse_axes(field.at(8)),
                                     .padding = parse_axes(field.at(9)),
                                     .output_padding = parse_axes(field.at(10)),
                                     .groups = std::stol(field[5]),
                                     .dilation = parse_axes(field.at(11))};
    result.push_back({field[0], kiln::detail::make_geometry(config, extent, input.count).shape});
  }
  return result;
}

/// Forward in float, with both tensors in one layout.
template <class Layout>
kiln::detail::conv_problem problem_of(const kiln::detail::conv_geometry& g) {
  const auto strides = [](const kiln::detail::point& p) { return Layout::strides({1, p.c, 3, p.x}); };
  return kiln::detail::with_unit_axes_first({g, strides(g.src_extent()), strides(g.dst_extent())});
}

}  // namespace test
