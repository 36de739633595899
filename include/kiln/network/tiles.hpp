// Runs code that was compiled for one size, the tile, on a picture of any size.
//
// Tiles overlap, since results near a cut lack their neighbours. Each tile gives only those that are exact:
//
//     picture   |-----------------------------------|
//     tile 0    |===========...|
//     tile 1            |...========...|
//     tile 2                    |...================|..|
//
// The first tile starts where the picture does, so its padding is the picture's. The last may hang over the end. There
// kiln::extend writes each layer's padding into that layer's input.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <kiln/network/border.hpp>
#include <kiln/network/points.hpp>
#include <kiln/tensor/validate.hpp>
#include <kiln/tensor/view.hpp>
#include <span>

namespace kiln {

/// A tensor's size along an axis, from the picture's: floor((size + add) / divide) * multiply + extra.
struct size_rule {
  index_t add = 0;
  index_t divide = 1;
  index_t multiply = 1;
  index_t extra = 0;

  [[nodiscard]] constexpr index_t operator()(index_t size) const {
    return detail::floor_div(size + add, divide) * multiply + extra;
  }
};

/// How tiles cover one spatial axis.
struct tile_axis {
  index_t advance = 1;   ///< From one tile's start to the next, in the input.
  index_t skip = 0;      ///< The results after a cut that are not exact.
  size_rule output{};    ///< The output's size.
  index_t least = 1;     ///< The smallest size that has an output.
  index_t multiple = 1;  ///< A size must differ from the tile's by a multiple of this.
};

struct border_config {
  int axis = 2;  ///< Of `dims`.
  size_rule size{};
  index_t depth = 1;  ///< How far the next layer reads past the end.
  border_mode mode = border_mode::constant;
  double value = 0;
};

inline namespace KILN_DETAIL_TARGET {

/// Writes padding into a tensor, where a picture of `size` ends inside it.
template <border_config Config, class Spec>
status extend(view<Spec> tensor, index_t size) {
  using element = typename Spec::element;
  constexpr detail::placement p = detail::placement_of<Spec>;
  constexpr auto value = static_cast<element>(static_cast<detail::compute_t<element>>(Config.value));
  constexpr auto axis = static_cast<std::size_t>(1 - Spec::axes + Config.axis);
  const index_t end = Config.size(size);
  detail::point slab = p.extent;
  slab.x[axis] = 1;
  for (index_t at = detail::max(end, 0); at < detail::min(end + Config.depth, p.extent.x[axis]); ++at) {
    const auto source = static_cast<index_t>(detail::border_source(Config.mode, at, end));
    const bool repeats = source >= 0 && source < end;
    detail::for_each_point<detail::interleaves_channels<Spec>>(slab, [&](const detail::point& i) {
      element* const first = tensor.data() + detail::offset_of(p.strides, i);
      first[at * p.strides.spatial[axis]] = repeats ? first[source * p.strides.spatial[axis]] : value;
    });
  }
  return {};
}

/// `Src` and `Dst` are one tile's input and output. Their layouts are the pictures' too.
template <class Src, class Dst, tile_axis... Axes>
class tiling {
  static constexpr auto rank = static_cast<std::size_t>(Src::axes);
  static constexpr std::array<tile_axis, sizeof...(Axes)> plan{Axes...};
  static_assert(Dst::axes == Src::axes && sizeof...(Axes) == rank, "kiln: tiling needs a tile_axis for each axis");
  static_assert(((Axes.advance > 0) && ...), "kiln: the tile is too small to hold a result that no cut spoils");

 public:
  using sizes = std::array<index_t, rank>;

  struct arguments {
    std::span<const typename Src::element> src;
    sizes size{};  ///< Of src's spatial axes.
    std::span<typename Dst::element> dst;
    std::span<std::byte> scratch = {};
  };

  static constexpr bool takes(const sizes& size) {
    index_t volume = detail::saturating_mul(Src::size(), Dst::size() / Src::size() + 16);  // More than a pixel needs.
    for (std::size_t i = 0; i < rank; ++i) {
      if (size[i] < plan[i].least || (size[i] - Src::dims[2 + i]) % plan[i].multiple != 0) return false;
      volume = detail::saturating_mul(volume, size[i] / Src::dims[2 + i] + 1);
    }
    return volume < detail::index_max;
  }

  /// The spatial sizes of the output. They are 0 for a size that it does not take.
  static constexpr sizes output_size(const sizes& size) {
    sizes result{};
    for (std::size_t i = 0; i < rank && takes(size); ++i) result[i] = plan[i].output(size[i]);
    return result;
  }

  /// How many elements each buffer holds.
  static constexpr std::size_t src_length(const sizes& size) { return takes(size) ? length<Src>(size) : 0; }
  static constexpr std::size_t dst_length(const sizes& size) { return length<Dst>(output_size(size)); }

  /// Opens an arena for a call, and then runs `run(size)` for each tile, which makes the arena's `Y` from its `X`.
  /// That `size` is the part of the tile that lies in the picture, and the rest of `X` holds `outside`.
  template <class X, class Y, class Arena, class Run>
  static status cover(const arguments& a, Arena& memory, index_t x_start, index_t y_start, Run run,
                      typename Src::element outside = {}) {
    if (!takes(a.size)) return {errc::invalid_argument, "size"};
    status s = memory.open(described<false>("src", a.src, src_length(a.size)),
                           described<true>("dst", a.dst, dst_length(a.size)));
    if (!s.ok()) return s;
    const sizes out = output_size(a.size);
    const strides from = strides_for<Src>(a.size);
    const strides to = strides_for<Dst>(out);
    auto* const x = memory.template at<X>(x_start).data();
    auto* const y = memory.template at<Y>(y_start).data();
    for (sizes origin{}; s.ok();) {
      const part t = part_at(origin, a.size, out);
      if (t.read.x != detail::placement_of<X>.extent.x) {
        detail::for_each_point<detail::interleaves_channels<X>>(
            detail::placement_of<X>.extent,
            [&](const detail::point& i) { x[detail::offset_of(detail::placement_of<X>.strides, i)] = outside; });
      }
      copy<Src>(a.src.data() + detail::offset_of(from, t.src_start), from, x, detail::placement_of<X>.strides, t.read);
      s = run(t.size);
      if (!s.ok()) break;
      copy<Dst>(y + detail::offset_of(detail::placement_of<Y>.strides, t.skip), detail::placement_of<Y>.strides,
                a.dst.data() + detail::offset_of(to, t.dst_start), to, t.written);
      if (!next(origin, a.size)) break;
    }
    return s;
  }

 private:
  static_assert(detail::placement_of<Src>.strides.block == 1 && detail::placement_of<Dst>.strides.block == 1,
                "kiln: tiles need a layout that is not blocked");

  /// One tile's share of the pictures.
  struct part {
    sizes size{};
    detail::point src_start{};
    detail::point read = detail::placement_of<Src>.extent;
    detail::point skip{};
    detail::point dst_start{};
    detail::point written = detail::placement_of<Dst>.extent;
  };

  static constexpr bool is_last(const sizes& origin, const sizes& size, std::size_t i) {
    return size[i] - origin[i] <= Src::dims[2 + i];
  }

  static constexpr part part_at(const sizes& origin, const sizes& size, const sizes& out) {
    part t;
    for (std::size_t i = 0; i < rank; ++i) {
      const std::size_t k = 3 - rank + i;
      const auto scaled = [&](index_t n) { return n / plan[i].output.divide * plan[i].output.multiply; };
      t.size[i] = t.read.x[k] = detail::min(size[i] - origin[i], Src::dims[2 + i]);
      t.src_start.x[k] = origin[i];
      t.skip.x[k] = origin[i] == 0 ? 0 : plan[i].skip;
      t.dst_start.x[k] = scaled(origin[i]) + t.skip.x[k];
      const index_t end = is_last(origin, size, i) ? out[i] : scaled(origin[i] + plan[i].advance) + plan[i].skip;
      t.written.x[k] = detail::max(end - t.dst_start.x[k], 0);
    }
    return t;
  }

  static constexpr bool next(sizes& origin, const sizes& size) {
    for (std::size_t i = rank; i-- > 0;) {
      const bool more = !is_last(origin, size, i);
      origin[i] = more ? origin[i] + plan[i].advance : 0;
      if (more) return true;
    }
    return false;
  }

  /// With three spatial axes, as a point has.
  template <class Spec>
  static constexpr strides strides_for(const sizes& size) {
    shape s{Spec::dims[0], Spec::dims[1], Spec::axes, {}};
    for (std::size_t i = 0; i < rank; ++i) s.spatial[i] = size[i];
    const strides given = Spec::layout::strides(s);
    strides result{.sample = given.sample, .channel = given.channel, .origin = given.origin};
    for (std::size_t i = 0; i < rank; ++i) result.spatial[3 - rank + i] = given.spatial[i];
    return result;
  }

  template <class Spec>
  static constexpr std::size_t length(const sizes& size) {
    detail::point last{Spec::dims[0] - 1, Spec::dims[1] - 1, {}};
    for (std::size_t i = 0; i < rank; ++i) last.x[3 - rank + i] = size[i] - 1;
    const strides s = strides_for<Spec>(size);
    return size[0] == 0
               ? 0
               : static_cast<std::size_t>(detail::max(detail::offset_of(s, last) + 1, Spec::dims[0] * s.sample));
  }

  template <bool Written, class T>
  static detail::argument<Written> described(const char* name, std::span<T> buffer, std::size_t length) {
    if (buffer.size() != length) return {name, errc::size_mismatch};
    if (buffer.data() == nullptr) return {name, errc::null_pointer};
    const auto begin = reinterpret_cast<std::uintptr_t>(buffer.data());
    return {.name = name, .memory = {begin, begin + buffer.size_bytes()}};
  }

  /// In the order that suits the picture, which is the side that is not in the cache.
  template <class Picture, class T>
  KILN_DETAIL_INLINE static void copy(const T* from, strides f, T* to, strides t, const detail::point& box) {
    f.origin = t.origin = 0;  // The pointers have it.
    f.block = t.block = 1;
    detail::for_each_point<detail::interleaves_channels<Picture>>(
        box, [&](const detail::point& i) { to[detail::offset_of(t, i)] = from[detail::offset_of(f, i)]; });
  }
};

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
