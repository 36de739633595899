// The forms that prepare() takes, its errors, and integer-only streams.
#include <algorithm>
#include <kiln/conv.hpp>
#include <kiln/deconv.hpp>
#include <limits>
#include <support/catch.hpp>
#include <support/share.hpp>
#include <support/status.hpp>
#include <vector>

namespace {

using kiln::errc, kiln::index_t, kiln::static_tensor, test::refused;

template <index_t Channels, index_t Frames>
using frames = kiln::spec<std::int8_t, kiln::channels_last, 1, Channels, Frames>;

template <class Spec>
constexpr static_tensor<Spec> noise(int seed) {
  static_tensor<Spec> result;
  test::dice random(seed);
  for (index_t i = 0; i < result.size(); ++i) result[i] = static_cast<std::int8_t>(random.below(256));
  return result;
}

template <class T>
bool same_bytes(const T& a, const T& b) {
  return std::memcmp(a.data(), b.data(), a.size() * sizeof a[0]) == 0;
}

template <class Op>
constexpr bool can_prepare = requires {
  typename Op::prepared;
};

constexpr kiln::conv_config config{.out_channels = 4, .kernel = 3, .stride = 2, .padding = 1, .activation = kiln::relu};
using Conv = kiln::conv<frames<3, 12>, config>;
static_assert(can_prepare<Conv> && !can_prepare<kiln::conv<Conv::src, config, float>>);
static_assert(
    !can_prepare<kiln::conv<Conv::src, kiln::conv_config{.out_channels = 1, .kernel = 1, .accumulate = true}>>);

constexpr kiln::affine in{0.5F, -9}, out{0.25F, -100};
constexpr std::array scales{0x1p-9F, 0x1p-10F, 0x1.8p-10F, 0x1p-20F};
// As a float, the last would be a signalling NaN.
constexpr std::array<std::int32_t, 4> bias{3, -3, 40000, -5000000};
constexpr auto weights = noise<Conv::weights>(1);
constexpr auto in_flash = Conv::prepare({.weights = weights, .bias = bias, .quantization = {in, scales, out}});

}  // namespace

TEST_CASE("prepare gives one result from every form of its arguments") {
  static_tensor<Conv::prepared> p;
  REQUIRE(Conv::prepare({.weights = weights, .bias = bias, .quantization = {in, scales, out}}, p).ok());
  CHECK(same_bytes(p, in_flash));

  static_tensor<Conv::weights::with_layout<kiln::channels_last>> as_in_tflite;
  REQUIRE(kiln::reorder(weights, as_in_tflite).ok());
  const std::vector real_bias{2.5F * 0x1p-10F, -2.5F * 0x1p-11F, 40000.25F * 0x1.8p-11F, -5000000 * 0x1p-21F};
  p = {};
  REQUIRE(Conv::prepare({.weights = as_in_tflite, .bias = real_bias, .quantization = {in, scales, out}}, p).ok());
  CHECK(same_bytes(p, in_flash));

  // One scale for all, and no bias.
  const std::array one{0.001F};
  const std::array each{0.001F, 0.001F, 0.001F, 0.001F};
  static_tensor<Conv::prepared> q;
  REQUIRE(Conv::prepare({.weights = weights, .quantization = {in, one, out}}, p).ok());
  REQUIRE(Conv::prepare({.weights = weights, .bias = std::array<std::int32_t, 4>{}, .quantization = {in, each, out}}, q)
              .ok());
  CHECK(same_bytes(p, q));

  // With one input channel, vector machines keep the words among weights that are floats.
  using Depthwise = kiln::conv<frames<4, 5>, kiln::conv_config{.out_channels = 4, .kernel = 2, .groups = 4}>;
  static constexpr auto taps = noise<Depthwise::weights>(2);
  static constexpr auto constant =
      Depthwise::prepare({.weights = taps, .bias = bias, .quantization = {in, scales, out}});
  static_tensor<Depthwise::prepared> variable;
  REQUIRE(Depthwise::prepare({.weights = taps, .bias = bias, .quantization = {in, scales, out}}, variable).ok());
  CHECK(same_bytes(variable, constant));
}

TEST_CASE("prepare refuses bad arguments before it writes, and forward a layer that was never prepared") {
  static_tensor<Conv::prepared> p;
  const auto with_bias = [&](const std::vector<float>& given) {
    return Conv::prepare({.weights = weights, .bias = given, .quantization = {in, scales, out}}, p);
  };
  CHECK(refused(with_bias({1, 2, 3}), errc::size_mismatch, "bias"));
  CHECK(refused(with_bias({}), errc::size_mismatch, "bias"));
  CHECK(refused(with_bias({0, 0, 0, 1024}), errc::invalid_argument, "bias"));  // 2^31 units.
  CHECK(refused(with_bias({0, std::numeric_limits<float>::quiet_NaN(), 0, 0}), errc::invalid_argument, "bias"));
  CHECK(refused(Conv::prepare({.weights = std::vector<std::int8_t>(5), .quantization = {in, scales, out}}, p),
                errc::size_mismatch, "weights"));
  CHECK(refused(Conv::prepare({.weights = weights, .quantization = {{0.F, 0}, scales, out}}, p), errc::invalid_argument,
                "quantization"));
  CHECK(refused(Conv::prepare({.weights = weights, .quantization = {in, scales, {1.F, 128}}}, p),
                errc::invalid_argument, "quantization"));
  CHECK(
      refused(Conv::prepare({.weights = weights, .quantization = {in, scales, out}, .rounding = kiln::rounding{2}}, p),
              errc::invalid_argument, "rounding"));
  const kiln::const_view<Conv::weights> within(reinterpret_cast<const std::int8_t*>(p.data()));
  CHECK(refused(Conv::prepare({.weights = within, .quantization = {in, scales, out}}, p), errc::overlap, "prepared"));
  CHECK(same_bytes(p, {}));

  static_tensor<Conv::dst> y;
  CHECK(
      refused(Conv::forward({.src = noise<Conv::src>(3), .weights = p, .dst = y}), errc::invalid_argument, "weights"));
}

namespace {

/// Pushes of 4, 2, 4 and 2 frames, and the tail.
template <class Whole, class Stream>
void check_stream() {
  static constexpr auto w = noise<typename Whole::weights>(4);
  static constexpr auto for_whole = Whole::prepare({.weights = w, .bias = bias, .quantization = {in, scales, out}});
  static constexpr auto for_stream = Stream::prepare({.weights = w, .bias = bias, .quantization = {in, scales, out}});
  const auto x = noise<frames<3, 14>>(5);
  static_tensor<typename Whole::dst> wanted;
  REQUIRE(Whole::forward({.src = kiln::const_view<typename Whole::src>(x.data()), .weights = for_whole, .dst = wanted})
              .ok());

  Stream stream;
  std::vector<std::int8_t> got;
  const std::int8_t* next = x.data();
  for (const index_t count : {4, 2, 4, 2}) {
    static_tensor<typename Stream::dst> y;
    REQUIRE(
        stream
            .push(
                {.src = kiln::const_view<typename Stream::src>(next), .weights = for_stream, .dst = y, .frames = count})
            .ok());
    got.insert(got.end(), y.data(), y.data() + y.size() * count / 4);
    next += 3 * count;
  }
  static_tensor<typename Stream::tail> tail;
  REQUIRE(stream.flush({.weights = for_stream, .dst = tail}).ok());
  got.insert(got.end(), tail.data(), tail.data() + tail.size());
  CHECK(std::equal(got.begin() + 4 * Stream::latency, got.end(), wanted.begin(), wanted.end()));
}

}  // namespace

TEST_CASE("an integer-only stream equals the whole layer") {
  constexpr kiln::conv_config down{.out_channels = 4, .kernel = 5, .stride = 2, .padding = 2};
  constexpr kiln::deconv_config up{.out_channels = 4, .kernel = 7, .stride = 3, .padding = 2};
  check_stream<kiln::conv<frames<3, 12>, down>, kiln::conv_stream<frames<3, 4>, down>>();
  check_stream<kiln::deconv<frames<3, 12>, up>, kiln::deconv_stream<frames<3, 4>, up>>();
}
