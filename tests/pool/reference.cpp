// The reference that the pooling tests share, and a check of it against figures worked out by hand.
#include "reference.hpp"

#include <support/catch.hpp>

namespace test {

std::vector<pool_reference::window> pool_reference::list_windows(const kiln::pool_config& config, int axis,
                                                                 index_t size) {
  using enum kiln::padding_mode;
  const auto setting = [&](const kiln::axes& a, index_t fallback) { return a.count == 0 ? fallback : a[axis]; };
  const auto mode = config.padding_mode;
  const index_t kernel = config.kernel[axis];
  const index_t stride = setting(config.stride, kernel);
  const index_t dilation = config.dilation[axis];
  const index_t last_tap = (kernel - 1) * dilation;
  index_t before = setting(config.pre_padding, config.padding[axis]);
  index_t after = setting(config.post_padding, config.padding[axis]);
  if (mode == same_upper || mode == same_lower) {
    before = after = 0;
    while ((size - 1) / stride * stride + last_tap >= before + size + after) {
      ++((mode == same_upper ? after <= before : after < before) ? after : before);
    }
  }

  const bool up = mode == explicit_round_up || mode == caffe_round_up;
  std::vector<window> result;
  for (index_t start = -before; start < size && start + last_tap < size + after + (up ? stride - 1 : 0);
       start += stride) {
    window& next = result.emplace_back();
    for (index_t i = start; i <= start + last_tap; i += dilation) {
      const bool inside = i >= 0 && i < size;
      if (inside) next.inputs.push_back(i);
      if (inside || (config.count_padding && i < size + after)) ++next.divisor;
    }
  }
  return result;
}

pool_reference::pool_reference(const kiln::pool_config& config, const coordinates& dims, int rank)
    : src_(dims), dst_(dims) {
  for (int i = 0; i < 3; ++i) {
    windows_[i] = i < 3 - rank ? std::vector<window>{{{0}, 1}} : list_windows(config, i - (3 - rank), dims[2 + i]);
    dst_[2 + i] = std::ssize(windows_[i]);
  }
}

template <class F>
void pool_reference::for_each_window(F body) const {
  std::size_t output = 0;
  std::vector<index_t> inputs;
  for_each_index(dst_, [&](const coordinates& at) {
    const window& deep = windows_[0][at[2]];
    const window& high = windows_[1][at[3]];
    const window& wide = windows_[2][at[4]];
    inputs.clear();
    for (const index_t d : deep.inputs) {
      for (const index_t h : high.inputs) {
        for (const index_t w : wide.inputs) {
          inputs.push_back((((at[0] * src_[1] + at[1]) * src_[2] + d) * src_[3] + h) * src_[4] + w);
        }
      }
    }
    body(output++, inputs, static_cast<double>(deep.divisor * high.divisor * wide.divisor));
  });
}

std::vector<index_t> pool_reference::winners(const values& src, const values* dst) const {
  std::vector<index_t> result;
  for_each_window([&](std::size_t output, const std::vector<index_t>& inputs, double /*divisor*/) {
    index_t best = -1;
    for (const index_t i : inputs) {
      const double x = src.data[i];
      const bool wins = dst == nullptr
                            ? best < 0 || x > src.data[best] || std::isnan(x)
                            : (best < 0 && x == dst->data[output]) || (std::isnan(x) && std::isnan(dst->data[output]));
      if (wins) best = i;
    }
    result.push_back(best);
  });
  return result;
}

values pool_reference::pick(const std::vector<index_t>& winners, const values& from) const {
  values result(dst_);
  for (std::size_t i = 0; i < winners.size(); ++i) result.data[i] = winners[i] < 0 ? 0 : from.data[winners[i]];
  return result;
}

values pool_reference::scatter(const std::vector<index_t>& winners, const values& diff_dst) const {
  values result(src_);
  for (std::size_t i = 0; i < winners.size(); ++i) result.data[winners[i]] += diff_dst.data[i];
  return result;
}

values pool_reference::average(const values& src) const {
  values result(dst_);
  for_each_window([&](std::size_t output, const std::vector<index_t>& inputs, double divisor) {
    for (const index_t i : inputs) result.data[output] += src.data[i];
    result.data[output] /= divisor;
  });
  return result;
}

values pool_reference::spread(const values& diff_dst) const {
  values result(src_);
  for_each_window([&](std::size_t output, const std::vector<index_t>& inputs, double divisor) {
    for (const index_t i : inputs) result.data[i] += diff_dst.data[output] / divisor;
  });
  return result;
}

values awkward_values(const coordinates& dims, std::uint64_t seed) {
  values result(dims);
  dice random(seed);
  for (double& x : result.data) {
    const index_t roll = random.below(100);
    x = roll < 2 ? NAN : roll < 25 ? -HUGE_VAL : static_cast<double>(random.below(7) - 5);
  }
  return result;
}

}  // namespace test

TEST_CASE("the pooling reference agrees with a worked example") {
  test::values x({1, 1, 1, 1, 4});
  x.data = {3, 9, 9, 6};
  const test::pool_reference same({.kernel = 3, .stride = 2, .padding_mode = kiln::padding_mode::same_lower}, x.dims,
                                  1);
  CHECK(same.winners(x) == std::vector<test::index_t>{1, 1});
  CHECK(same.average(x).data == std::vector<double>{4, 8});
}
