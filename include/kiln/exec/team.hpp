// The threads behind kiln::thread_pool.
#pragma once

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <kiln/exec/job.hpp>
#include <kiln/exec/stealing.hpp>
#include <kiln/simd/arch/pause.hpp>
#include <mutex>
#include <thread>
#include <vector>

#if !defined(_WIN32)
#include <unistd.h>
#endif

namespace kiln::detail {

/// What units of every instruction set see of a team. Its code is that of the unit that made it.
class any_team {
 public:
  virtual void run(const job& work) = 0;
  virtual void destroy() = 0;

 protected:
  KILN_DETAIL_INLINE any_team() = default;
  KILN_DETAIL_INLINE ~any_team() = default;
};

inline namespace KILN_DETAIL_TARGET {

/// A child of fork() has the memory of its parent's team, but none of the threads.
inline long process() {
#if defined(_WIN32)
  return 0;
#else
  return getpid();
#endif
}

/// Where threads wait for a condition on sequentially consistent atomics: first spinning, and then asleep.
class waiting_room {
 public:
  template <class Condition>
  void wait_until(Condition holds) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    do {
      for (int i = 0; i < 64; ++i) {
        if (holds()) return;
        pause_spinning();
      }
      std::this_thread::yield();  // The thread that has work may be waiting for this core.
    } while (std::chrono::steady_clock::now() < deadline);

    // Either wake() sees this count, or the condition sees what was stored before wake().
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, holds);
    --sleepers_;
    lock.unlock();
    std::this_thread::yield();  // Waking may have taken a working thread's core.
  }

  /// Wakes up to `most` sleepers. Call it after making the condition true.
  void wake(int most) {
    if (sleepers_ == 0 || is_orphaned()) return;
    mutex_.lock();  // A thread that is counted, but not yet asleep, holds it.
    const int asleep = sleepers_;
    mutex_.unlock();
    if (most >= asleep) return changed_.notify_all();
    for (int i = 0; i < most; ++i) changed_.notify_one();
  }

  /// In a child of fork(), the mutex and the condition variable may wait forever for threads that are not there.
  [[nodiscard]] bool is_orphaned() const { return process() != owner_; }

 private:
  /// A few times what sleeping and waking cost, and enough to bridge the gap between the layers of a network.
  static constexpr std::chrono::microseconds spin_time{100};

  long owner_ = process();
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// The caller of run() opens a door, works, shuts the door, and waits only for the workers that came in. So a worker
/// that is slow to wake, or has no core, delays nobody: its range is stolen.
///
/// The caller wakes one sleeper, and each worker that comes in wakes two more. So the team grows only as fast as its
/// threads find cores, and one with too many threads leaves most of them asleep.
class team final : public any_team {
 public:
  explicit team(int threads) : ranges_(threads) {
    crew_.members.reserve(static_cast<std::size_t>(threads - 1));
    for (int thread = 1; thread < threads; ++thread) {
      crew_.members.push_back({std::thread([this, thread] { serve(thread); })});
    }
  }

  void destroy() override {
    if (!idle_.is_orphaned()) delete this;
  }

  void run(const job& work) override {
    // Waiting for the team would be a deadlock inside one of its own tasks.
    if (taken_.exchange(true, std::memory_order_acquire)) {
      for (index_t task = 0; task < work.tasks; ++task) work.call(work.context, task, 0);
      return;
    }
    job_ = &work;
    ranges_.deal(work.tasks);
    door_ += next_job + open;
    idle_.wake(1);
    ranges_.work(work, 0);
    if (((door_ -= open) & inside) != 0) finishing_.wait_until([this] { return (door_ & inside) == 0; });
    taken_.store(false, std::memory_order_release);
  }

 private:
  // The fields of door_, from its lowest bits up.
  static constexpr std::uint64_t inside = 0xffff;  ///< How many workers are in the job.
  static constexpr std::uint64_t open = 1U << 16U;
  static constexpr std::uint64_t dismissed = 1U << 17U;
  static constexpr std::uint64_t next_job = 1U << 18U;

  /// Its destructor also runs if the team's constructor fails to start a thread.
  struct crew {
    struct member {
      std::thread thread;
    };

    team& owner;
    std::vector<member> members = {};

    ~crew() {
      owner.door_ += next_job + dismissed;
      owner.idle_.wake(static_cast<int>(members.size()));
      for (member& m : members) m.thread.join();
    }
  };

  void serve(int thread) {
    for (std::uint64_t door = 0; (door & dismissed) == 0;) {
      idle_.wait_until([this, seen = door / next_job] { return door_ / next_job != seen; });
      door = door_;
      if (!enter(door)) continue;
      idle_.wake(2);
      std::fesetenv(&job_->modes);
      ranges_.work(*job_, thread);
      if ((--door_ & (open | inside)) == 0) finishing_.wake(1);
    }
  }

  /// `door` is the last value seen, and is kept so.
  bool enter(std::uint64_t& door) {
    while ((door & open) != 0) {
      if (door_.compare_exchange_weak(door, door + 1)) return true;
    }
    return false;
  }

  alignas(unshared_bytes) std::atomic<std::uint64_t> door_ = 0;
  const job* job_ = nullptr;
  alignas(unshared_bytes) std::atomic<bool> taken_ = false;
  alignas(unshared_bytes) task_ranges ranges_;
  waiting_room idle_;
  waiting_room finishing_;
  crew crew_{*this};  // Last, so that the threads end before anything that they use.
};

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln::detail
