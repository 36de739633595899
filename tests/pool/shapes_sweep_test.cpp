// Every pass on random shapes, settings, layouts and types.
#include <support/layouts.hpp>
#include <support/share.hpp>

#include "check.hpp"

namespace {

using kiln::index_t;

struct pool_case {
  int axes;
  kiln::detail::point extent;
  kiln::pool_config config;
  int layout;
  int dst_layout;
  int type;
  int diff_src_layout = 0;
  int diff_dst_layout = 0;
};

constexpr kiln::axes draw_axes(test::dice& random, int count, std::initializer_list<index_t> choices) {
  kiln::axes result;
  for (; result.count < count; ++result.count) result.values[result.count] = random.pick(choices);
  return result;
}

/// A third of the cases are channels-first, where rows have the most edges. Sizes lie around the vector widths.
constexpr pool_case draw(int index) {
  test::dice random(4000 + index);
  while (true) {
    pool_case c{.axes = random.pick({1, 2, 2, 3}), .extent = {}, .config = {}, .layout = 0, .dst_layout = 0, .type = 0};
    c.extent = {random.pick<index_t>({1, 2, kiln::dynamic}),
                random.pick({1, 2, 3, 5, 8, 16, 19, 37}),
                {c.axes > 2 ? random.pick({2, 5}) : 1, c.axes > 1 ? random.pick({1, 6, 13}) : 1,
                 random.pick({2, 7, 16, 33, 50, 131})}};
    c.config = {.kernel = draw_axes(random, c.axes, {1, 2, 2, 3, 3, 4, 5, 9}),
                .stride = draw_axes(random, c.axes, {1, 1, 2, 2, 2, 3, 4, 6}),
                .pre_padding = draw_axes(random, c.axes, {0, 0, 1, 2}),
                .post_padding = draw_axes(random, c.axes, {0, 0, 1, 3}),
                .dilation = draw_axes(random, c.axes, {1, 1, 1, 2, 3}),
                .padding_mode = static_cast<kiln::padding_mode>(random.below(6)),
                .count_padding = random.below(2) == 0};
    if (kiln::detail::is_caffe_mode(c.config.padding_mode)) c.config.post_padding = c.config.pre_padding;
    c.layout = index % 3 == 0 ? 0 : static_cast<int>(random.below(test::layout_count));
    c.dst_layout = random.below(4) == 0 ? static_cast<int>(random.below(test::layout_count)) : c.layout;
    c.type = random.pick({0, 0, 0, 1, 2, 3});
    if (kiln::detail::resolve_pool(c.config, c.extent, c.axes).fault != kiln::detail::pool_fault::none) continue;
    c.diff_src_layout = index % 2 == 0 ? c.layout : static_cast<int>(random.below(test::layout_count));
    c.diff_dst_layout = index % 2 == 0 ? c.dst_layout : static_cast<int>(random.below(test::layout_count));
    return c;
  }
}

template <pool_case C>
using src_of = kiln::detail::spec_with_extent<
    std::tuple_element_t<C.type, std::tuple<float, double, kiln::float16, kiln::bfloat16>>,
    test::numbered_layout<C.layout, C.axes>, C.axes, C.extent>;

}  // namespace

TEST_CASE("max pooling agrees with the reference among ties, infinities and NaNs") {
  test::for_share_of<12>([]<int I>() {
    constexpr pool_case c = draw(I);
    test::check_max_pool<src_of<c>, c.config, test::numbered_layout<c.dst_layout, c.axes>,
                         test::numbered_layout<c.diff_src_layout, c.axes>,
                         test::numbered_layout<c.diff_dst_layout, c.axes>>(I);
  });
}

TEST_CASE("average pooling agrees with the reference") {
  test::for_share_of<12>([]<int I>() {
    constexpr pool_case c = draw(100 + I);
    test::check_avg_pool<src_of<c>, c.config, test::numbered_layout<c.dst_layout, c.axes>,
                         test::numbered_layout<c.diff_src_layout, c.axes>,
                         test::numbered_layout<c.diff_dst_layout, c.axes>>(I);
  });
}
