// Tensors of drawn shapes, layouts and types, for the sweeps of the operators between layers.
#pragma once

#include <kiln/tensor.hpp>
#include <support/accuracy.hpp>
#include <support/buffer.hpp>
#include <support/layouts.hpp>
#include <support/share.hpp>
#include <tuple>

namespace test {

/// How many cases a sweep draws. Define KILN_TEST_LONGER as a factor for more.
constexpr int drawn_cases(int usual) {
#if defined(KILN_TEST_LONGER)
  return usual * KILN_TEST_LONGER;
#else
  return usual;
#endif
}

/// Blocks that divide no vector and no other block.
struct triples {
  static constexpr kiln::strides strides(kiln::shape s) {
    const index_t blocks = (s.channels + 2) / 3;
    s.channels = 3;
    kiln::strides result = kiln::channels_last::strides(s);
    return {.sample = result.sample * blocks, .channel = result.sample, .spatial = result.spatial, .block = 3};
  }
};

struct drawn_tensor {
  int axes;
  kiln::detail::point extent;
  int layout;  ///< As numbered_layout, and then `triples`.
  int type;    ///< float, double, float16, bfloat16, int8, uint8.
};

/// Sizes around the vector widths. The usual layouts and types come up most often.
constexpr drawn_tensor draw_tensor(dice& random, int least_axes = 0) {
  drawn_tensor t{};
  t.axes = std::max(random.pick({0, 1, 1, 2, 2, 2, 3}), least_axes);
  t.extent = {random.pick<index_t>({1, 2, kiln::dynamic}), random.pick({1, 2, 3, 4, 6, 8, 12, 16, 19, 40}), {1, 1, 1}};
  if (t.axes > 2) t.extent.x[0] = random.pick({1, 3});
  if (t.axes > 1) t.extent.x[1] = random.pick({1, 2, 5});
  if (t.axes > 0) t.extent.x[2] = random.pick({1, 3, 8, 16, 21, 37});
  t.layout = random.pick({0, 0, 0, 1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  t.type = random.pick({0, 0, 0, 0, 1, 2, 3});
  return t;
}

/// The same sizes, and half of the time another layout or type.
constexpr drawn_tensor draw_like(dice& random, drawn_tensor t) {
  const drawn_tensor other = draw_tensor(random);
  if (random.below(2) == 0) t.layout = other.layout;
  if (random.below(2) == 0 && t.type < 4) t.type = other.type;
  return t;
}

template <int Type, int Layout, int Axes, kiln::detail::point Extent>
using numbered_spec = kiln::detail::spec_with_extent<
    std::tuple_element_t<Type, std::tuple<float, double, kiln::float16, kiln::bfloat16, std::int8_t, std::uint8_t>>,
    std::conditional_t<Layout == layout_count, triples, numbered_layout<Layout % layout_count, Axes>>, Axes, Extent>;

template <drawn_tensor T>
struct spec_for {
  using type = numbered_spec<T.type, T.layout, T.axes, T.extent>;
};

template <drawn_tensor T>
using drawn_spec = typename spec_for<T>::type;

/// A fault is compared with this, so that a failure prints it.
inline constexpr const char* no_fault = "";

/// The batch of a dynamic N.
inline constexpr index_t drawn_batch = 3;

template <class Spec>
values random_for(std::uint64_t seed, double spread = 1, double mean = 0) {
  if (std::is_integral_v<typename Spec::element>) spread = mean = 60;
  return random_values<typename Spec::element>(dims_of<Spec>(drawn_batch), seed, spread, mean);
}

/// The index of `at` in a tensor that is broadcast.
inline coordinates within(const values& v, coordinates at) {
  for (std::size_t i = 0; i < at.size(); ++i) at[i] = v.dims[i] == 1 ? 0 : at[i];
  return at;
}

/// Empty if `got` is `wanted` to its type's accuracy.
template <class Spec>
std::string rounded_fault(const buffer<Spec>& got, const values& wanted) {
  return got.fault(wanted, accuracy<typename Spec::element> * wanted.largest());
}

/// Empty if `got` holds the nearest values to `wanted`.
template <class Spec>
std::string copied_fault(const buffer<Spec>& got, values wanted) {
  for (double& x : wanted.data) x = static_cast<double>(static_cast<typename Spec::element>(x));
  return got.fault(wanted, 0);
}

}  // namespace test
