// What the kernels of a task are given, and how their sums start, become real values and are stored.
#pragma once

#include <kiln/convolution/common/epilogue.hpp>
#include <kiln/convolution/direct/integer_tables.hpp>
#include <kiln/convolution/direct/registers.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// What one task computes.
struct task_box {
  interval samples;
  std::array<interval, 3> positions;
  interval groups;
  interval channel_blocks;
  std::array<index_t, 3> phase;  ///< If the plan splits phases.
  index_t panel;                 ///< If it splits panels.
  index_t block;                 ///< The number of its block of positions.
};

template <class Layer>
struct operands {
  using tile = tile_traits<Layer>;
  using T = typename tile::T;
  using V = typename tile::V;
  using R = typename tile::R;
  using W = typename tile::W;
  static constexpr const direct_plan& plan = Layer::plan;

  window<const typename tile::operand*> src;
  const W* packed;
  const T* bias;  ///< May be null. If the plan has a bias_size(), it is already laid out by column.
  window<typename tile::target_pointer> dst;
  index_t batch;
  const T* scales = nullptr;  ///< What one unit of an 8-bit layer's sums stands for, laid out as the bias is.
  int zero_point = 0;         ///< As quads hold it.
  index_t seam = 0;           ///< From where a stream's history would lie, to where it does.
  only_if<Layer::has_alpha, const T*> alpha{};          ///< Laid out as the bias is.
  only_if<Layer::post.addend_apart, index_t> addend{};  ///< How far beyond `dst` it lies.

  [[nodiscard]] KILN_DETAIL_INLINE const W* panel(const tile_place& at) const {
    constexpr index_t channel_blocks = plan.channel_blocks();
    constexpr index_t panels = plan.panels();
    constexpr index_t panel_size = plan.panel_size();
    return displaced(packed,
                     ((at.group * channel_blocks + at.channel / block_channels) * panels + at.panel) * panel_size);
  }

  /// What to add to the address of inputs that start at `cell` along `Axis`.
  template <int Axis>
  [[nodiscard]] KILN_DETAIL_INLINE index_t across_seam(index_t cell) const {
    constexpr bool crosses = plan.can_read_seam() && Layer::problem.stream.axis == Axis;
    return crosses && cell < Layer::problem.stream.history ? seam : 0;
  }

  /// What the sums of column `j` start from. Where the plan sums weights, `weight_sum()` gives those that they take.
  template <class F>
  KILN_DETAIL_INLINE V first_sum(const tile_place& at, int j, [[maybe_unused]] F weight_sum) const {
    if constexpr (!Layer::quantized) {
      return bias_of(at, j);
    } else if constexpr (plan.sums_weights) {
      return {weight_sum().raw * -zero_point};
    } else {
      return V{};
    }
  }

  /// Gives the function from a sum of column `j` to the value that it stands for.
  [[nodiscard]] KILN_DETAIL_INLINE auto real_values([[maybe_unused]] const tile_place& at,
                                                    [[maybe_unused]] int j) const {
    if constexpr (Layer::integer_only) {
      // They are whole numbers, which the store divides by a scale of 1.
      const index_t column = tile::pixel_lanes ? at.channel + j / tile::fold
                             : tile::fold > 1  ? at.panel * tile::width + j * R::lanes
                                               : at.channel + j * R::lanes;
      return [scaler = integer_tables<Layer>::template scaler<R::lanes, tile::pixel_lanes>(
                  packed - integer_constants::words, at.group, column)](V sum)
                 KILN_DETAIL_LAMBDA_INLINE { return convert_lanes<T>(scaler(convert_lanes<std::int32_t>(sum))); };
    } else if constexpr (Layer::quantized) {
      const R scale = column_of(scales, at, j);
      const R shift = bias_of(at, j);
      return [scale, shift](V sum) KILN_DETAIL_LAMBDA_INLINE { return fma(convert_lanes<T>(sum), scale, shift); };
    } else {
      return [](V sum) KILN_DETAIL_LAMBDA_INLINE { return sum; };
    }
  }

  /// Finishes and stores the values of one tile.
  struct writer {
    only_if<Layer::has_alpha, std::array<R, tile::nr>> alpha;
    only_if<Layer::post.addend_apart, index_t> addend;

    /// For the lanes `kept` of a vector of column `j` that belongs at `to`.
    KILN_DETAIL_INLINE void put(typename tile::target_pointer to, R value, [[maybe_unused]] int j,
                                interval kept) const {
      R own{};
      auto added = to;
      if constexpr (Layer::has_alpha) own = alpha[j];
      if constexpr (Layer::post.addend_apart) added = displaced(to, addend);
      store_lanes(to, finish<without_bias(Layer::post)>(value, R{}, own, added, kept), kept.begin, kept.end);
    }

    /// The same for a vector that belongs at `row[at]`, wherever that is, of which `row[valid]` exists.
    KILN_DETAIL_INLINE void put_clipped(typename tile::target_pointer row, index_t at, R value, int j,
                                        interval valid) const {
      const interval kept = intersect({valid.begin - at, valid.end - at}, {0, R::lanes});
      if (!kept.empty()) put(displaced(row, at), value, j, kept);
    }
  };

  [[nodiscard]] KILN_DETAIL_INLINE writer writer_for([[maybe_unused]] const tile_place& at) const {
    writer result{{}, addend};
    if constexpr (Layer::has_alpha) {
      KILN_DETAIL_UNROLL
      for (int j = 0; j < tile::nr; ++j) result.alpha[j] = column_of(alpha, at, j);
    }
    return result;
  }

 private:
  static constexpr index_t block_channels = plan.block_channels();

  /// Column `j` of a table with a value for each output channel.
  KILN_DETAIL_INLINE static R column_of(const T* table, const tile_place& at, int j) {
    if constexpr (tile::fold > 1 && !tile::pixel_lanes) return load<R>(table + at.panel * tile::width + j * R::lanes);
    const index_t channel = at.channel + (tile::pixel_lanes ? j / tile::fold : j * R::lanes);
    const index_t left = plan.out_channels % block_channels == 0 ? R::lanes : plan.out_channels - channel;
    if (left <= 0) return R{};
    const T* const from = displaced(table, at.group * plan.out_channels + channel);
    return tile::pixel_lanes ? broadcast<R>(*from) : load_first<R>(from, min(left, R::lanes));
  }

  [[nodiscard]] KILN_DETAIL_INLINE R bias_of(const tile_place& at, int j) const {
    return bias != nullptr ? column_of(bias, at, j) : R{};
  }
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
