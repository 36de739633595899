// Finishing the sums of an integer-only layer.
//
// A table holds a record for each *set* of up to four columns, as three rows of words. Nearly all records of a trained
// model take the quick form of their instruction set, whose third row is not zero. The others hold mantissas, shifts
// and zeros, and go through the general arithmetic one sum at a time.
#pragma once

#include <kiln/convolution/compact/pack.hpp>
#include <kiln/convolution/problem/integer_only.hpp>
#include <kiln/simd/bytes.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer, class Bytes = byte_unit>
class compact_integer_output {
  static constexpr const compact::plan& plan = Layer::plan;
  using D = typename Layer::dst_element;
  static constexpr int width = plan.columns < 4 ? plan.columns : 4;
  static constexpr index_t sets = plan.columns / width;
  static constexpr index_t panels = plan.panels();
  static constexpr bool by_quads =
      plan.machine.vectors && width == 4 && compact::has_adjacent_channels(Layer::dst_strides);

  static constexpr std::int64_t largest_sum = std::int64_t{255} * 128 * plan.most_taps() * plan.in_channels;

  struct no_rescaler {};

 public:
  static constexpr index_t table_words = plan.groups * panels * sets * 3 * width;

  struct rescaling {
    std::int32_t bias;
    multiplier scale;
    bool muted;  ///< Whether its weights count as zero.
  };

  /// Training leaves some channels with a tiny scale and a huge bias, which no quick form holds. If no sum can change
  /// such an output, the channel is replaced by one that gives it from its bias alone.
  static constexpr rescaling rescaling_of(const integer_parameters& given, index_t number) {
    const rescaling own{given.bias(number), given.scale(number), false};
    const std::int64_t low = own.bias - largest_sum, high = own.bias + largest_sum;
    if (own.scale.shift > -20 && own.scale.mantissa != 0) return own;
    if (low < INT32_MIN || high > INT32_MAX) return own;
    const auto output = [&](std::int64_t sum) {
      const auto [least, most] = given.constants.range;
      return clamped(scaled(static_cast<std::int32_t>(sum), own.scale, given.constants.mode), least, most);
    };
    return output(low) == output(high) ? rescaling{4 * output(low), multiplier_of(0.25), true} : own;
  }

  static constexpr void write_table(const integer_parameters& given, std::int32_t* to) {
    const integer_constants& c = given.constants;
    const bool whole_range = c.range.high - c.range.low == 255;
    for (index_t set = 0; set < plan.groups * panels * sets; ++set, to += 3 * width) {
      const index_t first = set / sets / panels * plan.out_channels +
                            start_of_piece<plan.columns, plan.out_channels>(set / sets % panels) + set % sets * width;
      bool quick = c.mode == rounding::twice;
      for (int j = 0; j < width; ++j) {
        const rescaling own = rescaling_of(given, first + j);
        const multiplier m = own.scale;
        to[j] = m.mantissa, to[width + j] = m.shift;
        if constexpr (by_quads) {
          quick = quick && Bytes::quad_rescaler::serves(m);
        } else {
          const std::int64_t bias = own.bias;
          quick = quick && whole_range && Bytes::rescaler::serves(m, largest_sum + (bias < 0 ? -bias : bias));
        }
      }
      for (int j = 0; j < width; ++j) {
        to[2 * width + j] = quick ? 1 : 0;
        if (!quick || by_quads) continue;
        const auto r = Bytes::rescaler::of({to[j], to[width + j]}, c.dst_zero_point);
        to[j] = r.factor, to[width + j] = r.bits, to[2 * width + j] = r.offset;
      }
    }
  }

  KILN_DETAIL_INLINE compact_integer_output(const typename Layer::arguments& /*a*/, const std::int32_t* prepared)
      : constants_(integer_constants::read(prepared)), table_(prepared + integer_constants::words) {}

  /// Finishes the sets of a group in turn, from those of one panel on.
  class cursor {
   public:
    KILN_DETAIL_INLINE cursor(const compact_integer_output& output, index_t group, index_t panel)
        : constants_(output.constants_),
          record_(output.table_ + (group * panels + panel) * sets * 3 * width),
          rescaler_(make_rescaler(constants_)) {}

    [[nodiscard]] KILN_DETAIL_INLINE static std::int32_t start(std::int32_t word) { return word; }
    [[nodiscard]] KILN_DETAIL_INLINE static auto start_quad(const std::int32_t* words) {
      return Bytes::load_quad(words);
    }

    /// Stores the next set, whose first column is `channel`. `row(i)` gives the sums for the pixel `to[i]`. Rows are
    /// stored last to first, so that spare ones can point at the first.
    template <int Rows, class F>
    KILN_DETAIL_INLINE void store(F row, D* const* to, index_t channel, int /*used rows*/,
                                  index_t /*repeated columns*/) {
      const std::int32_t* const record = record_;
      record_ += 3 * width;
      if constexpr (by_quads) {
        typename Bytes::quad sums[Rows];
        KILN_DETAIL_UNROLL
        for (int i = 0; i < Rows; ++i) sums[i] = Bytes::as_quad(row(i));
        if (record[2 * width] == 0) [[unlikely]] {
          return store_slowly<Rows>([&](int i) KILN_DETAIL_LAMBDA_INLINE { return sums[i]; }, record, to, channel);
        }
        const auto mantissas = Bytes::load_quad(record);
        const auto shifts = Bytes::load_quad(record + 4);
        KILN_DETAIL_UNROLL
        for (int i = Rows - 1; i >= 0; --i) rescaler_.store(to[i] + channel, sums[i], mantissas, shifts);
      } else if (record[2 * width] == 0) [[unlikely]] {
        store_slowly<Rows>(row, record, to, channel);
      } else {
        std::int32_t values[Rows][width];
        KILN_DETAIL_UNROLL
        for (int j = 0; j < width; ++j) {
          const typename Bytes::rescaler r{record[j], record[width + j], record[2 * width + j]};
          KILN_DETAIL_UNROLL
          for (int i = 0; i < Rows; ++i) values[i][j] = in_order(Bytes::template rescaled<D>(lane(row(i), j), r));
        }
        KILN_DETAIL_UNROLL
        for (int i = Rows - 1; i >= 0; --i) {
          D* const pixel = to[i];
          KILN_DETAIL_UNROLL
          for (int j = 0; j < width; ++j)
            pixel[channel_offset<Layer::dst_strides>(channel + j)] = static_cast<D>(values[i][j]);
        }
      }
    }

   private:
    /// Copies its arguments, so that the caller's can stay in registers.
    template <int Rows, class F>
    KILN_DETAIL_INLINE void store_slowly(F row, const std::int32_t* record, D* const* to, index_t channel) const {
      std::int32_t sums[Rows * width];
      KILN_DETAIL_UNROLL
      for (int i = 0; i < Rows * width; ++i) sums[i] = lane(row(i / width), i % width);
      D* const only = to[0];
      store_any<Rows>(sums, record, constants_, Rows == 1 ? &only : to, channel);
    }

    KILN_DETAIL_INLINE static auto make_rescaler([[maybe_unused]] const integer_constants& c) {
      if constexpr (by_quads) {
        return typename Bytes::quad_rescaler(c.dst_zero_point, c.range);
      } else {
        return no_rescaler{};
      }
    }

    const integer_constants& constants_;
    const std::int32_t* record_;
    decltype(make_rescaler(integer_constants{})) rescaler_;
  };

 private:
  template <int Rows>
  KILN_DETAIL_NOINLINE static void store_any(const std::int32_t* sums, const std::int32_t* record,
                                             const integer_constants& given, D* const* to, index_t channel) {
    const integer_constants c = given;
    KILN_DETAIL_ROLLED
    for (int j = 0; j < width; ++j) {
      const multiplier m{record[j], record[width + j]};
      const index_t offset = channel_offset<Layer::dst_strides>(channel + j);
      KILN_DETAIL_ROLLED
      for (int i = Rows - 1; i >= 0; --i) {
        const std::int32_t steps = clamped(scaled(sums[i * width + j], m, c.mode), c.range.low, c.range.high);
        to[i][offset] = static_cast<D>(steps + c.dst_zero_point);
      }
    }
  }

  integer_constants constants_;
  const std::int32_t* table_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
