// The settings that every operator with a sliding window shares.
#pragma once

#include <array>
#include <concepts>
#include <kiln/core/integer.hpp>

namespace kiln {

/// One number for every spatial axis, as in `.stride = 2`, or one for each, as in `.stride = {2, 1}`.
struct axes {
  int count = 0;  ///< How many numbers were given.
  std::array<index_t, 3> values{};

  KILN_DETAIL_INLINE constexpr axes() = default;

  template <std::integral First, std::integral... Rest>
  KILN_DETAIL_INLINE constexpr axes(First first, Rest... rest) : count(1 + sizeof...(Rest)) {
    // A list that is too long keeps its count, so that the operator can name the setting when it refuses it.
    const std::array<index_t, 1 + sizeof...(Rest)> all{static_cast<index_t>(first), static_cast<index_t>(rest)...};
    for (std::size_t i = 0; i < all.size() && i < values.size(); ++i) values[i] = all[i];
  }

  /// The number for one axis.
  KILN_DETAIL_INLINE constexpr index_t operator[](int axis) const {
    return values[count == 1 ? 0 : static_cast<std::size_t>(axis)];
  }

  constexpr bool operator==(const axes&) const = default;
};

enum class padding_mode {
  explicit_round_down,
  explicit_round_up,
  same_upper,
  same_lower,
  caffe_round_down,
  caffe_round_up,
};

namespace detail {

struct padding {
  index_t before;
  index_t after;
};

/// Whether a setting is absent, one number, or one number for each of `rank` axes.
constexpr bool fits_rank(const axes& a, int rank) { return a.count <= 1 || a.count == rank; }

constexpr index_t value_or(const axes& a, int axis, index_t fallback) { return a.count == 0 ? fallback : a[axis]; }

/// Whether every number that was given is at least `least`.
constexpr bool at_least(const axes& a, index_t least) {
  for (int i = 0; i < min(a.count, 3); ++i) {
    if (a[i] < least) return false;
  }
  return true;
}

constexpr bool is_same_mode(padding_mode m) { return m == padding_mode::same_upper || m == padding_mode::same_lower; }

constexpr bool is_caffe_mode(padding_mode m) {
  return m == padding_mode::caffe_round_down || m == padding_mode::caffe_round_up;
}

/// The padding of one axis. The SAME modes ignore the config's padding, and split `same_total`.
template <class Config>
constexpr padding resolve_padding(const Config& config, int axis, index_t same_total) {
  const index_t half = same_total / 2;
  if (config.padding_mode == padding_mode::same_upper) return {half, same_total - half};
  if (config.padding_mode == padding_mode::same_lower) return {same_total - half, half};
  const index_t both = value_or(config.padding, axis, 0);
  return {value_or(config.pre_padding, axis, both), value_or(config.post_padding, axis, both)};
}

}  // namespace detail
}  // namespace kiln
