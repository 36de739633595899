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

template <class Src, kiln::pool_config Config, class DstLayout = typename Src::layout>
void check_max_pool(const values& x, int seed) {
  using op = kiln::max_pool<Src, Config, DstLayout>;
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
  const buffer<Src> src(x, side);
  const buffer<Src> diff_diff_src(ddx, side);
  const buffer<dst> diff_dst(dy, side);
  buffer<Src> like_src(batch, side);
  buffer<dst> like_dst(batch, side);
  const guarded_bytes bytes(op::workspace::size(batch) * sizeof(typename op::workspace::element), side);
  const auto workspace = workspace_in<op>(bytes, batch);

  check_pass("forward", like_dst, y, true, forward, [&](pool_setting& s) {
    return op::forward({.src = src.view(), .dst = like_dst.view(), .scratch = s.scratch}, s.executor);
  });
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
  check_pass("backward from src", like_src, dx, false, backward, [&](pool_setting& s) {
    return op::backward(
        {.src = src.view(), .diff_dst = diff_dst.view(), .diff_src = like_src.view(), .scratch = s.scratch},
        s.executor);
  });

  // A corrupt workspace may give any finite gradient, but must touch nothing else: the poison is NaN.
  dice random(seed);
  for (std::byte& b : bytes.span())
    b = static_cast<std::byte>(random.below(2) == 0 ? random.below(256) : random.below(9));
  pool_setting plain{{1}, {}};
  REQUIRE(from_workspace(plain).ok());
  REQUIRE(like_src.fault(dx, 1e30) == "");

  check_pass("grad_grad", like_dst, reference.pick(winners, ddx), true, grad_grad, [&](pool_setting& s) {
    return op::grad_grad({.src = src.view(),
                          .diff_diff_src = diff_diff_src.view(),
                          .diff_diff_dst = like_dst.view(),
                          .scratch = s.scratch},
                         s.executor);
  });

  // A third of the given maxima are wrong: they match another input, or none.
  values claimed = awkward_values(y.dims, seed + 3);
  for (std::size_t i = 0; i < y.data.size(); ++i) claimed.data[i] = random.below(3) == 0 ? claimed.data[i] : y.data[i];
  const buffer<dst> given(claimed, side);
  check_pass("grad_grad with dst", like_dst, reference.pick(reference.winners(x, &claimed), ddx), true, grad_grad,
             [&](pool_setting& s) {
               return op::grad_grad({.src = src.view(),
                                     .dst = given.view(),
                                     .diff_diff_src = diff_diff_src.view(),
                                     .diff_diff_dst = like_dst.view(),
                                     .scratch = s.scratch},
                                    s.executor);
             });
}

/// The data lie within 1 of `mean`.
template <class Src, kiln::pool_config Config, class DstLayout = typename Src::layout>
void check_avg_pool(int seed, double mean = 0) {
  using op = kiln::avg_pool<Src, Config, DstLayout>;
  using T = typename Src::element;
  INFO("avg_pool, seed " << seed);

  const values x = random_values<T>(dims_of<Src>(3), seed, 1, mean);
  const pool_reference reference(Config, x.dims, Src::axes);
  const values dy = random_values<T>(reference.dst_dims(), seed + 1, 1, mean);
  buffer<Src> src(x, side_for(seed));
  buffer<typename op::dst> dst(3, side_for(seed));
  check_pass("forward", dst, reference.average(x), false, kiln::scratch_bytes<op, kiln::pass::forward>(),
             [&](pool_setting& s) {
               return op::forward({.src = src.view(), .dst = dst.view(), .scratch = s.scratch}, s.executor);
             });
  dst.poison();
  dst.assign(dy);
  check_pass("backward", src, reference.spread(dy), false, kiln::scratch_bytes<op, kiln::pass::backward>(),
             [&](pool_setting& s) {
               return op::backward({.diff_dst = dst.view(), .diff_src = src.view(), .scratch = s.scratch}, s.executor);
             });
}

template <class Src, kiln::pool_config Config, class DstLayout = typename Src::layout>
void check_max_pool(int seed) {
  check_max_pool<Src, Config, DstLayout>(awkward_values(dims_of<Src>(3), seed), seed);
}

}  // namespace test
