// The stages of each pass, on arguments that have been validated.
#pragma once

#include <kiln/batch_norm/statistics.hpp>
#include <kiln/batch_norm/tasks.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

/// What the sums over an empty batch give.
template <class L>
status zero_if_given(typename L::real* first, typename L::real* second) {
  if (first != nullptr) zero_run(first, L::p.channels);
  if (second != nullptr) zero_run(second, L::p.channels);
  return {};
}

template <class L, class Executor>
void infer(const forward_formula<L>& tensors, const parameters<typename L::real>& given, index_t batch,
           const scratch_space& scratch, Executor& executor) {
  if (batch == 0) return;
  for_each_wave<L>(executor, scratch, batch, [&](const wave<L, Executor>& work) {
    statistics<L>(given, scratch, batch, work.groups()).use_given_moments(false);
    work.store(tensors, false);
  });
}

template <class L, class Executor>
KILN_DETAIL_INLINE void sum_about_centres(const forward_formula<L>& tensors, const statistics<L>& channels,
                                          const wave<L, Executor>& work) {
  channels.guess_centres(tensors.src);
  // A channel may need a zoom, and then a better centre. The others get the same sums again.
  for (int round = 0;; ++round) {
    work.sum(tensors);
    if (round == 2 || !channels.mend(round == 0)) break;
  }
}

template <class L, class Executor>
status train(const forward_formula<L>& tensors, const parameters<typename L::real>& given, index_t batch,
             const scratch_space& scratch, Executor& executor) {
  if (batch == 0) return zero_if_given<L>(given.batch_mean, given.batch_variance);
  for_each_wave<L>(executor, scratch, batch, [&](const wave<L, Executor>& work) {
    const statistics<L> channels(given, scratch, batch, work.groups());
    sum_about_centres(tensors, channels, work);
    channels.use_batch_moments();
    work.store(tensors, true);
  });
  return {};
}

template <class L, bool Frozen, class Executor>
status differentiate(const gradient_tensors<L, Frozen>& tensors, const parameters<typename L::real>& given,
                     index_t batch, const scratch_space& scratch, Executor& executor) {
  if (batch == 0) return zero_if_given<L>(given.diff_scale, given.diff_shift);
  const bool summed = !Frozen || given.diff_scale != nullptr || given.diff_shift != nullptr;
  for_each_wave<L>(executor, scratch, batch, [&](const wave<L, Executor>& work) {
    const statistics<L> channels(given, scratch, batch, work.groups());
    channels.use_given_moments(summed);
    if (summed) {
      // The sums are the same for both passes, and so is their code.
      work.sum(gradient_tensors<L, false>{tensors.src, tensors.diff_dst, tensors.diff_src, tensors.workspace});
      channels.use_gradient_sums(Frozen);
    }
    work.store(tensors, summed);
  });
  return {};
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
