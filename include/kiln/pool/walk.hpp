// What the two pooling kernels share: their operands, their loops over a box, and their partial loads and stores.
#pragma once

#include <kiln/pool/bytes.hpp>
#include <kiln/pool/tiling.hpp>
#include <kiln/simd/memory.hpp>
#include <kiln/tensor/copy_box.hpp>
#include <type_traits>
#include <utility>

// A kernel is one function, made of many nested loops and their bodies. If each of those were always_inline, GCC would
// optimize the innermost again at every level, which doubles its time. But Clang's flatten goes only one level deep,
// and GCC's, from release 16 on, leaves some loops out of line. Under Clang's sanitizer, one function with all those
// checks takes many times as long to compile, so nothing is forced.
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define KILN_DETAIL_SANITIZED
#endif
#endif
#if (defined(__clang__) || __GNUC__ >= 16) && !defined(KILN_DETAIL_SANITIZED)
#define KILN_DETAIL_KERNEL KILN_DETAIL_NOINLINE
#define KILN_DETAIL_LOOP KILN_DETAIL_INLINE
#define KILN_DETAIL_LOOP_BODY KILN_DETAIL_LAMBDA_INLINE
#else
#define KILN_DETAIL_KERNEL [[gnu::flatten]] KILN_DETAIL_NOINLINE
#define KILN_DETAIL_LOOP inline
#define KILN_DETAIL_LOOP_BODY
#endif

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// A tensor, or a tile that holds a box of one. Either way it is addressed by the tensor's coordinates.
template <strides Strides, class T>
struct pool_operand {
  static constexpr bool given = true;
  static constexpr bool holds_tags = std::is_integral_v<T>;  ///< Positions within windows, in whole vectors.
  T* data;

  /// The operand whose sample 0 and channel 0 are these. `c` starts a run of channels.
  [[nodiscard]] KILN_DETAIL_INLINE pool_operand from(index_t n, index_t c) const {
    return {displaced(data, offset_of(Strides, {n, c, {}}))};
  }

  /// The operand whose row (0, 0) is this one, which need not exist. The rows of a window are then constants.
  [[nodiscard]] KILN_DETAIL_INLINE pool_operand from_row(index_t d, index_t h) const { return {at(0, d, h, 0)}; }

  /// After from(): the address of channel `c` of that run, at a pixel that need not exist.
  [[nodiscard]] KILN_DETAIL_INLINE T* at(index_t c, index_t d, index_t h, index_t w) const {
    constexpr index_t channel = plane_of(Strides).channel;
    constexpr index_t plane = Strides.spatial[0];
    constexpr index_t row = Strides.spatial[1];
    constexpr index_t pixel = Strides.spatial[2];
    return displaced(data, c * channel + d * plane + h * row + w * pixel);
  }
};

struct no_operand {
  static constexpr bool given = false;
  static constexpr bool holds_tags = false;
  [[nodiscard]] KILN_DETAIL_INLINE static no_operand from(index_t /*n*/, index_t /*c*/) { return {}; }
  [[nodiscard]] KILN_DETAIL_INLINE static no_operand from_row(index_t /*d*/, index_t /*h*/) { return {}; }
};

/// What a padded position adds to an 8-bit average, as a lane holds it.
struct padding_operand : no_operand {
  std::uint32_t value;
  [[nodiscard]] KILN_DETAIL_INLINE padding_operand from(index_t /*n*/, index_t /*c*/) const { return *this; }
  [[nodiscard]] KILN_DETAIL_INLINE padding_operand from_row(index_t /*d*/, index_t /*h*/) const { return *this; }
};

template <index_t I>
using constant = std::integral_constant<index_t, I>;

template <class F, index_t... I>
KILN_DETAIL_LOOP void unrolled(const F& f, std::integer_sequence<index_t, I...> /*unused*/) {
  (f(constant<I>{}), ...);
}

/// Calls `f(constant<i>)` for each i below `Count`.
template <index_t Count, class F>
KILN_DETAIL_LOOP void unrolled(const F& f) {
  unrolled(f, std::make_integer_sequence<index_t, Count>{});
}

/// The taps along a row are unrolled up to this many.
inline constexpr index_t most_unrolled_taps = 7;

/// And so are those across rows, if a window has no more than this in all.
inline constexpr index_t most_unrolled_cells = 9;

/// A copy of a box in a tensor of size `Whole`, with constants for all that is known of it.
template <box_traits Traits, point Whole>
KILN_DETAIL_INLINE pool_box pinned(pool_box box) {
  if constexpr (Traits.channels > 0) box.extent.c = Traits.channels;
  if constexpr (Whole.x[0] == 1) box.set(0, {0, 1});
  if constexpr (Traits.whole_rows) box.set(2, {0, Whole.x[2]});
  return box;
}

/// Calls `f(n, c, count)` for each run of `count` channels from `c` on, in each sample of a box.
template <class Layer, class F>
KILN_DETAIL_LOOP void for_each_run(const pool_box& box, const F& f) {
  const index_t run = Layer::plan.run > 0 ? Layer::plan.run : box.extent.c;
  for (index_t n = box.at.n; n < box.at.n + box.extent.n; ++n) {
    for (index_t c = 0; c < box.extent.c; c += run) f(n, box.at.c + c, min(run, box.extent.c - c));
  }
}

/// Calls `f(c)` for the first channel of each vector in a run of `count`.
template <class Layer, class F>
KILN_DETAIL_LOOP void for_each_vector(index_t count, const F& f) {
  constexpr index_t lanes = Layer::plan.channels();
  if constexpr (Layer::plan.run == lanes || Layer::channels <= lanes) {
    f(0);
  } else {
    constexpr bool moves_back = Layer::plan.run == 0 && Layer::channels % lanes != 0;
    KILN_DETAIL_ROLLED
    for (index_t c = 0; c < count; c += lanes) f(moves_back ? min(c, count - lanes) : c);
  }
}

/// A row has `count` places, each `step` pixels long. Those in `inner` need no test against the ends of any row.
struct row_places {
  index_t step;
  index_t count;
  interval inner;

  constexpr row_places(index_t pixels, index_t place_step, interval safe)
      : step(place_step), count(ceil_div(pixels, step)), inner(intersect(safe, {0, pixels / step})) {
    if (inner.empty()) inner = {0, 0};
  }
};

/// Calls `f(pixel, is_inner)` for the first pixel of each place in `pixels`, which starts at one. With `FixEdges`, a
/// few places at the edges get code of their own, in which all masks are constants.
template <row_places Places, bool FixEdges, class F>
KILN_DETAIL_LOOP void for_each_place(interval pixels, const F& f) {
  constexpr index_t step = Places.step;
  constexpr index_t left = Places.inner.begin;
  constexpr index_t right = Places.count - Places.inner.end;
  constexpr interval inner{left * step, Places.inner.end * step};
  if constexpr (left + right == 0 || (FixEdges && left + right <= 3)) {
    const auto edge = [&](index_t pixel) KILN_DETAIL_LOOP_BODY {
      if constexpr (left + right > 0) {
        if (pixels.holds(pixel)) f(pixel, std::false_type{});
      }
    };
    unrolled<left>([&](index_t i) KILN_DETAIL_LOOP_BODY { edge(i * step); });
    if constexpr (!inner.empty()) {
      const interval middle = intersect(pixels, inner);
      KILN_DETAIL_ROLLED
      for (index_t pixel = middle.begin; pixel < middle.end; pixel += step) f(pixel, std::true_type{});
    }
    unrolled<right>([&](index_t i) KILN_DETAIL_LOOP_BODY { edge(inner.end + i * step); });
  } else {
    KILN_DETAIL_ROLLED
    for (index_t pixel = pixels.begin; pixel < pixels.end; pixel += step) {
      if constexpr (!inner.empty()) {
        if (inner.holds(pixel)) [[likely]] {
          f(pixel, std::true_type{});
          continue;
        }
      }
      f(pixel, std::false_type{});
    }
  }
}

template <class V, class T>
KILN_DETAIL_INLINE V load_whole(const T* from) {
  if constexpr (quantized_element<T>) {
    return convert_lanes<typename V::element>(load_unsigned<V::lanes>(from));
  } else {
    return load<V>(from);
  }
}

/// Loads the vector at `from`, which is pixel `w` of a row of `Length`. Lanes outside the row or beyond the last
/// channel are zero, and are not read. An `Inner` vector is known to lie within the row.
template <class Layer, index_t Length, bool Inner, class T>
KILN_DETAIL_INLINE typename Layer::vector load_in_row(const T* from, index_t w) {
  using V = typename Layer::vector;
  if constexpr (Layer::plan.across_pixels && !Inner) {
    const interval lanes = intersect({-w, Length - w}, {0, V::lanes});
    if (lanes.empty()) return V{};
    if constexpr (quantized_element<T>) {
      return convert_lanes<typename V::element>(load_unsigned<V::lanes>(from, lanes));
    } else {
      return load_lanes<V>(from, lanes.begin, lanes.end);
    }
  } else if constexpr (Layer::channels < Layer::plan.channels()) {
    return load_first<V>(from, Layer::channels);
  } else {
    return load_whole<V>(from);
  }
}

/// The same for a store, where w >= 0.
template <class Layer, index_t Length, bool Inner, class T, class V>
KILN_DETAIL_LOOP void store_in_row(T* to, index_t w, V v) {
  if constexpr (quantized_element<T> && !std::is_same_v<T, typename V::element>) {
    store_in_row<Layer, Length, Inner>(reinterpret_cast<std::uint8_t*>(to), w, to_stored_bytes<T>(v));
  } else if constexpr (Layer::plan.across_pixels && !Inner) {
    if (w < Length) store_first(to, v, min(Length - w, Layer::vector::lanes));
  } else if constexpr (Layer::channels < Layer::plan.channels()) {
    store_first(to, v, Layer::channels);
  } else {
    store(to, v);
  }
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
