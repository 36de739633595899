// The error of every activation, gradient and function over all magnitudes, in every rounding mode.
#include <cfenv>
#include <elementwise/functions.hpp>
#include <support/catch.hpp>

namespace {

template <class T>
void check_accuracy(const std::vector<test::function<T>>& group) {
  const std::vector<T> x = test::samples<T>(1);
  std::vector<T> y(x.size());
  for (const test::function<T>& f : group) {
    for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      std::fesetround(mode);
      f.run(x.data(), y.data());
      std::fesetround(FE_TONEAREST);
      INFO(group[0].name << ": " << f.name << ", " << sizeof(T) << " bytes, rounding mode " << mode);
      CHECK(test::accuracy_fault(f, x, y, mode == FE_TONEAREST ? test::allowed_error : 2 * test::allowed_error) ==
            test::no_fault);
    }
  }
}

}  // namespace

TEST_CASE("activations and functions keep within their stated error") {
  test::for_share_of<2 * test::function_groups>(
      []<int I>() { check_accuracy(test::functions<std::conditional_t<I % 2 == 0, float, double>, I / 2>()); });
}
