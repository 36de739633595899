// Values near the ends of their type's range, and cells that are marked as missing.
#include <barrier>
#include <batch_norm/check.hpp>
#include <cfenv>
#include <support/layouts.hpp>

namespace {

using kiln::dynamic, kiln::index_t, kiln::spec;
using test::buffer, test::values;
using test::norm::expect;

/// A group of two threads.
struct pair_of_threads {
  std::barrier<> meet{2};
  std::span<double> given[2];

  struct member {
    pair_of_threads& pair;
    int rank;

    [[nodiscard]] kiln::status sum(std::span<double> own) const {
      pair.given[rank] = own;
      pair.meet.arrive_and_wait();
      for (std::size_t i = 0; rank == 0 && i < own.size(); ++i) pair.given[1][i] = own[i] += pair.given[1][i];
      pair.meet.arrive_and_wait();
      return {};
    }
  };
};

/// A training step, whose outputs start poisoned.
template <class Src>
struct step {
  using op = kiln::batch_norm<Src>;

  step(const values& src, const values& diff_dst) : x(src), dy(diff_dst), y(src.dims[0]), dx(src.dims[0]) {}

  void run(double epsilon, int rounding, auto... group) const {
    std::fesetround(rounding);
    kiln::check(op::forward_training({.src = x.view(),
                                      .dst = y.view(),
                                      .batch_mean = mean.view(),
                                      .batch_variance = variance.view(),
                                      .epsilon = epsilon},
                                     kiln::serial{}, group...));
    kiln::check(op::backward({x.view(), mean.view(), variance.view(), kiln::none, kiln::none, dy.view(), dx.view(),
                              diff_scale.view(), diff_shift.view(), epsilon},
                             kiln::serial{}, group...));
    std::fesetround(FE_TONEAREST);
  }

  buffer<Src> x, dy, y, dx;
  buffer<typename op::channel> mean, variance, diff_scale, diff_shift;
};

/// Each channel of `v` times 2 to the `power` of its entry in `exponents`, which repeat.
values scaled(values v, const std::vector<int>& exponents, int power) {
  test::for_each_index(v.dims, [&](const test::coordinates& at) {
    v[at] = std::ldexp(v[at], power * exponents[at[1] % exponents.size()]);
  });
  return v;
}

values samples(const values& whole, index_t first, index_t count) {
  values part({count, whole.dims[1], whole.dims[2], whole.dims[3], whole.dims[4]});
  std::copy_n(whole.data.begin() + whole.position({first, 0, 0, 0, 0}), part.data.size(), part.data.begin());
  return part;
}

void expect_close(const char* name, const values& got, const values& wanted, double allowed) {
  INFO(name);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < got.data.size(); ++i) wrong += std::abs(got.data[i] - wanted.data[i]) <= allowed ? 0 : 1;
  CHECK(wrong == 0);
}

using planes = spec<float, kiln::channels_first, dynamic, 5, 1001>;
using pixels = spec<float, kiln::channels_last, dynamic, 21, 301>;
using doubles = spec<double, kiln::blocked<4>, dynamic, 7, 301>;

}  // namespace

// With an epsilon of 0, scaling a channel by a power of two scales the results by known powers.
TEMPLATE_TEST_CASE("batch norm is right wherever the variance fits its type", "", planes, pixels, doubles) {
  using T = typename TestType::element;
  const std::vector<int> exponents =
      sizeof(T) == 4 ? std::vector{63, 0, -62, 60, 50} : std::vector{511, 0, -510, 508, 490};
  const std::vector<int> of_gradients =
      sizeof(T) == 4 ? std::vector{80, 0, -90, 0, 0} : std::vector{600, 0, -600, 0, 0};
  constexpr double allowed = 4 * test::accuracy<T>;  // The largest results are about 4.

  values x = test::random_values<T>(test::dims_of<TestType>(3), 1);
  // One channel has a sample far from the others, and one has an outlier wherever its centre may be guessed from.
  for (index_t w = 0; w < x.dims[4]; ++w) x[{0, 4, 0, 0, w}] = static_cast<T>(x[{0, 4, 0, 0, w}] + 4);
  const index_t count = 3 * x.dims[4];
  for (index_t percent = 0; percent < 100; ++percent) {
    const index_t i = count * percent / 100;
    x[{i / x.dims[4], 3, 0, 0, i % x.dims[4]}] = 4;
  }
  const values dy = test::random_values<T>(x.dims, 2);
  const test::coordinates channels = test::norm::channel_dims(x);
  const test::norm::model model{x, test::norm::moments_of(x), values(channels, 1), values(channels), 0, {}};
  const values y = model.forward();
  const test::norm::gradients d = model.backward(dy, false);
  const values large_x = scaled(x, exponents, 1);
  const values large_dy = scaled(dy, of_gradients, 1);

  const auto check = [&](const step<TestType>& s, index_t first) {
    const index_t batch = s.x.dims()[0];
    expect("dst", s.y, samples(y, first, batch), allowed);
    expect_close("mean", scaled(s.mean.read(), exponents, -1), model.given.mean, allowed);
    const values variance = scaled(s.variance.read(), exponents, -2);
    const values dx = scaled(scaled(s.dx.read(), exponents, 1), of_gradients, -1);
    expect_close("variance", variance, model.given.variance, allowed);
    expect_close("diff_src", dx, samples(d.src, first, batch), allowed);
  };

  for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    INFO("rounding " << rounding);
    const step<TestType> alone(large_x, large_dy);
    alone.run(0, rounding);
    check(alone, 0);
    expect_close("diff_scale", scaled(alone.diff_scale.read(), of_gradients, -1), d.scale, allowed * d.scale.largest());

    const step<TestType> one(samples(large_x, 0, 1), samples(large_dy, 0, 1));
    const step<TestType> other(samples(large_x, 1, 2), samples(large_dy, 1, 2));
    pair_of_threads pair;
    std::thread second([&] { other.run(0, rounding, pair_of_threads::member{pair, 1}); });
    one.run(0, rounding, pair_of_threads::member{pair, 0});
    second.join();
    check(one, 0);
    check(other, 1);
  }
}

TEMPLATE_TEST_CASE("the largest constant channel normalizes to 0, alone and in a group", "", planes, doubles) {
  using T = typename TestType::element;
  const values x(test::dims_of<TestType>(3), static_cast<T>(std::numeric_limits<T>::max() * 0.9));
  const step<TestType> alone(x, values(x.dims, 1)), one(x, values(x.dims, 1)), other(x, values(x.dims, 1));
  alone.run(1e-5, FE_TONEAREST);
  pair_of_threads pair;
  std::thread second([&] { other.run(1e-5, FE_TONEAREST, pair_of_threads::member{pair, 1}); });
  one.run(1e-5, FE_TONEAREST, pair_of_threads::member{pair, 0});
  second.join();
  for (const auto* s : {&alone, &one}) {
    expect("dst", s->y, values(x.dims), 0);
    expect("variance", s->variance, values(test::norm::channel_dims(x)), 0);
    expect("diff_scale", s->diff_scale, values(test::norm::channel_dims(x)), 0);
  }
}

TEMPLATE_TEST_CASE("a marked cell changes no bit that it does not feed", "", planes, pixels, doubles,
                   (spec<float, kiln::channels_first, dynamic, 21, 3>)) {
  using T = typename TestType::element;
  using op = typename step<TestType>::op;
  const values x = test::random_values<T>(test::dims_of<TestType>(3), 1);
  const values dy = test::random_values<T>(x.dims, 2);
  const buffer<typename op::channel> ones(values(test::norm::channel_dims(x), 1));
  const auto results = [&](const values& src, const values& diff_dst) {
    const step<TestType> s(src, diff_dst);
    s.run(1e-5, FE_TONEAREST);
    std::vector<values> all{s.y.read(),        s.dx.read(),         s.mean.read(),
                            s.variance.read(), s.diff_scale.read(), s.diff_shift.read()};
    kiln::check(
        op::forward_inference({.src = s.x.view(), .mean = ones.view(), .variance = ones.view(), .dst = s.y.view()}));
    kiln::check(op::backward_frozen({s.x.view(), ones.view(), ones.view(), kiln::none, kiln::none, s.dy.view(),
                                     s.dx.view(), s.diff_scale.view(), s.diff_shift.view(), 1e-5}));
    all.insert(all.end(), {s.diff_scale.read(), s.diff_shift.read(), s.y.read(), s.dx.read()});
    return all;
  };
  const std::vector<values> clean = results(x, dy);
  constexpr std::size_t first_elementwise = 8;

  test::dice random(3);
  for (const double mark : {-9999., 1e20, HUGE_VAL, double{NAN}}) {
    for (int trial = 0; trial < 4; ++trial) {
      const test::coordinates cell{random.below(3), random.below(x.dims[1]), 0, 0,
                                   trial < 2 ? x.dims[4] - 1 : random.below(x.dims[4])};
      values marked = trial % 2 == 0 ? x : dy;
      marked[cell] = mark;
      const std::vector<values> got = trial % 2 == 0 ? results(marked, dy) : results(x, marked);
      for (std::size_t i = 0; i < got.size(); ++i) {
        INFO("mark " << mark << ", trial " << trial << ", result " << i);
        int spoiled = 0;
        test::for_each_index(got[i].dims, [&](const test::coordinates& at) {
          const bool fed = i < first_elementwise ? at[1] == cell[1] : at == cell;
          spoiled += fed || got[i][at] == clean[i][at] ? 0 : 1;
        });
        CHECK(spoiled == 0);
      }
    }
  }
}
