// MPI, for as long as the test program runs. Every rank runs every test, so a test must not stop at a failed check.
#pragma once

#include <kiln/mpi.hpp>

namespace test {

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define KILN_TEST_SESSIONS

/// Counts the ranks with a sum in a communicator from a session.
struct mpi_session {
  MPI_Session session{};
  double ranks = 1;

  mpi_session() {
    MPI_Group all;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "kiln.test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    if (!kiln::mpi_group{comm}.sum(std::span(&ranks, 1)).ok()) ranks = 0;
    MPI_Comm_free(&comm);
    MPI_Group_free(&all);
  }
  ~mpi_session() { MPI_Session_finalize(&session); }
};
#endif

struct mpi_world {
  int rank = 0;
  int ranks = 0;
  kiln::mpi_group group{MPI_COMM_WORLD};
  kiln::status before_start = group.sum(std::span<double>());
#if defined(KILN_TEST_SESSIONS)
  mpi_session session;
#endif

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
