// Sharing out task numbers so that each thread gets long ascending runs of them.
//
// Operators number their tasks so that neighbours share inputs. Each thread starts with one contiguous range and works
// from its front. A thread that runs out takes the far half of another's.
#pragma once

#include <atomic>
#include <cstdint>
#include <kiln/core/integer.hpp>
#include <kiln/exec/job.hpp>
#include <vector>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Two cache lines, since x86 fetches them in pairs and some Arm cores have lines this long.
inline constexpr std::size_t unshared_bytes = 128;

class task_ranges {
 public:
  explicit task_ranges(int threads) : ranges_(static_cast<std::size_t>(threads)) {}

  /// No thread may be in work().
  void deal(index_t tasks) {
    grain_ = 1 + (tasks - 1) / INT32_MAX;
    const auto units = static_cast<std::uint64_t>(1 + (tasks - 1) / grain_);
    const std::uint64_t n = ranges_.size();
    const auto start = [&](std::uint64_t i) { return static_cast<std::uint32_t>((units * i + n - 1) / n); };
    for (std::size_t i = 0; i < n; ++i) ranges_[i].value.store({start(i), start(i + 1)}, relaxed);
  }

  /// Runs tasks until every one has been taken by some thread.
  void work(const job& work, int thread) {
    const auto self = static_cast<std::size_t>(thread);
    std::atomic<range>& own = ranges_[self].value;
    std::size_t last_victim = self;
    do {
      for (range r = own.load(relaxed); r.begin < r.end;) {
        if (!own.compare_exchange_weak(r, {r.begin + 1, r.end}, relaxed)) continue;
        const index_t first = static_cast<index_t>(r.begin++) * grain_;
        for (index_t i = 0; i < min(grain_, work.tasks - first); ++i) work.call(work.context, first + i, thread);
      }
    } while (steal(self, last_victim));
  }

 private:
  // A range guards no other memory: whoever calls deal() and work() orders those.
  static constexpr std::memory_order relaxed = std::memory_order_relaxed;

  /// In units of `grain_` tasks, so that both ends fit one atomic word.
  struct alignas(8) range {
    std::uint32_t begin;
    std::uint32_t end;
  };

  struct alignas(unshared_bytes) padded_range {
    std::atomic<range> value{range{0, 0}};
  };

  /// The search goes on from `at`, so that a large pool's empty ranges are not all read again for each task.
  bool steal(std::size_t thief, std::size_t& at) {
    for (std::size_t step = 0; step < ranges_.size(); ++step, at = at + 1 < ranges_.size() ? at + 1 : 0) {
      std::atomic<range>& victim = ranges_[at].value;
      for (range r = victim.load(relaxed); r.begin < r.end;) {
        const std::uint32_t middle = r.begin + (r.end - r.begin) / 2;
        if (!victim.compare_exchange_weak(r, {r.begin, middle}, relaxed)) continue;
        ranges_[thief].value.store({middle, r.end}, relaxed);
        return true;
      }
    }
    return false;
  }

  std::vector<padded_range> ranges_;
  index_t grain_ = 1;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
