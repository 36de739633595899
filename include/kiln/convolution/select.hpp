// The one list of algorithms, and which of them does each job.
//
// The last in the list that can serve a request is the yardstick. The first that undercuts it wins.
//
// Each stage of planning is a constant of its own, since compilers limit the steps of one evaluation, and since a plan
// that cannot win is then never worked out.
#pragma once

#include <kiln/convolution/compact/algorithm.hpp>
#include <kiln/convolution/direct/algorithm.hpp>
#include <kiln/convolution/direct_weights/algorithm.hpp>
#include <kiln/convolution/im2col/algorithm.hpp>
#include <kiln/convolution/inner_product/algorithm.hpp>
#include <kiln/convolution/winograd/algorithm.hpp>
#include <type_traits>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <convolution_algorithm... A>
struct algorithm_list {};

using algorithms = algorithm_list<compact_algorithm, im2col_algorithm, winograd_algorithm, inner_product_algorithm,
                                  direct_algorithm, direct_weights_algorithm>;

/// What a rival must undercut. A penalty for too much memory counts. One for too few tasks counts in part with packed
/// weights, whose small tasks each stage their inputs again.
constexpr double price_of(const request& r, const auto& entry) {
  const double most = (r.purpose == conv_job::packed ? 1.3 : 1) * entry.cost;
  return entry.score < over_budget && entry.score > most ? most : entry.score;
}

/// Where neither fits the budget, the smaller wins, so that the error names the least.
template <class A>
constexpr bool undercuts(const request& r, double score, double yardstick) {
  return score < (yardstick < over_budget ? A::margin(r) : 1) * yardstick;
}

template <class A, request R>
inline constexpr auto candidates_of = A::candidates(R, this_machine);

template <class A, request R, auto Choice>
inline constexpr auto plan_of = A::plan(R, this_machine, Choice);

/// The candidates, by the scores of their plans.
template <class A, request R, int Index = 0>
constexpr auto rank_plans(decltype(A::candidates(R, this_machine)) ranked = {}) {
  if constexpr (!A::estimates) {
    return candidates_of<A, R>;
  } else if constexpr (Index < candidates_of<A, R>.count) {
    constexpr auto choice = candidates_of<A, R>.entries[Index].choice;
    ranked.offer({choice, plan_of<A, R, choice>.score, plan_of<A, R, choice>.score});
    return rank_plans<A, R, Index + 1>(ranked);
  } else {
    return ranked;
  }
}

template <class A, request R>
inline constexpr auto ranking_of = rank_plans<A, R>();

/// The candidate of `A` that is number `Rank` for the request `Ranked`, planned for `R`.
template <class A, request R, int Rank = 0, request Ranked = R>
struct selection {
  using algorithm = A;
  static constexpr int rank = Rank;
  static constexpr double score = ranking_of<A, Ranked>.entries[Rank].score;
  static constexpr auto plan = plan_of<A, R, ranking_of<A, Ranked>.entries[Rank].choice>;
  static constexpr scratch_need need = plan.scratch(R.purpose);
  using kernel = typename A::template kernel<plan, R.purpose>;
};

/// The cost to undercut. Anything does if none of these can serve.
template <request R, class... A>
constexpr double yardstick_of() {
  double cost = 1e300;
  ((cost = candidates_of<A, R>.count > 0 ? price_of(R, candidates_of<A, R>.entries[0]) : cost), ...);
  return cost;
}

template <request R, class A, class... Rest>
constexpr auto find_winner(algorithm_list<A, Rest...> /*list*/) {
  constexpr double yardstick = yardstick_of<R, Rest...>();
  constexpr bool wins = [] {
    if constexpr (candidates_of<A, R>.count > 0 && undercuts<A>(R, candidates_of<A, R>.entries[0].score, yardstick))
      return undercuts<A>(R, ranking_of<A, R>.entries[0].score, yardstick);
    return false;
  }();
  if constexpr (wins) {
    return A{};
  } else {
    return find_winner<R>(algorithm_list<Rest...>{});
  }
}

template <request R>
using best_algorithm = decltype(find_winner<R>(algorithms{}));

/// The best way to do a job.
template <request R>
using best_for = selection<best_algorithm<R>, R>;

/// The variants of forward with packed weights are the winner's candidates, and then the others' in turn.
template <request R, class... A>
constexpr int count_variants(algorithm_list<A...> /*list*/) {
  return (candidates_of<A, R>.count + ...);
}

template <request R, int Variant, bool First = true, class A, class... Rest>
constexpr auto find_variant(algorithm_list<A, Rest...> /*list*/) {
  constexpr int count = First || !std::is_same_v<A, best_algorithm<R>> ? candidates_of<A, R>.count : 0;
  if constexpr (Variant < count) {
    return std::type_identity<selection<A, R, Variant>>{};
  } else if constexpr (First) {
    return find_variant<R, Variant - count, false>(algorithms{});
  } else {
    return find_variant<R, Variant - count, false>(algorithm_list<Rest...>{});
  }
}

/// Both kinds of forward. A `Variant` that is out of range, or takes too much memory, counts as 0.
template <conv_problem Problem, int Variant>
struct forward_choice {
  static constexpr request for_packed{Problem};
  static constexpr int variants = count_variants<for_packed>(algorithms{});
  template <int Number>
  using numbered =
      typename decltype(find_variant<for_packed, Number>(algorithm_list<best_algorithm<for_packed>>{}))::type;
  static constexpr int variant = [] {
    if constexpr (Variant > 0 && Variant < variants) return numbered<Variant>::score < over_budget ? Variant : 0;
    return 0;
  }();

  using packed = numbered<variant>;
  static constexpr index_t packed_bytes =
      packed::plan.packed_size() * index_t{sizeof(typename packed::kernel::packed_element)};

  /// Plain weights take the tile of a chosen variant or of `algorithm::direct`, and otherwise whatever suits them best.
  static constexpr auto choose_plain() {
    using A = typename packed::algorithm;
    // If packed weights gain nothing from a transform, plain ones gain less.
    constexpr request r{Problem, conv_job::plain, packed_bytes, std::is_same_v<A, winograd_algorithm>};
    if constexpr (variant > 0 || Problem.allowed == algorithm::direct) {
      return std::type_identity<selection<A, r, packed::rank, for_packed>>{};
    } else {
      return std::type_identity<best_for<r>>{};
    }
  }
  /// A class, so that it is planned only if it is used.
  struct plain : decltype(choose_plain())::type {};
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
