// Finishing the sums of an 8-bit layer that is given its scales with each call, in floating point, one at a time.
#pragma once

#include <kiln/convolution/common/epilogue.hpp>
#include <kiln/convolution/compact/windows.hpp>
#include <kiln/simd/bytes.hpp>
#include <limits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Its panels start with the sums of their weights. See compact_integer_output for the members.
template <class Layer>
class compact_real_output {
  using D = typename Layer::dst_element;
  static constexpr int width = Layer::plan.columns < 4 ? Layer::plan.columns : 4;

 public:
  KILN_DETAIL_INLINE compact_real_output(const typename Layer::arguments& a, const std::int32_t* /*packed*/)
      : arguments_(a), start_factor_(-Layer::plan.multiplied_value(a.quantization.src.zero_point)) {}

  class cursor {
   public:
    KILN_DETAIL_INLINE cursor(const compact_real_output& output, index_t /*group*/, index_t /*panel*/)
        : output_(output) {}

    [[nodiscard]] KILN_DETAIL_INLINE std::int32_t start(std::int32_t word) const {
      return static_cast<std::int32_t>(std::int64_t{word} * output_.start_factor_);
    }
    [[nodiscard]] KILN_DETAIL_INLINE byte_unit::quad start_quad(const std::int32_t* words) const {
      const std::int32_t starts[]{start(words[0]), start(words[1]), start(words[2]), start(words[3])};
      return byte_unit::load_quad(starts);
    }

    /// No output is stored twice, since it may be its own addend.
    template <int Rows, class F>
    KILN_DETAIL_INLINE void store(F row, D* const* to, index_t channel, int used_rows, index_t repeated_columns) const {
      std::int32_t sums[Rows * width];
      KILN_DETAIL_UNROLL
      for (int i = 0; i < Rows * width; ++i) sums[i] = lane(row(i / width), i % width);
      output_.store(sums, to, channel, used_rows, max(repeated_columns, 0));
    }

   private:
    const compact_real_output& output_;
  };

 private:
  KILN_DETAIL_NOINLINE void store(const std::int32_t* sums, D* const* to, index_t channel, int rows,
                                  index_t first) const {
    using V = vec<float, 1>;
    const requantization& q = arguments_.quantization;
    KILN_DETAIL_ROLLED
    for (index_t j = first; j < width; ++j) {
      const index_t o = channel + j;
      constexpr float largest = std::numeric_limits<float>::max();  // An infinite scale would turn a sum of 0 into NaN.
      const float unit = q.src.scale * q.weight_scales[q.per_channel ? o : 0];
      const V scale{unit < largest ? unit : largest};
      const V bias{arguments_.bias != nullptr ? arguments_.bias[o] : 0};
      V alpha{};
      if constexpr (Layer::has_alpha) alpha = {arguments_.alpha[o]};
      KILN_DETAIL_ROLLED
      for (int i = 0; i < rows; ++i) {
        const auto place = converting(to[i] + channel_offset<Layer::dst_strides>(o));
        const V value = fma(V{static_cast<float>(sums[i * width + j])}, scale, bias);
        detail::store(
            place, finish<without_bias(Layer::post)>(value, {}, alpha, displaced(place, arguments_.addend_offset())));
      }
    }
  }

  KILN_DETAIL_INLINE auto converting(D* place) const {
    if constexpr (quantized_element<D>) {
      return affine_pointer<D>{place, arguments_.quantization.dst};
    } else {
      return place;
    }
  }

  const typename Layer::arguments& arguments_;
  std::int32_t start_factor_;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
