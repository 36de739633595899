// Pins every variant's plan for the benchmark suite, on every machine, so that a tuning shows as a diff of golden/.
// To accept one, run this test with KILN_UPDATE_GOLDEN=1.
#include <cmath>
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
  flag(out, !p.in.in_place, "stage-in");
  flag(out, !p.out.in_place, "stage-out");
  flag(out, p.weight_stationary, "stationary");
  flag(out, p.packs_in_task, "own-pack");
  flag(out, p.in.fetched, "+in");
  flag(out, p.out.fetched, "+out");
  flag(out, p.prefetches_weights, "+weights");
}

template <class Layout>
void print_layer(std::ostream& out, const test::suite_layer& l, const char* layout, const machine& m) {
  const conv_problem forward = test::problem_of<Layout>(l.shape);
  const conv_problem adjoint = adjoint_of(forward);
  const auto line = [&](const char* label, const auto& plan) {
    out << "  " << label << " ";
    print(out, plan);
    out << "\n";
  };
  out << l.name << ", " << layout << "\n";
  const auto ranked = direct_algorithm::candidates({forward}, m);
  for (int i = 0; i < ranked.count; ++i) line("packed", direct_algorithm::plan({forward}, m, ranked.entries[i].choice));
  const auto shapes = winograd_algorithm::candidates({forward}, m);
  for (int i = 0; allows_winograd(l.shape) && i < shapes.count; ++i)
    line("packed", winograd_algorithm::plan({forward}, m, shapes.entries[i].choice));
  line("data", direct_algorithm::plan({adjoint}, m, direct_algorithm::candidates({adjoint}, m).entries[0].choice));
  line("weights", direct_weights_algorithm::candidates({forward, conv_job::gradient}, m).entries[0].choice);
}

}  // namespace

TEST_CASE("the plans of the benchmark suite are those of the golden files") {
  for (const machine& m : machines) {
    std::ostringstream plans;
    for (const test::suite_layer& l : test::read_suite("deconv")) {
      print_layer<kiln::channels_last>(plans, l, "channels-last", m);
      print_layer<kiln::channels_first>(plans, l, "channels-first", m);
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
