# One Google Benchmark program for each layer of each suite. docs/benchmarks.md says how to add an operator.

set(KILN_BENCHMARK_LAYERS "." CACHE STRING "Only layers whose <suite>/<name> matches this regular expression get targets")

set(KILN_BENCHMARK_LAYOUTS both CACHE STRING "The plain layouts that conv and deconv are built for: both, channels_first or channels_last")
if(NOT KILN_BENCHMARK_LAYOUTS MATCHES "^(both|channels_first|channels_last)$")
  message(FATAL_ERROR "kiln: KILN_BENCHMARK_LAYOUTS must be both, channels_first or channels_last")
endif()

kiln_require(benchmark)
kiln_require(dnnl OPTIONAL)

add_library(kiln_bench_support STATIC support/limits.cpp support/main.cpp support/no_study.cpp support/session.cpp
                                      support/tensors.cpp)
target_link_libraries(kiln_bench_support PUBLIC kiln_development PRIVATE benchmark::benchmark)
target_include_directories(kiln_bench_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
set_source_files_properties(support/limits.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_source_files_properties(
  support/main.cpp PROPERTIES COMPILE_DEFINITIONS
  "KILN_BENCH_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${KILN_TARGET_FLAGS}\"")
if(TARGET DNNL::dnnl)
  target_sources(kiln_bench_support PRIVATE support/onednn.cpp)
  target_link_libraries(kiln_bench_support PUBLIC DNNL::dnnl ${CMAKE_DL_LIBS})
else()
  message(STATUS "kiln: oneDNN 3 was not found, so the benchmarks run without it")
endif()
target_compile_definitions(
  kiln_bench_support PUBLIC KILN_BENCH_ONEDNN=$<TARGET_EXISTS:DNNL::dnnl>
                            KILN_BENCH_FIRST=$<NOT:$<STREQUAL:${KILN_BENCHMARK_LAYOUTS},channels_last>>
                            KILN_BENCH_LAST=$<NOT:$<STREQUAL:${KILN_BENCHMARK_LAYOUTS},channels_first>>)

# The headers that every layer shares are most of a layer's compile time.
kiln_write_file("${CMAKE_CURRENT_BINARY_DIR}/empty.cpp" "")
add_library(kiln_bench_headers OBJECT "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
target_link_libraries(kiln_bench_headers PRIVATE kiln_bench_support)
target_precompile_headers(kiln_bench_headers PRIVATE <algorithm> <array> <cmath> <functional> <memory> <ranges> <span>
                                                     <stdexcept> <string> <vector> <xsimd/xsimd.hpp>)

# tests/harness runs this, to show that the harness catches a wrong answer.
add_executable(disagreement EXCLUDE_FROM_ALL ../tests/harness/disagreement.cpp)
target_link_libraries(disagreement PRIVATE kiln_bench_support)

include(support/suites.cmake)
kiln_add_subdirectories(.)
