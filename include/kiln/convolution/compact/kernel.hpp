// The loops of the compact algorithm: over groups, phases, positions and panels, around one register tile.
#pragma once

#include <kiln/convolution/compact/pack.hpp>
#include <kiln/convolution/compact/stage.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// `Output` turns sums into outputs, as compact_integer_output does.
template <class Layer, class Output>
class compact_kernel {
  static constexpr const compact::plan& plan = Layer::plan;
  using windows = compact_windows<Layer>;
  using window = typename windows::window;
  using layer_phase = typename windows::layer_phase;
  using S = typename Layer::src_element;
  using D = typename Layer::dst_element;

  static constexpr int rows = plan.rows;
  static constexpr int columns = plan.columns;
  static constexpr int unrolled = plan.unrolled_steps();
  static constexpr index_t panels = plan.panels();
  static constexpr index_t blocks = plan.blocks();
  static constexpr index_t most_trips = plan.steps(plan.most_taps()) / unrolled;

 public:
  KILN_DETAIL_INLINE compact_kernel(const Output& output, const std::int32_t* packed, int zero_point,
                                    std::byte* scratch)
      : output_(output), weights_(packed), scratch_(scratch), zero_point_(zero_point) {}

  /// Computes one of `Parts` parts of the layer.
  template <index_t Parts>
  KILN_DETAIL_NOINLINE void run(const S* src, D* dst, index_t batch, index_t wanted, index_t part) {
    constexpr index_t phases = plan.phases();
    if constexpr (plan.depthwise && plan.has_border()) __builtin_memset(padding(), zero_point_, plan.out_channels);
    for (group_ = 0; group_ < plan.groups; ++group_) {
      for (index_t number = 0; number < phases; ++number) {
        const layer_phase f = windows::shortened(windows::phase_at(number), wanted);
        taps_ = windows::taps_of(f);
        constexpr compact::plan p = plan;
        steps_ = p.steps(windows::taps(taps_));
        if constexpr (plan.depthwise) {
          windows::template walk<Parts>(f, src, dst, batch, part,
                                        [&](const window& at, D* to) KILN_DETAIL_LAMBDA_INLINE {
                                          find_taps(at);
                                          multiply_lanes(to);
                                        });
        } else {
          run_phase<Parts>(f, src, dst, batch, part);
        }
        weights_ += panels * panel_words();
      }
      if constexpr (plan.groups == 1) break;
    }
  }

 private:
  [[nodiscard]] KILN_DETAIL_INLINE index_t group() const { return plan.groups == 1 ? 0 : group_; }
  [[nodiscard]] KILN_DETAIL_INLINE index_t steps() const {
    constexpr bool alike = plan.most_taps() == plan.fewest_taps(0) * plan.fewest_taps(1) * plan.fewest_taps(2);
    return alike ? most_trips * unrolled : steps_;
  }
  [[nodiscard]] KILN_DETAIL_INLINE index_t panel_words() const {
    constexpr index_t step_words = plan.step_words();
    return columns + blocks * steps() * step_words;
  }

  template <index_t Parts>
  KILN_DETAIL_INLINE void run_phase(const layer_phase& f, const S* src, D* dst, index_t batch, index_t part) {
    const compact_stager<Layer> stager(scratch_, zero_point_);
    [[maybe_unused]] window waiting[rows];
    int row = 0;
    const auto finish_rows = [&]() KILN_DETAIL_LAMBDA_INLINE {
      used_rows_ = row;
      if constexpr (blocks == 1) {
        multiply({0, panels}, 0);
      } else {
        multiply_blocks(stager, waiting);
      }
      row = 0;
    };
    windows::template walk<Parts>(f, src, dst, batch, part, [&](const window& at, D* to) KILN_DETAIL_LAMBDA_INLINE {
      if constexpr (blocks == 1) {
        stager.stage(taps_, at, group() * plan.in_channels, row);
      } else {
        waiting[row] = at;
      }
      to_[row] = to;
      if (++row == rows) finish_rows();
    });
    if (rows > 1 && row > 0) {
      for (int spare = 1; spare < rows; ++spare) to_[spare] = to_[spare < row ? spare : 0];
      finish_rows();
    }
  }

  KILN_DETAIL_NOINLINE void multiply_blocks(const compact_stager<Layer>& stager, const window* waiting) {
    for (index_t first = 0; first < panels; first += plan.band) {
      KILN_DETAIL_ROLLED
      for (index_t block = 0; block < blocks; ++block) {
        const index_t channel = group() * plan.in_channels + start_of_piece<plan.block, plan.in_channels>(block);
        KILN_DETAIL_ROLLED
        for (int row = 0; row < used_rows_; ++row) stager.stage(taps_, waiting[row], channel, row);
        multiply({first, min(first + plan.band, panels)}, block);
      }
    }
  }

  /// Multiplies the staged rows by one block of each panel of a band.
  KILN_DETAIL_NOINLINE void multiply(interval band, index_t block) const {
    if constexpr (blocks == 1) band = {0, panels}, block = 0;
    constexpr index_t step_words = plan.step_words();
    constexpr index_t sums_at = plan.sums_at();
    constexpr bool always_fed = plan.fewest_taps(0) * plan.fewest_taps(1) * plan.fewest_taps(2) > 0;
    const index_t trips = steps() / unrolled;
    const index_t block_words = steps() * step_words;
    const std::int32_t* w = weights_ + band.begin * panel_words() + block * block_words;
    auto* waiting = reinterpret_cast<std::int32_t*>(scratch_ + sums_at);
    typename Output::cursor output(output_, group(), band.begin);
    index_t panel = panels > 1 ? concealed(band.begin) : 0;  // Or GCC writes out a loop of two panels.
    do {
      std::int32_t sums[rows][columns];
      if (block == 0) {
        for_each_sum([&](int i, int j) KILN_DETAIL_LAMBDA_INLINE { sums[i][j] = output.start(w[j]); });
      } else {
        for_each_sum([&](int i, int j) KILN_DETAIL_LAMBDA_INLINE { sums[i][j] = waiting[i * columns + j]; });
      }
      w += columns;
      const auto* x = reinterpret_cast<const std::int32_t*>(scratch_);
      if constexpr (most_trips == 1) {
        if (always_fed || trips > 0) byte_unit::multiply<unrolled>(sums, x, w);
      } else {
        const std::int32_t* volatile const end = w + block_words;  // In memory, since the tile needs every register.
        if (always_fed || trips > 0) {
          do {
            byte_unit::multiply<unrolled>(sums, x, w);
          } while (concealed(w) != end);
        }
      }
      w = displaced(w, (blocks - 1) * block_words);
      if (block == blocks - 1) {
        const index_t first = start_of_piece<columns, plan.out_channels>(panel);
        output.template store<rows>(
            [&](int i) KILN_DETAIL_LAMBDA_INLINE -> auto& { return sums[i]; }, to_, group() * plan.out_channels + first,
            used_rows_, panel * columns - first);
      } else {
        for_each_sum([&](int i, int j) KILN_DETAIL_LAMBDA_INLINE { waiting[i * columns + j] = sums[i][j]; });
      }
      if constexpr (blocks > 1) waiting += rows * columns;
    } while (++panel != band.end);
  }

  template <class F>
  KILN_DETAIL_INLINE static void for_each_sum(F f) {
    KILN_DETAIL_UNROLL
    for (int i = 0; i < rows * columns; ++i) f(i / columns, i % columns);
  }

  // Depthwise layers.

  [[nodiscard]] KILN_DETAIL_INLINE const S** taps() const { return reinterpret_cast<const S**>(scratch_); }
  [[nodiscard]] KILN_DETAIL_INLINE S* padding() const {
    constexpr index_t at = plan.line_at();
    return reinterpret_cast<S*>(scratch_ + at);
  }

  KILN_DETAIL_INLINE void find_taps(const window& at) const {
    const S** to = taps();
    if (at.inside) {
      windows::template for_inner_taps<9, false>(taps_, at.first,
                                                 [&](const S* from) KILN_DETAIL_LAMBDA_INLINE { *to++ = from; });
    } else {
      const S* const zero_points = padding();
      windows::for_taps(taps_, at, [&](const S* from, bool exists) KILN_DETAIL_LAMBDA_INLINE {
        *to++ = exists ? from : zero_points;
      });
    }
  }

  KILN_DETAIL_NOINLINE void multiply_lanes(D* to) const {
    constexpr int quads = columns / 4;
    const index_t trips = steps() / unrolled;
    const std::int32_t* w = weights_;
    const S* const* const first_tap = taps();
    typename Output::cursor output(output_, 0, 0);
    KILN_DETAIL_ROLLED
    for (index_t panel = 0; panel < panels; ++panel) {
      const index_t first = start_of_piece<columns, plan.out_channels>(panel);
      byte_unit::quad sums[quads];
      KILN_DETAIL_UNROLL
      for (int i = 0; i < quads; ++i) sums[i] = output.start_quad(w + 4 * i);
      w += columns;
      const S* const* tap = first_tap;
      count_to<most_trips, false>(trips, [&](index_t /*unused*/) KILN_DETAIL_LAMBDA_INLINE {
        KILN_DETAIL_UNROLL
        for (int i = 0; i < unrolled; ++i) byte_unit::multiply_lanes(sums, tap[i] + first, w);
        tap += unrolled;
      });
      KILN_DETAIL_UNROLL
      for (int i = 0; i < quads; ++i) {
        output.template store<1>(
            [&](int /*row*/) KILN_DETAIL_LAMBDA_INLINE -> auto& { return sums[i]; }, &to, first + 4 * i, 1,
            panel * columns - first - 4 * i);
      }
    }
  }

  Output output_;
  const std::int32_t* weights_;  ///< The panels of this group and phase.
  std::byte* scratch_;
  int zero_point_;
  index_t group_;
  typename windows::tap_counts taps_;
  index_t steps_;  ///< In a block.
  D* to_[rows];    ///< Channel 0 of each row's output.
  int used_rows_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
