// What is computed once for each channel: statistics and parameter gradients from its sums, and its coefficients.
#pragma once

#include <cstdint>
#include <kiln/batch_norm/tables.hpp>
#include <kiln/simd/bits.hpp>
#include <limits>
#include <numeric>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET::norm {

/// The arguments that hold one value for each channel. Those that a call lacks are null.
template <class T>
struct parameters {
  const T* mean = nullptr;
  const T* variance = nullptr;
  const T* scale = nullptr;
  const T* shift = nullptr;
  T* batch_mean = nullptr;
  T* batch_variance = nullptr;
  T* running_mean = nullptr;
  T* running_variance = nullptr;
  T* diff_scale = nullptr;
  T* diff_shift = nullptr;
  double epsilon = 0;
  double momentum = 0;
};

/// The squares of a channel may leave the range of `T` although its variance does not. Such a channel is summed again
/// with its deviations multiplied by a power of two, which changes no digit of them.
template <class T>
struct zoom_limits {
  static constexpr bool single = std::is_same_v<T, float>;

  /// Enough for the square of any deviation of a variance that fits. Its own square fits a double.
  static constexpr double in = single ? 0x1p72 : 0x1p500;
  static constexpr double out = 1 / in;

  /// A larger sum of squares may have overflowed. Rounding towards zero makes that finite.
  static constexpr double most_squares = single ? 0x1p104 : 0x1p1000;
  /// Under a smaller variance plus epsilon, squares that underflowed may have mattered.
  static constexpr double least_variance = single ? 0x1p-76 : 0x1p-970;
  /// The deviations from a larger centre have squares that cannot underflow, and it would overflow if zoomed in.
  static constexpr double large_centre = single ? 0x1p48 : 0x1p384;
};

/// The steps between the kernels, for the channels of some groups. If `Pooled`, the first slot holds the sums of
/// several processes, and `batch` is the number of values in each sum.
template <class L, bool Pooled = false>
class statistics {
  using real = typename L::real;
  static constexpr const plan& p = L::p;

 public:
  KILN_DETAIL_INLINE statistics(const parameters<real>& given, const scratch_space& scratch, index_t batch,
                                interval groups)
      : given_(given), tables_(scratch), batch_(batch), groups_(groups) {}

  /// The coefficients for the mean and variance that were passed in. If sums follow, they are of normalized values.
  KILN_DETAIL_NOINLINE void use_given_moments(bool summed) const {
    for_each_channel([&](index_t c, auto n) KILN_DETAIL_LAMBDA_INLINE {
      const wide inverse = inverse_deviation(load_wide(given_.variance + c, n));
      if (summed) store_wide(tables_.of(zoom) + c, inverse, n);
      store_wide(tables_.of(gain) + c, inverse * load_or(given_.scale, 1, c, n), n);
      deposit(tables_.of(centre) + c, fetch<narrow>(given_.mean + c, n), n);
      store_wide(tables_.of(bias) + c, load_or(given_.shift, 0, c, n), n);
    });
    tables_.publish_first(summed ? 4 : 3, groups_);
  }

  /// Sums about a value near the mean do not cancel, and the average of four of a channel's values nearly always is
  /// one. It is formed from differences, so that every term of a constant channel is exactly 0.
  KILN_DETAIL_NOINLINE void guess_centres(const typename L::element* src) const {
    using V = vec<real, (p.repeat == 1 && p.width > 1 ? wide::lanes : 1)>;
    // Odd fractions keep away from the corners of the samples.
    const index_t offsets[] = {pixel_offset(17), pixel_offset(41), pixel_offset(66), pixel_offset(91)};
    for (index_t group = groups_.begin; group < groups_.end; ++group) {
      const interval channels{0, L::uniform ? 1 : min(p.width, p.channels - group * p.width)};
      for_each_vector<std::gcd(p.width, p.channels), V::lanes>(
          channels, [&](index_t c, auto n) KILN_DETAIL_LAMBDA_INLINE {
            const auto* const from = src + group * p.src.group + c * p.repeat;
            const V first = fetch<V>(from + offsets[0], n);
            V spread{};
            KILN_DETAIL_UNROLL
            for (int i = 1; i < 4; ++i) spread = spread + concealed_value(fetch<V>(from + offsets[i], n) - first);
            deposit(tables_.of(centre) + group * p.width + c, first + spread * broadcast<V>(0.25), n);
            deposit(tables_.of(zoom) + group * p.width + c, broadcast<V>(1), n);
          });
    }
    publish_for_sums();
  }

  /// After the `first` sums, zooms each channel whose squares left their range. Moves each other centre that proved to
  /// be over 2 deviations from its mean to that mean. If it did either, the sums must be taken again.
  [[nodiscard]] KILN_DETAIL_NOINLINE bool mend(bool first) const {
    using limits = zoom_limits<real>;
    const wide least_variance = all(limits::least_variance - given_.epsilon);
    bool changed = false;
    for_each_channel([&](index_t c, auto n) KILN_DETAIL_LAMBDA_INLINE {
      const auto [offset, variance, squares] = moments(c, n);
      const unsigned large = first ? bits_where_less<false>(all(limits::most_squares), squares) : 0;
      const wide old = load_wide(tables_.of(centre) + c, n);
      unsigned little = first ? bits_where_less<false>(variance + offset * offset, least_variance) & ~large : 0;
      if (little != 0)
        little &= bits_where_less<false>(old, all(limits::large_centre)) &
                  bits_where_less<false>(all(-limits::large_centre), old);
      const unsigned astray = bits_where_less<false>(variance * all(4), offset * offset) & ~(large | little);
      if (((large | little | astray) & first_bits(n)) == 0) return;
      const wide factor = load_wide(tables_.of(zoom) + c, n);
      store_wide(tables_.of(centre) + c, select_by_bits(astray, old + offset * undoing(factor), old), n);
      store_wide(tables_.of(zoom) + c,
                 select_by_bits(large, all(limits::out), select_by_bits(little, all(limits::in), factor)), n);
      changed = true;
    });
    if (changed) publish_for_sums();
    return changed;
  }

  /// Writes the batch's statistics, updates the running ones, and sets the coefficients.
  KILN_DETAIL_NOINLINE void use_batch_moments() const {
    const auto count = static_cast<double>(terms());
    const double unbiased = count > 1 ? count / (count - 1) : 1;
    // An infinite gain would turn a constant channel into NaN, however small the epsilon that caused it.
    constexpr double largest = std::numeric_limits<real>::max();
    const bool limited = given_.epsilon > 0;
    for_each_channel([&](index_t c, auto n) KILN_DETAIL_LAMBDA_INLINE {
      const centred_moments zoomed = moments(c, n);
      const wide in = load_wide(tables_.of(zoom) + c, n);
      const wide out = undoing(in);
      const wide offset = zoomed.offset * out;
      const wide variance = concealed_value(zoomed.variance * concealed_value(out * out));
      const wide pivot = load_wide(tables_.of(centre) + c, n);
      const wide mean = concealed_value(pivot + offset);
      const wide high = convert_lanes<double>(concealed_value(convert_lanes<real>(mean)));
      const wide low = concealed_value(concealed_value(pivot - high) + offset);
      const wide inverse = inverse_root(zoomed.variance + all(given_.epsilon) * concealed_value(in * in)) * in;
      wide factor = concealed_value(inverse) * load_or(given_.scale, 1, c, n);
      if (limited) factor = activate<clamp(-largest, largest)>(factor);
      store_wide(tables_.of(gain) + c, factor, n);
      store_wide(tables_.of(centre) + c, high, n);
      store_wide(tables_.of(bias) + c, load_or(given_.shift, 0, c, n) - low * factor, n);
      store_if_given(given_.batch_mean, mean, c, n);
      store_if_given(given_.batch_variance, variance, c, n);
      update(given_.running_mean, mean, given_.momentum, c, n);
      update(given_.running_variance, variance, given_.momentum * unbiased, c, n);
    });
    tables_.publish_first(3, groups_);
  }

  /// Writes the gradients of the scale and the shift, and unless `frozen` sets the rest of diff_src's coefficients.
  /// It follows use_given_moments() and the sums.
  KILN_DETAIL_NOINLINE void use_gradient_sums(bool frozen) const {
    const wide share = all(-1 / static_cast<double>(terms()));
    for_each_channel([&](index_t c, auto n) KILN_DETAIL_LAMBDA_INLINE {
      const wide inverse = inverse_deviation(load_wide(given_.variance + c, n));
      const wide diff_shift = total(c, n);
      const wide diff_scale = total(c + tables<L>::second_sum, n);
      store_if_given(given_.diff_scale, diff_scale, c, n);
      store_if_given(given_.diff_shift, diff_shift, c, n);
      store_wide(tables_.of(tilt) + c, concealed_value(diff_scale * share) * inverse, n);
      store_wide(tables_.of(bias) + c, concealed_value(diff_shift * share) * load_wide(tables_.of(gain) + c, n), n);
    });
    if (frozen) return;
    tables_.publish(tilt, groups_);
    tables_.publish(bias, groups_);
  }

 private:
  using narrow = vec<real, wide::lanes>;

  /// Of the zoomed values.
  struct centred_moments {
    wide offset;  ///< The mean less the centre.
    wide variance;
    wide squares;  ///< Their sum, about the centre.
  };

  /// The reciprocal of a power of two, without a division.
  KILN_DETAIL_INLINE static wide undoing(wide factor) {
    constexpr std::uint64_t twice_one = 2 * __builtin_bit_cast(std::uint64_t, 1.0);
    using bits = vec<std::uint64_t, wide::lanes>;
    const auto reciprocal = reinterpret_lanes<double>(bits{twice_one - reinterpret_lanes<std::uint64_t>(factor).raw});
    return select(factor > wide{}, reciprocal, all(1));  // Lanes beyond the last channel are 0.
  }

  KILN_DETAIL_INLINE void publish_for_sums() const {
    tables_.publish(centre, groups_);
    tables_.publish(zoom, groups_);
  }

  KILN_DETAIL_INLINE static wide all(double x) { return broadcast<wide>(x); }

  KILN_DETAIL_INLINE static wide load_or(const real* from, double fallback, index_t c, auto n) {
    return from != nullptr ? load_wide(from + c, n) : all(fallback);
  }

  KILN_DETAIL_INLINE static void store_if_given(real* to, wide value, index_t c, auto n) {
    if (to != nullptr) store_wide(to + c, value, n);
  }

  KILN_DETAIL_INLINE void update(real* running, wide value, double weight, index_t c, auto n) const {
    if (running == nullptr) return;
    store_wide(running + c, load_wide(running + c, n) * all(1 - given_.momentum) + value * all(weight), n);
  }

  template <class F>
  KILN_DETAIL_INLINE void for_each_channel(F body) const {
    constexpr index_t unit = std::gcd(p.chunk * p.width, p.channels);
    for_each_vector<unit>({groups_.begin * p.width, min(groups_.end * p.width, p.channels)}, body);
  }

  [[nodiscard]] KILN_DETAIL_INLINE index_t terms() const { return Pooled ? batch_ : L::count(batch_); }

  /// Where the first channel has the value that comes `percent` of the way through it.
  [[nodiscard]] KILN_DETAIL_INLINE index_t pixel_offset(index_t percent) const {
    const index_t pixels = L::run(batch_) / L::cell;
    const index_t pixel = pixels * L::rows(batch_) * percent / 100;
    return L::template offset<p.src>(0, pixel / pixels, pixel % pixels * L::cell) + p.repeat * percent / 100;
  }

  [[nodiscard]] KILN_DETAIL_INLINE wide inverse_deviation(wide variance) const {
    return inverse_root(variance + all(given_.epsilon));
  }

  [[nodiscard]] KILN_DETAIL_INLINE wide total(index_t entry, auto n) const {
    const index_t slots = Pooled ? 1 : L::slots(batch_);
    wide result = load_wide(tables_.sums(0) + entry, n);
    KILN_DETAIL_ROLLED
    for (index_t slot = 1; slot < slots; ++slot) result = result + load_wide(tables_.sums(slot) + entry, n);
    return result;
  }

  [[nodiscard]] KILN_DETAIL_INLINE centred_moments moments(index_t c, auto n) const {
    const auto count = static_cast<double>(terms());
    // A true division, so that a mean that can be exact is. Only pooled sums of a constant channel need a second.
    const wide offset{total(c, n).raw / count};
    const wide squares = total(c + tables<L>::second_sum, n);
    const wide mean_square = Pooled ? wide{squares.raw / count} : squares * all(1 / count);
    return {offset, concealed_value(activate<relu>(mean_square - offset * offset)), squares};
  }

  const parameters<real>& given_;
  tables<L> tables_;
  index_t batch_;
  interval groups_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::norm
