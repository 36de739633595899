# Tests are found by name, so adding one changes nothing here:
#   <topic>/*_test.cpp        Catch2 tests, linked into the program <topic>_test
#   <topic>/*_sweep_test.cpp  the same, on the share of their shapes that KILN_TEST_SHARE picks
#   refusals/<topic>.cpp      blocks `#if REFUSAL == 3  // expect: kiln: some text` that must not compile
#   mpi/*.cpp                 Catch2 tests, linked into mpi_test, which runs on 1, 2 and 3 ranks
#   README.md, docs/*.md      each ```cpp block is a program that must succeed

option(KILN_TEST_REFUSALS "Run the compile-error tests with the sweeps too" OFF)

include(cmake/unit_tests.cmake)
include(cmake/parallel_tests.cmake)
if(NOT KILN_TEST_SET STREQUAL "sweeps" OR KILN_TEST_REFUSALS)
  include(cmake/refusals.cmake)
endif()
if(NOT KILN_TEST_SET STREQUAL "sweeps")
  include(cmake/doc_programs.cmake)
  add_subdirectory(elementwise)
endif()
if(KILN_FULL_TESTS AND NOT CMAKE_CROSSCOMPILING)
  include(cmake/build_tests.cmake)
  add_subdirectory(host)
  add_subdirectory(npy)
  add_subdirectory(packaging)
  add_subdirectory(stack)
  add_subdirectory(structure)
endif()
