// What select.hpp asks of an algorithm.
//
// Planning has two stages, so that hopeless candidates cost no compile time: candidates() ranks the ways to do a job,
// and plan() works one of them out. Both are ordinary functions. `A::kernel<Plan, Job>` is then a class with these
// members:
//
//   packed     packed_element, constexpr pack<weight_map>(weights, packed), run(arguments, packed, scratch, executor)
//   plain      pack_and_run(arguments, weights, scratch, executor)
//   gradient   run(gradient_arguments, scratch, executor)
//   prepared   as packed, with prepared_size and constexpr prepare<weight_map>(weights, integer_parameters, prepared)
//
// A plan for conv_job::packed also has packed_size(), in elements, and summary(). One for conv_job::gradient has
// leak().
#pragma once

#include <array>
#include <concepts>
#include <kiln/convolution/problem/layer.hpp>
#include <kiln/exec/scratch.hpp>

namespace kiln::detail {

/// Forward with packed weights, forward or backward_data with plain ones, or backward_weights.
enum class conv_job { packed, plain, gradient, prepared };

/// What a plan for backward_weights does with a cell at a border.
enum class border_leak {
  none,
  non_finite,  ///< It multiplies cells of src with zeros.
  large,       ///< It mixes those of both tensors with their neighbours.
};

struct request {
  conv_problem problem;
  conv_job purpose = conv_job::packed;
  index_t packed_bytes = 0;   ///< Of the operator's packed weights. Scratch may hold a copy of that size.
  bool may_transform = true;  ///< Whether Winograd's code is worth compiling.
};

/// The best few of an algorithm's candidates, best first. A cost is the time of so many vector multiply-adds.
template <class Choice, int Most>
struct ranking {
  struct entry {
    Choice choice{};
    double cost = 0;
    double score = 1e300;  ///< The cost, with penalties for too few tasks or too much memory.
  };
  std::array<entry, Most> entries{};
  int count = 0;

  constexpr void offer(const entry& offered) {
    if (count == Most && offered.score >= entries[Most - 1].score) return;
    int at = count < Most ? count++ : Most - 1;
    for (; at > 0 && offered.score < entries[at - 1].score; --at) entries[at] = entries[at - 1];
    entries[at] = offered;
  }
};

template <class A>
concept convolution_algorithm = requires(request r, machine m) {
  { A::candidates(r, m).count } -> std::convertible_to<int>;  // A ranking, which is empty if it cannot serve.
  { A::plan(r, m, A::candidates(r, m).entries[0].choice).scratch(r.purpose) } -> std::same_as<scratch_need>;
  { A::estimates } -> std::convertible_to<bool>;    // Whether candidates are scored roughly, and plans have a `score`.
  { A::margin(r) } -> std::convertible_to<double>;  // The share of the direct form's cost that it must stay below.
};

/// What sets one of an operator's variants apart, for the tuner to print.
struct variant_summary {
  kiln::algorithm algorithm;
  const char* lanes;  ///< What a vector holds.
  index_t mr;         ///< The register tile, in vectors.
  index_t nr;
  index_t fold;                          ///< The phases that are computed at once.
  std::array<index_t, 3> winograd_tile;  ///< The positions that one transform yields along each axis.
  index_t task_positions;
  bool stages_src;
  bool stages_dst;
  const char* kernel = "";  ///< Empty for the usual one of its algorithm.
};

}  // namespace kiln::detail
