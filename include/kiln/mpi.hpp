// kiln::mpi_group: sums over the ranks of an MPI communicator. docs/training.md is its reference.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <mpi.h>

#include <array>
#include <cstdint>
#include <kiln/exec/group.hpp>
#include <kiln/tensor.hpp>
#include <kiln/tensor/validate.hpp>
#include <span>
#include <type_traits>

namespace kiln {
namespace detail::inline KILN_DETAIL_TARGET::mpi {

inline constexpr status failure{errc::communication, "group"};

/// MPI would abort the program on any of these, or sum the wrong ranks.
inline bool is_usable(MPI_Comm comm) {
  int started = 0;
  int ended = 0;
  int between_groups = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  // Before MPI_Init, any communicator but the predefined ones comes from a session, which needs no MPI_Init.
  if (started == 0 && (comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF || comm == MPI_Comm{})) return false;
  return ended == 0 && comm != MPI_COMM_NULL && MPI_Comm_test_inter(comm, &between_groups) == MPI_SUCCESS &&
         between_groups == 0;
}

/// A positive hash of a tensor's sizes and layout.
constexpr std::int64_t fingerprint(const placement& p) {
  const strides& s = p.strides;
  std::uint64_t hash = 0;
  for (const index_t number : {p.extent.c, p.extent.x[0], p.extent.x[1], p.extent.x[2], s.sample, s.channel, s.block,
                               s.spatial[0], s.spatial[1], s.spatial[2]}) {
    hash = (hash + static_cast<std::uint64_t>(number)) * 0x9e3779b97f4a7c15;
  }
  return static_cast<std::int64_t>(hash >> 1U | 1U);
}

/// Succeeds on every rank or on none. Without it, ranks that disagree would hang in the sum, overrun a buffer, or add
/// elements that do not belong together. A plain range has no `layout`, and agrees with any.
inline status agree(MPI_Comm comm, errc fault, index_t count, index_t element_bytes, std::int64_t layout = 0) {
  if (!is_usable(comm)) return {errc::invalid_argument, "group"};
  std::int64_t largest[] = {fault != errc::ok ? 1 : 0,        count, -count, element_bytes, -element_bytes, layout,
                            layout != 0 ? -layout : INT64_MIN};
  if (MPI_Allreduce(MPI_IN_PLACE, largest, 7, MPI_INT64_T, MPI_MAX, comm) != MPI_SUCCESS) return failure;
  if (fault != errc::ok) return {fault, "values"};
  if (largest[0] != 0) return failure;
  const bool one_layout = largest[5] == 0 || largest[5] == -largest[6];
  if (largest[1] != -largest[2] || largest[3] != -largest[4] || !one_layout) return {errc::size_mismatch, "values"};
  return {};
}

template <class T>
status sum_run(MPI_Comm comm, T* values, index_t count) {
  constexpr index_t longest = index_t{1} << 27U;  // MPI counts in an int, and some implementations count bytes so too.
  for (index_t done = 0; done < count; done += longest) {
    if (MPI_Allreduce(MPI_IN_PLACE, values + done, static_cast<int>(min(count - done, longest)),
                      std::is_same_v<T, float> ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, comm) != MPI_SUCCESS) {
      return failure;
    }
  }
  return {};
}

template <class T>
status sum_span(MPI_Comm comm, std::span<T> values) {
  const auto count = static_cast<index_t>(values.size());
  const status s = agree(comm, values.data() == nullptr && count > 0 ? errc::null_pointer : errc::ok, count, sizeof(T));
  return s.ok() ? sum_run(comm, values.data(), count) : s;
}

/// For a layout with gaps or unused lanes. Its elements go through a buffer on the stack.
template <class T>
status sum_scattered(MPI_Comm comm, T* data, const placement& p, index_t batch) {
  const point whole{batch, round_up(p.extent.c, p.strides.block), p.extent.x};
  const auto advance = [&](point& at) {
    for (std::size_t axis = 3; axis-- > 0; at.x[axis] = 0) {
      if (++at.x[axis] < whole.x[axis]) return;
    }
    if (++at.c == whole.c) at = {at.n + 1, 0, {}};
  };
  constexpr index_t piece = 2048;
  T buffer[piece];
  point read{};
  point written{};
  for (index_t left = batch * p.cells; left > 0; left -= piece) {
    const index_t count = min(left, piece);
    for (index_t i = 0; i < count; ++i, advance(read)) {
      buffer[i] = read.c < p.extent.c ? data[offset_of(p.strides, read)] : 0;
    }
    if (const status s = sum_run(comm, buffer, count); !s.ok()) return s;
    for (index_t i = 0; i < count; ++i, advance(written)) data[offset_of(p.strides, written)] = buffer[i];
  }
  return {};
}

template <class Spec>
status sum_view(MPI_Comm comm, view<Spec> values) {
  constexpr const placement& p = placement_of<Spec>;
  const errc fault = fault_of(values);
  const index_t count = fault == errc::ok ? values.batch() * p.cells : 0;
  if (const status s = agree(comm, fault, count, sizeof(typename Spec::element), fingerprint(p)); !s.ok()) return s;
  if constexpr (has_no_gaps<Spec>() && p.extent.c % p.strides.block == 0) {
    return sum_run(comm, values.data(), count);
  } else {
    return sum_scattered(comm, values.data(), p, values.batch());
  }
}

}  // namespace detail::inline KILN_DETAIL_TARGET::mpi

/// The ranks of a communicator, which stays the caller's. Every rank must make the same calls in the same order.
struct mpi_group {
  MPI_Comm comm;

  /// Replaces each value by its sum over all ranks. If one rank's values are null, or differ from the others' in number
  /// or type, every rank returns an error and nothing is written.
  KILN_DETAIL_INLINE status sum(std::span<double> values) const { return detail::mpi::sum_span(comm, values); }
  KILN_DETAIL_INLINE status sum(std::span<float> values) const { return detail::mpi::sum_span(comm, values); }

  /// The same for a tensor or view, which must also have one shape and layout on all ranks.
  template <detail::tensor_like Tensor>
  KILN_DETAIL_INLINE status sum(Tensor&& values) const {
    using spec = detail::spec_of<Tensor>;
    constexpr bool summable = !detail::opaque<spec> && std::is_convertible_v<Tensor, view<spec>> &&
                              std::is_floating_point_v<typename spec::element>;
    static_assert(summable, "kiln: mpi_group sums a writable tensor or view of float or double");
    if constexpr (summable) {
      return detail::mpi::sum_view<spec>(comm, values);
    } else {
      return {};
    }
  }
};

}  // namespace kiln

#include <kiln/core/pop_macros.hpp>
