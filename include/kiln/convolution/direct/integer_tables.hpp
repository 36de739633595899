// How the direct algorithm holds an integer-only layer. After the header and the packed weights come three tables, of
// biases, mantissas and split shifts. They are laid out by column, so that a tile loads whole vectors from them.
#pragma once

#include <kiln/convolution/direct/plan.hpp>
#include <kiln/convolution/problem/integer_only.hpp>
#include <kiln/simd/requantize.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
struct integer_tables {
  static constexpr const direct_plan& plan = Layer::plan;
  using W = typename Layer::lanes::weight;

  /// Folded phases repeat a group's channels.
  static constexpr index_t group_words = plan.bias_size() > 0 ? plan.bias_size() : plan.out_channels;
  static constexpr index_t table_words = plan.groups * group_words;
  static constexpr index_t first_at = integer_constants::words + plan.packed_size();
  /// The last tile may read a whole width past the last channel.
  static constexpr index_t prepared_size = first_at + 3 * table_words + plan.width();

  static constexpr void write(const integer_parameters& given, W* prepared) {
    W* const to = prepared + first_at;
    for (index_t i = 0; i < table_words; ++i) {
      const index_t channel = i / group_words * plan.out_channels + i % group_words % plan.out_channels;
      const multiplier m = given.scale(channel);
      put_word(to + i, given.bias(channel));
      put_word(to + table_words + i, m.mantissa);
      put_word(to + 2 * table_words + i, split_shift(m, given.constants.mode));
    }
    for (index_t i = first_at + 3 * table_words; i < prepared_size; ++i) put_word(prepared + i, 0);
  }

  /// For the columns from `column` on of a group, or with `Single` for that one in every lane. Lanes past the last
  /// channel hold any words.
  template <int Lanes, bool Single>
  KILN_DETAIL_INLINE static vector_scaler<Lanes> scaler(const W* prepared, index_t group, index_t column) {
    const auto row = [&](index_t table) KILN_DETAIL_LAMBDA_INLINE {
      const W* const from = prepared + first_at + table * table_words + group * group_words + column;
      vec<std::int32_t, Lanes> words{};
      if constexpr (Single) {
        words.raw += word_at(from);
      } else {
        __builtin_memcpy(&words.raw, from, sizeof words.raw);
      }
      return words;
    };
    const integer_constants c = integer_constants::read(prepared);
    return {row(0), row(1), row(2), c.range, c.mode};
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
