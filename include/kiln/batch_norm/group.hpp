// Training and its gradient over a group. Each member sums its own batch as it would alone, the members add up their
// sums, and each then stores its own results.
#pragma once

#include <kiln/batch_norm/passes.hpp>
#include <kiln/exec/group.hpp>
#include <span>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

/// Adds up two numbers for each channel: `put(c, numbers)` gives this member's, and `get(c, numbers)` takes the
/// totals. `count` goes from this member's values of a channel to the group's.
///
/// Each message starts with how many members were refused, so all of them stop after the first, before any get().
/// Messages are on the stack, since the scratch may be what was refused.
template <class L, class Group, class Put, class Get>
status exchange(Group& group, status own, index_t& count, Put put, Get get) {
  constexpr index_t most = min(L::p.channels, 1024);
  const index_t own_count = count;
  for (index_t first = 0; first < L::p.channels; first += most) {
    double message[2 + 2 * most] = {own.ok() ? 0.0 : 1.0, static_cast<double>(own_count)};
    const index_t channels = min(most, L::p.channels - first);
    for (index_t i = 0; i < channels && own_count > 0; ++i) put(first + i, message + 2 + 2 * i);
    const status sent = group.sum(std::span<double>(message, static_cast<std::size_t>(2 + 2 * channels)));
    if (!own.ok()) return own;
    if (!sent.ok()) return {sent.code, "group"};
    if (message[0] != 0) return {errc::communication, "group"};
    count = static_cast<index_t>(message[1]);
    for (index_t i = 0; i < channels; ++i) get(first + i, message + 2 + 2 * i);
  }
  return {};
}

/// Returns `refusal`, after telling the group, if there is one, in the first message of the pass.
template <class L, class... Group>
KILN_DETAIL_INLINE status refuse(status refusal, Group&... group) {
  [[maybe_unused]] index_t count = 0;
  [[maybe_unused]] const auto nothing = [](index_t /*channel*/, double* /*numbers*/) {};
  (static_cast<void>(exchange<L>(group, refusal, count, nothing, nothing)), ...);
  return refusal;
}

/// Keeps -ffast-math from regrouping factors that are only in range in their given order.
KILN_DETAIL_INLINE double as_written(double x) { return concealed_value(vec<double, 1>{x}).raw; }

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
  // moves its sums there. With the mean they agree on a zoom: out, if any of them has values that call for it.
  using limits = zoom_limits<real>;
  constexpr double per_value = 0x1p-64;  // Keeps a count times a mean finite.
  const channel_sums<L> sums{tables<L>(scratch), batch};
  real* const centres = sums.from.of(centre);
  real* const zooms = sums.from.of(zoom);
  real* const means = sums.from.of(bias);  // Neither of these is yet in use.
  real* const common_zooms = sums.from.of(gain);
  const auto own = static_cast<double>(L::count(batch));
  index_t count = L::count(batch);
  status s = exchange<L>(
      group, {}, count,
      [&](index_t c, double* pair) {
        pair[0] = as_written(centres[c] + sums.get(c, 0) / own / zooms[c]) * as_written(own * per_value);
        pair[1] = zooms[c] < 1 || __builtin_fabs(centres[c]) > limits::large_centre ? 1 : 0;
      },
      [&](index_t c, const double* totals) {
        means[c] = static_cast<real>(totals[0] / as_written(static_cast<double>(max(count, 1)) * per_value));
        common_zooms[c] = static_cast<real>(totals[1] > 0 ? limits::out : 1);
      });
  if (!s.ok()) return s;
  if (count == 0) return zero_if_given<L>(given.batch_mean, given.batch_variance);

  count = L::count(batch);
  s = exchange<L>(
      group, {}, count,
      [&](index_t c, double* moved) {
        const double rezoom = static_cast<double>(common_zooms[c]) / zooms[c];
        const double step = as_written(as_written(static_cast<double>(centres[c]) - means[c]) * common_zooms[c]);
        const double sum = sums.get(c, 0) * rezoom;
        moved[0] = sum + own * step;
        moved[1] = as_written(sums.get(c, 1) * rezoom) * rezoom + step * (sum + moved[0]);
      },
      [&](index_t c, const double* totals) {
        centres[c] = means[c];
        zooms[c] = common_zooms[c];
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
    own.use_given_moments(true);
    for_each_wave<L>(executor, scratch, batch, [&](const auto& work) { work.sum(tensors); });
  }

  const channel_sums<L> sums{tables<L>(scratch), batch};
  index_t count = L::count(batch);
  const status s = exchange<L>(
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
