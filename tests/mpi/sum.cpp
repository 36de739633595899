// kiln::mpi_group's sums, on however many ranks mpirun starts.
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/layouts.hpp>
#include <support/status.hpp>

#include "world.hpp"

namespace {

using kiln::errc, kiln::spec;
using test::refused, test::world;

static_assert(kiln::group<kiln::mpi_group>);

template <class Spec>
void check_sum(kiln::index_t batch = 1) {
  // Multiples of 1/128 add exactly, in any order.
  const auto share = [&](int rank) {
    test::values result = test::random_values<float>(test::dims_of<Spec>(batch), rank, 1000);
    for (double& x : result.data) x = std::round(x) / 128;
    return result;
  };
  test::values wanted(test::dims_of<Spec>(batch));
  for (int rank = 0; rank < world.ranks; ++rank) {
    const test::values part = share(rank);
    for (std::size_t i = 0; i < part.data.size(); ++i) wanted.data[i] += part.data[i];
  }
  const test::buffer<Spec> mine(share(world.rank));
  CHECK(world.group.sum(mine.view()).ok());
  CHECK(mine.fault(wanted, 0).empty());
}

}  // namespace

TEST_CASE("a group sums tensors of any layout, and leaves their gaps alone") {
  check_sum<spec<float, kiln::channels_first, 64, 32, 4, 4>>();
  check_sum<spec<double, kiln::channels_last, 1, 1>>();
  check_sum<spec<float, kiln::blocked<8>, 2, 16, 5>>();
  check_sum<spec<float, kiln::blocked<8>, 2, 11, 5>>();
  check_sum<spec<double, test::halo, 3, 5, 7, 9, 11>>();
  check_sum<spec<float, test::slice, kiln::dynamic, 8, 128>>(4);
  check_sum<spec<float, test::slice, kiln::dynamic, 8, 128>>(0);
  check_sum<spec<double, test::scattered, 2, 3, 4, 5>>();
}

TEST_CASE("a group sums tensors and ranges that own their elements") {
  kiln::tensor<spec<float, kiln::channels_first, 1, 2>> tensor;
  tensor[1] = 2;
  std::vector<double> vector(3, world.rank + 1);
  std::array<float, 1> array{1};
  CHECK(world.group.sum(tensor).ok());
  CHECK(world.group.sum(vector).ok());
  CHECK(world.group.sum(array).ok());
  CHECK(tensor[1] == 2 * world.ranks);
  CHECK(vector == std::vector<double>(3, world.ranks * (world.ranks + 1) / 2.0));
  CHECK(array[0] == world.ranks);
}

TEST_CASE("a group spans only its communicator") {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world.rank % 2, 0, &half);
  std::array<double, 1> members{1};
  CHECK(kiln::mpi_group{half}.sum(members).ok());
  const int wanted = (world.ranks + 1 - world.rank % 2) / 2;
  CHECK(members[0] == wanted);
  MPI_Comm_free(&half);
}

TEST_CASE("bad values on one rank are an error on all, and nothing is written") {
  using four = kiln::view<spec<float, kiln::channels_first, 1, 4>>;
  for (int culprit = 0; culprit < world.ranks; ++culprit) {
    const bool guilty = world.rank == culprit;
    const auto blames = [&](kiln::status s, errc code) {
      return guilty ? refused(s, code, "values") : refused(s, errc::communication, "group");
    };
    std::vector<float> floats(4, 1);
    std::vector<double> doubles(4, 1);
    const std::span<float> maybe_short(floats.data(), guilty ? 3 : 4);
    CHECK(blames(world.group.sum(four(guilty ? nullptr : floats.data())), errc::null_pointer));
    CHECK(blames(world.group.sum(four(maybe_short)), errc::size_mismatch));
    if (world.ranks > 1) {
      CHECK(refused(world.group.sum(maybe_short), errc::size_mismatch, "values"));
      CHECK(refused(guilty ? world.group.sum(doubles) : world.group.sum(floats), errc::size_mismatch, "values"));
      using first = kiln::view<spec<float, kiln::channels_first, 1, 2, 2>>;
      using last = kiln::view<spec<float, kiln::channels_last, 1, 2, 2>>;
      CHECK(refused(guilty ? world.group.sum(last(floats)) : world.group.sum(first(floats)), errc::size_mismatch,
                    "values"));
    }
    CHECK(floats == std::vector<float>(4, 1));
    CHECK(doubles == std::vector<double>(4, 1));
    CHECK((guilty ? world.group.sum(floats) : world.group.sum(four(floats))).ok());
    CHECK(floats[3] == world.ranks);
  }
}

TEST_CASE("a communicator that cannot be used is refused") {
  std::array<double, 1> value{};
  CHECK(refused(kiln::mpi_group{MPI_COMM_NULL}.sum(value), errc::invalid_argument, "group"));
  CHECK(refused(world.before_start, errc::invalid_argument, "group"));
}

#if defined(KILN_TEST_SESSIONS)
TEST_CASE("a communicator from a session needs no MPI_Init") { CHECK(world.session.ranks == world.ranks); }
#endif
