# kiln_add_benchmark(SUITES <csv stem>... COLUMNS <column>=<kind>... [SOURCES <source>...] [ONEDNN <source>...]
#                    [PASSES <pass>... [OPTIONAL_PASSES <pass>...] [STUDIES <study>...]])
#
# For each row of the suites, fills in the calling folder's layer.hpp.in, and compiles its kiln.cpp against the result
# as bench_<suite>_<name>. Only the listed columns reach C++, and only after they match their kind:
#   number  12       sizes  4x4, which becomes 4, 4       word  max_pool
#
# With PASSES there is no kiln.cpp. Each <pass>.cpp is a program bench_<suite>_<name>.<pass>, so that a run builds only
# what it times. So is each <study>.cpp, linked with the first pass. programs.json tells the driver all this.


set(kiln_field_number "(0|[1-9][0-9]*)")
set(kiln_field_sizes "${kiln_field_number}(x${kiln_field_number})*")
set(kiln_field_word "[a-z][a-z0-9_]*")

# Reads `generated` and `common` from its caller.
function(_kiln_compile_for_layer target)
  target_include_directories(${target} PRIVATE "${generated}")
  target_link_libraries(${target} PRIVATE ${common})
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM kiln_bench_headers)
  endif()
endfunction()

# Reads `arg_PASSES`, `arg_OPTIONAL_PASSES` and `arg_STUDIES` too.
function(_kiln_add_programs program)
  if(NOT arg_PASSES)
    add_executable(${program} kiln.cpp)
    _kiln_compile_for_layer(${program})
    return()
  endif()
  list(POP_FRONT arg_PASSES first)
  add_library(${program} OBJECT ${first}.cpp)
  _kiln_compile_for_layer(${program})
  add_executable(${program}.${first} $<TARGET_OBJECTS:${program}>)
  target_link_libraries(${program}.${first} PRIVATE ${common})
  foreach(part IN LISTS arg_PASSES arg_OPTIONAL_PASSES arg_STUDIES)
    add_executable(${program}.${part} ${part}.cpp)
    _kiln_compile_for_layer(${program}.${part})
    if(NOT part IN_LIST arg_PASSES)
      set_target_properties(${program}.${part} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
    if(part IN_LIST arg_STUDIES)
      target_sources(${program}.${part} PRIVATE $<TARGET_OBJECTS:${program}>)
    endif()
  endforeach()
endfunction()

function(_kiln_add_layer suite place header row columns common)
  string(REPLACE "," ";" cells "${row}")
  list(LENGTH header expected)
  list(LENGTH cells actual)
  if(NOT actual EQUAL expected)
    message(FATAL_ERROR "kiln: ${place} has ${actual} fields, not ${expected}")
  endif()

  file(READ "${CMAKE_CURRENT_SOURCE_DIR}/layer.hpp.in" code)
  foreach(entry name=word family=word ${columns})
    string(REPLACE "=" ";" entry "${entry}")
    list(GET entry 0 column)
    list(GET entry 1 kind)
    list(FIND header ${column} position)
    if(position EQUAL -1)
      message(FATAL_ERROR "kiln: ${suite}.csv has no column '${column}'")
    endif()
    list(GET cells ${position} value)
    if(NOT value MATCHES "^${kiln_field_${kind}}$")
      message(FATAL_ERROR "kiln: ${place}, column '${column}': '${value}' is not of the kind '${kind}'")
    endif()
    if(column STREQUAL "name")
      set(name "${value}")
    elseif(kind STREQUAL "sizes")
      string(REPLACE "x" ", " value "${value}")
    endif()
    string(REPLACE "@${column}@" "${value}" code "${code}")
  endforeach()
  if(NOT "${suite}/${name}" MATCHES "${KILN_BENCHMARK_LAYERS}")
    return()
  endif()

  set(layer ${suite}_${name})
  if(TARGET bench_${layer})
    message(FATAL_ERROR "kiln: ${place} repeats the name '${name}'")
  endif()
  set(generated "${CMAKE_CURRENT_BINARY_DIR}/layers/${layer}")
  kiln_write_file("${generated}/layer.hpp" "${code}")
    _kiln_add_programs(bench_${layer})


  # `scripts/bench --footprint` times this target's compile command.
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/footprint.cpp")
    add_library(footprint_${layer} OBJECT EXCLUDE_FROM_ALL footprint.cpp)
    target_include_directories(footprint_${layer} PRIVATE "${generated}")
    target_link_libraries(footprint_${layer} PRIVATE kiln_development)
    target_compile_definitions(footprint_${layer} PRIVATE KILN_BENCH_LAYOUT=channels_last)
  endif()
endfunction()

function(kiln_add_benchmark)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "SUITES;COLUMNS;SOURCES;ONEDNN;PASSES;OPTIONAL_PASSES;STUDIES")
  set(common kiln_bench_support)
  if(TARGET DNNL::dnnl)
    list(APPEND arg_SOURCES ${arg_ONEDNN})
  endif()
  if(arg_SOURCES)
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME operator)
    set(common kiln_bench_common_${operator})
    add_library(${common} STATIC ${arg_SOURCES})
    target_link_libraries(${common} PUBLIC kiln_bench_support)
  endif()
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/programs.json"
       "{\"suites\": \"${arg_SUITES}\", \"passes\": \"${arg_PASSES}\", "
       "\"optional_passes\": \"${arg_OPTIONAL_PASSES}\", \"studies\": \"${arg_STUDIES}\"}\n")


  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS layer.hpp.in)
  foreach(suite IN LISTS arg_SUITES)
    set(path "${PROJECT_SOURCE_DIR}/benchmarks/suite/${suite}.csv")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
    file(READ "${path}" text)
    string(REGEX REPLACE "[][;\\]" "?" text "${text}") # These would change how CMake splits a list.
    string(REGEX REPLACE "\r?\n" ";" rows "${text}")
    list(POP_FRONT rows header)
    string(REPLACE "," ";" header "${header}")
    set(line 1)
    foreach(row IN LISTS rows)
      math(EXPR line "${line} + 1")
      if(NOT row STREQUAL "")
        _kiln_add_layer(${suite} "${suite}.csv line ${line}" "${header}" "${row}" "${arg_COLUMNS}" ${common})
      endif()
    endforeach()
  endforeach()
endfunction()
