// Copying a window into a row of the staged matrix (im2col).
#pragma once

#include <kiln/convolution/compact/windows.hpp>
#include <kiln/simd/bytes.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
class compact_stager {
  static constexpr const compact::plan& plan = Layer::plan;
  using windows = compact_windows<Layer>;
  using window = typename windows::window;
  using tap_counts = typename windows::tap_counts;
  using S = typename Layer::src_element;

  static constexpr index_t depth = plan.machine.depth;
  static constexpr index_t block = plan.block;
  static constexpr bool adjacent = compact::has_adjacent_channels(Layer::src_strides);
  static constexpr index_t unrolled_copies = 16;  ///< More would add code, and save under 1% of a layer.

 public:
  /// Staged inputs are signed: this is taken from each.
  static constexpr std::uint8_t flip = std::is_signed_v<S> ? 0 : 0x80;

  KILN_DETAIL_INLINE compact_stager(std::byte* scratch, int zero_point) : scratch_(scratch) {
    const std::uint32_t word = static_cast<std::uint8_t>(zero_point) * 0x01010101U;
    KILN_DETAIL_UNROLL
    for (index_t i = 0; i < depth; i += 4) __builtin_memcpy(padding_ + i, &word, 4);
  }

  /// Stages one block of channels, from `channel` on.
  KILN_DETAIL_INLINE void stage(const tap_counts& f, const window& at, index_t channel, int row) const {
    if (has_border && !at.inside) [[unlikely]] {
      return stage_border(f, at.first, at.input[0], at.input[1], at.input[2], channel, row);
    }
    // A line of taps is one run of bytes if nothing lies between them.
    constexpr bool joined =
        adjacent && windows::template tap_stride<2> == block && plan.most_taps(2) == plan.fewest_taps(2);
    constexpr index_t run = joined ? plan.most_taps(2) * block : block;
    constexpr index_t runs =
        unrolled_copies / (adjacent ? min(ceil_div(run, run % depth == 0 ? depth : 4), 8) : unrolled_copies);
    if constexpr (adjacent && run % depth == 0) {
      std::int32_t* to = staged(row);
      windows::template for_inner_taps<runs, joined>(
          f, at.first + channel,
          [&](const S* from) KILN_DETAIL_LAMBDA_INLINE { stage_steps<run / depth>(from, depth, to); });
    } else {
      S* to = line();
      windows::template for_inner_taps<runs, joined>(f, at.first, [&](const S* from) KILN_DETAIL_LAMBDA_INLINE {
        copy_run<run>(from, channel, to);
        to += run;
      });
      stage_line(f, row);
    }
  }

 private:
  static constexpr bool has_border = plan.has_border();

  [[nodiscard]] KILN_DETAIL_INLINE std::int32_t* staged(int row) const {
    return reinterpret_cast<std::int32_t*>(scratch_) + row * byte_unit::row_words;
  }
  [[nodiscard]] KILN_DETAIL_INLINE S* line() const {
    constexpr index_t at = plan.line_at();
    return reinterpret_cast<S*>(scratch_ + at);
  }

  KILN_DETAIL_NOINLINE void stage_border(const tap_counts& f, const S* first, index_t d, index_t h, index_t w,
                                         index_t channel, int row) const {
    const window at{first, {d, h, w}, false};
    if constexpr (plan.stages_taps) {
      std::int32_t* to = staged(row);
      windows::for_taps(f, at, [&](const S* from, bool exists) KILN_DETAIL_LAMBDA_INLINE {
        stage_steps<block / depth, 4>(exists ? from + channel : padding_, exists ? depth : 0, to);
      });
    } else {
      S* to = line();
      windows::for_taps(f, at, [&](const S* from, bool exists) KILN_DETAIL_LAMBDA_INLINE {
        if (exists) {
          copy_run<block>(from, channel, to);
        } else if constexpr (block <= depth) {
          copy_bytes<block>(padding_, to);
        } else {
          __builtin_memset(to, padding_[0], block);
        }
        to += block;
      });
      stage_line(f, row);
    }
  }

  /// Stages `Count` steps that lie `stride` apart, and moves `to` past them.
  template <index_t Count, index_t Unrolled = 8>
  KILN_DETAIL_INLINE static void stage_steps(const S* from, index_t stride, std::int32_t*& to) {
    constexpr index_t trip = Count <= Unrolled ? Count : std::gcd(Count, Unrolled);
    constexpr index_t step_words = plan.machine.staged_words * plan.rows;
    count_to<Count / trip, false>(Count / trip, [&](index_t /*unused*/) KILN_DETAIL_LAMBDA_INLINE {
      KILN_DETAIL_UNROLL
      for (index_t i = 0; i < trip; ++i) byte_unit::stage<plan.rows, flip>(from + i * stride, to + i * step_words);
      from += trip * stride;
      to += trip * step_words;
    });
  }

  /// What follows the window in its last step meets weights of zero.
  KILN_DETAIL_INLINE void stage_line(const tap_counts& f, int row) const {
    constexpr index_t trip = plan.unrolled_steps();
    constexpr index_t most = plan.steps(plan.most_taps()) / trip;
    std::int32_t* to = staged(row);
    const S* const from = line();
    count_to<most, false>(ceil_div(windows::taps(f) * block, depth) / trip, [&](index_t i) KILN_DETAIL_LAMBDA_INLINE {
      stage_steps<trip, trip>(from + i * trip * depth, depth, to);
    });
  }

  template <index_t Count>
  KILN_DETAIL_INLINE static void copy_run(const S* pixel, index_t channel, S* to) {
    if constexpr (adjacent) {
      copy_bytes<Count>(pixel + channel, to);
    } else {
      count_to<Count, Count <= 4>(Count, [&](index_t c) KILN_DETAIL_LAMBDA_INLINE {
        to[c] = pixel[channel_offset<Layer::src_strides>(channel + c)];
      });
    }
  }

  /// A word at a time. A small C library's memcpy moves single bytes.
  template <index_t Count>
  KILN_DETAIL_INLINE static void copy_bytes(const S* from, S* to) {
    count_to<Count / 4, Count <= 32>(
        Count / 4, [&](index_t i) KILN_DETAIL_LAMBDA_INLINE { __builtin_memcpy(to + 4 * i, from + 4 * i, 4); });
    if constexpr (Count % 4 >= 2) __builtin_memcpy(to + Count / 4 * 4, from + Count / 4 * 4, 2);
    if constexpr (Count % 2 == 1) to[Count - 1] = from[Count - 1];
  }

  std::byte* scratch_;
  alignas(4) S padding_[depth];
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
