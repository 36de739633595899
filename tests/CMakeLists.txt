# Tests are found by name; docs/building.md lists the conventions.

option(KILN_TEST_REFUSALS "Run the compile-error tests even with only a share of the shapes" OFF)

include(cmake/unit_tests.cmake)
if(KILN_FULL_TESTS OR KILN_TEST_REFUSALS)
  include(cmake/refusals.cmake)
endif()
if(KILN_FULL_TESTS)
  include(cmake/doc_programs.cmake)
endif()
if(KILN_FULL_TESTS AND NOT CMAKE_CROSSCOMPILING)
  include(cmake/build_tests.cmake)
endif()
