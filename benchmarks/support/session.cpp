#include "support/session.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <random>
#include <stdexcept>
#include <utility>

#include "support/limits.hpp"

namespace bench {
namespace {

std::string full_name(const label& name) { return name.pass + '/' + name.library + '/' + name.layout; }

bool contains(const std::vector<std::string>& list, const std::string& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

// Empty if the two agree. A NaN never does.
std::string difference(const values& expected, const values& actual, tolerance allowed) {
  if (expected.size() != actual.size()) {
    return std::to_string(actual.size()) + " elements against " + std::to_string(expected.size());
  }
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(expected[i] - actual[i]) <= allowed.relative * largest + allowed.absolute) ||
        std::isinf(expected[i])) {
      return "element " + std::to_string(i) + " is " + std::to_string(actual[i]) + " against " +
             std::to_string(expected[i]);
    }
  }
  return {};
}

double estimate_seconds(const std::function<void()>& run) {
  for (std::int64_t calls = 1;; calls *= 4) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < calls; ++i) run();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() >= 1e-3) return elapsed.count() / static_cast<double>(calls);
  }
}

}  // namespace

values random_values(std::ptrdiff_t count, unsigned seed, float low, float high) {
  std::mt19937 engine(seed);
  values result(static_cast<std::size_t>(count));
  for (float& value : result) value = low + (high - low) * 0x1p-24F * static_cast<float>(engine() >> 8U);
  return result;
}

session::session(settings chosen) : settings_(std::move(chosen)) {}

bool session::wants_pass(const std::string& pass) const {
  return settings_.passes.empty() || contains(settings_.passes, pass);
}

bool session::wants(const label& name) const {
  const auto& only = settings_.only;
  const std::string library = name.library.substr(0, name.library.find('_'));
  return wants_pass(name.pass) &&
         (only.empty() || contains(only, library) || contains(only, library + '/' + name.layout));
}

void session::add(const label& name, const candidate& entry) {
  if (!wants(name)) return;
  entry.run();
  std::string detail = entry.detail;
  try {
    check(name, entry);
  } catch (const std::runtime_error&) {
    if (!entry.may_err) throw;
    detail += " (wrong answer)";
  }
  time(name, entry.run, detail);
}

void session::add_limit(const std::string& pass, const work& least) {
  if (!wants_pass(pass)) return;
  if (least.flops > 0) {
    time({pass, "limit", "arithmetic"}, run_fma_burst, {}, least.flops / fma_burst_flops());
  }
  time({pass, "limit", "traffic"}, make_traffic(least.bytes_read, least.bytes_written), {});
}

void session::add_copy(const std::string& pass, std::size_t bytes, const std::string& layout) {
  if (wants_pass(pass)) time({pass, "copy", layout}, make_copy(bytes), {});
}

void session::describe(const std::string& key, const std::string& value) {
  if (contains(described_, key)) return;
  described_.push_back(key);
  benchmark::AddCustomContext(key, value);
}

void session::check(const label& name, const candidate& entry) {
  std::vector<values> results = entry.results();
  const auto first = std::find_if(references_.begin(), references_.end(), [&](const reference& other) {
    return other.name.pass == name.pass && other.computes == entry.computes;
  });
  if (results.empty() || (first != references_.end() && first->results.size() != results.size())) {
    throw std::runtime_error(full_name(name) + " has the wrong number of outputs");
  }
  if (first == references_.end()) {
    references_.push_back({name, entry.computes, std::move(results)});
    return;
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const std::string problem = difference(first->results[i], results[i], entry.allowed); !problem.empty()) {
      throw std::runtime_error(full_name(name) + " disagrees with " + full_name(first->name) + " in output " +
                               std::to_string(i) + ": " + problem);
    }
  }
}

// driver/timing.py applies the same rule to the Python peers. `share` is how many calls make up the pass.
void session::time(const label& name, const std::function<void()>& run, const std::string& detail, double share) const {
  const double call = estimate_seconds(run);
  const auto calls = static_cast<std::int64_t>(std::ceil(settings_.seconds / call));
  const auto fitting = static_cast<int>(std::ceil(settings_.repetitions * std::min(settings_.seconds / call, 1.0)));
  const int repetitions = std::min(std::max(fitting, settings_.least_repetitions), settings_.repetitions);
  const bool timed_already = calls == 1 && repetitions == 1;
  const auto body = [=](benchmark::State& state) {
    if (calls > 1) run();  // Repetitions are interleaved, so the caches hold another candidate's data.
    if (timed_already) {
      for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(call);
    } else {
      for ([[maybe_unused]] auto iteration : state) run();
    }

    state.SetLabel(detail);
    state.counters["share"] = share;
  };
  // NOLINTNEXTLINE(readability-redundant-string-cstr): Google Benchmark 1.7 takes no std::string.
  auto* entry = benchmark::RegisterBenchmark(full_name(name).c_str(), body);
  entry->Iterations(calls)->Repetitions(repetitions)->Unit(benchmark::kMicrosecond);
  timed_already ? entry->UseManualTime() : entry->UseRealTime();
}

}  // namespace bench
