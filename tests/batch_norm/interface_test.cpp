// Refusals at run time, empty batches, defaults, scratch, workspaces and tasks.
#include <algorithm>
#include <kiln/batch_norm.hpp>
#include <limits>
#include <support/allocations.hpp>
#include <support/catch.hpp>
#include <support/layouts.hpp>
#include <support/status.hpp>
#include <vector>

namespace {

using kiln::channels_first, kiln::channels_last, kiln::dynamic, kiln::errc, kiln::index_t, kiln::pass, kiln::spec;
using test::refused;
using floats = std::vector<float>;

constexpr kiln::batch_norm_config fused{kiln::relu};
using op = kiln::batch_norm<spec<float, channels_last, dynamic, 2>, fused>;

struct layer {
  floats x{1, 10, 3, 30, 5, 50};
  floats y = floats(6, -1);
  floats mean{7, 7};
  floats variance{9, 9};

  kiln::status train(std::span<float> dst, double epsilon = 1e-5, double momentum = 0.1,
                     std::span<std::byte> scratch = {}) {
    return op::forward_training({.src = x,
                                 .dst = dst,
                                 .running_mean = mean,
                                 .running_variance = variance,
                                 .epsilon = epsilon,
                                 .momentum = momentum,
                                 .scratch = scratch});
  }

  bool operator==(const layer&) const = default;
};

template <class Op>
constexpr std::size_t most_scratch(int threads) {
  return std::max({kiln::scratch_bytes<Op, pass::forward_inference>(threads),
                   kiln::scratch_bytes<Op, pass::forward_training>(threads),
                   kiln::scratch_bytes<Op, pass::backward>(threads),
                   kiln::scratch_bytes<Op, pass::backward_frozen>(threads)});
}

/// The bound that docs/batch_norm.md gives.
template <class Src, class Diff = Src>
constexpr bool keeps_scratch_bound() {
  using norm = kiln::batch_norm<Src, fused, Diff>;
  constexpr std::size_t shared = 1700 * (Src::dims[1] + 64) + (48 << 10);
  return most_scratch<norm>(1) <= shared + (192 << 10) && most_scratch<norm>(64) <= shared + 64 * (192 << 10);
}

template <class Layout, index_t C>
constexpr bool keeps_scratch_bound_at_all_sizes() {
  using large = spec<double, Layout, 1000, C, 1000, 1000>;
  return keeps_scratch_bound<spec<float, Layout, 1, C>>() &&
         keeps_scratch_bound<spec<float, Layout, dynamic, C, 15>>() && keeps_scratch_bound<large>() &&
         keeps_scratch_bound<large, typename large::template with_layout<test::halo>>();
}

/// Counts the tasks of the smallest run.
struct counting_executor {
  index_t fewest = std::numeric_limits<index_t>::max();

  [[nodiscard]] static int threads() { return 2; }

  template <class F>
  void run(index_t tasks, F f) {
    fewest = std::min(fewest, tasks);
    kiln::serial::run(tasks, f);
  }
};

}  // namespace

TEST_CASE("a refused call leaves the running statistics and the output as they were") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
  layer l;
  for (const double epsilon : {-1e-300, infinity, not_a_number}) {
    CHECK(refused(l.train(l.y, epsilon), errc::invalid_argument, "epsilon"));
  }
  for (const double momentum : {-0.001, 1.001, not_a_number}) {
    CHECK(refused(l.train(l.y, 1e-5, momentum), errc::invalid_argument, "momentum"));
  }
  CHECK(refused(l.train({l.y.data(), 4}), errc::size_mismatch, "dst"));
  CHECK(refused(l.train({l.y.data(), 5}), errc::size_mismatch, "dst"));
  std::array<std::byte, 8> little{};
  CHECK(refused(l.train(l.y, 1e-5, 0.1, little), errc::scratch_too_small, "scratch"));

  const std::span<float> x(l.x);
  const auto train = [&](std::span<float> from, std::span<float> to, std::span<float> variance) {
    return op::forward_training({.src = from, .dst = to, .running_mean = l.mean, .running_variance = variance});
  };
  CHECK(refused(train(x.first(4), x.last(4), l.variance), errc::overlap, "dst"));
  CHECK(refused(train(x, l.y, l.mean), errc::overlap, "running_variance"));
  CHECK(refused(train(x, l.y, x.last(2)), errc::overlap, "running_variance"));
  CHECK(refused(train(x, l.y, {l.variance.data(), 1}), errc::size_mismatch, "running_variance"));

  test::heap_is_full = true;
  const kiln::status starved = l.train(l.y);
  test::heap_is_full = false;
  CHECK(refused(starved, errc::out_of_memory, "scratch"));
  CHECK((l == layer{}));
}

TEST_CASE("the other passes refuse bad arguments too") {
  layer l;
  floats dx(6, -1);
  kiln::tensor<op::workspace> workspace(3), too_short(2);
  const auto infer = [&](kiln::view<op::dst> dst, double epsilon) {
    return op::forward_inference({.src = l.x, .mean = l.mean, .variance = l.variance, .dst = dst, .epsilon = epsilon});
  };
  CHECK(refused(infer(l.y, -1), errc::invalid_argument, "epsilon"));
  CHECK(refused(infer(kiln::view<op::dst>(nullptr, 3), 0), errc::null_pointer, "dst"));

  for (const auto backward : {op::backward<>, op::backward_frozen<>}) {
    const auto call = [&](kiln::view<op::workspace> bits, floats& diff_src, double epsilon) {
      return backward({l.x, l.mean, l.variance, kiln::none, bits, l.y, diff_src, kiln::none, kiln::none, epsilon}, {});
    };
    CHECK(refused(call(workspace, dx, -1), errc::invalid_argument, "epsilon"));
    CHECK(refused(call(too_short, dx, 0), errc::size_mismatch, "workspace"));
    CHECK(refused(call(workspace, l.x, 0), errc::overlap, "diff_src"));
  }
  CHECK((l == layer{}));
  CHECK(dx == floats(6, -1));
}

TEST_CASE("running statistics move by the momentum, towards the unbiased variance") {
  layer l;
  kiln::check(l.train(l.y, 1e-5, 0));
  CHECK((l.mean == floats{7, 7} && l.variance == floats{9, 9}));
  kiln::check(op::forward_training({.src = l.x, .dst = l.y, .running_mean = l.mean, .running_variance = l.variance}));
  CHECK((l.mean == floats{6.6F, 9.3F} && l.variance == floats{8.5F, 48.1F}));
  kiln::check(l.train(l.y, 1e-5, 1));
  CHECK((l.mean == floats{3, 30} && l.variance == floats{4, 400}));
}

TEST_CASE("an empty batch gives zeros and leaves the running statistics alone") {
  layer l;
  floats empty, first{1, 1}, second{1, 1};
  kiln::tensor<op::workspace> workspace(0);
  kiln::check(op::forward_inference({.src = empty, .mean = l.mean, .variance = l.variance, .dst = empty}));
  kiln::check(op::forward_training({empty, kiln::none, kiln::none, empty, first, second, l.mean, l.variance}));
  CHECK((first == floats{0, 0} && second == floats{0, 0} && l == layer{}));
  for (const auto backward : {op::backward<>, op::backward_frozen<>}) {
    first = second = {1, 1};
    kiln::check(backward({empty, l.mean, l.variance, kiln::none, workspace, empty, empty, first, second, 0}, {}));
    CHECK((first == floats{0, 0} && second == floats{0, 0}));
  }
}

TEST_CASE("with scratch given, a call does not allocate") {
  layer l;
  std::vector<std::byte> scratch(kiln::scratch_bytes<op, pass::forward_training>());
  const long before = test::allocations;
  const kiln::status s = l.train(l.y, 1e-5, 0.1, scratch);
  CHECK(test::allocations == before);
  CHECK(s.ok());
}

TEST_CASE("scratch is bounded by the channels and the threads") {
  STATIC_REQUIRE(keeps_scratch_bound_at_all_sizes<channels_first, 1>());
  STATIC_REQUIRE(keeps_scratch_bound_at_all_sizes<channels_first, 67>());
  STATIC_REQUIRE(keeps_scratch_bound_at_all_sizes<channels_last, 127>());
  STATIC_REQUIRE(keeps_scratch_bound_at_all_sizes<channels_last, 5000>());
  STATIC_REQUIRE(keeps_scratch_bound_at_all_sizes<kiln::blocked<4>, 21>());
}

TEST_CASE("a workspace holds one bit an element") {
  STATIC_REQUIRE(kiln::batch_norm<spec<float, channels_first, 8, 64, 28, 28>, fused>::workspace::size() == 50176);
  STATIC_REQUIRE(kiln::batch_norm<spec<double, channels_last, dynamic, 3, 8>, fused>::workspace::size(5) == 15);
  STATIC_REQUIRE(kiln::batch_norm<spec<float, channels_first, 8, 64, 28, 28>>::workspace::size() == 0);
}

TEST_CASE("a large layer offers 64 tasks, even with a batch of 1") {
  using src = spec<float, channels_last, 1, 32, 300, 300>;
  kiln::tensor<src> x;
  counting_executor counter;
  kiln::check(kiln::batch_norm<src>::forward_training({.src = x, .dst = x}, counter));
  CHECK(counter.fewest == 64);
}
