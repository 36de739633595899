# How kiln's own tests, examples and benchmarks are compiled. None of this reaches kiln::kiln.

include(CheckCXXCompilerFlag)
set(default_flags "")
if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "(^| )-m")
  check_cxx_compiler_flag(-march=native KILN_HAS_MARCH_NATIVE)
  if(KILN_HAS_MARCH_NATIVE)
    set(default_flags -march=native)
  endif()
endif()
set(KILN_TARGET_FLAGS "${default_flags}" CACHE STRING "Compile and link flags of kiln's tests, examples and benchmarks")
option(KILN_WERROR "Treat warnings in kiln's tests, examples and benchmarks as errors" OFF)
set(KILN_TEST_SHARE "0/7" CACHE STRING "k/n: the sweeps test every n-th shape from the k-th on. 0/1 tests them all")
set(KILN_TEST_SET quick CACHE STRING "Which tests to build: quick, sweeps or all")
if(NOT KILN_TEST_SET MATCHES "^(quick|sweeps|all)$")
  message(FATAL_ERROR "kiln: KILN_TEST_SET must be quick, sweeps or all, not '${KILN_TEST_SET}'")
endif()

if(NOT KILN_TEST_SHARE MATCHES "^(0|[1-9][0-9]*)/([1-9][0-9]*)$" OR NOT CMAKE_MATCH_1 LESS CMAKE_MATCH_2)
  message(FATAL_ERROR "kiln: KILN_TEST_SHARE must be k/n with 0 <= k < n, not '${KILN_TEST_SHARE}'")
endif()
set(kiln_share_index ${CMAKE_MATCH_1})
set(kiln_share_count ${CMAKE_MATCH_2})

# Examples register their tests only if this is set.
if(KILN_BUILD_TESTS AND KILN_TEST_SET STREQUAL "all")
  set(KILN_FULL_TESTS ON)
else()
  set(KILN_FULL_TESTS OFF)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Every program of the project links this, which brings kiln::kiln.
add_library(kiln_development INTERFACE)
target_link_libraries(kiln_development INTERFACE kiln::kiln)
target_compile_options(kiln_development INTERFACE -Wall -Wextra -Wpedantic $<$<BOOL:${KILN_WERROR}>:-Werror>
                                                  $<$<CONFIG:>:-O2> "SHELL:${KILN_TARGET_FLAGS}")
target_link_options(kiln_development INTERFACE "SHELL:${KILN_TARGET_FLAGS}")

include("${CMAKE_CURRENT_LIST_DIR}/parallel.cmake")

# Adds each folder of `parent` that has a CMakeLists.txt.
function(kiln_add_subdirectories parent)
  cmake_path(ABSOLUTE_PATH parent NORMALIZE)
  file(GLOB lists CONFIGURE_DEPENDS "${parent}/*/CMakeLists.txt")
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH directory)
    add_subdirectory("${directory}")
  endforeach()
endfunction()

# Writes a generated file, and keeps its time stamp if nothing changed, so that nothing is rebuilt.
function(kiln_write_file path content)
  file(WRITE "${path}.new" "${content}")
  file(COPY_FILE "${path}.new" "${path}" ONLY_IF_DIFFERENT)
  file(REMOVE "${path}.new")
endfunction()
