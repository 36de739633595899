// What each pass does with one vector of a run. The kernels supply the loops.
//
// A formula holds the pointers of a call, and at() moves them to a piece's first column in one run. Then
//   terms(i, count, centre, zoom)   gives u and v, for a channel's sums of u and of u * v;
//   result(i, count, c)             gives the output, from `coefficients` vectors c;
//   prefetch(stores)                asks for a later run, where that helps.
// `i` is a multiple of the lanes, and `count` says how many of them the run still has: an index_t, or a constant.
#pragma once

#include <cstdint>
#include <kiln/batch_norm/layer.hpp>
#include <kiln/batch_norm/staging.hpp>
#include <kiln/simd/activate.hpp>
#include <kiln/simd/bits.hpp>
#include <kiln/simd/prefix.hpp>
#include <kiln/tensor/storage.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

/// The tables of coefficients. `used` is 0 for the unused lanes of a block, and 1 elsewhere.
///
/// While sums are taken, `zoom` multiplies each deviation from the centre, to keep their products in range. It borrows
/// the table of `tilt`, which is only known after them.
enum table : int { gain, centre, bias, tilt, used, zoom = tilt };

template <int Count>
using constant = std::integral_constant<int, Count>;

template <class V>
KILN_DETAIL_INLINE V fetch(const auto* from, index_t count) {
  return load_first<V>(from, count);
}

template <class V, int Count>
KILN_DETAIL_INLINE V fetch(const auto* from, constant<Count> /*unused*/) {
  return load_prefix<V, Count>(from);
}

template <class V>
KILN_DETAIL_INLINE void deposit(auto* to, V v, index_t count) {
  store_first(to, v, count);
}

template <class V, int Count>
KILN_DETAIL_INLINE void deposit(auto* to, V v, constant<Count> /*unused*/) {
  store_prefix<Count>(to, v);
}

/// `v`, with 0 beyond its first `count` lanes.
template <class V, class Count>
KILN_DETAIL_INLINE V trimmed(V v, Count count) {
  if constexpr (std::is_same_v<Count, constant<V::lanes>>) return v;
  return select_by_bits(first_bits(count), v, V{});
}

template <class V>
struct term_pair {
  V u;
  V v;
};

/// The workspace's bits for the vector at element `i` of a run. The vectors of one byte are written in order.
template <int Lanes>
KILN_DETAIL_INLINE void write_bits(std::uint8_t* run, index_t i, index_t count, unsigned bits) {
  std::uint8_t* const to = run + (i >> 3);
  if constexpr (Lanes < 8) bits = (i & 7) == 0 ? bits : *to | bits << (i & 7);
  to[0] = static_cast<std::uint8_t>(bits);
  if (Lanes > 8 && count > 8) to[1] = static_cast<std::uint8_t>(bits >> 8U);
}

template <int Lanes>
KILN_DETAIL_INLINE unsigned read_bits(const std::uint8_t* run, index_t i, index_t count) {
  const std::uint8_t* const from = run + (i >> 3);
  if (Lanes > 8 && count > 8) return from[0] | from[1] << 8U;
  return from[0] >> (Lanes < 8 ? i & 7 : 0);
}

template <class L>
KILN_DETAIL_INLINE constexpr index_t workspace_offset(const piece& at, index_t group, index_t row) {
  return (row * L::p.groups + group) * L::run_bytes + (at.columns.begin >> 3);
}

/// Hardware prefetchers lose track of short runs with gaps between them, as in a slice of the channels.
template <class L, addressing Tensor, class T>
KILN_DETAIL_INLINE void prefetch_later_row([[maybe_unused]] T* run) {
  constexpr index_t bytes = L::p.run * index_t{sizeof(T)};
  constexpr index_t pitch = Tensor.rows[0] * index_t{sizeof(T)};
  if constexpr (L::p.lanes > 1 && L::p.groups == 1 && bytes <= page_bytes / 4 && pitch >= bytes + cache_line) {
    const auto* const later = displaced(reinterpret_cast<const char*>(run), pitch * ceil_div(page_bytes / 4, bytes));
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < bytes; i += cache_line) __builtin_prefetch(later + i);
  }
}

/// The lanes in which the activation's slope is not 1. A NaN counts as it does in PyTorch.
template <activation A, class V>
KILN_DETAIL_INLINE unsigned held_back(V z) {
  using T = typename V::element;
  if constexpr (A.kind == activation_kind::relu) {
    return bits_where_less<true>(z, V{});
  } else if constexpr (A.kind == activation_kind::leaky_relu) {
    return ~bits_where_less<false>(V{}, z) & first_bits(V::lanes);
  } else {
    static_assert(A.kind == activation_kind::clamp);
    return bits_where_less<true>(z, broadcast<V>(static_cast<T>(A.low))) |
           bits_where_less<true>(broadcast<V>(static_cast<T>(A.high)), z);
  }
}

/// dst = activation((src - centre) * gain + bias), and the sums of (src - centre) * zoom and of its square.
template <class L>
struct forward_formula {
  using V = typename L::vector;
  using output = typename L::element;
  static constexpr index_t step = L::template step<L::p.src>;
  static constexpr index_t output_step = step;
  static constexpr int coefficients = 3;
  static constexpr int inputs = 1;
  static constexpr bool staged = false;

  const output* src;
  output* out;
  std::uint8_t* workspace;  ///< May be null.

  [[nodiscard]] KILN_DETAIL_INLINE bool in_place() const { return src == out; }

  KILN_DETAIL_INLINE void prefetch(bool stores) const {
    prefetch_later_row<L, L::p.src>(src);
    if (stores) prefetch_later_row<L, L::p.src>(out);
  }

  [[nodiscard]] KILN_DETAIL_INLINE forward_formula at(const piece& p, index_t group, index_t row) const {
    const index_t offset = L::template offset<L::p.src>(group, row, p.columns.begin);
    const bool recorded = L::activated && workspace != nullptr;
    return {src + offset, out + offset, recorded ? workspace + workspace_offset<L>(p, group, row) : nullptr};
  }

  template <class Count>
  [[nodiscard]] KILN_DETAIL_INLINE term_pair<V> terms(index_t i, Count count, V pivot, V factor) const {
    // The factor is a power of two, so this rounds only as the subtraction would.
    const V zoomed = trimmed(
        concealed_value(fma(fetch<V>(src + i * step, count), factor, concealed_value(V{-pivot.raw * factor.raw}))),
        count);
    return {zoomed, zoomed};
  }

  template <class Count>
  [[nodiscard]] KILN_DETAIL_INLINE V result(index_t i, Count count, const V* c) const {
    // Centre first: with the mean folded into the bias, two large terms would cancel.
    const V z = fma(concealed_value(fetch<V>(src + i * step, count) - c[centre]), c[gain], c[bias]);
    if constexpr (L::activated) {
      if (workspace != nullptr) write_bits<V::lanes>(workspace, i, count, held_back<L::function>(z));
    }
    return activate<L::function>(z);
  }
};

/// With g the gradient before the activation, diff_src = (g + (src - centre) * tilt) * gain + bias, or g * gain if
/// the statistics are frozen, and the sums of g and of g * (src - centre) * zoom.
template <class L, bool Frozen>
struct backward_formula {
  using V = typename L::vector;
  static constexpr bool staged = L::p.staged;
  using output = std::conditional_t<staged, typename L::real, typename L::diff_element>;
  static constexpr index_t step = L::template step<L::p.src>;
  static constexpr index_t output_step = staged ? 1 : L::template step<L::p.diff>;
  static constexpr int coefficients = Frozen ? 1 : 4;
  static constexpr int inputs = Frozen ? 1 : 2;

  const typename L::element* src;
  const output* diff_dst;
  output* out;
  const std::uint8_t* workspace;

  [[nodiscard]] KILN_DETAIL_INLINE bool in_place() const { return diff_dst == out; }

  KILN_DETAIL_INLINE void prefetch(bool stores) const {
    if constexpr (!Frozen) prefetch_later_row<L, L::p.src>(src);
    if constexpr (!staged) {
      prefetch_later_row<L, L::p.diff>(diff_dst);
      if (stores) prefetch_later_row<L, L::p.diff>(out);
    }
  }

  [[nodiscard]] KILN_DETAIL_INLINE backward_formula at(const piece& p, index_t group, index_t row) const {
    const index_t offset =
        staged ? tile<L>::offset(p, group, row) : L::template offset<L::p.diff>(group, row, p.columns.begin);
    return {src + L::template offset<L::p.src>(group, row, p.columns.begin), diff_dst + offset, out + offset,
            L::activated ? workspace + workspace_offset<L>(p, group, row) : nullptr};
  }

  template <class Count>
  [[nodiscard]] KILN_DETAIL_INLINE V gradient(index_t i, Count count) const {
    const V given = fetch<V>(diff_dst + i * output_step, count);
    if constexpr (L::activated) {
      constexpr bool leaks = L::function.kind == activation_kind::leaky_relu;
      const V leaked = leaks ? given * broadcast<V>(static_cast<typename L::real>(L::function.slope)) : V{};
      return select_by_bits(read_bits<V::lanes>(workspace, i, count), leaked, given);
    } else {
      return given;
    }
  }

  template <class Count>
  [[nodiscard]] KILN_DETAIL_INLINE term_pair<V> terms(index_t i, Count count, V mean, V factor) const {
    const V centred = concealed_value(fetch<V>(src + i * step, count) - mean);
    return {in_register(gradient(i, count)), trimmed(concealed_value(centred * factor), count)};
  }

  template <class Count>
  [[nodiscard]] KILN_DETAIL_INLINE V result(index_t i, Count count, const V* c) const {
    if constexpr (Frozen) {
      return gradient(i, count) * c[gain];
    } else {
      const V centred = concealed_value(fetch<V>(src + i * step, count) - c[centre]);
      return fma(concealed_value(fma(centred, c[tilt], gradient(i, count))), c[gain], c[bias]);
    }
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
