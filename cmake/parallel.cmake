# OpenMP and MPI, for kiln's own programs. Both are optional: what needs a missing one is left out.

find_package(Threads REQUIRED)
if(NOT KILN_TEST_SET STREQUAL "sweeps" AND NOT CMAKE_CROSSCOMPILING)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(OpenMP COMPONENTS CXX)
  find_package(MPI COMPONENTS CXX)
endif()

# To be followed by the number of ranks and the program.
set(kiln_mpirun "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_PREFLAGS} ${MPIEXEC_NUMPROC_FLAG})

# kiln_add_mpi_test(<name> <command>...). A hang becomes a failure. Open MPI is told to keep to shared memory and
# loopback, and to accept a container's root and more ranks than cores. Other implementations ignore these variables.
function(kiln_add_mpi_test name)
  set(settings pml=ob1 btl=self,vader btl_vader_single_copy_mechanism=none oob_tcp_if_include=lo ess_singleton_isolated=1
               rmaps_base_oversubscribe=1 hwloc_base_binding_policy=none mpi_yield_when_idle=1)
  list(TRANSFORM settings PREPEND OMPI_MCA_)
  list(APPEND settings OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
  # Open MPI 5 leaves the placing of ranks to PRRTE.
  list(APPEND settings PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe PRTE_MCA_hwloc_default_binding_policy=none)
  add_test(NAME ${name} COMMAND ${ARGN})
  # Two mpiruns that start together can collide on their session folder.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${settings}" TIMEOUT 180 RESOURCE_LOCK mpi)
endfunction()
