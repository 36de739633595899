// Cutting a pass into tasks. The cut follows from the shape alone, and sums are merged in the order of their slots, so
// an executor changes only who runs a task and when.
#pragma once

#include <kiln/batch_norm/kernels.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/exec/scratch.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

/// The tensors of a forward pass are its formula. These are those of a backward pass.
template <class L, bool Frozen>
struct gradient_tensors {
  const typename L::element* src;
  const typename L::diff_element* diff_dst;
  typename L::diff_element* diff_src;
  const std::uint8_t* workspace;
};

/// One task: a slot's share of the pieces of one chunk.
template <class L>
struct task {
  using real = typename L::real;

  const scratch_space& scratch;
  index_t batch;
  index_t chunk;
  index_t slot;
  int thread;

  /// Sets the slot's sums for the chunk's channels.
  template <class Tensors>
  KILN_DETAIL_NOINLINE void sum(const Tensors& tensors) const {
    const tables<L> from(scratch);
    double* const sums = from.sums(slot);
    const interval groups = L::groups_of({chunk, chunk + 1});
    zero_run(sums + groups.begin * L::p.width, groups.size() * L::p.width);
    zero_run(sums + groups.begin * L::p.width + tables<L>::second_sum, groups.size() * L::p.width);
    for_each_piece([&](const piece& at) KILN_DETAIL_LAMBDA_INLINE {
      sum_piece(prepare(tensors, at), at, from, sums, scratch.of_thread<real>(thread));
    });
  }

  template <class Tensors>
  KILN_DETAIL_NOINLINE void store(const Tensors& tensors) const {
    bool stream = false;
    for_each_piece([&](const piece& at) KILN_DETAIL_LAMBDA_INLINE {
      auto formula = prepare(tensors, at);
      // In place, the lines are in the cache already.
      stream = is_worth_streaming<L, decltype(formula)>(batch) && !formula.in_place();
      store_piece(formula, at, tables<L>(scratch), stream);
      if constexpr (decltype(formula)::staged) tile<L>::store(formula.out, tensors.diff_src, at);
    });
    if (stream) finish_streaming();
  }

 private:
  template <class F>
  KILN_DETAIL_INLINE void for_each_piece(F body) const {
    const index_t pieces = L::pieces(batch);
    const index_t slots = L::slots(batch);
    const index_t end = pieces * (slot + 1) / slots;
    KILN_DETAIL_ROLLED
    for (index_t i = pieces * slot / slots; i < end; ++i) body(L::piece_at(batch, L::groups_of({chunk, chunk + 1}), i));
  }

  [[nodiscard]] KILN_DETAIL_INLINE forward_formula<L> prepare(const forward_formula<L>& formula,
                                                              const piece& /*unused*/) const {
    return formula;
  }

  template <bool Frozen>
  [[nodiscard]] KILN_DETAIL_INLINE backward_formula<L, Frozen> prepare(const gradient_tensors<L, Frozen>& tensors,
                                                                       [[maybe_unused]] const piece& at) const {
    if constexpr (L::p.staged) {
      real* const staged = scratch.of_thread<real>(thread) + tables<L>::line_elements;
      tile<L>::load(tensors.diff_dst, staged, at);
      return {tensors.src, staged, staged, tensors.workspace};
    } else {
      return {tensors.src, tensors.diff_dst, tensors.diff_src, tensors.workspace};
    }
  }
};

template <class L>
KILN_DETAIL_INLINE double cycles_per_read(index_t batch) {
  constexpr double bytes_per_cycle = 16;
  return static_cast<double>(L::group_bytes(batch) * L::p.groups) / bytes_per_cycle;
}

/// Some chunks that go through the stages of a pass together, and who runs their tasks.
template <class L, class Executor>
struct wave {
  const scratch_space& scratch;
  index_t batch;
  interval chunks;
  Executor* executor;  ///< Null if `thread` runs them all.
  int thread;

  [[nodiscard]] KILN_DETAIL_INLINE interval groups() const { return L::groups_of(chunks); }

  template <class Tensors>
  KILN_DETAIL_INLINE void sum(const Tensors& tensors) const {
    run(false, [&](const task<L>& t) KILN_DETAIL_LAMBDA_INLINE { t.sum(tensors); });
  }

  /// After sum(), going `backwards` starts with what is still in the cache.
  template <class Tensors>
  KILN_DETAIL_INLINE void store(const Tensors& tensors, bool backwards) const {
    run(backwards, [&](const task<L>& t) KILN_DETAIL_LAMBDA_INLINE { t.store(tensors); });
  }

 private:
  template <class F>
  KILN_DETAIL_INLINE void run(bool backwards, F body) const {
    const index_t slots = L::slots(batch);
    const index_t tasks = chunks.size() * slots;
    const auto one = [&](index_t index, int runner) {
      const index_t i = backwards ? tasks - 1 - index : index;
      body({scratch, batch, chunks.begin + i / slots, i % slots, runner});
    };
    if (executor != nullptr) return run_tasks(*executor, tasks, cycles_per_read<L>(batch), one);
    KILN_DETAIL_ROLLED
    for (index_t i = 0; i < tasks; ++i) one(i, thread);
  }
};

/// Calls `stages(wave)` for waves that cover the layer. A thread takes a chunk through all stages while it is in the
/// cache, unless there are too few chunks to share out; then the threads go through each stage together.
template <class L, class Executor, class F>
KILN_DETAIL_INLINE void for_each_wave(Executor& executor, const scratch_space& scratch, index_t batch, F stages) {
  if (L::p.chunks < wanted_tasks && scratch.threads() > 1) {
    return stages(wave<L, Executor>{scratch, batch, {0, L::p.chunks}, &executor, 0});
  }
  run_tasks(executor, L::p.chunks, cycles_per_read<L>(batch), [&](index_t chunk, int thread) {
    stages(wave<L, Executor>{scratch, batch, {chunk, chunk + 1}, nullptr, thread});
  });
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
