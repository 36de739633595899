// MPI, for as long as the test program runs. Every rank runs every test, so a test must not stop at a failed check.
#pragma once

#include <kiln/mpi.hpp>

namespace test {

struct mpi_world {
  int rank = 0;
  int ranks = 0;
  kiln::mpi_group group{MPI_COMM_WORLD};
  kiln::status before_start = group.sum(std::span<double>());

  mpi_world() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  }
  ~mpi_world() { MPI_Finalize(); }
};

inline const mpi_world world;

}  // namespace test
