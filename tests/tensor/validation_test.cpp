// Statuses, and the checks on buffers, seen through reorder.
#include <kiln/tensor.hpp>
#include <set>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/layouts.hpp>
#include <support/status.hpp>
#include <vector>

namespace {

using kiln::errc;
using kiln::view;
using test::refused;
using Fixed = kiln::spec<float, kiln::channels_last, 2, 3, 4>;
using Dynamic = kiln::spec<float, kiln::channels_first, kiln::dynamic, 3, 4>;

/// Slides one view over another. Returns how often their ranges crossed and the call was still accepted.
template <class A, class B>
int slide() {
  const test::buffer<A> a;
  const test::buffer<B> b;
  std::set<std::size_t> used;
  test::for_each_index(a.dims(), [&](const auto& at) { used.insert(B::size() + a.offset(at)); });
  std::vector<float> memory(A::size() + 2 * B::size());
  int interleaved = 0;
  for (std::size_t start = 0; start <= static_cast<std::size_t>(A::size() + B::size()); ++start) {
    bool shared = false;
    test::for_each_index(b.dims(), [&](const auto& at) { shared = shared || used.contains(start + b.offset(at)); });
    const kiln::status s = kiln::reorder(view<A>(&memory[B::size()]), view<B>(&memory[start]));
    INFO("start " << start);
    if (shared) REQUIRE(refused(s, errc::overlap, "to"));
    if (start == 0 || start == static_cast<std::size_t>(A::size() + B::size())) REQUIRE(s.ok());
    interleaved += s.ok() && start + b.offset({}) > *used.begin() && start + b.offset({}) < *used.rbegin() ? 1 : 0;
  }
  return interleaved;
}

template <class Whole>
void check_halves() {
  using Low = kiln::spec<float, test::slice_of<Whole, 0, 4>, 2, 4, 3, 2>;
  using High = typename Low::template with_layout<test::slice_of<Whole, 4, 4>>;
  std::vector<float> memory(Low::size());
  view<Low>{memory}(1, 3, 2, 1) = 5;
  REQUIRE(kiln::reorder(view<Low>(memory), view<High>(memory)).ok());
  REQUIRE(view<High>(memory)(1, 3, 2, 1) == 5);
}

}  // namespace

TEST_CASE("check throws an error that names the argument") {
  REQUIRE_NOTHROW(kiln::check({}));
  try {
    kiln::check({errc::overlap, "dst"});
    FAIL("nothing was thrown");
  } catch (const kiln::error& e) {
    REQUIRE(std::string(e.what()) == "kiln: dst: an output overlaps another argument");
    REQUIRE(refused({e.code, e.argument}, errc::overlap, "dst"));
  }
}

TEST_CASE("an error gives both lengths, or both batches") {
  using kiln::detail::input, kiln::detail::validate;
  const auto numbers = [](kiln::status s) {
    const std::string text = kiln::error(s).what();
    return text.substr(text.rfind(": ") + 2);
  };
  std::vector<float> ten(10), twenty_five(25), thirty_six(36);
  CHECK(numbers(validate(input("src", view<Fixed>(ten)))) == "it is 10, and must be 24");
  CHECK(numbers(validate(input("src", view<Dynamic>(ten)))) == "it is 10, and must be 12");
  CHECK(numbers(validate(input("src", view<Dynamic>(twenty_five)))) == "it is 25, and must be 24");
  CHECK(numbers(validate(input("src", view<Dynamic>(thirty_six)), input("dst", view<Dynamic>(ten.data(), 0)))) ==
        "it is 0, and must be 3");
}

TEST_CASE("a bad buffer gives a status, and the output stays untouched") {
  const kiln::tensor<Fixed> good;
  const test::buffer<Fixed> out;
  std::vector<float> shorter(23);
  std::vector<float> longer(25);
  REQUIRE(refused(kiln::reorder(view<Fixed>(shorter), out.view()), errc::size_mismatch, "from"));
  REQUIRE(refused(kiln::reorder(view<Dynamic>(longer), out.view()), errc::size_mismatch, "from"));
  REQUIRE(refused(kiln::reorder(good, view<Fixed>(longer)), errc::size_mismatch, "to"));
  REQUIRE(refused(kiln::reorder(view<Fixed>(nullptr), out.view()), errc::null_pointer, "from"));
  REQUIRE(refused(kiln::reorder(kiln::tensor<Dynamic>(3), out.view()), errc::size_mismatch, "to"));
  REQUIRE(refused(kiln::reorder(view<Dynamic>(longer.data(), -1), out.view()), errc::invalid_argument, "from"));
  REQUIRE(refused(kiln::reorder(out.view(), out.view()), errc::overlap, "to"));
  REQUIRE(out.untouched());
}

TEST_CASE("an empty batch needs no memory") {
  REQUIRE(kiln::reorder(view<Dynamic>(nullptr, 0), view<Dynamic>(nullptr, 0)).ok());
}

TEST_CASE("disjoint channel slices of one buffer are accepted") {
  check_halves<kiln::channels_last>();
  check_halves<kiln::channels_first>();
  check_halves<kiln::blocked<4>>();
}

TEST_CASE("a shared element is found at every displacement") {
  using Slice = Fixed::with_layout<test::slice>;
  using Planes = Fixed::with_layout<test::slice_of<kiln::channels_first, 1, 4>>;
  REQUIRE(slide<Fixed, Fixed>() == 0);
  REQUIRE(slide<Slice, Slice>() > 0);
  REQUIRE(slide<Planes, Planes>() > 0);
  slide<Slice, Planes>();
  slide<Fixed::with_layout<test::halo>, Fixed::with_layout<test::scattered>>();
}
