// What a call refuses, allocates and offers an executor, and offsets past 2^31 elements.
#include <sys/mman.h>

#include <kiln/pool.hpp>
#include <support/allocations.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/status.hpp>
#include <vector>

namespace {

using kiln::errc;
using kiln::index_t;
using kiln::pool_config;
using test::refused;

// The layouts differ, so every pass needs scratch.
using src = kiln::spec<float, kiln::channels_first, kiln::dynamic, 8, 6>;
using op = kiln::max_pool<src, pool_config{.kernel = 2}, kiln::channels_last>;

static_assert(op::dst::dims == std::array<index_t, 3>{kiln::dynamic, 8, 3} && op::workspace::dims[0] == kiln::dynamic);
static_assert(!std::is_convertible_v<std::vector<op::workspace::element>&, kiln::view<op::workspace>>);

/// Checks that a walk of a large layer has enough tasks, that they cover it, and that none is far above the mean.
template <class Src, pool_config Config, kiln::detail::pool_walk Walk>
void check_tasks() {
  constexpr auto tiling = kiln::detail::pool_layer<Src, Config, typename Src::layout, false>::cut(Walk);
  const index_t tasks = tiling.tasks(1);
  double total = 0;
  double largest = 0;
  for (index_t task = 0; task < tasks; ++task) {
    const double size = kiln::detail::volume(tiling.box(task, 1).extent);
    total += size;
    largest = std::max(largest, size);
  }
  CHECK(tasks >= 64);
  CHECK(total == kiln::detail::volume(tiling.whole));
  CHECK(largest <= 1.5 * total / static_cast<double>(tasks));
}

template <class Src, pool_config Config>
void check_all_tasks() {
  using enum kiln::detail::pool_walk;
  check_tasks<Src, Config, reduce>();
  check_tasks<Src, Config, match>();
  check_tasks<Src, Config, gather>();
  check_tasks<Src, Config, refind>();
}

/// Rows 2^30 elements apart. Only the pages that hold them are ever touched.
struct far_rows {
  static constexpr kiln::strides strides(kiln::shape s) {
    return {.sample = s.spatial[0] << 30, .channel = 1, .spatial = {index_t{1} << 30, s.channels}};
  }
};

}  // namespace

TEST_CASE("pooling refuses bad arguments before it writes") {
  const kiln::tensor<op::src> x(2);
  const kiln::tensor<op::dst> y(2);
  const kiln::tensor<op::workspace> winners(2);
  kiln::tensor<op::workspace> too_few(1);
  const test::buffer<op::src> large(2);
  const test::buffer<op::dst> small(2);
  const kiln::view<op::dst> inside(large.data() + 1, 2);

  CHECK(refused(op::forward({.src = kiln::const_view<op::src>(nullptr, 2), .dst = small.view()}), errc::null_pointer,
                "src"));
  CHECK(refused(op::forward({.src = x, .dst = small.view(), .workspace = too_few}), errc::size_mismatch, "workspace"));
  CHECK(refused(op::forward({.src = large.view(), .dst = inside}), errc::overlap, "dst"));
  CHECK(refused(op::backward({.workspace = too_few, .diff_dst = y, .diff_src = large.view()}), errc::size_mismatch,
                "diff_dst"));
  CHECK(refused(op::backward({.workspace = winners, .diff_dst = inside, .diff_src = large.view()}), errc::overlap,
                "diff_src"));
  CHECK(
      refused(op::backward({.src = large.view(), .diff_dst = y, .diff_src = large.view()}), errc::overlap, "diff_src"));
  CHECK(refused(op::grad_grad({.src = x, .dst = small.view(), .diff_diff_src = x, .diff_diff_dst = small.view()}),
                errc::overlap, "diff_diff_dst"));
  std::array<std::byte, 1> crumb{};
  CHECK(refused(op::backward({.src = x, .diff_dst = y, .diff_src = large.view(), .scratch = crumb}),
                errc::scratch_too_small, "scratch"));
  CHECK(large.untouched());
  CHECK(small.untouched());
}

TEST_CASE("pooling takes an empty batch") {
  kiln::tensor<op::src> x(0);
  kiln::tensor<op::dst> y(0);
  CHECK(op::forward({.src = x, .dst = y}).ok());
  CHECK(op::backward({.src = x, .diff_dst = y, .diff_src = x}).ok());
}

TEST_CASE("pooling allocates only the scratch that it is not given") {
  const kiln::tensor<op::src> x(2);
  const kiln::tensor<op::dst> dy(2);
  kiln::tensor<op::src> dx(2);
  std::vector<std::byte> scratch(kiln::scratch_bytes<op, kiln::pass::backward>());

  test::heap_is_full = true;
  const kiln::status lent = op::backward({.src = x, .diff_dst = dy, .diff_src = dx, .scratch = scratch});
  const kiln::status own = op::backward({.src = x, .diff_dst = dy, .diff_src = dx});
  test::heap_is_full = false;
  CHECK(lent.ok());
  CHECK(refused(own, errc::out_of_memory, "scratch"));
}

TEMPLATE_TEST_CASE("one large sample makes many similar tasks", "", kiln::channels_first, kiln::channels_last,
                   kiln::blocked<16>) {
  check_all_tasks<kiln::spec<float, TestType, 1, 32, 32, 56, 56>,
                  pool_config{.kernel = 3, .stride = 2, .padding = 1}>();
  check_all_tasks<kiln::spec<float, TestType, 1, 3, 1080, 1920>, pool_config{.kernel = 2}>();
  check_all_tasks<kiln::spec<float, TestType, kiln::dynamic, 1, 4'000'000>, pool_config{.kernel = 4}>();
}

TEST_CASE("pooling reaches past 2^31 elements") {
  using far = kiln::spec<kiln::float16, far_rows, 1, 16, 6, 2>;
  using halve = kiln::max_pool<far, pool_config{.kernel = 2}, kiln::channels_last>;
  const auto bytes = static_cast<std::size_t>(far::size()) * 2;
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  const kiln::view<far> x(static_cast<kiln::float16*>(memory));
  const test::coordinates dims = test::dims_of<far>();
  test::for_each_index(dims,
                       [&](const auto& at) { x(0, at[1], at[3], at[4]) = kiln::float16(at[1] + 20 * at[3] - at[4]); });

  kiln::tensor<halve::dst> y;
  kiln::tensor<halve::workspace> winners;
  REQUIRE(halve::forward({.src = x, .dst = y, .workspace = winners}).ok());
  REQUIRE(halve::backward({.workspace = winners, .diff_dst = y, .diff_src = x}).ok());
  test::for_each_index(dims, [&](const auto& at) {
    const index_t wanted = at[3] % 2 == 1 && at[4] == 0 ? at[1] + 20 * at[3] : 0;
    CHECK(static_cast<float>(x(0, at[1], at[3], at[4])) == static_cast<float>(wanted));
  });
  munmap(memory, bytes);
}
