// The operator's types and constants, what it refuses at run time, and its use of memory.
#include <convolution/harness.hpp>
#include <support/allocations.hpp>
#include <support/layouts.hpp>
#include <support/status.hpp>

namespace {

using kiln::errc;
using kiln::pass;
using kiln::view;
using test::refused;

using Src = kiln::spec<float, kiln::channels_last, kiln::dynamic, 4, 6, 7>;
constexpr kiln::deconv_config config{.out_channels = 6, .kernel = {4, 3}, .stride = 2, .padding = 1, .groups = 2};
using Op = kiln::deconv<Src, config, float, kiln::blocked<4>>;

struct fixture {
  kiln::tensor<Src> x{2};
  kiln::tensor<Op::weights> w;
  test::buffer<Op::dst> y{2};
  std::vector<std::byte> scratch = std::vector<std::byte>(kiln::scratch_bytes<Op, pass::forward>());
};

}  // namespace

TEST_CASE("an operator works out its specs") {
  STATIC_REQUIRE(std::is_same_v<Op::src, Src>);
  STATIC_REQUIRE(std::is_same_v<Op::dst, kiln::spec<float, kiln::blocked<4>, kiln::dynamic, 6, 12, 13>>);
  STATIC_REQUIRE(std::is_same_v<Op::weights, kiln::spec<float, kiln::channels_first, 4, 3, 4, 3>>);
  STATIC_REQUIRE(std::is_same_v<Op::diff_weights, Op::weights>);
  STATIC_REQUIRE(std::is_same_v<Op::bias, kiln::spec<float, kiln::channels_first, 1, 6>>);
  STATIC_REQUIRE(Op::flops == 2 * 4 * 3 * 4 * 3 * 6 * 7);
  STATIC_REQUIRE(Op::config.groups == 2 && Op::algorithm == kiln::algorithm::direct);
}

TEST_CASE("packed weights belong to one operator") {
  using packed = kiln::const_view<Op::packed>;
  STATIC_REQUIRE(!std::is_constructible_v<packed, std::vector<float>&>);
  STATIC_REQUIRE(!std::is_constructible_v<packed, kiln::tensor<Op::with_variant<0>::packed>&>);
  STATIC_REQUIRE(!std::is_constructible_v<kiln::const_view<Op::weights>, kiln::tensor<Op::packed>&>);
}

TEST_CASE_METHOD(fixture, "a bad buffer gives a status, and the output stays untouched") {
  const std::vector<float> short_one(5);
  const auto dst = y.view();
  const kiln::const_view<Src> null_src(nullptr, 2);
  REQUIRE(refused(Op::forward({.src = short_one, .weights = w, .dst = dst}), errc::size_mismatch, "src"));
  REQUIRE(refused(Op::forward({.src = x, .weights = short_one, .dst = dst}), errc::size_mismatch, "weights"));
  REQUIRE(refused(Op::forward({.src = x, .weights = w, .bias = short_one, .dst = dst}), errc::size_mismatch, "bias"));
  REQUIRE(
      refused(Op::forward({.src = x, .weights = w, .dst = view<Op::dst>(y.data(), 1)}), errc::size_mismatch, "dst"));
  REQUIRE(refused(Op::forward({.src = null_src, .weights = w, .dst = dst}), errc::null_pointer, "src"));
  REQUIRE(refused(Op::forward({.src = x, .weights = view<Op::packed>(nullptr), .dst = dst}), errc::null_pointer,
                  "weights"));
  REQUIRE(refused(Op::forward({.src = x, .weights = w, .bias = view<Op::bias>(nullptr), .dst = dst}),
                  errc::null_pointer, "bias"));
  REQUIRE(refused(Op::forward({.src = view<Src>(y.data(), 2), .weights = w, .dst = dst}), errc::overlap, "dst"));
  REQUIRE(refused(Op::forward({.src = x, .weights = w, .bias = view<Op::bias>(y.data() + 9), .dst = dst}),
                  errc::overlap, "dst"));
  REQUIRE(refused(Op::forward({.src = x, .weights = w, .dst = dst}, test::reversed_threads{0}), errc::invalid_argument,
                  "executor"));
  REQUIRE(y.untouched());
}

TEST_CASE_METHOD(fixture, "bad scratch gives a status") {
  const auto with = [&](std::span<std::byte> lent, int threads = 1) {
    return Op::forward({.src = x, .weights = w, .dst = y.view(), .scratch = lent}, test::reversed_threads{threads});
  };
  REQUIRE(refused(with(std::span(scratch).subspan(1)), errc::scratch_too_small, "scratch"));
  REQUIRE(refused(with(std::span(scratch).first(0)), errc::scratch_too_small, "scratch"));
  if (kiln::scratch_bytes<Op, pass::forward>(2) > scratch.size()) {
    REQUIRE(refused(with(scratch, 2), errc::scratch_too_small, "scratch"));
  }
  REQUIRE(y.untouched());

  std::vector<float> both(scratch.size());
  const kiln::status s = Op::forward({.src = view<Src>(both.data(), 2),
                                      .weights = w,
                                      .dst = y.view(),
                                      .scratch = std::as_writable_bytes(std::span(both))});
  REQUIRE(refused(s, errc::overlap, "scratch"));
}

TEST_CASE_METHOD(fixture, "pack and fold_batch_norm check their arguments") {
  const std::vector<float> short_one(5);
  const std::vector<float> ones(6, 1);
  kiln::tensor<Op::packed> p;
  REQUIRE(refused(Op::pack(short_one, p), errc::size_mismatch, "weights"));
  REQUIRE(refused(Op::pack(w, view<Op::packed>(nullptr)), errc::null_pointer, "packed"));
  REQUIRE(refused(Op::pack(view<Op::weights>(p.data()), p), errc::overlap, "packed"));

  const test::buffer<Op::weights> folded;
  const test::buffer<Op::bias> bias;
  const auto fold = [&](const std::vector<float>& variance, view<Op::weights> to, double epsilon) {
    return Op::fold_batch_norm({.weights = w,
                                .mean = ones,
                                .variance = variance,
                                .folded_weights = to,
                                .folded_bias = bias.view(),
                                .epsilon = epsilon});
  };
  for (const double epsilon : {-1.0, std::nan(""), HUGE_VAL}) {
    REQUIRE(refused(fold(ones, folded.view(), epsilon), errc::invalid_argument, "epsilon"));
  }
  REQUIRE(refused(fold(short_one, folded.view(), 0), errc::size_mismatch, "variance"));
  REQUIRE(refused(fold(ones, w, 0), errc::overlap, "folded_weights"));
  REQUIRE((folded.untouched() && bias.untouched()));
}

TEST_CASE_METHOD(fixture, "an empty batch is valid") {
  REQUIRE(Op::forward({.src = kiln::tensor<Src>(0), .weights = w, .dst = view<Op::dst>(nullptr, 0)}).ok());
}

TEST_CASE_METHOD(fixture, "a call allocates only when it has no scratch, and frees what it took") {
  const long allocations = test::allocations;
  const long releases = test::releases;
  const bool lent = Op::forward({.src = x, .weights = w, .dst = y.view(), .scratch = scratch}).ok();
  const long with_scratch = test::allocations - allocations;
  const bool own = Op::forward({.src = x, .weights = w, .dst = y.view()}).ok();
  const long without = test::allocations - allocations;
  const long freed = test::releases - releases;
  REQUIRE((lent && own));
  REQUIRE(with_scratch == 0);
  REQUIRE((without == 1 && freed == 1));

  y.poison();
  test::heap_is_full = true;
  const kiln::status s = Op::forward({.src = x, .weights = w, .dst = y.view()});
  test::heap_is_full = false;
  REQUIRE(refused(s, errc::out_of_memory, "scratch"));
  REQUIRE(y.untouched());
}

TEST_CASE("the output may be the other half of the input's buffer") {
  using Low = kiln::spec<float, test::slice_of<kiln::channels_last, 0, 5>, 1, 5, 9>;
  using Concat = kiln::deconv<Low, kiln::deconv_config{.out_channels = 5, .kernel = 3, .padding = 1}, float,
                              test::slice_of<kiln::channels_last, 5, 5>>;
  const test::values x = test::random_values<float>(test::dims_of<Low>(), 1);
  const test::values w = test::random_values<float>(test::dims_of<Concat::weights>(), 2);
  const test::buffer<Low> memory(x);
  const view<Concat::dst> high(memory.data());
  REQUIRE(
      Concat::forward({.src = memory.view(), .weights = test::buffer<Concat::weights>(w).view(), .dst = high}).ok());
  const test::buffer<Concat::dst> copy;
  REQUIRE(kiln::reorder(high, copy.view()).ok());
  const test::values wanted = test::reference_forward(x, w, nullptr, Concat::config, 1);
  test::require_no_fault(copy.fault(wanted, test::accuracy<float> * wanted.largest()));
  REQUIRE(memory.read().data == x.data);
}
