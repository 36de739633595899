cmake_minimum_required(VERSION 3.21...3.31)
project(
  kiln
  VERSION 0.2.0
  DESCRIPTION "Convolutional networks on CPUs and microcontrollers, with shapes known at compile time"
  LANGUAGES CXX)

option(KILN_BUILD_TESTS "Build kiln's tests" ${PROJECT_IS_TOP_LEVEL})
option(KILN_BUILD_EXAMPLES "Build kiln's examples" ${PROJECT_IS_TOP_LEVEL})
option(KILN_BUILD_BENCHMARKS "Build kiln's benchmarks" OFF)
option(KILN_INSTALL "Let `cmake --install` install kiln" ${PROJECT_IS_TOP_LEVEL})

include(cmake/dependencies.cmake)
kiln_require(xsimd)

add_library(kiln INTERFACE)
add_library(kiln::kiln ALIAS kiln)
target_compile_features(kiln INTERFACE cxx_std_20)
target_include_directories(kiln INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
# Only xsimd's headers: Debian 12's xsimd target also links an `xtl` that does not exist.
get_target_property(xsimd_headers xsimd INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(kiln SYSTEM INTERFACE "$<BUILD_INTERFACE:${xsimd_headers}>")

include(cmake/add_model.cmake)
include(cmake/optimize.cmake)
if(KILN_INSTALL)
  include(cmake/install.cmake)
endif()
if(KILN_BUILD_TESTS OR KILN_BUILD_EXAMPLES OR KILN_BUILD_BENCHMARKS)
  include(cmake/development.cmake)
endif()
if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(KILN_BUILD_EXAMPLES OR KILN_FULL_TESTS)
  kiln_add_subdirectories(examples)
endif()
if(KILN_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
