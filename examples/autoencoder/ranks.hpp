// The processes that train together: MPI's ranks, or this process alone if the example was built without MPI.
#pragma once

#include <kiln/tensor.hpp>

#if AUTOENCODER_MPI
#include <kiln/mpi.hpp>
#endif

namespace autoencoder {

#if AUTOENCODER_MPI
struct ranks {
  int index = 0;
  int count = 1;
  kiln::mpi_group group{MPI_COMM_WORLD};

  ranks() {
    int provided = 0;  // kiln calls MPI only from the thread that called kiln, so "funneled" is enough.
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &index);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
  }
  ranks(const ranks&) = delete;
  ranks& operator=(const ranks&) = delete;
  ~ranks() { MPI_Finalize(); }

  /// After a failure that the others may not know of.
  void stop_others() const {
    if (count > 1) MPI_Abort(MPI_COMM_WORLD, 1);
  }
};
#else
struct ranks {
  struct group_of_one {
    static kiln::status sum(const auto& /*values*/) { return {}; }
  };

  int index = 0;
  int count = 1;
  group_of_one group;

  void stop_others() const {}
};
#endif

}  // namespace autoencoder
