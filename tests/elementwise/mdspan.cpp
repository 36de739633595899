// Views from and to std::mdspan. A plain program, since it needs C++23 and a newer library than the other tests.
#include <kiln/elementwise.hpp>
#include <kiln/mdspan.hpp>

#if defined(__cpp_lib_mdspan)
int main() {
  using last = kiln::spec<float, kiln::channels_last, kiln::dynamic, 3, 4>;
  using first = last::with_layout<kiln::channels_first>;
  float plain[24];
  for (int i = 0; i < 24; ++i) plain[i] = static_cast<float>(i);
  const std::mdspan<const float, std::dextents<int, 3>> given(plain, 2, 3, 4);

  kiln::tensor<last> y(2);
  bool good = kiln::add(kiln::from_mdspan<first>(given), 1, y).ok();
  const auto result = kiln::to_mdspan(y);
  static_assert(result.static_extent(1) == 3 && result.rank_dynamic() == 1);
  for (int i = 0; i < 24; ++i) good = good && result[i / 12, i / 4 % 3, i % 4] == plain[i] + 1;
  good = good && kiln::to_mdspan(kiln::slice<1, 1, 2>(y))[1, 0, 2] == y(1, 1, 2);
  good = good && kiln::fill(7, kiln::from_mdspan<last>(result)).ok() && y(1, 2, 3) == 7;

  // Other strides, and other sizes.
  good = good && !kiln::add(kiln::from_mdspan<last>(given), 1, y).ok();
  using longer = kiln::spec<float, kiln::channels_first, 3, 3, 4>;
  kiln::tensor<longer> z;
  good = good && kiln::reorder(kiln::from_mdspan<longer>(given), z).code == kiln::errc::size_mismatch;
  return good ? 0 : 1;
}
#else
int main() { return 77; }  // Skipped.
#endif
