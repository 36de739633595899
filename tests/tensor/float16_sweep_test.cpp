// The 16-bit floats, value by value: one at a time, and through vectors of every width. Every build runs all of this.
#include <bit>
#include <cfenv>
#include <cmath>
#include <kiln/tensor.hpp>
#include <limits>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <vector>

namespace {

using kiln::bfloat16;
using kiln::float16;
using kiln::index_t;

template <class E>
constexpr unsigned bits_of(E x) {
  return std::bit_cast<std::uint16_t>(x);
}

static_assert(sizeof(float16) == 2 && std::is_trivial_v<float16> && std::is_trivial_v<bfloat16>);
static_assert(std::is_convertible_v<float16, float> && !std::is_convertible_v<float, float16>);
static_assert(bits_of(float16{}) == 0 && bits_of(float16(1)) == 0x3c00 && bits_of(bfloat16(-2.0F)) == 0xc000);
static_assert(float16(65504.0) == 65504 && float16(0x1p-24F) == 0x1p-24F && float16(bfloat16(1.5F)) == 1.5F);

template <class E>
constexpr int fraction_bits = std::is_same_v<E, float16> ? 10 : 7;
template <class E>
constexpr unsigned infinity_bits = std::is_same_v<E, float16> ? 0x7c00 : 0x7f80;

/// The magnitude of a pattern by the format's definition, reading infinity as the next power of two.
template <class E>
double magnitude_of(unsigned bits) {
  constexpr int bias = std::is_same_v<E, float16> ? 15 : 127;
  const int exponent = static_cast<int>((bits & 0x7fff) >> fraction_bits<E>);
  const double fraction = std::ldexp(bits % (1U << fraction_bits<E>), -fraction_bits<E>);
  return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
}

/// Converts through vectors of `Lanes` lanes, every other one in two parts; or by casts if `Lanes` is 0.
template <int Lanes, class To, class From>
std::vector<To> convert(std::vector<From> from) {
  from.resize(from.size() + 16);
  std::vector<To> to(from.size());
  if constexpr (Lanes == 0) {
    for (std::size_t i = 0; i < from.size(); ++i) to[i] = static_cast<To>(from[i]);
  } else {
    using namespace kiln::detail;
    using V = vec<float, Lanes>;
    for (index_t i = 0; i + Lanes <= std::ssize(from); i += Lanes) {
      const index_t cut = i / Lanes / 2 % (Lanes + 1);
      if (i / Lanes % 2 == 0) {
        store(&to[i], load<V>(&from[i]));
      } else {
        store_lanes(&to[i], load_lanes<V>(&from[i], cut, Lanes), cut, Lanes);
        store_first(&to[i], load_first<V>(&from[i], cut), cut);
      }
    }
  }
  return to;
}

template <class F>
void for_each_width(F body) {
  constexpr int widest = kiln::detail::native_lanes<float>;
  body.template operator()<0>();
  body.template operator()<1>();
  if constexpr (widest >= 4) body.template operator()<4>();
  if constexpr (widest >= 8) body.template operator()<8>();
  if constexpr (widest >= 16) body.template operator()<16>();
}

/// Every tie between neighbouring values of `E`, the nearest `Real` on either side, and the extremes of `Real`.
template <class E, class Real>
struct rounding_cases {
  std::vector<Real> inputs;
  std::vector<unsigned> wanted;

  rounding_cases() {
    using limits = std::numeric_limits<Real>;
    for (unsigned low = 0; low < infinity_bits<E>; ++low) {
      const auto tie = static_cast<Real>((magnitude_of<E>(low) + magnitude_of<E>(low + 1)) / 2);
      add(std::nextafter(tie, Real{0}), low);
      add(tie, low + low % 2);
      add(std::nextafter(tie, limits::infinity()), low + 1);
    }
    add(limits::denorm_min(), 0);
    add(limits::max(), infinity_bits<E>);
    add(limits::infinity(), infinity_bits<E>);
  }

  void add(Real x, unsigned bits) {
    inputs.insert(inputs.end(), {x, -x});
    wanted.insert(wanted.end(), {bits, bits | 0x8000});
  }

  void check(const std::vector<E>& got) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (bits_of(got[i]) != wanted[i]) FAIL(std::hexfloat << inputs[i] << " gave the bits " << bits_of(got[i]));
    }
    SUCCEED();
  }
};

}  // namespace

TEMPLATE_TEST_CASE("every 16-bit value widens exactly and survives a round trip", "", float16, bfloat16) {
  using E = TestType;
  std::vector<E> all(65536);
  for (unsigned bits = 0; bits < all.size(); ++bits) all[bits] = std::bit_cast<E>(static_cast<std::uint16_t>(bits));
  for_each_width([&]<int Lanes>() {
    const std::vector<float> wide = convert<Lanes, float>(all);
    const std::vector<E> back = convert<Lanes, E>(wide);
    for (unsigned bits = 0; bits < all.size(); ++bits) {
      const unsigned magnitude = bits & 0x7fff;
      const double size = magnitude == infinity_bits<E> ? HUGE_VAL : magnitude_of<E>(bits);
      const bool right = magnitude > infinity_bits<E>
                             ? std::isnan(wide[bits]) && (bits_of(back[bits]) & 0x7fff) > infinity_bits<E>
                             : std::abs(wide[bits]) == size && std::signbit(wide[bits]) == (bits != magnitude) &&
                                   bits_of(back[bits]) == bits;
      if (!right) FAIL("the bits " << bits << " with " << Lanes << " lanes");
    }
    SUCCEED();
  });
}

TEMPLATE_TEST_CASE("rounding to 16 bits is right at every tie and on both sides", "", float16, bfloat16) {
  const rounding_cases<TestType, float> floats;
  const std::vector<float> nans{std::bit_cast<float>(0x7f800001U), std::bit_cast<float>(0xffffffffU)};
  for_each_width([&]<int Lanes>() {
    INFO(Lanes << " lanes");
    for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      std::fesetround(mode);
      const std::vector<TestType> rounded = convert<Lanes, TestType>(floats.inputs);
      std::fesetround(FE_TONEAREST);
      INFO("rounding mode " << mode);
      floats.check(rounded);
    }
    const std::vector<TestType> narrow = convert<Lanes, TestType>(nans);
    CHECK((std::isnan(static_cast<float>(narrow[0])) && std::isnan(static_cast<float>(narrow[1]))));
  });

  // A double just off a tie would land on it if it went through float.
  const rounding_cases<TestType, double> doubles;
  doubles.check(convert<0, TestType>(doubles.inputs));
}

TEST_CASE("reorder converts 16-bit floats in a constant expression") {
  using wide = kiln::spec<double, kiln::channels_first, 1, 2>;
  constexpr auto narrow = [] {
    kiln::static_tensor<wide::with_element<float16>> result;
    kiln::check(kiln::reorder(kiln::static_tensor<wide>({2049.0, 2049.0000001}), result));
    return result;
  }();
  CHECK(bits_of(narrow[0]) == 0x6800);
  CHECK(bits_of(narrow[1]) == 0x6801);
}
