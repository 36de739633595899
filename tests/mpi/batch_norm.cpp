// Batch normalization over the ranks, against the reference on the whole batch.
#include <kiln/batch_norm.hpp>
#include <kiln/thread_pool.hpp>
#include <numeric>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/status.hpp>

#include "../batch_norm/reference.hpp"
#include "world.hpp"

namespace {

using kiln::dynamic, kiln::errc, kiln::index_t, kiln::spec;
using test::buffer, test::refused, test::values, test::world;

/// The batch of each rank. Runs on fewer than three ranks use the first ones.
using split = std::array<index_t, 3>;

index_t samples_before(const split& batches, int rank) {
  return std::accumulate(batches.begin(), batches.begin() + rank, index_t{0});
}

/// One rank's arguments. Outputs start poisoned.
template <class Op>
struct member {
  using channel = buffer<typename Op::channel>;

  member(const values& own_x, const values& own_dy, const values& scales)
      : x(own_x),
        dy(own_dy),
        y(own_x.dims[0]),
        dx(own_x.dims[0]),
        scale(scales),
        running_mean(scales),
        running_variance(scales),
        passed(own_x.dims[0]) {}

  buffer<typename Op::src> x, dy, y, dx;
  channel scale, running_mean, running_variance, mean, variance, diff_scale, diff_shift;
  kiln::tensor<typename Op::workspace> passed;
  double epsilon = 1e-5;
  double momentum = 0.25;
  std::span<std::byte> scratch;

  kiln::status forward(const kiln::thread_pool& pool, auto&& group) {
    return Op::forward_training({x.view(), scale.view(), scale.view(), y.view(), mean.view(), variance.view(),
                                 running_mean.view(), running_variance.view(), passed, epsilon, momentum, scratch},
                                pool, group);
  }

  kiln::status backward(const kiln::thread_pool& pool, auto&& group) {
    return Op::backward({x.view(), mean.view(), variance.view(), scale.view(), passed, dy.view(), dx.view(),
                         diff_scale.view(), diff_shift.view(), epsilon, scratch},
                        pool, group);
  }
};

/// Samples lie `apart` from each other, so that the members' means differ.
template <class Src, kiln::activation Activation>
void check_against_whole_batch(const split& batches, double centre, double apart) {
  using op = kiln::batch_norm<Src, kiln::batch_norm_config{.activation = Activation}>;
  using element = typename Src::element;
  constexpr double tolerance = sizeof(element) == 8 ? 1e-12 : 2e-5;
  INFO("rank " << world.rank << ", batches " << batches[0] << ' ' << batches[1] << ' ' << batches[2] << ", centre "
               << centre << ", channels " << Src::dims[1]);
  const index_t first = samples_before(batches, world.rank);
  const auto own = [&](const values& whole) {
    values part(test::dims_of<Src>(batches[world.rank]));
    std::copy_n(whole.data.begin() + whole.position({first, 0, 0, 0, 0}), part.data.size(), part.data.begin());
    return part;
  };

  // The reference works on values less `centre`, which is exact, so it does not cancel either.
  values x = test::random_values<element>(test::dims_of<Src>(samples_before(batches, world.ranks)), 1);
  values centred = x;
  test::for_each_index(x.dims, [&](const test::coordinates& at) {
    x[at] = static_cast<element>(x[at] + centre + apart * static_cast<double>(at[0]));
    centred[at] = x[at] - centre;
  });
  const values scale = test::random_values<element>(test::norm::channel_dims(x), 2, 0.5, 1);
  const values zeros(scale.dims);
  const bool empty = x.data.empty();
  test::norm::model model{centred, empty ? test::norm::moments{zeros, zeros} : test::norm::moments_of(centred),
                          scale,   scale,
                          1e-5,    Activation};
  values dy = test::random_values<element>(x.dims, 3, 1, 0.5);
  model.avoid_corners(dy);

  values mean = model.given.mean;
  values running_mean = scale;
  values running_variance = scale;
  const double count = test::norm::per_channel(x);
  for (std::size_t c = 0; c < scale.data.size() && !empty; ++c) {
    mean.data[c] += centre;
    running_mean.data[c] = 0.75 * scale.data[c] + 0.25 * mean.data[c];
    running_variance.data[c] =
        0.75 * scale.data[c] + 0.25 * model.given.variance.data[c] * count / std::max(count - 1, 1.0);
  }

  std::vector<std::byte> earlier;
  for (const int threads : {1, 2}) {
    const kiln::thread_pool pool(threads);
    member<op> m(own(x), own(dy), scale);
    const test::guarded_bytes scratch(std::max(kiln::scratch_bytes<op, kiln::pass::forward_training>(threads),
                                               kiln::scratch_bytes<op, kiln::pass::backward>(threads)));
    m.scratch = scratch.span();
    CHECK(m.forward(pool, world.group).ok());
    const values y = model.forward();
    CHECK(m.y.fault(own(y), tolerance * y.largest()) == "");
    CHECK(m.mean.fault(mean, tolerance * std::max(mean.largest(), 1.0)) == "");
    CHECK(m.variance.fault(model.given.variance, tolerance * model.given.variance.largest()) == "");
    CHECK(m.running_mean.fault(running_mean, tolerance * running_mean.largest()) == "");
    CHECK(m.running_variance.fault(running_variance, tolerance * running_variance.largest()) == "");

    // The statistics that backward is given count as exact.
    test::norm::model given = model;
    given.given = {m.mean.read(), m.variance.read()};
    for (double& value : given.given.mean.data) value -= centre;
    values safe_dy = dy;
    test::for_each_index(x.dims, [&](const test::coordinates& at) {
      if (given.slope(given.affine(at)) != model.slope(model.affine(at))) safe_dy[at] = 0;
    });
    m.dy.assign(own(safe_dy));
    const test::norm::gradients whole = given.backward(safe_dy, false);
    given.x = own(centred);
    const test::norm::gradients share = given.backward(own(safe_dy), true);
    CHECK(m.backward(pool, world.group).ok());
    CHECK(m.dx.fault(own(whole.src), tolerance * whole.largest_term) == "");
    CHECK(m.diff_scale.fault(share.scale, tolerance * std::max(share.scale.largest(), std::sqrt(count))) == "");
    CHECK(m.diff_shift.fault(share.shift, tolerance * share.shift.largest()) == "");

    std::vector<std::byte> bits = m.y.bits();
    for (const std::byte b : m.dx.bits()) bits.push_back(b);
    CHECK((threads == 1 || bits == earlier));
    earlier = bits;
  }
}

using small = spec<float, kiln::channels_last, dynamic, 5, 7, 3>;

}  // namespace

TEST_CASE("batch normalization spans even, uneven and empty batches") {
  for (const split& batches : {split{2, 2, 2}, {1, 5, 2}, {0, 3, 1}, {4, 0, 0}, {0, 0, 1}, {0, 0, 0}}) {
    check_against_whole_batch<small, kiln::relu>(batches, 0, 0.5);
    check_against_whole_batch<spec<double, kiln::blocked<8>, dynamic, 1030>, kiln::activation{}>(batches, 0, 0.5);
  }
}

TEST_CASE(
    "batch normalization over ranks stays accurate when the mean dwarfs the spread, or the members' means differ") {
  using large = spec<float, kiln::channels_first, dynamic, 3, 60'001>;
  check_against_whole_batch<large, kiln::leaky_relu(0.2)>({3, 1, 2}, 1e6, 0);
  check_against_whole_batch<large, kiln::leaky_relu(0.2)>({1, 1, 1}, 0, 1e4);
  check_against_whole_batch<spec<double, kiln::blocked<8>, dynamic, 1030>, kiln::activation{}>({9, 0, 4}, 1e12, 0.5);
}

TEST_CASE("a NaN on one rank reaches its channel on all, and no other") {
  using op = kiln::batch_norm<small, kiln::batch_norm_config{.activation = kiln::relu}>;
  values x(test::dims_of<small>(2), 0.1F);
  if (world.rank == world.ranks - 1) x[{1, 3, 0, 2, 1}] = NAN;
  member<op> m(x, x, values(test::norm::channel_dims(x), 2));
  CHECK(m.forward(kiln::thread_pool(1), world.group).ok());
  values wanted(x.dims);
  test::for_each_index(x.dims, [&](const test::coordinates& at) { wanted[at] = at[1] == 3 ? NAN : 2; });
  CHECK(m.y.fault(wanted, 0).empty());  // The constant channels give exactly their shift.
}

TEST_CASE("a bad argument on one rank is an error on all, and nothing is written") {
  using src = spec<double, kiln::blocked<8>, dynamic, 1030>;
  using op = kiln::batch_norm<src>;
  const kiln::thread_pool pool(1);
  const values x = test::random_values<double>(test::dims_of<src>(2), 1);
  const values ones(test::norm::channel_dims(x), 1);
  std::byte crumb{};
  for (int culprit = 0; culprit < world.ranks; ++culprit) {
    const auto check_refusal = [&](errc code, const char* argument, void (*spoil)(member<op>&, std::byte&)) {
      INFO("rank " << world.rank << ", with a bad " << argument << " on rank " << culprit);
      member<op> m(x, x, ones);
      if (world.rank == culprit) spoil(m, crumb);
      const auto blames = [&](kiln::status s) {
        return world.rank == culprit ? refused(s, code, argument) : refused(s, errc::communication, "group");
      };
      CHECK(blames(m.forward(pool, world.group)));
      if (std::string_view(argument) != "momentum") CHECK(blames(m.backward(pool, world.group)));
      CHECK((m.y.untouched() && m.dx.untouched() && m.mean.untouched() && m.variance.untouched()));
      CHECK((m.diff_scale.untouched() && m.diff_shift.untouched()));
      CHECK((m.running_mean.fault(ones, 0).empty() && m.running_variance.fault(ones, 0).empty()));
    };
    check_refusal(errc::invalid_argument, "epsilon", [](member<op>& m, std::byte&) { m.epsilon = -1; });
    check_refusal(errc::invalid_argument, "momentum", [](member<op>& m, std::byte&) { m.momentum = 2; });
    check_refusal(errc::scratch_too_small, "scratch", [](member<op>& m, std::byte& b) { m.scratch = {&b, 1}; });
  }
  CHECK(member<op>(x, x, ones).forward(pool, world.group).ok());
}

TEST_CASE("batch normalization returns a group's own failure") {
  using op = kiln::batch_norm<small, kiln::batch_norm_config{.activation = kiln::relu}>;
  const values x(test::dims_of<small>(2));
  member<op> m(x, x, values(test::norm::channel_dims(x)));
  const kiln::thread_pool pool(1);
  const kiln::mpi_group nobody{MPI_COMM_NULL};
  CHECK(refused(m.forward(pool, nobody), errc::invalid_argument, "group"));
  CHECK(refused(m.backward(pool, nobody), errc::invalid_argument, "group"));
  CHECK((m.y.untouched() && m.dx.untouched()));
}
