// The layers of the benchmark suites, for tests that run the planners as ordinary functions.
#pragma once

#include <algorithm>
#include <fstream>
#include <functional>
#include <kiln/conv.hpp>
#include <sstream>
#include <string>
#include <support/catch.hpp>
#include <vector>

namespace test {

struct suite_layer {
  std::string name;
  kiln::detail::conv_geometry shape;
  bool flipped = false;  ///< Whether it is a convolution.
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
    const auto add = [&](auto config) {
      config.out_channels = std::stol(field[4]);
      config.groups = std::stol(field[5]);
      config.kernel = parse_axes(field.at(7));
      config.stride = parse_axes(field.at(8));
      config.padding = parse_axes(field.at(9));
      config.dilation = parse_axes(field.at(11));
      result.push_back(
          {field[0], kiln::detail::make_geometry(config, extent, input.count).shape, suite.starts_with("conv")});
    };
    if (suite.starts_with("conv")) {
      add(kiln::conv_config{});
    } else {
      add(kiln::deconv_config{.output_padding = parse_axes(field.at(10))});
    }
  }
  return result;
}

/// Forward in float, with both tensors in one layout.
template <class Layout>
kiln::detail::conv_problem problem_of(const suite_layer& l) {
  const kiln::detail::conv_geometry& g = l.shape;
  const auto strides = [](const kiln::detail::point& p) { return Layout::strides({1, p.c, 3, p.x}); };
  return kiln::detail::with_unit_axes_first({.shape = g,
                                             .src = strides(g.src_extent()),
                                             .dst = strides(g.dst_extent()),
                                             .flipped = l.flipped,
                                             .post = {.bias = true}});
}

/// Calls `body(plan)` for the variants of a request in their order, or only for the first. It runs as ordinary code
/// what select.hpp has the compiler do for one machine.
template <class F, class... A>
void for_each_variant(kiln::detail::algorithm_list<A...> /*list*/, const kiln::detail::request& r,
                      const kiln::detail::machine& m, bool all, F body) {
  struct offers {
    std::vector<std::function<void()>> variants;
    bool wins = false;
  };
  double yardstick = 1e300;
  std::vector<offers> from_last;
  const auto ask = [&]<class Algorithm>(Algorithm /*unused*/) {
    auto ranked = Algorithm::candidates(r, m);
    offers& o = from_last.emplace_back();
    if (ranked.count == 0) return;
    o.wins = kiln::detail::undercuts<Algorithm>(r, ranked.entries[0].score, yardstick);
    if constexpr (Algorithm::estimates) {
      const auto rough = std::exchange(ranked, {});
      for (int i = 0; i < rough.count; ++i) {
        const double score = Algorithm::plan(r, m, rough.entries[i].choice).score;
        ranked.offer({rough.entries[i].choice, score, score});
      }
      o.wins = o.wins && kiln::detail::undercuts<Algorithm>(r, ranked.entries[0].score, yardstick);
    }
    if (yardstick == 1e300) yardstick = kiln::detail::price_of(r, ranked.entries[0]);
    for (int i = 0; i < ranked.count; ++i) {
      if ((i == 0 && o.wins) || ranked.entries[i].score < kiln::detail::over_budget)
        o.variants.emplace_back([&, choice = ranked.entries[i].choice] { body(Algorithm::plan(r, m, choice)); });
    }
  };
  const std::array<std::function<void()>, sizeof...(A)> askers{[&] { ask(A{}); }...};
  std::for_each(askers.rbegin(), askers.rend(), [](const auto& asker) { asker(); });

  const auto winner = std::find_if(from_last.rbegin(), from_last.rend(), [](const offers& o) { return o.wins; });
  std::rotate(from_last.rbegin(), winner, std::next(winner));
  if (!all) return from_last.back().variants.front()();
  for (auto o = from_last.rbegin(); o != from_last.rend(); ++o) {
    for (const auto& variant : o->variants) variant();
  }
}

/// Calls `body(label, request, plan)` for every variant of packed forward, and for the choice in each other pass.
template <class F>
void for_each_plan(const kiln::detail::conv_problem& forward, const kiln::detail::machine& m, F body) {
  using kiln::detail::conv_job;
  kiln::index_t bytes = 0;
  bool transforms = false;
  const auto visit = [&](const char* label, const kiln::detail::request& r) {
    for_each_variant(kiln::detail::algorithms{}, r, m, r.purpose == conv_job::packed,
                     [&]<class Plan>(const Plan& plan) {
                       if constexpr (requires { plan.packed_size(); }) {
                         if (bytes == 0) transforms = std::is_same_v<Plan, kiln::detail::winograd::pass_plan>;
                         if (bytes == 0) bytes = plan.packed_size() * forward.element_bytes();
                       }
                       body(label, r, plan);
                     });
  };
  visit("packed", {forward});
  visit("plain", {forward, conv_job::plain, bytes, transforms});
  visit("data", {adjoint_of(forward), conv_job::plain, bytes});
  visit("weights", {forward.flipped ? adjoint_of(forward) : forward, conv_job::gradient, bytes});
}

}  // namespace test
