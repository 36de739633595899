// The planners are ordinary functions, so here they run on every benchmark layer and on huge ones, for every machine.
#include <convolution/suite.hpp>

namespace {

using namespace kiln::detail;
using kiln::index_t;

std::vector<test::suite_layer> all_layers() {
  const auto layer = [](const char* name, point extent, int rank, const kiln::deconv_config& config) {
    return test::suite_layer{name, make_geometry(config, extent, rank).shape};
  };
  std::vector result{
      layer("poster", {1, 64, {1, 20'000, 30'000}}, 2, {.out_channels = 32, .kernel = 4, .stride = 2, .padding = 1}),
      layer("atrous", {1, 256, {1, 128, 128}}, 2, {.out_channels = 256, .kernel = 3, .padding = 36, .dilation = 36}),
      layer("volume", {kiln::dynamic, 320, {64, 64, 64}}, 3, {.out_channels = 320, .kernel = 3, .stride = 2}),
      layer("many_groups", {1, 20'000, {1, 1, 5000}}, 1,
            {.out_channels = 20'000, .kernel = 4, .stride = 2, .groups = 20'000})};
  for (const char* suite : {"deconv", "deconv_extra"}) {
    for (const test::suite_layer& l : test::read_suite(suite)) result.push_back(l);
  }
  return result;
}

constexpr index_t mebibyte = index_t{1} << 20U;

/// Calls `body(forward, machine, batch)` for every layer, plain layout and machine.
template <class F>
void for_each_problem(F body) {
  for (const test::suite_layer& l : all_layers()) {
    for (const machine& m : machines) {
      INFO(l.name << " on " << m.name);
      body(test::problem_of<kiln::channels_last>(l.shape), m, l.shape.planned_batch());
      INFO("channels-first");
      body(test::problem_of<kiln::channels_first>(l.shape), m, l.shape.planned_batch());
    }
  }
}

/// Whether a pass takes over a millisecond, at three multiply-adds of a vector in a nanosecond.
bool is_large(double cost_per_sample, index_t batch) { return cost_per_sample * static_cast<double>(batch) > 3e6; }

}  // namespace

TEST_CASE("forward and backward_data fit the registers, bound their scratch, and split large layers") {
  for_each_problem([](const conv_problem& forward, const machine& m, index_t batch) {
    for (const conv_problem& problem : {forward, adjoint_of(forward)}) {
      INFO((problem.flipped ? "backward_data" : "forward"));
      const direct_plan p =
          direct_algorithm::plan({problem}, m, direct_algorithm::candidates({problem}, m).entries[0].choice);
      CHECK(p.mr() * p.nr + 2 <= m.registers);
      CHECK(p.scratch(conv_job::plain).per_thread + 1024 < 2 * mebibyte);
      if (is_large(p.cost_per_sample, batch)) CHECK(p.tasks(batch) >= 64);
    }
  });
}

TEST_CASE("backward_weights fits the registers, bounds its scratch, and splits large layers") {
  for_each_problem([](const conv_problem& forward, const machine& m, index_t batch) {
    const gradient_plan p = direct_weights_algorithm::candidates({forward, conv_job::gradient}, m).entries[0].choice;
    CHECK(p.mr * p.nr + 2 <= m.registers);
    CHECK(p.scratch().per_thread + 1024 < 2 * mebibyte);
    CHECK(p.scratch().shared <= 8 * mebibyte);
    if (is_large(p.cost_per_sample, batch)) CHECK(p.slices() * min(p.partitions, p.blocks.count(batch)) >= 64);
  });
}
