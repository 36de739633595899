# One Catch2 program, <topic>_test, for each folder of *_test.cpp files.

kiln_require(Catch2)
get_property(catch_version GLOBAL PROPERTY kiln_Catch2_version)
if(NOT catch_version) # A parent project's own Catch2.
  set(catch_version "${Catch2_VERSION}")
endif()
if(catch_version MATCHES "^2\\.")
  set(catch_major 2)
else()
  set(catch_major 3)
endif()

# Catch2 2 has its main() as a library only where the packager built one, and then only for the host.
if(catch_major EQUAL 2 AND (CMAKE_CROSSCOMPILING OR NOT TARGET Catch2::Catch2WithMain))
  kiln_write_file("${CMAKE_CURRENT_BINARY_DIR}/catch_main.cpp" "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  add_library(kiln_catch_main STATIC "${CMAKE_CURRENT_BINARY_DIR}/catch_main.cpp")
  target_link_libraries(kiln_catch_main PUBLIC Catch2::Catch2)
else()
  add_library(kiln_catch_main INTERFACE)
  target_link_libraries(kiln_catch_main INTERFACE Catch2::Catch2WithMain)
endif()

find_package(Threads REQUIRED)
kiln_write_file("${CMAKE_CURRENT_BINARY_DIR}/empty.cpp" "")
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(kiln_test_support OBJECT "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp" ${support_sources})
target_link_libraries(kiln_test_support PUBLIC kiln_development kiln_catch_main Threads::Threads)
target_include_directories(kiln_test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(
  kiln_test_support PUBLIC KILN_CATCH2_MAJOR=${catch_major} KILN_TEST_SHARE_INDEX=${kiln_share_index}
                           KILN_TEST_SHARE_COUNT=${kiln_share_count} "KILN_TEST_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}\"")

set(kiln_standard_headers <algorithm> <array> <bit> <cmath> <concepts> <cstddef> <cstdint> <cstring> <limits> <memory>
                          <ranges> <span> <stdexcept> <string> <type_traits> <utility> <vector>)
target_precompile_headers(kiln_test_support PRIVATE ${kiln_standard_headers} <random> <sstream>)
if(catch_major EQUAL 2)
  target_precompile_headers(kiln_test_support PRIVATE <catch2/catch.hpp>)
else()
  target_precompile_headers(kiln_test_support PRIVATE <catch2/catch_template_test_macros.hpp>
                                                      <catch2/catch_test_macros.hpp>)
endif()
if(NOT KILN_TARGET_FLAGS MATCHES "KILN_NO_SIMD|KILN_DETAIL_PORTABLE_BYTES")
  target_precompile_headers(kiln_test_support PRIVATE <xsimd/xsimd.hpp>)
endif()

file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp)
if(KILN_TEST_SET STREQUAL "quick")
  list(FILTER sources EXCLUDE REGEX "_sweep_test\\.cpp$")
elseif(KILN_TEST_SET STREQUAL "sweeps")
  list(FILTER sources INCLUDE REGEX "_sweep_test\\.cpp$")
endif()
list(APPEND sources "${CMAKE_CURRENT_SOURCE_DIR}/pool/reference.cpp") # Both kinds of test need it.
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME topic)
  if(NOT TARGET ${topic}_test)
    add_executable(${topic}_test)
    target_link_libraries(${topic}_test PRIVATE kiln_test_support)
    if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
      target_precompile_headers(${topic}_test REUSE_FROM kiln_test_support)
    endif()
    add_test(NAME ${topic} COMMAND ${topic}_test)
  endif()
  target_sources(${topic}_test PRIVATE "${source}")
  # The sweeps test the kernels as users build them, and a share leaves some constants unused. The rest compile faster so.
  if(source MATCHES "_sweep_test\\.cpp$")
    set_source_files_properties("${source}" PROPERTIES COMPILE_OPTIONS -Wno-unused-const-variable)
  else()
    set_source_files_properties("${source}" PROPERTIES COMPILE_OPTIONS $<$<CONFIG:>:-O1>)
  endif()
endforeach()
