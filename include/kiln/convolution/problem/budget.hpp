// How much memory a plan may take.
#pragma once

#include <kiln/convolution/problem/algorithm.hpp>

namespace kiln::detail {

/// The score of a plan that breaks a limit is this times its bytes, so if none fits, the smallest ranks first.
inline constexpr double over_budget = 1e30;

struct memory_limits {
  index_t thread;  ///< The bytes of scratch for each thread,
  index_t total;   ///< and for one thread with what all share.
  index_t packed;

  [[nodiscard]] constexpr bool admit(const scratch_need& need) const {
    return need.bytes(1) <= static_cast<std::size_t>(total) &&
           scratch_need{0, need.per_thread}.bytes(1) <= static_cast<std::size_t>(thread);
  }

  /// `score`, or one that says by how much the plan is too large. Scratch counts for more than packed weights.
  [[nodiscard]] constexpr double judge(double score, const scratch_need& need, index_t packed_bytes = 0) const {
    if (!admit(need)) return over_budget * 1e15 * static_cast<double>(need.bytes(1));
    return packed_bytes > packed ? over_budget * static_cast<double>(packed_bytes) : score;
  }
};

/// A config's budget, or else 2 MiB a thread beside a copy of plain weights. A processor without a cache has little
/// memory, and gains nothing from large stages.
constexpr memory_limits limits_of(const request& r, const machine& target) {
  const conv_problem& p = r.problem;
  constexpr index_t usual = 2 * 1024 * 1024;
  const index_t uncached = r.purpose == conv_job::gradient ? 32 * 1024 : 4 * 1024;
  const index_t thread = p.scratch_budget > 0 ? p.scratch_budget : target.level2_bytes > 0 ? usual : uncached;
  if (r.purpose != conv_job::packed) {
    const index_t copy = max(r.packed_bytes, saturating_mul(p.shape.weights(), p.element_bytes()));
    return {thread, p.scratch_budget > 0 ? thread : saturating_add(usual, copy), index_max};
  }
  // Packed weights may be 6 times the plain ones. Whole vectors pad a few weights to more than that, harmlessly.
  return {thread, thread,
          p.allowed == algorithm::winograd ? index_max : max(saturating_mul(6, p.weight_bytes()), 4096)};
}

}  // namespace kiln::detail
