#include <algorithm>
#include <chrono>
#include <kiln/tune.hpp>
#include <limits>
#include <set>
#include <string>
#include <thread>

#include "support/catch.hpp"

namespace {

/// Counts the questions that it is asked, since a layer this small is never shared out.
struct counting_executor {
  int asked = 0;
  int threads() { return ++asked, 2; }
  template <class F>
  void run(kiln::index_t tasks, F f) {
    kiln::serial::run(tasks, f);
  }
};

using op = kiln::deconv<kiln::spec<float, kiln::channels_last, kiln::dynamic, 3, 9>,
                        kiln::deconv_config{.out_channels = 2, .kernel = 1, .variant = 1}>;

}  // namespace

TEST_CASE("tune times every variant once, fastest first") {
  counting_executor executor;
  const auto results = kiln::tune<op>(executor, {.batch = 3, .seconds = 1e-4});

  REQUIRE(results.size() == op::variants);
  std::set<int> variants;
  std::set<std::string> descriptions;
  for (const kiln::tune_result& result : results) {
    CHECK(result.seconds > 0);
    CHECK(kiln::detail::interval{0, op::variants}.holds(result.variant));
    variants.insert(result.variant);
    descriptions.insert(result.description);
  }
  CHECK(variants.size() == results.size());
  CHECK(descriptions.size() == results.size());
  CHECK(std::is_sorted(results.begin(), results.end(), [](auto& a, auto& b) { return a.seconds < b.seconds; }));
  CHECK(executor.asked >= 5 * op::variants);
}

TEST_CASE("tune refuses options that are out of range") {
  counting_executor executor;
  const auto refused = [&](const kiln::tune_options& options) -> std::string {
    try {
      return kiln::tune<op>(executor, options).front().description;
    } catch (const kiln::error& error) {
      return error.argument;
    }
  };
  CHECK(refused({.batch = 0}) == "batch");
  for (const double seconds : {0.0, -1.0, 1e9, std::numeric_limits<double>::quiet_NaN()}) {
    CHECK(refused({.seconds = seconds}) == "seconds");
  }
  CHECK(executor.asked == 0);
}

TEST_CASE("a time stays with its trial, and a slow trial gets five calls") {
  int slow_calls = 0;
  const auto slow = [&] {
    ++slow_calls;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  };
  const auto results = kiln::detail::race({{{7, 0, "slow"}, slow}, {{9, 0, "fast"}, [] {}}}, 1e-3);
  REQUIRE(results.size() == 2);
  CHECK(results[0].variant == 9);
  CHECK(results[1].description == "slow");
  CHECK(results[1].seconds >= 5e-3);
  CHECK(slow_calls == 5);
}

TEST_CASE("a description gives the Winograd tile of the layer's own axes") {
  kiln::detail::variant_summary summary{};
  summary.algorithm = kiln::algorithm::winograd;
  summary.lanes = "output channels";
  summary.mr = 6;
  summary.nr = 2;
  summary.fold = 2;
  summary.winograd_tile = {1, 3, 4};
  summary.task_positions = 96;
  summary.stages_dst = true;
  CHECK(kiln::detail::describe(summary, 2) ==
        "winograd 3x4, lanes hold output channels, 2 phases at once, tile 6x2, tasks of 96, stages dst");
}
