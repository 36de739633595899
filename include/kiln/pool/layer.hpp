// pool_layer: all that is known of one pooling at compile time. The kernels take it as their one parameter.
#pragma once

#include <cstdint>
#include <kiln/pool/config.hpp>
#include <kiln/pool/plan.hpp>
#include <kiln/pool/tiling.hpp>
#include <kiln/simd/non_temporal.hpp>
#include <kiln/simd/vec.hpp>
#include <kiln/tensor/spec.hpp>
#include <kiln/tensor/storage.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Src>
concept poolable = is_spec<Src> && floating_element<typename Src::element>;

/// Stands in for a `Src` that cannot be pooled, so that only one error follows.
template <class Src>
using pool_source = std::conditional_t<poolable<Src>, Src, spec<float, channels_first, 1, 1, 1>>;

template <class Src>
constexpr pool_geometry pool_geometry_of(const pool_config& config) {
  if constexpr (!is_spec<Src>) {
    return {pool_fault::not_a_spec};
  } else if constexpr (placement_of<Src>.fault != layout_fault::none) {
    return {};  // The spec has reported it.
  } else if constexpr (!floating_element<typename Src::element>) {
    return {pool_fault::not_floating};
  } else {
    return resolve_pool(config, placement_of<Src>.extent, Src::axes);
  }
}

template <pool_fault Fault>
struct pool_rules {
  using enum pool_fault;
  static_assert(Fault != not_a_spec, "kiln: a pooling's first argument must be a kiln::spec");
  static_assert(Fault != not_floating, "kiln: pooling needs floating-point elements");
  static_assert(Fault != no_axes, "kiln: pooling needs 1 to 3 spatial axes");
  static_assert(Fault != empty_input, "kiln: a pooling's input sizes must be at least 1");
  static_assert(Fault != no_kernel, "kiln: pooling needs a .kernel");
  static_assert(
      Fault != wrong_length,
      "kiln: a pooling's .kernel, .stride, .dilation and paddings each take one number, or one for each axis");
  static_assert(Fault != below_one, "kiln: a pooling's .kernel, .stride and .dilation must be at least 1");
  static_assert(Fault != negative_padding,
                "kiln: a pooling's .padding, .pre_padding and .post_padding must not be negative");
  static_assert(Fault != too_large,
                "kiln: a pooling's .kernel, .stride, .dilation or padding is too large for its index arithmetic");
  static_assert(Fault != uneven_caffe_padding,
                "kiln: with a caffe .padding_mode, a pooling's .pre_padding and .post_padding must be equal");
  static_assert(Fault != no_output,
                "kiln: a pooling's output size must be at least 1; lower .kernel or .dilation, or raise .padding");
  static_assert(Fault != empty_window, "kiln: every pooling window must hold an input; lower .padding or .dilation");
};

enum class pool_half { both, along_rows, across_rows };

template <class Src, pool_config Config, class DstLayout, bool Averages>
struct pool_layer {
  static constexpr pool_geometry geometry = pool_geometry_of<Src>(Config);
  static_assert(sizeof(pool_rules<geometry.fault>) > 0);

  using whole = pool_layer;
  using src = pool_source<Src>;
  using element = typename src::element;
  using dst = spec_with_extent<element, DstLayout, src::axes, geometry.outputs(geometry.batch)>;

  static constexpr bool averages = Averages;
  static constexpr pool_half half = pool_half::both;
  static constexpr pool_axis depth = geometry.x[0];
  static constexpr pool_axis height = geometry.x[1];
  static constexpr pool_axis width = geometry.x[2];
  static constexpr index_t channels = geometry.channels;
  static constexpr index_t cells = geometry.cells();
  static constexpr strides src_strides = placement_of<src>.strides;
  static constexpr strides dst_strides = placement_of<dst>.strides;

  using real = compute_t<element>;
  static constexpr pool_plan plan = plan_pool(geometry, src_strides, dst_strides, this_machine, sizeof(real));
  using vector = vec<real, plan.lanes>;

  /// Whether `src` is fetched ahead of its use, and whether `diff_src` is stored past the caches.
  static constexpr bool prefetches = outgrows_cache(geometry, sizeof(element)) && !plan.stage_src && plan.lanes > 1;
  static constexpr bool streams = prefetches && has_streaming<vector, element> &&
                                  writes_whole_lines(geometry, plan, src_strides, cache_line / sizeof(element));

  /// A winner is kept as its row-major position within its window.
  using winner =
      std::conditional_t<cells <= 256, std::uint8_t, std::conditional_t<cells <= 65536, std::uint16_t, std::uint32_t>>;
  static constexpr strides winner_strides = plan.packed(geometry.outputs(1));

  template <pool_walk Walk>
  static constexpr pool_tiling tiling = pool_cutter(geometry, plan, Walk,
                                                    plan.run == 0 && src_strides.channel < src_strides.spatial[2],
                                                    sizeof(real))
                                            .cut();

  /// The number of tap (d, h, 0).
  KILN_DETAIL_INLINE static constexpr index_t row_cell(index_t d, index_t h) {
    return (d * height.kernel + h) * width.kernel;
  }
};

/// The two halves of a separated layer. The first of equal maxima is the first in the first row that has one, and
/// likewise the last NaN, so together they pick the same winners as the whole.
template <class Layer>
struct along_rows : Layer {
  static constexpr pool_half half = pool_half::along_rows;
  static constexpr pool_axis depth = pool_axis::identity(Layer::depth.input);
  static constexpr pool_axis height = pool_axis::identity(Layer::height.input);
  static constexpr index_t cells = Layer::width.kernel;
};

template <class Layer>
struct across_rows : Layer {
  static constexpr pool_half half = pool_half::across_rows;
  static constexpr pool_axis width = pool_axis::identity(Layer::width.output);
  static constexpr index_t cells = Layer::depth.kernel * Layer::height.kernel;
  static constexpr bool prefetches = false;  // That side of this half is the tile.
  static constexpr bool streams = false;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
