// Training and its gradient over a group. Each member sums its own batch as it would alone, the members add up their
// sums, and each then stores its own results.
#pragma once

#include <kiln/batch_norm/passes.hpp>
#include <kiln/exec/group.hpp>
#include <span>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

/// Adds up `Width` numbers for each channel: `put(c, numbers)` gives this member's, and `get(c, numbers)` takes the
/// totals. `count` goes from this member's values of a channel to the group's.
///
/// Each message starts with how many members were refused, so all of them stop after the first, before any get().
/// Messages are on the stack, since the scratch may be what was refused.
template <class L, int Width, class Group, class Put, class Get>
status exchange(Group& group, status own, index_t& count, Put put, Get get) {
  constexpr index_t most = min(L::p.channels, 1024);
  const index_t own_count = count;
  for (index_t first = 0; first < L::p.channels; first += most) {
    double message[2 + Width * most] = {own.ok() ? 0.0 : 1.0, static_cast<double>(own_count)};
    const index_t channels = min(most, L::p.channels - first);
    for (index_t i = 0; i < channels && own_count > 0; ++i) put(first + i, message + 2 + Width * i);
    const status sent = group.sum(std::span<double>(message, static_cast<std::size_t>(2 + Width * channels)));
    if (!own.ok()) return own;
    if (!sent.ok()) return {sent.code, "group"};
    if (message[0] != 0) return {errc::communication, "group"};
    count = static_cast<index_t>(message[1]);
    for (index_t i = 0; i < channels; ++i) get(first + i, message + 2 + Width * i);
  }
  return {};
}

/// Returns `refusal`, after telling the group, if there is one, in the first message of the pass.
template <class L, pass Pass, class... Group>
KILN_DETAIL_INLINE status refuse(status refusal, Group&... group) {
  [[maybe_unused]] index_t count = 0;
  [[maybe_unused]] const auto nothing = [](index_t /*channel*/, double* /*numbers*/) {};
  (static_cast<void>(exchange<L, (Pass == pass::backward ? 2 : 1)>(group, refusal, count, nothing, nothing)), ...);
  return refusal;
}

/// The two sums of each channel, over all slots.
template <class L>
struct channel_sums {
  tables<L> from;
  index_t batch;

  [[nodiscard]] double get(index_t c, int which) const {
    double total = 0;
    for (index_t slot = 0; slot < L::slots(batch); ++slot) total += from.sums(slot)[c + which * tables<L>::second_sum];
    return total;
  }

  /// Where pooled statistics look for them.
  void set(index_t c, const double* totals) const {
    from.sums(0)[c] = totals[0];
    from.sums(0)[c + tables<L>::second_sum] = totals[1];
  }
};

template <class L, class Executor, class Group>
status train(const forward_formula<L>& tensors, const parameters<typename L::real>& given, index_t batch,
             const scratch_space& scratch, Executor& executor, Group& group) {
  using real = typename L::real;
  if (batch > 0) {
    for_each_wave<L>(executor, scratch, batch, [&](const wave<L, Executor>& work) {
      sum_about_centres(tensors, statistics<L>(given, scratch, batch, work.groups()), work);
    });
  }

  // Members sum about different centres, and sums about 0 would cancel. So they first find the mean, and then each
  // moves its sums there.
  const channel_sums<L> sums{tables<L>(scratch), batch};
  real* const centres = sums.from.of(centre);
  real* const means = sums.from.of(bias);  // Not yet in use.
  const auto own = static_cast<double>(L::count(batch));
  index_t count = L::count(batch);
  status s = exchange<L, 1>(
      group, {}, count, [&](index_t c, double* sum) { *sum = own * centres[c] + sums.get(c, 0); },
      [&](index_t c, const double* sum) { means[c] = static_cast<real>(*sum / static_cast<double>(max(count, 1))); });
  if (!s.ok()) return s;
  if (count == 0) return zero_if_given<L>(given.batch_mean, given.batch_variance);

  count = L::count(batch);
  s = exchange<L, 2>(
      group, {}, count,
      [&](index_t c, double* moved) {
        const double step = static_cast<double>(centres[c]) - means[c];
        const double sum = sums.get(c, 0);
        moved[0] = sum + own * step;
        moved[1] = sums.get(c, 1) + step * (sum + moved[0]);
      },
      [&](index_t c, const double* totals) {
        centres[c] = means[c];
        sums.set(c, totals);
      });
  if (!s.ok()) return s;

  statistics<L, true>(given, scratch, count, {0, L::p.groups}).use_batch_moments();
  if (batch > 0) for_each_wave<L>(executor, scratch, batch, [&](const auto& work) { work.store(tensors, true); });
  return {};
}

template <class L, bool Frozen, class Executor, class Group>
status differentiate(const gradient_tensors<L, Frozen>& tensors, const parameters<typename L::real>& given,
                     index_t batch, const scratch_space& scratch, Executor& executor, Group& group) {
  constexpr interval all{0, L::p.groups};
  const statistics<L> own(given, scratch, batch, all);
  if (batch > 0) {
    own.use_given_moments();
    for_each_wave<L>(executor, scratch, batch, [&](const auto& work) { work.sum(tensors); });
  }

  const channel_sums<L> sums{tables<L>(scratch), batch};
  index_t count = L::count(batch);
  const status s = exchange<L, 2>(
      group, {}, count,
      [&](index_t c, double* pair) {
        for (const int which : {0, 1}) pair[which] = sums.get(c, which);
      },
      [&](index_t c, const double* totals) {
        // diff_scale and diff_shift are this member's share: write them before the totals replace its sums.
        if (c == 0 && batch > 0) own.use_gradient_sums(true);
        sums.set(c, totals);
      });
  if (!s.ok()) return s;
  if (batch == 0) return zero_if_given<L>(given.diff_scale, given.diff_shift);

  statistics<L, true>({.variance = given.variance, .epsilon = given.epsilon}, scratch, count, all)
      .use_gradient_sums(false);
  for_each_wave<L>(executor, scratch, batch, [&](const auto& work) { work.store(tensors, true); });
  return {};
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
