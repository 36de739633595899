# What the tests of threads and of MPI need beyond unit_tests.cmake.

# Workers' rounding and flush-to-zero modes depend on the architecture, so a cross build tests the pool too.
if(NOT TARGET threads_test AND CMAKE_CROSSCOMPILING)
  add_executable(threads_test threads/executors_test.cpp threads/other_isa_test.cpp)
  target_link_libraries(threads_test PRIVATE kiln_test_support)
  add_test(NAME threads COMMAND threads_test)
endif()
if(TARGET threads_test)
  # A precompiled header cannot serve units with and without -fopenmp.
  set_target_properties(threads_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  target_link_libraries(threads_test PRIVATE $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
  set_tests_properties(threads PROPERTIES TIMEOUT 180)
endif()

if(KILN_FULL_TESTS AND MPI_CXX_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS mpi/*.cpp)
  add_executable(mpi_test ${sources})
  target_link_libraries(mpi_test PRIVATE kiln_test_support MPI::MPI_CXX)
  foreach(ranks 1 2 3)
    kiln_add_mpi_test(mpi.${ranks} ${kiln_mpirun} ${ranks} $<TARGET_FILE:mpi_test> --order decl)
  endforeach()
endif()
