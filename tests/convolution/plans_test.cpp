// The planners are ordinary functions, so here they run on every benchmark layer and on huge ones, for every machine.
#include <convolution/suite.hpp>
#include <support/share.hpp>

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
  for (const char* suite : {"deconv", "deconv_extra", "conv"}) {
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
      body(test::problem_of<kiln::channels_last>(l), m, l.shape.planned_batch());
      INFO("channels-first");
      body(test::problem_of<kiln::channels_first>(l), m, l.shape.planned_batch());
    }
  }
}

/// Whether a pass takes over a millisecond, at three multiply-adds of a vector in a nanosecond.
bool is_large(double cost_per_sample, index_t batch) { return cost_per_sample * static_cast<double>(batch) > 3e6; }

}  // namespace

TEST_CASE("forward and backward_data fit the registers, and split large layers") {
  for_each_problem([](const conv_problem& forward, const machine& m, index_t batch) {
    for (const conv_problem& problem : {forward, adjoint_of(forward)}) {
      INFO((problem.flipped ? "backward_data" : "forward"));
      const direct_plan p =
          direct_algorithm::plan({problem}, m, direct_algorithm::candidates({problem}, m).entries[0].choice);
      CHECK(p.mr() * p.nr + 2 <= m.registers);
      if (is_large(p.cost_per_sample, batch)) CHECK(p.tasks(batch) >= 64);
    }
  });
}

TEST_CASE("backward_weights fits the registers, and splits large layers") {
  for_each_problem([](const conv_problem& forward, const machine& m, index_t batch) {
    const gradient_plan p =
        direct_weights_algorithm::candidates({forward.flipped ? adjoint_of(forward) : forward, conv_job::gradient}, m)
            .entries[0]
            .choice;
    CHECK((p.depthwise() ? (p.mr + p.nr) * p.vectors + 1 : p.mr * p.nr + 2) <= m.registers);
    // Each partition takes a copy of the gradient, and the limit on scratch comes first.
    const bool room_for_more = p.scratch().shared < mebibyte;
    if (is_large(p.cost_per_sample, batch) && room_for_more)
      CHECK(p.slices() * min(p.partitions, p.blocks.count(batch)) >= 64);
  });
}

TEST_CASE("by default, packed weights and scratch stay within their limits") {
  const auto check = [](const conv_problem& forward, const machine& m, index_t /*batch*/) {
    index_t copy = 0;
    test::for_each_plan(forward, m, [&](const char* label, const request& r, const auto& plan) {
      INFO(label);
      const scratch_need need = plan.scratch(r.purpose);
      CHECK(need.per_thread < (m.level2_bytes > 0 ? 2 * mebibyte : 32 * 1024));
      if constexpr (requires { plan.packed_size(); }) {
        if (r.purpose == conv_job::packed)
          CHECK(4 * plan.packed_size() <= std::max<index_t>(6 * forward.weight_bytes(), 4096));
        if (r.purpose == conv_job::packed ? copy == 0 : std::is_same_v<decltype(plan), const direct_plan&>)
          copy = std::max(copy, 4 * plan.packed_size());
      }
      CHECK(need.shared + need.per_thread <= 2 * mebibyte + copy);
    });
  };
  for_each_problem(check);

  // One window of these is larger than the limit.
  const std::array<std::pair<point, kiln::deconv_config>, 3> huge{
      {{{256, 100, {1, 1, 1}}, {.out_channels = 4096, .kernel = 7}},
       {{1, 512, {1, 64, 64}}, {.out_channels = 512, .kernel = 31, .padding = 15}},
       {{1, 150, {1, 64, 64}}, {.out_channels = 150, .kernel = 64, .stride = 32, .padding = 16}}}};
  for (const auto& [extent, config] : huge) {
    INFO("kernel " << config.kernel[0]);
    conv_problem p = test::problem_of<kiln::channels_first>({"", make_geometry(config, extent, 2).shape});
    check(p, machines[0], 1);
    p.src_kind = p.dst_kind = p.weights_kind = element_kind::f16;
    check(p, machines[1], 1);
  }
}

TEST_CASE("a budget is kept, or the least that is named instead is enough") {
  for (const char* suite : {"deconv", "conv"}) {
    test::dice random(1);
    for (const test::suite_layer& l : test::read_suite(suite)) {
      const machine& m = machines[random.below(std::ssize(machines))];
      conv_problem p =
          random.below(2) == 0 ? test::problem_of<kiln::channels_first>(l) : test::problem_of<kiln::channels_last>(l);
      p.scratch_budget = random.pick({1, 2000, 30'000, 300'000});
      INFO(l.name << " on " << m.name << " within " << p.scratch_budget);
      const auto need_of = [&](const request& r) {
        index_t bytes = 0;
        test::for_each_variant(algorithms{}, r, m, false, [&](const auto& plan) {
          bytes = static_cast<index_t>(plan.scratch(r.purpose).bytes(1));
        });
        return bytes;
      };
      for (request r : {request{p}, request{p, conv_job::plain}, request{adjoint_of(p), conv_job::plain},
                        request{p.flipped ? adjoint_of(p) : p, conv_job::gradient}}) {
        INFO("job " << static_cast<int>(r.purpose) << (r.problem.flipped ? ", flipped" : ""));
        const index_t first = need_of(r);
        if (first <= p.scratch_budget) continue;
        r.problem.scratch_budget = first;
        CHECK(need_of(r) <= first);
        r.problem.scratch_budget = first - 64;
        CHECK(need_of(r) == first);
      }
    }
  }
}
