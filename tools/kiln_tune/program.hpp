// The body of the programs that the tuner writes. Their arguments are the threads and the seconds for each kernel.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <kiln/conv.hpp>
#include <kiln/deconv.hpp>
#include <kiln/tune.hpp>
#include <tuple>
#include <vector>

#if defined(KILN_TUNE_POOL)
#include <kiln/thread_pool.hpp>
#endif

namespace tuner {

/// Prints the instruction set, and then a line for each result of `measure(executor, seconds)`.
template <class F>
int report(char** argv, F measure) {
  try {
#if defined(KILN_TUNE_POOL)
    kiln::thread_pool executor(std::atoi(argv[1]));
#else
    kiln::serial executor;
#endif
    std::puts(kiln::isa);
    for (const kiln::tune_result& result : measure(executor, std::atof(argv[2]))) {
      std::printf("%d %.9g %s\n", result.variant, result.seconds, result.description.c_str());
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

template <class Op>
int time_variants(char** argv) {
  return report(argv, [](auto& executor, double seconds) { return kiln::tune<Op>(executor, {.seconds = seconds}); });
}

template <class... Op>
int time_each(char** argv) {
  using kiln::detail::make_trial, kiln::detail::tuning_tensors;
  return report(argv, [](auto& executor, double seconds) {
    std::tuple<tuning_tensors<Op>...> tensors{tuning_tensors<Op>(1)...};
    int number = 0;
    return kiln::detail::race({make_trial<Op>(number++, std::get<tuning_tensors<Op>>(tensors), executor)...}, seconds);
  });
}

}  // namespace tuner
