// Pins the plan and scratch of every variant and pass of the benchmark suites, on every machine, so that a tuning shows
// as a diff of golden/. To accept one, run this test with KILN_UPDATE_GOLDEN=1.

#include <convolution/suite.hpp>
#include <cstdlib>
#include <iterator>

namespace {

using namespace kiln::detail;

template <class Triple>
std::string box(const Triple& x) {
  return std::to_string(x[0]) + "x" + std::to_string(x[1]) + "x" + std::to_string(x[2]);
}

void flag(std::ostream& out, bool set, const char* name) { out << (set ? " " : "") << (set ? name : ""); }

void print(std::ostream& out, const direct_plan& p) {
  const std::array<const char*, 3> uses{"outputs", "groups", "pixels"};
  out << (p.by_rows ? "rows " : "direct ") << p.lanes << " " << uses.at(static_cast<std::size_t>(p.use)) << " tile "
      << p.samples << "x" << box(p.points) << "*" << p.nr << " task " << p.block_samples << "x" << box(p.block) << "*"
      << p.slice_groups * p.slice_blocks;
  if (p.fold() > 1) out << " sub-pixel " << box(std::array{p.axes[0].fold, p.axes[1].fold, p.axes[2].fold});
  flag(out, p.holds_taps, "held");
  flag(out, p.stages_src, "stage-in");
  flag(out, p.stages_dst, "stage-out");
  flag(out, p.weight_stationary, "stationary");
  flag(out, p.block_tasks() > 1, "split");
  flag(out, p.keeps_slice, "by-slice");
  flag(out, p.packs_in_task, "own-pack");
  const std::array fetches{p.prefetches_src, p.prefetches_dst, p.prefetches_planes, p.prefetches_tile,
                           p.prefetches_row};
  for (std::size_t i = 0; i < fetches.size(); ++i)
    flag(out, fetches[i], std::array{"+in", "+out", "+planes", "+tile", "+row"}[i]);
  if (p.prefetch_interval > 0) out << " +every " << p.prefetch_interval;
}

void print(std::ostream& out, const gradient_plan& p) {
  const std::array<const char*, 3> uses{"channels", "columns", "groups"};
  out << "direct " << p.lanes << " " << uses.at(static_cast<std::size_t>(p.use)) << " tile " << p.mr << "*" << p.nr
      << " task " << p.blocks.block.n << "x" << box(p.blocks.block.x) << "*"
      << box(std::array{p.slice_groups, p.slice_channels, p.slice_outputs}) << " split " << p.partitions;
  flag(out, p.stages_src, "stage-in");
  flag(out, p.stages_diff, "stage-diff");
  flag(out, p.clips, "clips");
  if (p.prefetches) out << " +every " << p.prefetch_interval;
}

void print(std::ostream& out, const winograd::plan& p) {
  out << "winograd " << box(p.shape.tile) << " tile " << p.mr << "*" << p.nr << " task " << p.block << "*" << p.in.runs
      << "x" << p.in.run << "*" << p.out.runs << "x" << p.out.run << " split " << p.partitions;
  if (const std::array residues{p.residues(0), p.residues(1), p.residues(2)}; box(residues) != "1x1x1")
    out << " residues " << box(residues);
  flag(out, p.abutting, "abutting");
  flag(out, !p.in.in_place, "stage-in");
  flag(out, !p.out.in_place, "stage-out");
  flag(out, p.weight_stationary, "stationary");
  flag(out, p.packs_in_task, "own-pack");
  flag(out, p.in.fetched, "+in");
  flag(out, p.out.fetched, "+out");
  flag(out, p.prefetches_weights, "+weights");
}

void print(std::ostream& out, const im2col::plan& p) {
  out << "im2col " << p.lanes << " tile " << p.mr << "*" << p.nr << " split " << p.partitions << "x" << p.ranges;
}

void print(std::ostream& out, const inner_product::plan& p) {
  out << "inner product " << p.lanes << " tile " << p.mr << "*" << p.nr;
}

void print(std::ostream& out, const compact::plan& /*p*/) { out << "compact"; }

std::string plans_of(const conv_problem& forward, const machine& m) {
  std::ostringstream out;
  test::for_each_plan(forward, m, [&](const char* label, const request& r, const auto& plan) {
    out << "  " << label << " ";
    print(out, plan);
    out << ", " << plan.scratch(r.purpose).shared << "+" << plan.scratch(r.purpose).per_thread << " B\n";
  });
  return out.str();
}

/// Requires that the compiler chooses for an operator as the golden files' code does.
template <class Op>
void check_compiled_choice() {
  using kiln::pass;
  std::vector<std::size_t> bytes;
  test::for_each_plan(front_access::of<Op>::problem, this_machine,
                      [&](const char* /*label*/, const request& r, const auto& plan) {
                        bytes.push_back(plan.scratch(r.purpose).bytes(1));
                      });
  CHECK(bytes.front() == kiln::scratch_bytes<Op, pass::forward_packed>());
  CHECK(bytes.rbegin()[2] == kiln::scratch_bytes<Op, pass::forward>());
  CHECK(bytes.rbegin()[1] == kiln::scratch_bytes<Op, pass::backward_data>());
  CHECK(bytes.back() == kiln::scratch_bytes<Op, pass::backward_weights>());
}

}  // namespace

TEST_CASE("the compiler makes the choices that the golden files record") {
  constexpr kiln::conv_config config{.out_channels = 256, .kernel = 3, .padding = 1};
  check_compiled_choice<kiln::conv<kiln::spec<float, kiln::channels_last, 1, 256, 28, 28>, config>>();
  check_compiled_choice<kiln::conv<kiln::spec<float, kiln::channels_first, 1, 256, 4, 4>, config>>();
}

TEST_CASE("the plans of the benchmark suite are those of the golden files") {
  for (const machine& m : machines) {
    std::ostringstream plans;
    for (const char* suite : {"deconv", "conv"}) {
      for (const test::suite_layer& l : test::read_suite(suite)) {
        plans << l.name << ", channels-last\n" << plans_of(test::problem_of<kiln::channels_last>(l), m);
        plans << l.name << ", channels-first\n" << plans_of(test::problem_of<kiln::channels_first>(l), m);
      }
    }
    const std::string path = KILN_TEST_DIR "/convolution/golden/" + std::string(m.name) + ".txt";
    if (std::getenv("KILN_UPDATE_GOLDEN") != nullptr) std::ofstream(path) << plans.str();
    std::ifstream file(path);
    const auto wanted = test::split({std::istreambuf_iterator<char>(file), {}}, '\n');
    const auto found = test::split(plans.str(), '\n');
    const auto [w, f] = std::mismatch(wanted.begin(), wanted.end(), found.begin(), found.end());
    INFO(path << ":" << w - wanted.begin() + 1);
    CHECK((w == wanted.end() ? "" : *w) == (f == found.end() ? "" : *f));
  }
}
