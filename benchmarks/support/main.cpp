// The program of one layer. scripts/bench runs it, but it also stands alone, for a profiler.
#include <benchmark/benchmark.h>

#include <cstdio>
#include <exception>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/limits.hpp"
#include "support/session.hpp"

namespace {

std::vector<std::string> split(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

template <class Number>
bool parse_number(const std::string& text, Number& number) {
  std::istringstream stream(text);
  return stream >> number && stream.eof();
}

bench::settings parse(const std::vector<std::string>& arguments) {
  bench::settings settings;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    const std::string key = argument.substr(0, equals);
    const std::string value = equals == std::string::npos ? "" : argument.substr(equals + 1);
    bool valid = true;
    if (key == "--passes") {
      settings.passes = split(value);
    } else if (key == "--only") {
      settings.only = split(value);
    } else if (key == "--repetitions") {
      valid = parse_number(value, settings.repetitions) && settings.repetitions > 0;
    } else if (key == "--least") {
      valid = parse_number(value, settings.least_repetitions) && settings.least_repetitions > 0;
    } else if (key == "--seconds") {
      valid = parse_number(value, settings.seconds) && settings.seconds > 0 && settings.seconds <= 3600;
    } else {
      valid = false;
    }
    if (!valid) {
      throw std::runtime_error("bad option " + argument +
                               " (use --passes=, --only=, --repetitions=, --least= or --seconds=)");
    }
  }
  return settings;
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  try {
    bench::session session(parse({argv + 1, argv + argc}));
    session.describe("compiler", KILN_BENCH_COMPILER);
    session.describe("fma_burst_flops", std::to_string(bench::fma_burst_flops()));
    bench::add_layer(session);
    bench::add_study(session);

    benchmark::RunSpecifiedBenchmarks();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
  benchmark::Shutdown();
}
