// kiln::tune: times every variant of a deconvolution on this machine.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <kiln/deconv.hpp>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace kiln {

struct tune_options {
  index_t batch = 1;      ///< Used only if the operator's N is dynamic.
  double seconds = 0.05;  ///< About how long each variant runs. A slow one still gets five calls.
};

struct tune_result {
  int variant = 0;
  double seconds = 0;       ///< The best time of one call.
  std::string description;  ///< For people to read. Its wording may change.
};

namespace detail::inline KILN_DETAIL_TARGET {

inline std::string describe(const variant_summary& s, int axes) {
  std::string text = "direct";
  if (s.algorithm == algorithm::winograd) {
    text = "winograd";
    for (int i = 3 - axes; i < 3; ++i)
      text.append(i == 3 - axes ? " " : "x").append(std::to_string(s.winograd_tile[i]));
  }
  if (*s.kernel != '\0') text.append(" ").append(s.kernel);
  text.append(", lanes hold ").append(s.lanes);
  if (s.fold > 1) text.append(", ").append(std::to_string(s.fold)).append(" phases at once");
  text.append(", tile ").append(std::to_string(s.mr)).append("x").append(std::to_string(s.nr));
  text.append(", tasks of ").append(std::to_string(s.task_positions));
  if (s.stages_src) text.append(", stages src");
  if (s.stages_dst) text.append(s.stages_src ? " and dst" : ", stages dst");
  return text;
}

/// Values of either sign and of a size near 1, or small integers. None is subnormal, which would be slow.
template <class Element>
void fill_for_timing(Element* data, index_t size) {
  std::uint32_t state = 1;
  for (index_t i = 0; i < size; ++i) {
    state = state * 1664525U + 1013904223U;
    const auto value = static_cast<float>(state >> 25U);
    data[i] = static_cast<Element>(quantized_element<Element> ? value : (value - 63.5F) / 64);
  }
}

/// The tensors that all the variants of an operator share.
template <class Op>
struct tuning_tensors {
  explicit tuning_tensors(index_t batch) : src(make<typename Op::src>(batch)), dst(make<typename Op::dst>(batch)) {
    fill_for_timing(src.data(), src.size());
    fill_for_timing(weights.data(), weights.size());
    fill_for_timing(bias.data(), bias.size());
  }

  template <class Spec>
  static tensor<Spec> make([[maybe_unused]] index_t batch) {
    if constexpr (is_dynamic<Spec>) {
      return tensor<Spec>(batch);
    } else {
      return {};
    }
  }

  tensor<typename Op::src> src;
  tensor<typename Op::dst> dst;
  tensor<typename Op::weights> weights;
  tensor<typename Op::bias> bias;
  std::vector<float> scales = std::vector<float>(static_cast<std::size_t>(Op::bias::size()), 1.F / 1024);
};

/// One kernel, ready to be timed.
struct trial {
  tune_result result;
  std::function<void()> run;
};

/// `shared` and `executor` must outlive the result.
template <class Op, class Tensors, class Executor>
trial make_trial(int variant, Tensors& shared, Executor& executor) {
  struct own_buffers {
    tensor<typename Op::packed> packed;
    std::vector<std::byte> scratch;
  };
  const auto own = std::make_shared<own_buffers>();
  own->scratch.resize(scratch_bytes<Op, pass::forward_packed>(executor.threads()));
  check(Op::pack(shared.weights, own->packed));

  const auto run = [own, &t = shared, &executor] {
    if constexpr (floating_element<typename Op::src::element>) {
      check(Op::forward({.src = t.src, .weights = own->packed, .bias = t.bias, .dst = t.dst, .scratch = own->scratch},
                        executor));
    } else if constexpr (floating_element<typename Op::dst::element>) {
      check(Op::forward({.src = t.src,
                         .weights = own->packed,
                         .bias = t.bias,
                         .dst = t.dst,
                         .quantization = {{1.F, 3}, t.scales},
                         .scratch = own->scratch},
                        executor));
    } else {
      check(Op::forward({.src = t.src,
                         .weights = own->packed,
                         .bias = t.bias,
                         .dst = t.dst,
                         .quantization = {{1.F, 3}, t.scales, {1.F, 3}},
                         .scratch = own->scratch},
                        executor));
    }
  };
  return {{variant, 0, describe(front_access::of<Op>::choice::packed::plan.summary(), Op::src::axes)}, run};
}

inline double seconds_of_call(const trial& t, index_t calls) {
  const auto start = std::chrono::steady_clock::now();
  for (index_t i = 0; i < calls; ++i) t.run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(calls);
}

/// Fastest first. The trials take turns, so that a slow spell of the machine cannot fall on one alone.
inline std::vector<tune_result> race(const std::vector<trial>& trials, double seconds) {
  constexpr int most_rounds = 12, least_rounds = 3;
  std::vector<tune_result> results;
  std::vector<index_t> calls;
  for (const trial& t : trials) {
    t.run();  // The first call touches the pages.
    index_t count = 1;
    double call = seconds_of_call(t, count);
    for (; call * static_cast<double>(count) < seconds / most_rounds / 2; call = seconds_of_call(t, count)) count *= 2;
    calls.push_back(count);
    results.push_back(t.result);
    results.back().seconds = call;
  }
  for (int round = 0; round < most_rounds; ++round) {
    for (std::size_t i = 0; i < trials.size(); ++i) {
      if (round >= least_rounds && results[i].seconds * round > seconds) continue;
      if (calls[i] > 1) trials[i].run();  // The caches hold another trial's weights.
      results[i].seconds = std::min(results[i].seconds, seconds_of_call(trials[i], calls[i]));
    }
  }
  std::sort(results.begin(), results.end(), [](const auto& a, const auto& b) { return a.seconds < b.seconds; });
  return results;
}

template <class Op, class Executor, int... Variant>
std::vector<tune_result> tune_variants(Executor& executor, const tune_options& options,
                                       std::integer_sequence<int, Variant...> /*unused*/) {
  tuning_tensors<Op> shared(options.batch);
  return race({make_trial<typename Op::template with_variant<Variant>>(Variant, shared, executor)...}, options.seconds);
}

}  // namespace detail::inline KILN_DETAIL_TARGET

inline namespace KILN_DETAIL_TARGET {

/// Times packed forward in each of `Op::variants`, on tensors of its own, and returns them fastest first. Use the
/// winner as `Op::with_variant<K>`. It compiles every variant, allocates, and fails as kiln::check does. See
/// docs/tuning.md.
template <class Op, executor Executor = serial>
[[nodiscard]] std::vector<tune_result> tune(Executor&& executor = {}, const tune_options& options = {}) {
  if (options.batch < 1) detail::fail({errc::invalid_argument, "batch"});
  if (!detail::is_finite(options.seconds) || options.seconds <= 0 || options.seconds > 3600)
    detail::fail({errc::invalid_argument, "seconds"});
  return detail::tune_variants<Op>(executor, options, std::make_integer_sequence<int, Op::variants>{});
}

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln

#include <kiln/core/pop_macros.hpp>
