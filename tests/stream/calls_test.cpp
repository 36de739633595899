// A stream's worked example, its copies, and the calls that it refuses.
#include <array>
#include <kiln/deconv.hpp>
#include <support/catch.hpp>
#include <support/status.hpp>
#include <type_traits>
#include <vector>

namespace {

using config = kiln::deconv_config;
using frame = kiln::spec<float, kiln::channels_first, 1, 1, 1>;
using Stream = kiln::deconv_stream<frame, config{.out_channels = 1, .kernel = 4, .stride = 2}>;
using pair = std::array<float, 2>;

constexpr std::array<float, 4> weights{1, 10, 100, 1000};
constexpr std::array<float, 1> bias{0.5F};
constexpr auto packed = Stream::pack(weights);

pair push(Stream& stream, float x) {
  pair y{};
  kiln::check(stream.push({.src = std::array{x}, .weights = packed, .bias = bias, .dst = y}));
  return y;
}

template <config Config>
constexpr std::array<kiln::index_t, 2> latency_and_tail{kiln::deconv_stream<frame, Config>::latency,
                                                        kiln::deconv_stream<frame, Config>::tail_frames};

constexpr bool are(std::array<kiln::index_t, 2> both, int latency, int tail) {
  return both[0] == latency && both[1] == tail;
}

static_assert(are(latency_and_tail<config{.out_channels = 1, .kernel = 16, .stride = 8, .padding = 4}>, 4, 4));
static_assert(are(latency_and_tail<config{.out_channels = 1, .kernel = 3, .padding = 9}>, 9, 0));
static_assert(are(latency_and_tail<config{.out_channels = 1, .kernel = 2, .stride = 3, .output_padding = 2}>, 0, 1));
static_assert(std::is_trivially_copyable_v<Stream>);

}  // namespace

TEST_CASE("a stream adds the bias once where chunks overlap") {
  Stream stream;
  CHECK(push(stream, 1) == pair{1.5F, 10.5F});
  CHECK(push(stream, 2) == pair{102.5F, 1020.5F});
  CHECK(push(stream, 3) == pair{203.5F, 2030.5F});
  pair tail{};
  REQUIRE(stream.flush({.weights = weights, .bias = bias, .dst = tail}).ok());
  CHECK(tail == pair{300.5F, 3000.5F});
  CHECK(push(stream, 1) == pair{1.5F, 10.5F});
}

TEST_CASE("a copy of a stream goes its own way, and a reset forgets even a NaN") {
  Stream stream;
  push(stream, 1);
  Stream copy = stream;
  push(stream, __builtin_nanf(""));
  stream.reset();
  CHECK(push(stream, 2) == pair{2.5F, 20.5F});
  CHECK(push(copy, 2) == pair{102.5F, 1020.5F});
}

TEST_CASE("a refused call leaves the stream and its output as they were") {
  using kiln::errc, test::refused;
  Stream stream;
  push(stream, 1);

  const std::array<float, 1> x{7};
  pair y{-1, -1};
  std::vector<float> three(3);
  std::vector<std::byte> small(kiln::scratch_bytes<Stream, kiln::pass::forward_packed>() - 1);
  CHECK(refused(stream.push({.src = x, .weights = packed, .dst = y, .frames = 2}), errc::invalid_argument, "frames"));
  CHECK(refused(stream.push({.src = x, .weights = packed, .dst = y, .frames = -1}), errc::invalid_argument, "frames"));
  CHECK(refused(stream.push({.src = three, .weights = packed, .dst = y}), errc::size_mismatch, "src"));
  CHECK(refused(stream.push({.src = x, .weights = three, .dst = y}), errc::size_mismatch, "weights"));
  CHECK(refused(stream.push({.src = kiln::const_view<frame>(y.data()), .weights = packed, .dst = y}), errc::overlap,
                "dst"));
  CHECK(refused(stream.push({.src = x, .weights = packed, .dst = y, .scratch = small}), errc::scratch_too_small,
                "scratch"));
  CHECK(refused(stream.flush({.weights = packed, .dst = three}), errc::size_mismatch, "dst"));
  CHECK(refused(stream.flush({.weights = packed, .dst = y, .scratch = small}), errc::scratch_too_small, "scratch"));
  CHECK(y == pair{-1, -1});
  CHECK(push(stream, 2) == pair{102.5F, 1020.5F});
}
