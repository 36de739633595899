// NaN, the infinities, saturation and -ffast-math.
#include <elementwise/functions.hpp>
#include <map>
#include <support/catch.hpp>

namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

bool same(float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }

template <class T>
void check_fast_math() {
  const std::vector<test::function<T>> fast = test::functions_with_fast_math<T>();
  const std::vector<test::function<float>> plain = test::all_functions<float>();
  std::vector<T> y(test::sample_count);
  for (std::size_t i = 0; i < fast.size(); ++i) {
    test::function<T> f = fast[i];
    f.definition = plain[i].definition;
    // The flag promises that no result is NaN or infinite either.
    std::vector<T> x = test::samples<T>(2);
    for (T& value : x) value = std::fabs(f.definition(value)) < std::numeric_limits<T>::max() / 2 ? value : 1;
    f.run(x.data(), y.data());
    INFO(f.name << ", number " << i << ", " << sizeof(T) << " bytes");
    CHECK(test::accuracy_fault(f, x, y, 2 * test::allowed_error) == test::no_fault);
  }
}

}  // namespace

TEST_CASE("activations and functions keep within their stated error under -ffast-math") {
  check_fast_math<float>();
  check_fast_math<double>();
}

TEST_CASE("activations and functions keep NaN, and reach their limits") {
  struct limits {
    float below;
    float above;
    float slope_below = not_a_number;  ///< NaN where there is none.
    float slope_above = not_a_number;
  };
  const std::map<std::string, limits> at_infinity{{"relu", {0, infinity, 0, 1}},
                                                  {"leaky_relu", {-infinity, infinity, 0.25F, 1}},
                                                  {"clamp", {-1, 6, 0, 0}},
                                                  {"prelu", {-infinity, infinity, 1.75F, 1}},
                                                  {"elu", {-1.5F, infinity, 0, 1}},
                                                  {"gelu", {0, infinity, 0, 1}},
                                                  {"gelu_tanh", {0, infinity, 0, 1}},
                                                  {"silu", {0, infinity, 0, 1}},
                                                  {"sigmoid", {0, 1, 0, 0}},
                                                  {"tanh", {-1, 1, 0, 0}},
                                                  {"hard_sigmoid", {0, 1, 0, 0}},
                                                  {"hard_swish", {0, infinity, 0, 1}},
                                                  {"softplus", {0, infinity, 0, 1}},
                                                  {"snake", {-infinity, infinity}},
                                                  {"exp", {0, infinity}},
                                                  {"log", {not_a_number, infinity}},
                                                  {"erf", {-1, 1}},
                                                  {"sin", {not_a_number, not_a_number}},
                                                  {"cos", {not_a_number, not_a_number}},
                                                  {"sqrt", {not_a_number, infinity}},
                                                  {"floor", {-infinity, infinity}},
                                                  {"ceil", {-infinity, infinity}},
                                                  {"pow", {infinity, 0}}};
  std::vector<float> x{not_a_number, -infinity, infinity, -1000};
  x.resize(test::sample_count);
  std::vector<float> y = x;
  std::string name;
  for (const test::function<float>& f : test::all_functions<float>()) {
    f.run(x.data(), y.data());
    const bool gradient = at_infinity.count(f.name) == 0;
    if (!gradient) name = f.name;
    INFO(name << ": " << f.name << " gave " << y[0] << ", " << y[1] << ", " << y[2]);
    const limits wanted = at_infinity.at(name);
    if (!gradient) CHECK((std::isnan(y[0]) && same(y[1], wanted.below) && same(y[2], wanted.above)));
    if (!gradient && wanted.below == 0) CHECK(y[3] == 0);
    if (gradient && !std::isnan(wanted.slope_below)) CHECK((y[1] == wanted.slope_below && y[2] == wanted.slope_above));
  }
}

TEST_CASE("pow, minimum and maximum treat special values as std::pow and NumPy do") {
  constexpr std::array special{0.F,  -0.F, 1.F,   -1.F,     2.F,       -2.F,        3.F,
                               -3.F, 0.5F, -0.5F, infinity, -infinity, not_a_number};
  constexpr kiln::index_t count = special.size();
  const kiln::const_view<kiln::spec<float, kiln::channels_first, count, 1>> a(special);
  const kiln::const_view<kiln::spec<float, kiln::channels_first, 1, count>> b(special);
  kiln::tensor<kiln::spec<float, kiln::channels_first, count, count>> power, least, greatest;
  kiln::check(kiln::elementwise([](auto x, auto y) { return kiln::pow(x, y); }, a, b, power));
  kiln::check(kiln::minimum(a, b, least));
  kiln::check(kiln::maximum(a, b, greatest));
  for (kiln::index_t i = 0; i < count * count; ++i) {
    const float x = a[i / count];
    const float y = b[i % count];
    INFO(x << ", " << y << ": " << power[i]);
    CHECK((same(power[i], std::pow(x, y)) || std::abs(power[i] / std::pow(x, y) - 1) < 1e-6F));
    CHECK(same(least[i], std::isunordered(x, y) ? not_a_number : std::min(x, y)));
    CHECK(same(greatest[i], std::isunordered(x, y) ? not_a_number : std::max(x, y)));
  }
}
