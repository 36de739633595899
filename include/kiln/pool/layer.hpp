// pool_layer: all that is known of one pooling at compile time. The kernels take it as their one parameter.
#pragma once

#include <cstdint>
#include <kiln/pool/bytes.hpp>
#include <kiln/pool/config.hpp>
#include <kiln/pool/plan.hpp>
#include <kiln/pool/tiling.hpp>
#include <kiln/simd/non_temporal.hpp>
#include <kiln/simd/vec.hpp>
#include <kiln/tensor/copy_box.hpp>
#include <kiln/tensor/spec.hpp>
#include <kiln/tensor/storage.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Stands in for a `Src` that cannot be pooled, so that only one error follows.
template <class Src>
using pool_source = std::conditional_t<is_spec<Src>, Src, spec<float, channels_first, 1, 1, 1>>;

template <class Src>
constexpr pool_geometry pool_geometry_of(const pool_config& config) {
  if constexpr (!is_spec<Src>) {
    return {pool_fault::not_a_spec};
  } else if constexpr (placement_of<Src>.fault != layout_fault::none) {
    return {};  // The spec has reported it.
  } else {
    return resolve_pool(config, placement_of<Src>.extent, Src::axes);
  }
}

template <pool_fault Fault>
struct pool_rules {
  using enum pool_fault;
  static_assert(Fault != not_a_spec, "kiln: a pooling's first argument must be a kiln::spec");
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

template <class Src, pool_config Config, class DstLayout, bool Averages,
          class DiffSrcLayout = typename pool_source<Src>::layout, class DiffDstLayout = DstLayout>
struct pool_layer {
  static constexpr pool_geometry given = pool_geometry_of<Src>(Config);
  static_assert(sizeof(pool_rules<given.fault>) > 0);

  using whole = pool_layer;
  using src = pool_source<Src>;
  using element = typename src::element;
  using dst = spec_with_extent<element, DstLayout, src::axes, given.outputs(given.batch)>;
  using diff_src = spec_with_extent<element, DiffSrcLayout, src::axes, given.inputs(given.batch)>;
  using diff_dst = spec_with_extent<element, DiffDstLayout, src::axes, given.outputs(given.batch)>;

  static constexpr bool averages = Averages;
  static constexpr bool quantized = quantized_element<element>;
  static constexpr index_t channels = given.channels;
  static constexpr index_t cells = given.cells();
  /// The type of a lane.
  using real = std::conditional_t<quantized, byte_pool_lane<Averages, cells>, compute_t<element>>;

  static constexpr pool_problem posed{given,
                                      placement_of<src>.strides,
                                      placement_of<dst>.strides,
                                      placement_of<diff_src>.strides,
                                      placement_of<diff_dst>.strides,
                                      sizeof(real),
                                      Averages,
                                      quantized};
  static constexpr pool_plan plan = plan_pool(posed, this_machine);
  using vector = vec<real, plan.lanes>;

  /// What the kernels see.
  static constexpr pool_problem problem = plan.span_lanes > 0 ? posed.with_rows_joined() : posed;
  static constexpr pool_geometry geometry = problem.geometry;
  static constexpr pool_half half = pool_half::both;
  static constexpr pool_axis depth = geometry.x[0];
  static constexpr pool_axis height = geometry.x[1];
  static constexpr pool_axis width = geometry.x[2];

  static constexpr bool stage_diff_src = !plan.serves(problem.diff_src, channels, true);
  static constexpr bool stage_diff_dst = !plan.serves(problem.diff_dst, channels, false);

  /// What an average divides its terms by, so that their sum cannot overflow.
  static constexpr index_t room =
      quantized || std::is_same_v<element, float16> ? 1 : index_t{2} * lanes_within(max(cells - 1, 1), 1 << 30);

  /// Whether `src` is fetched ahead of its use, and whether `diff_src` is stored past the caches.
  static constexpr bool large = outgrows_cache(geometry, sizeof(element)) && plan.lanes > 1;
  static constexpr bool prefetches = large && !plan.stage_src;
  static constexpr bool streams = large && !stage_diff_src && has_streaming<vector, element> &&
                                  writes_whole_lines(geometry, plan, problem.diff_src, cache_line / sizeof(element));

  /// A winner is kept as its row-major position within its window.
  using winner =
      std::conditional_t<cells <= 256, std::uint8_t, std::conditional_t<cells <= 65536, std::uint16_t, std::uint32_t>>;
  static constexpr strides winner_strides = plan.packed(geometry.outputs(1));

  static constexpr pool_tiling cut(pool_walk walk) {
    pool_plan staging = plan;
    staging.stage_src = plan.stage_src || stage_diff_src;
    staging.stage_dst = plan.stage_dst || stage_diff_dst;
    const auto inside = [](const strides& s) { return s.channel < s.spatial[2]; };
    const bool channels_inside = (plan.run == 0 && inside(problem.src)) ||
                                 (plan.run == 1 && ((stage_diff_src && channels_are_adjacent(problem.diff_src)) ||
                                                    (stage_diff_dst && channels_are_adjacent(problem.diff_dst))));
    return pool_cutter(geometry, staging, walk, channels_inside, sizeof(real)).cut();
  }

  /// The number of tap (d, h, 0).
  KILN_DETAIL_INLINE static constexpr index_t row_cell(index_t d, index_t h) {
    return (d * height.kernel + h) * width.kernel;
  }
};

/// The winners, from forward to backward. The gradients' layouts do not change them.
template <class Layer>
struct pool_workspace : opaque_spec<typename Layer::winner, Layer::geometry.batch, Layer::winner_strides.sample> {};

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
  static constexpr index_t room = 1;         // The first half has made it.
  static constexpr bool prefetches = false;  // That side of this half is the tile.
  static constexpr bool streams = false;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
