# One test, refusal.<topic>.<n>, for each `#if REFUSAL == n` block of refusals/<topic>.cpp, and one for n = 0.

set(flags -std=c++20 -DKILN_NO_SIMD)
set(header "${CMAKE_CURRENT_BINARY_DIR}/refusals/standard.hpp")
list(TRANSFORM kiln_standard_headers REPLACE "(.+)" "#include \\1\n" OUTPUT_VARIABLE includes)
string(JOIN "" includes ${includes})
kiln_write_file("${header}" "${includes}")
add_custom_command(
  OUTPUT "${header}.gch" DEPENDS "${header}" VERBATIM
  COMMAND "${CMAKE_CXX_COMPILER}" ${flags} -x c++-header "${header}" -o "${header}.gch")
add_custom_target(refusals_header ALL DEPENDS "${header}.gch")

# Quoted source lines could hold the word "error".
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND flags -fno-diagnostics-show-caret)
else()
  list(APPEND flags -fno-caret-diagnostics)
endif()
list(APPEND flags -fsyntax-only -include "${header}" "-I${PROJECT_SOURCE_DIR}/include" "-I${CMAKE_CURRENT_SOURCE_DIR}")
set(kiln_refusal_compiler "${CMAKE_CXX_COMPILER}" ${flags})

file(GLOB sources CONFIGURE_DEPENDS refusals/*.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source IN LISTS sources)
  cmake_path(GET source STEM topic)
  file(READ "${source}" text)
  string(REGEX MATCHALL "if REFUSAL == [0-9]+" numbers "${text}")
  list(TRANSFORM numbers REPLACE "[^0-9]" "")
  list(PREPEND numbers 0)
  list(REMOVE_DUPLICATES numbers)
  foreach(number IN LISTS numbers)
    add_test(NAME refusal.${topic}.${number}
             COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${kiln_refusal_compiler}" "-DSOURCE=${source}" -DREFUSAL=${number}
                     -P "${CMAKE_CURRENT_LIST_DIR}/check_refusal.cmake")
  endforeach()
endforeach()
