// Staging 8-bit inputs as *words*: lanes of 32 bits, each with as many channels of one pixel as a product takes.
//
// Singles and pairs have room to subtract the zero point. Quads do not: they hold bytes of the sign that the
// instruction wants, the stage's border holds the zero point, and a tile subtracts its product with the weights' sum.
#pragma once

#include <cstdint>
#include <kiln/tensor/copy_box.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// A tensor of `E` whose groups have `Channels` channels. Each group starts a new word.
template <class E, product Product, index_t Channels>
struct word_source {
  static constexpr int depth = depth_of(Product);
  static constexpr index_t group_words = ceil_div(Channels, depth);
  static constexpr bool has_partial_words = Channels % depth != 0;

  const E* data;
  int zero_point;

  KILN_DETAIL_INLINE static constexpr index_t channel_of(index_t word) {
    return has_partial_words ? word / group_words * Channels + word % group_words * depth : word * depth;
  }

  /// The zero point as a quad's bytes hold it.
  [[nodiscard]] KILN_DETAIL_INLINE int offset() const {
    return zero_point - lowest_value<E> - (Product == product::signed_quads ? 128 : 0);
  }

  /// The word that stands for zeros.
  [[nodiscard]] KILN_DETAIL_INLINE std::int32_t blank() const {
    return depth < 4 ? 0 : static_cast<std::int32_t>(static_cast<std::uint8_t>(offset()) * ones);
  }

  /// The words of `N` adjacent pixels, whose first `count` channels exist and lie `step` apart.
  template <int N>
  KILN_DETAIL_INLINE vec<std::int32_t, N> along_pixels(const E* from, index_t step, index_t count) const {
    vec<std::uint32_t, N> bits{};
    KILN_DETAIL_UNROLL
    for (int i = 0; i < depth; ++i) {
      if (i < count) bits.raw |= convert_lanes<std::uint32_t>(bytes<N>(from + i * step)).raw << (32 / depth * i);
    }
    return centred(bits);
  }

  /// `N` words of one pixel, whose channels are adjacent.
  template <int N>
  KILN_DETAIL_INLINE vec<std::int32_t, N> along_channels(const E* from) const {
    using part =
        std::conditional_t<depth == 1, std::uint32_t, std::conditional_t<depth == 2, std::uint16_t, std::uint8_t>>;
    return centred(__builtin_bit_cast(vec<std::uint32_t, N>, convert_lanes<part>(bytes<N * depth>(from))));
  }

  /// Turns elements that were widened as unsigned into what the product takes.
  template <int N>
  KILN_DETAIL_INLINE vec<std::int32_t, N> centred(vec<std::uint32_t, N> bits) const {
    if (std::is_signed_v<E> != (Product == product::signed_quads)) bits.raw ^= 0x80 * ones;
    if constexpr (depth == 1) bits.raw -= static_cast<std::uint32_t>(offset());
    if constexpr (depth == 2) {
      using halves = typename vec<std::uint16_t, 2 * N>::raw_type;
      const halves shifted = __builtin_bit_cast(halves, bits.raw) - static_cast<std::uint16_t>(offset());
      bits.raw = __builtin_bit_cast(decltype(bits.raw), shifted);
    }
    return reinterpret_lanes<std::int32_t>(bits);
  }

 private:
  static constexpr std::uint32_t ones = depth == 1 ? 1 : depth == 2 ? 0x10001 : 0x1010101;

  template <int N>
  KILN_DETAIL_INLINE static vec<std::uint8_t, N> bytes(const E* from) {
    return load<vec<std::uint8_t, N>>(reinterpret_cast<const std::uint8_t*>(from));
  }
};

/// Stages one run of words, for a row of pixels, with vectors wherever the tensor has either axis adjacent.
template <class Source, strides Tensor, plane_strides To, index_t MaxWords>
class word_plane {
  static constexpr plane_strides from_step = plane_of(Tensor);
  static constexpr int depth = Source::depth;
  static constexpr bool by_pixels = from_step.pixel == 1 && Tensor.block == 1;
  static constexpr bool by_channels = !by_pixels && from_step.channel == 1;
  static constexpr bool transposes = (by_pixels ? To.pixel : To.channel) != 1;

  // The last vector of a run overlaps the one before it, so the lanes must not outnumber the words.
  static constexpr int lanes =
      by_pixels && !transposes ? native_lanes<float> : this_machine.lanes_for(MaxWords / 2 + 1, 4);
  using V = vec<std::int32_t, lanes>;

 public:
  /// `channels` exist from `from` on, and fill `words` words. Returns how many words were staged.
  template <class E, class T>
  KILN_DETAIL_INLINE static index_t copy(const Source& src, const E* from, T* to, index_t words, index_t channels,
                                         index_t pixels) {
    if constexpr (lanes > 1 && (by_pixels || by_channels)) {
      if (by_channels) words = min(words, channels / depth);
      if ((by_channels || transposes) && words < lanes) return 0;
      if ((by_pixels || transposes) && pixels < lanes) return 0;
      const auto get = [&](index_t k, index_t x) KILN_DETAIL_LAMBDA_INLINE {
        const E* const at = from + k * depth * from_step.channel + x * from_step.pixel;
        if constexpr (by_channels) return src.template along_channels<lanes>(at);
        return src.template along_pixels<lanes>(at, from_step.channel,
                                                Source::has_partial_words ? channels - k * depth : depth);
      };
      constexpr int square = transposes ? lanes : 1;
      const auto put = [&](index_t k, index_t x) KILN_DETAIL_LAMBDA_INLINE {
        V rows[square];
        KILN_DETAIL_UNROLL
        for (int i = 0; i < square; ++i) rows[i] = by_pixels ? get(k + i, x) : get(k, x + i);
        if constexpr (transposes) transpose(rows);
        KILN_DETAIL_UNROLL
        for (int i = 0; i < square; ++i)
          store(to + k * To.channel + x * To.pixel + i * (by_pixels ? To.pixel : To.channel), rows[i]);
      };
      for_each_full_step<square>(by_pixels ? words : pixels, [&](index_t outer) KILN_DETAIL_LAMBDA_INLINE {
        for_each_full_step<lanes>(by_pixels ? pixels : words, [&](index_t inner) KILN_DETAIL_LAMBDA_INLINE {
          put(by_pixels ? outer : inner, by_pixels ? inner : outer);
        });
      });
      return words;
    } else {
      return 0;
    }
  }
};

/// As load_box() for a pointer, with channels counted in words.
template <strides Tensor, strides Tile, index_t MaxWords, class E, product Product, index_t Channels, class T>
KILN_DETAIL_NOINLINE void load_words(word_source<E, Product, Channels> src, point at, T* tile, point tile_at,
                                     point extent) {
  using source = word_source<E, Product, Channels>;
  constexpr int depth = source::depth;
  // A run of words ends where a group leaves a word unfilled, and where a block of channels ends.
  constexpr index_t group_run = source::has_partial_words ? source::group_words : MaxWords;
  constexpr index_t longest = min(min(MaxWords, group_run), max(rest_of_block(Tensor, 0) / depth, 1));
  using plane = word_plane<source, Tensor, plane_of(Tile), longest>;

  join_rows<Tensor, Tile>(extent);
  const index_t pixels = extent.x[2];
  const auto copy_row = [&](const point& from, T* to) KILN_DETAIL_LAMBDA_INLINE {
    for (index_t k = 0; k < extent.c;) {
      const index_t c = source::channel_of(from.c + k);
      const index_t in_group = source::has_partial_words ? Channels - c % Channels : index_max;
      const index_t in_block = rest_of_block(Tensor, c);
      const index_t words =
          min(min(extent.c - k, longest), max(in_block < in_group ? in_block / depth : (in_group - 1) / depth + 1, 1));
      index_t done = plane::copy(src, src.data + offset_of(Tensor, {from.n, c, from.x}), to + k * Tile.channel, words,
                                 min(in_group, in_block), pixels);
      for (; done < words; ++done) {
        KILN_DETAIL_ROLLED
        for (index_t x = 0; x < pixels; ++x) {
          std::uint32_t bits = 0;
          for (int i = 0; i < depth && done * depth + i < in_group; ++i) {
            const point p{from.n, c + done * depth + i, {from.x[0], from.x[1], from.x[2] + x}};
            bits |= std::uint32_t{static_cast<std::uint8_t>(src.data[offset_of(Tensor, p)])} << (32 / depth * i);
          }
          to[(k + done) * Tile.channel + x * Tile.spatial[2]] = static_cast<T>(src.template centred<1>({bits}).raw);
        }
      }
      k += words;
    }
  };
  for (index_t n = 0; n < extent.n; ++n) {
    for (index_t d = 0; d < extent.x[0]; ++d) {
      for (index_t h = 0; h < extent.x[1]; ++h) {
        copy_row(
            {at.n + n, at.c, {at.x[0] + d, at.x[1] + h, at.x[2]}},
            tile + offset_of(Tile, {tile_at.n + n, tile_at.c, {tile_at.x[0] + d, tile_at.x[1] + h, tile_at.x[2]}}));
      }
    }
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
