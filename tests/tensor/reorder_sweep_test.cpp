// reorder between random pairs of layouts and types, on sizes around the vector widths.
#include <kiln/tensor.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/layouts.hpp>
#include <support/share.hpp>

namespace {

using kiln::index_t;

struct reorder_case {
  int axes;
  kiln::detail::point extent;
  int from;
  int to;
  int from_type;
  int to_type;
};

template <int Index>
using numbered_type = std::tuple_element_t<Index, std::tuple<float, double, kiln::float16, kiln::bfloat16>>;

/// Every other case goes between channels-first and channels-last, which has the most routes.
constexpr reorder_case draw(int index) {
  test::dice random(1000 + index);
  reorder_case c{};
  c.axes = random.pick({0, 1, 1, 2, 2, 2, 3});
  c.extent = {random.pick<index_t>({1, 2, kiln::dynamic}),
              random.pick({1, 2, 3, 4, 5, 6, 8, 9, 16, 19, 33}),
              {random.pick({1, 3}), random.pick({1, 2, 5}), random.pick({1, 3, 8, 16, 17, 37})}};
  c.from = static_cast<int>(random.below(index % 2 == 0 ? 2 : test::layout_count));
  c.to = index % 2 == 0 ? 1 - c.from : static_cast<int>(random.below(test::layout_count));
  c.from_type = random.pick({0, 0, 0, 1, 1, 2, 3});
  c.to_type = random.below(2) == 0 ? random.pick({0, 1, 2, 3}) : c.from_type;
  return c;
}

template <class From, class To>
void check_reorder(int seed) {
  INFO("seed " << seed);
  test::values x = test::random_values<typename From::element>(test::dims_of<From>(3), seed);
  const test::buffer<From> from(x);
  const test::buffer<To> to(3);
  REQUIRE(from.stored() == static_cast<std::size_t>(from.view().size()));
  REQUIRE(kiln::reorder(from.view(), to.view()).ok());
  for (double& value : x.data) value = static_cast<typename To::element>(value);
  const std::string fault = to.fault(x, 0);
  INFO(fault);
  REQUIRE(fault.empty());
}

}  // namespace

TEST_CASE("reorder copies every element and nothing else") {
  test::for_share_of<48>([]<int I>() {
    constexpr reorder_case c = draw(I);
    using from = kiln::detail::spec_with_extent<numbered_type<c.from_type>, test::numbered_layout<c.from, c.axes>,
                                                c.axes, c.extent>;
    using to =
        kiln::detail::spec_with_extent<numbered_type<c.to_type>, test::numbered_layout<c.to, c.axes>, c.axes, c.extent>;
    check_reorder<from, to>(I);
  });
}

TEST_CASE("reorder cuts a large tensor into boxes") {
  using rows = kiln::spec<float, kiln::channels_first, 2, 70, 2, 1100>;
  using planes = kiln::spec<float, kiln::channels_last, 1, 21, 2, 90, 40>;
  check_reorder<rows, rows::with_layout<kiln::channels_last>>(1);
  check_reorder<planes, planes::with_layout<kiln::ndc1hwc0>>(2);
}
