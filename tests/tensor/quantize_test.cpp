// quantize and dequantize, across layouts and types.
#include <cmath>
#include <kiln/tensor.hpp>
#include <limits>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/layouts.hpp>
#include <support/status.hpp>

namespace {

template <class Real, class RealLayout, class Byte, class ByteLayout>
std::string round_trip_fault(kiln::affine q) {
  using real_spec = kiln::spec<Real, RealLayout, 2, 19, 3, 21>;
  using byte_spec = kiln::spec<Byte, ByteLayout, 2, 19, 3, 21>;
  // Half steps, so that every other value is a tie, and some beyond both ends.
  test::values x = test::random_values<double>(test::dims_of<real_spec>(), 1, 500);
  for (double& v : x.data) v = static_cast<double>(static_cast<Real>(std::round(v) / 2 * q.scale));
  x.data[5] = std::numeric_limits<double>::quiet_NaN();
  x.data[6] = std::numeric_limits<double>::infinity();
  x.data[7] = -std::numeric_limits<double>::infinity();

  test::values bytes = x;
  for (double& v : bytes.data) {
    v = std::clamp<double>((std::isnan(v) ? 0 : std::nearbyint(v / q.scale)) + q.zero_point,
                           std::numeric_limits<Byte>::lowest(), std::numeric_limits<Byte>::max());
  }
  test::values back = bytes;
  for (double& v : back.data) v = static_cast<double>(static_cast<Real>((v - q.zero_point) * q.scale));

  const test::buffer<real_spec> from(x);
  const test::buffer<byte_spec> middle;
  const test::buffer<real_spec> to;
  if (!kiln::quantize(from.view(), middle.view(), q).ok() || !kiln::dequantize(middle.view(), to.view(), q).ok())
    return "refused";
  return middle.fault(bytes, 0) + to.fault(back, 0);
}

}  // namespace

TEST_CASE("quantize rounds ties to even and saturates, and dequantize undoes it") {
  using first = kiln::channels_first;
  using last = kiln::channels_last;
  CHECK(round_trip_fault<float, first, std::uint8_t, first>({7, 131}).empty());
  CHECK(round_trip_fault<float, first, std::int8_t, last>({3, -128}).empty());
  CHECK(round_trip_fault<kiln::float16, last, std::int8_t, kiln::blocked<8>>({0.25F, 127}).empty());
  CHECK(round_trip_fault<double, test::halo, std::uint8_t, test::scattered>({11, 0}).empty());
}

TEST_CASE("quantize works at compile time") {
  constexpr auto bytes = [] {
    const kiln::static_tensor<kiln::spec<float, kiln::channels_first, 1, 4>> x(std::array{-2.5F, 0.5F, 1.5F, 900.0F});
    kiln::static_tensor<kiln::spec<std::int8_t, kiln::channels_first, 1, 4>> result;
    kiln::check(kiln::quantize(x, result, {.scale = 1, .zero_point = 1}));
    return std::array{result[0], result[1], result[2], result[3]};
  }();
  CHECK(bytes == std::array<std::int8_t, 4>{-1, 1, 3, 127});
}

TEST_CASE("quantize and dequantize refuse a bad scale or zero point") {
  const test::buffer<kiln::spec<float, kiln::channels_first, 1, 4>> real;
  const test::buffer<kiln::spec<std::uint8_t, kiln::channels_first, 1, 4>> bytes;
  for (const kiln::affine q :
       {kiln::affine{0, 0}, {-1, 0}, {std::numeric_limits<float>::quiet_NaN(), 0}, {1, -1}, {1, 256}}) {
    CHECK(test::refused(kiln::quantize(real.view(), bytes.view(), q), kiln::errc::invalid_argument, "q"));
    CHECK(test::refused(kiln::dequantize(bytes.view(), real.view(), q), kiln::errc::invalid_argument, "q"));
  }
  CHECK(real.untouched());
  CHECK(bytes.untouched());
}
