// For numpy_test.py: loads a file into a tensor and saves that; for float32, in every layout.
//   npy_copy ELEMENT INPUT FOLDER
#include <cstdio>
#include <kiln/npy.hpp>
#include <string>
#include <string_view>
#include <support/layouts.hpp>

namespace {

template <class Element, class Layout>
void copy(const char* input, const std::filesystem::path& output) {
  kiln::tensor<kiln::spec<Element, Layout, 2, 5, 3, 4, 6>> t;
  kiln::check(kiln::load_npy(input, t));
  kiln::check(kiln::save_npy(output, t));
  // A mistake that loading and saving share would cancel, so one element is also read by its coordinates.
  std::printf("%a\n", static_cast<double>(t(1, 4, 0, 2, 3)));
}

template <class Element>
void copy_in_every_layout(const char* input, const std::filesystem::path& folder) {
  [&]<int... I>(std::integer_sequence<int, I...>) {
    (copy<Element, test::numbered_layout<I, 3>>(input, folder / std::to_string(I).append(".npy")), ...);
  }
  (std::make_integer_sequence<int, test::layout_count>{});
  copy<Element, kiln::hwoi>(input, folder / "hwoi.npy");
  copy<Element, kiln::ohwi>(input, folder / "ohwi.npy");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  const std::string_view element = argv[1];
  const std::filesystem::path folder = argv[3];
  if (element == "float32") copy_in_every_layout<float>(argv[2], folder);
  if (element == "float64") copy<double, kiln::channels_last>(argv[2], folder / "0.npy");
  if (element == "float16") copy<kiln::float16, kiln::blocked<4>>(argv[2], folder / "0.npy");
  if (element == "bfloat16") copy<kiln::bfloat16, test::halo>(argv[2], folder / "0.npy");
  if (element == "int8") copy<std::int8_t, kiln::channels_last>(argv[2], folder / "0.npy");
  if (element == "uint8") copy<std::uint8_t, kiln::channels_first>(argv[2], folder / "0.npy");
} catch (const kiln::error& e) {
  std::fprintf(stderr, "%s\n", e.what());
  return 1;
}
