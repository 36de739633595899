// Runs every pass of a pooling in guarded buffers, and compares every element with the reference.
#pragma once

#include <functional>
#include <kiln/pool.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/executors.hpp>

#include "reference.hpp"

namespace test {

/// The promised error, as a share of the largest result.
template <class T>
constexpr double pool_tolerance = std::is_same_v<T, double>          ? 1e-12
                                  : std::is_same_v<T, float>         ? 2e-5
                                  : std::is_same_v<T, kiln::float16> ? 1e-3
                                                                     : 8e-3;

/// What a pass is run with. Only one type of executor is used, so that each pass is compiled once.
struct pool_setting {
  reversed_threads executor;
  std::span<std::byte> scratch;
};

/// Calls `pass(setting)` on one thread with poisoned scratch, and then on three with none. Both must give the same
/// bits.
template <class T>
[[gnu::noinline]] void check_pass(const char* name, element_buffer<T>& out, const values& wanted, bool exact,
                                  std::size_t scratch_bytes, const std::function<kiln::status(pool_setting&)>& pass) {
  INFO(name);
  const guarded_bytes scratch(scratch_bytes);
  pool_setting alone{{1}, scratch.span()};
  out.poison();
  REQUIRE(pass(alone).ok());
  REQUIRE(out.fault(wanted, exact ? 0 : pool_tolerance<T> * wanted.largest()) == "");
  REQUIRE(scratch.margins_intact());

  const std::vector<std::byte> bits = out.bits();
  pool_setting shared{{3}, {}};
  out.poison();
  REQUIRE(pass(shared).ok());
  REQUIRE((out.bits() == bits));
}

/// Marks a few cells of `in` as missing. No output may change unless `feeds`, given 1 at those cells and 0 at the
/// others, is other than 0 there.
template <class T>
[[gnu::noinline]] void check_marks(const char* name, element_buffer<T>& in, const element_buffer<T>& out,
                                   const std::function<values(const values&)>& feeds,
                                   const std::function<kiln::status(pool_setting&)>& pass) {
  pool_setting plain{{1}, {}};
  REQUIRE(pass(plain).ok());
  const values clean = out.read();
  const values given = in.read();
  dice random(given.data.size());
  const std::array<index_t, 3> cells{0, random.below(std::ssize(given.data)), std::ssize(given.data) - 1};
  values where(given.dims);
  for (const index_t cell : cells) where.data[cell] = 1;
  const values fed = feeds(where);

  for (const double mark : {-9999., 1e20, HUGE_VAL, double{NAN}}) {
    INFO(name << ", with cells marked " << mark);
    values marked = given;
    for (const index_t cell : cells) marked.data[cell] = mark;
    in.assign(marked);
    REQUIRE(pass(plain).ok());
    const values got = out.read();
    int spoiled = 0;
    for (std::size_t i = 0; i < got.data.size(); ++i) {
      const bool same = got.data[i] == clean.data[i] || (std::isnan(got.data[i]) && std::isnan(clean.data[i]));
      spoiled += same || fed.data[i] != 0 ? 0 : 1;
    }
    REQUIRE(spoiled == 0);
  }
  in.assign(given);
}

inline guarded_bytes::guard side_for(int seed) {
  return seed % 2 == 0 ? guarded_bytes::guard::after : guarded_bytes::guard::before;
}

template <class Op>
kiln::view<typename Op::workspace> workspace_in(const guarded_bytes& bytes, index_t batch) {
  using spec = typename Op::workspace;
  auto* const data = reinterpret_cast<typename spec::element*>(bytes.span().data());
  if constexpr (spec::dims[0] == kiln::dynamic) {
    return kiln::view<spec>(data, batch);
  } else {
    return kiln::view<spec>(data);
  }
}

template <class Src, kiln::pool_config Config, class DstLayout = typename Src::layout,
          class DiffSrcLayout = typename Src::layout, class DiffDstLayout = DstLayout>
void check_max_pool(const values& x, int seed) {
  using plain_op = kiln::max_pool<Src, Config, DstLayout>;
  using op = typename plain_op::template with_gradient_layouts<DiffSrcLayout, DiffDstLayout>;
  static_assert(std::is_same_v<typename op::workspace, typename plain_op::workspace>);
  using dst = typename op::dst;
  using T = typename Src::element;
  constexpr std::size_t forward = kiln::scratch_bytes<op, kiln::pass::forward>();
  constexpr std::size_t backward = kiln::scratch_bytes<op, kiln::pass::backward>();
  constexpr std::size_t grad_grad = kiln::scratch_bytes<op, kiln::pass::grad_grad>();
  static_assert(std::max({forward, backward, grad_grad}) <= 2 << 20);
  INFO("max_pool, seed " << seed);

  const index_t batch = x.dims[0];
  const auto side = side_for(seed);
  const pool_reference reference(Config, x.dims, Src::axes);
  const std::vector<index_t> winners = reference.winners(x);
  const values y = reference.pick(winners, x);
  const values dy = random_values<T>(y.dims, seed + 1);
  const values dx = reference.scatter(winners, dy);
  const values ddx = random_values<T>(x.dims, seed + 2);
  buffer<Src> src(x, side);
  buffer<dst> like_dst(batch, side);
  buffer<typename op::diff_src> diff_diff_src(ddx, side), like_src(batch, side);
  buffer<typename op::diff_dst> diff_dst(dy, side), diff_diff_dst(batch, side);
  const guarded_bytes bytes(op::workspace::size(batch) * sizeof(typename op::workspace::element), side);
  const auto workspace = workspace_in<op>(bytes, batch);

  const auto maxima = [&](pool_setting& s) {
    return op::forward({.src = src.view(), .dst = like_dst.view(), .scratch = s.scratch}, s.executor);
  };
  check_pass("forward", like_dst, y, true, forward, maxima);
  check_marks(
      "forward", src, like_dst, [&](const values& cells) { return reference.average(cells); }, maxima);
  check_pass("forward with a workspace", like_dst, y, true, forward, [&](pool_setting& s) {
    return op::forward({.src = src.view(), .dst = like_dst.view(), .workspace = workspace, .scratch = s.scratch},
                       s.executor);
  });
  REQUIRE(bytes.margins_intact());
  const auto from_workspace = [&](pool_setting& s) {
    return op::backward(
        {.workspace = workspace, .diff_dst = diff_dst.view(), .diff_src = like_src.view(), .scratch = s.scratch},
        s.executor);
  };
  check_pass("backward from the workspace", like_src, dx, false, backward, from_workspace);
  const auto from_src = [&](pool_setting& s) {
    return op::backward(
        {.src = src.view(), .diff_dst = diff_dst.view(), .diff_src = like_src.view(), .scratch = s.scratch},
        s.executor);
  };
  check_pass("backward from src", like_src, dx, false, backward, from_src);
  check_marks(
      "backward", diff_dst, like_src, [&](const values& cells) { return reference.scatter(winners, cells); },
      from_workspace);
  check_marks(
      "backward from src", src, like_src,
      [&](const values& cells) { return reference.spread(reference.average(cells)); }, from_src);

  // A corrupt workspace may give any finite gradient, but must touch nothing else: the poison is NaN.
  dice random(seed);
  for (std::byte& b : bytes.span())
    b = static_cast<std::byte>(random.below(2) == 0 ? random.below(256) : random.below(9));
  pool_setting plain{{1}, {}};
  REQUIRE(from_workspace(plain).ok());
  REQUIRE(like_src.fault(dx, 1e30) == "");

  const auto second_order = [&](pool_setting& s) {
    return op::grad_grad({.src = src.view(),
                          .diff_diff_src = diff_diff_src.view(),
                          .diff_diff_dst = diff_diff_dst.view(),
                          .scratch = s.scratch},
                         s.executor);
  };
  check_pass("grad_grad", diff_diff_dst, reference.pick(winners, ddx), true, grad_grad, second_order);
  check_marks(
      "grad_grad", diff_diff_src, diff_diff_dst, [&](const values& cells) { return reference.pick(winners, cells); },
      second_order);

  // A third of the given maxima are wrong: they match another input, or none.
  values claimed = awkward_values(y.dims, seed + 3);
  for (std::size_t i = 0; i < y.data.size(); ++i) claimed.data[i] = random.below(3) == 0 ? claimed.data[i] : y.data[i];
  const buffer<dst> given(claimed, side);
  check_pass("grad_grad with dst", diff_diff_dst, reference.pick(reference.winners(x, &claimed), ddx), true, grad_grad,
             [&](pool_setting& s) {
               return op::grad_grad({.src = src.view(),
                                     .dst = given.view(),
                                     .diff_diff_src = diff_diff_src.view(),
                                     .diff_diff_dst = diff_diff_dst.view(),
                                     .scratch = s.scratch},
                                    s.executor);
             });
}

/// The data lie within 1 of `mean`.
template <class Src, kiln::pool_config Config, class DstLayout = typename Src::layout,
          class DiffSrcLayout = typename Src::layout, class DiffDstLayout = DstLayout>
void check_avg_pool(int seed, double mean = 0) {
  using op =
      typename kiln::avg_pool<Src, Config, DstLayout>::template with_gradient_layouts<DiffSrcLayout, DiffDstLayout>;
  using T = typename Src::element;
  INFO("avg_pool, seed " << seed);

  const values x = random_values<T>(dims_of<Src>(3), seed, 1, mean);
  const pool_reference reference(Config, x.dims, Src::axes);
  const values dy = random_values<T>(reference.dst_dims(), seed + 1, 1, mean);
  buffer<Src> src(x, side_for(seed));
  buffer<typename op::dst> dst(3, side_for(seed));
  const auto means = [&](pool_setting& s) {
    return op::forward({.src = src.view(), .dst = dst.view(), .scratch = s.scratch}, s.executor);
  };
  constexpr std::size_t forward = kiln::scratch_bytes<op, kiln::pass::forward>();
  check_pass("forward", dst, reference.average(x), false, forward, means);
  check_marks(
      "forward", src, dst, [&](const values& cells) { return reference.average(cells); }, means);
  if constexpr (std::is_same_v<T, float>) {
    const values huge = random_values<T>(x.dims, seed, 1e38, 2e38);
    src.assign(huge);
    check_pass("forward, of sums that do not fit", dst, reference.average(huge), false, forward, means);
  }

  buffer<typename op::diff_dst> diff_dst(dy, side_for(seed));
  buffer<typename op::diff_src> diff_src(3, side_for(seed));
  const auto gradient = [&](pool_setting& s) {
    return op::backward({.diff_dst = diff_dst.view(), .diff_src = diff_src.view(), .scratch = s.scratch}, s.executor);
  };
  check_pass("backward", diff_src, reference.spread(dy), false, kiln::scratch_bytes<op, kiln::pass::backward>(),
             gradient);
  check_marks(
      "backward", diff_dst, diff_src, [&](const values& cells) { return reference.spread(cells); }, gradient);
}

template <class Src, kiln::pool_config Config, class DstLayout = typename Src::layout,
          class DiffSrcLayout = typename Src::layout, class DiffDstLayout = DstLayout>
void check_max_pool(int seed) {
  check_max_pool<Src, Config, DstLayout, DiffSrcLayout, DiffDstLayout>(awkward_values(dims_of<Src>(3), seed), seed);
}

}  // namespace test
