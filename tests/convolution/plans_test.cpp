// The planners are ordinary functions, so here they run on every benchmark layer and on huge ones, for every machine.
#include <algorithm>
#include <fstream>
#include <kiln/deconv.hpp>
#include <sstream>
#include <support/catch.hpp>
#include <vector>

namespace {

using namespace kiln::detail;
using kiln::index_t;

struct layer {
  std::string name;
  point extent;
  int rank;
  kiln::deconv_config config;
};

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

kiln::axes parse_axes(const std::string& text) {
  kiln::axes result;
  for (const std::string& size : split(text, 'x')) result.values.at(result.count++) = std::stol(size);
  return result;
}

std::vector<layer> all_layers() {
  std::vector<layer> result{
      {"poster", {1, 64, {1, 20'000, 30'000}}, 2, {.out_channels = 32, .kernel = 4, .stride = 2, .padding = 1}},
      {"atrous", {1, 256, {1, 128, 128}}, 2, {.out_channels = 256, .kernel = 3, .padding = 36, .dilation = 36}},
      {"volume", {kiln::dynamic, 320, {64, 64, 64}}, 3, {.out_channels = 320, .kernel = 3, .stride = 2}},
      {"many_groups",
       {1, 20'000, {1, 1, 5000}},
       1,
       {.out_channels = 20'000, .kernel = 4, .stride = 2, .groups = 20'000}}};
  for (const char* suite : {"deconv", "deconv_extra"}) {
    std::ifstream file(std::string(KILN_TEST_DIR "/../benchmarks/suite/") + suite + ".csv");
    std::string line;
    REQUIRE(std::getline(file, line));
    while (std::getline(file, line)) {
      const auto field = split(line, ',');
      const kiln::axes input = parse_axes(field.at(6));
      point extent{std::stol(field[2]), std::stol(field[3]), {1, 1, 1}};
      std::copy_n(input.values.begin(), input.count, extent.x.end() - input.count);
      result.push_back({field[0],
                        extent,
                        input.count,
                        {.out_channels = std::stol(field[4]),
                         .kernel = parse_axes(field.at(7)),
                         .stride = parse_axes(field.at(8)),
                         .padding = parse_axes(field.at(9)),
                         .output_padding = parse_axes(field.at(10)),
                         .groups = std::stol(field[5]),
                         .dilation = parse_axes(field.at(11))}});
    }
  }
  return result;
}

template <class Layout>
conv_problem problem_of(const conv_geometry& g) {
  const auto strides = [](const point& p) { return Layout::strides({1, p.c, 3, p.x}); };
  return with_unit_axes_first({g, strides(g.src_extent()), strides(g.dst_extent())});
}

constexpr index_t mebibyte = index_t{1} << 20U;

/// Calls `body(forward, adjoint, machine, batch)` for every layer, plain layout and machine.
template <class F>
void for_each_problem(F body) {
  for (const layer& l : all_layers()) {
    const conv_geometry g = make_geometry(l.config, l.extent, l.rank);
    for (const machine& m : machines) {
      INFO(l.name << " on " << m.name);
      const index_t batch = g.batch == kiln::dynamic ? typical_batch : g.batch;
      body(problem_of<kiln::channels_last>(g), problem_of<kiln::channels_last>(adjoint_of(g)), m, batch);
      INFO("channels-first");
      body(problem_of<kiln::channels_first>(g), problem_of<kiln::channels_first>(adjoint_of(g)), m, batch);
    }
  }
}

/// Whether a pass takes over a millisecond, at three multiply-adds of a vector in a nanosecond.
bool is_large(double cost_per_sample, index_t batch) { return cost_per_sample * static_cast<double>(batch) > 3e6; }

}  // namespace

TEST_CASE("forward and backward_data fit the registers, bound their scratch, and split large layers") {
  for_each_problem([](const conv_problem& forward, const conv_problem& adjoint, const machine& m, index_t batch) {
    for (const conv_problem* problem : {&forward, &adjoint}) {
      INFO((problem == &forward ? "forward" : "backward_data"));
      const direct_plan p = make_plan(*problem, m, rank_tilings(*problem, m), -1);
      CHECK(p.mr() * p.nr + 2 <= m.registers);
      const index_t own =
          p.src_stage().size + p.dst_stage().size + p.bias_size() + (p.packs_in_task ? p.slice_weights() : 0);
      CHECK(4 * own + 1024 < 2 * mebibyte);
      if (is_large(p.cost_per_sample, batch)) CHECK(p.tasks(batch) >= 64);
    }
  });
}

TEST_CASE("backward_weights fits the registers, bounds its scratch, and splits large layers") {
  for_each_problem([](const conv_problem& /*forward*/, const conv_problem& adjoint, const machine& m, index_t batch) {
    const gradient_plan p = plan_gradient(adjoint, m);
    CHECK(p.mr * p.nr + 2 <= m.registers);
    CHECK(4 * (p.src_stage().size + p.diff_stage_size() + 2 * p.slice_sums()) + 1024 < 2 * mebibyte);
    CHECK((p.partitions == 1 || 4 * p.partitions * p.slices() * p.slice_sums() <= 8 * mebibyte));
    if (is_large(p.cost_per_sample, batch)) CHECK(p.slices() * min(p.partitions, p.blocks.count(batch)) >= 64);
  });
}
