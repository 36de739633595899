// From and to interleaved 8-bit pixels.
#include <kiln/pixels.hpp>
#include <support/catch.hpp>
#include <support/drawn.hpp>
#include <support/executors.hpp>
#include <support/status.hpp>

namespace {

using kiln::index_t;

std::span<std::uint8_t> bytes_of(const test::guarded_bytes& memory) {
  return {reinterpret_cast<std::uint8_t*>(memory.span().data()), memory.span().size()};
}

template <class Element, class Layout, index_t Channels, index_t Width,
          kiln::pixel_format Format = kiln::pixel_format{}>
void check_pixels() {
  using spec = kiln::spec<Element, Layout, kiln::dynamic, Channels, 5, Width>;
  constexpr index_t step = std::max(Format.bytes, Channels);
  constexpr index_t pitch = Width * step + 7;
  INFO(Channels << " channels, " << Width << " pixels");
  const test::guarded_bytes from(9 * pitch + (Width - 1) * step + Channels);
  const test::guarded_bytes back(from.span().size());
  kiln::tensor<kiln::spec<float, kiln::channels_first, 1, Channels>> scale, inverse;
  for (index_t c = 0; c < Channels; ++c) inverse[c] = 1 / (scale[c] = std::ldexp(1.F, static_cast<int>(-c)));

  const test::buffer<spec> tensor(2);
  test::values wanted(tensor.dims());
  test::dice random(Width);
  test::for_each_index(wanted.dims, [&](const test::coordinates& at) {
    const auto byte = static_cast<std::uint8_t>(random.below(256));
    bytes_of(from)[(at[0] * 5 + at[3]) * pitch + at[4] * step + (Format.reversed ? Channels - 1 - at[1] : at[1])] =
        byte;
    wanted[at] = static_cast<float>(byte) * scale[at[1]] - 3;
  });
  REQUIRE(kiln::from_pixels<Format>(bytes_of(from), pitch, scale, -3, tensor.view(), test::reversed_threads{2}).ok());
  CHECK(tensor.fault(wanted, 0) == test::no_fault);

  auto offset = inverse;
  for (float& x : offset) x *= 3;
  REQUIRE(kiln::to_pixels<Format>(tensor.view(), inverse, offset, bytes_of(back), pitch).ok());
  CHECK(std::ranges::equal(from.span(), back.span()));
  CHECK(back.margins_intact());
}

}  // namespace

TEST_CASE("pixels go to a tensor and back, and the bytes between them stay") {
  using first = kiln::channels_first;
  using last = kiln::channels_last;
  check_pixels<float, first, 3, 1003>();
  check_pixels<float, last, 3, 1003>();
  check_pixels<float, first, 3, 37, kiln::pixel_format{.bytes = 4}>();
  check_pixels<float, last, 3, 37, kiln::pixel_format{.bytes = 4, .reversed = true}>();
  check_pixels<kiln::float16, kiln::blocked<8>, 4, 21>();
  check_pixels<double, test::halo, 1, 19>();
  check_pixels<float, first, 3, 40, kiln::pixel_format{.reversed = true}>();
}

TEST_CASE("pixels saturate, and a buffer or pitch that is too small is refused") {
  using spec = kiln::spec<float, kiln::channels_first, 1, 1, 2, 3>;
  kiln::static_tensor<spec> x(std::array{-9.F, 0.5F, 1.5F, 254.6F, 1e30F, NAN});
  std::array<std::uint8_t, 6> bytes{};
  REQUIRE(kiln::to_pixels(x, 1, 0, bytes, 3).ok());
  CHECK(bytes == std::array<std::uint8_t, 6>{0, 0, 2, 255, 255, 0});

  using kiln::errc;
  CHECK(test::refused(kiln::to_pixels(x, 1, 0, bytes, 2), errc::invalid_argument, "pitch"));
  CHECK(test::refused(kiln::to_pixels(x, 1, 0, bytes, 4), errc::size_mismatch, "pixels"));
  CHECK(test::refused(kiln::to_pixels(x, 1, 0, bytes, PTRDIFF_MAX), errc::size_mismatch, "pixels"));
  CHECK(test::refused(kiln::to_pixels(x, 1, 0, {reinterpret_cast<std::uint8_t*>(x.data()), 6}, 3), errc::overlap,
                      "pixels"));
}
