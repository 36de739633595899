# Compiles block REFUSAL of SOURCE with COMPILER, and compares the errors with the block's `// expect:` comment.
cmake_minimum_required(VERSION 3.21)

set(ENV{LC_ALL} C)
execute_process(COMMAND ${COMPILER} -DREFUSAL=${REFUSAL} "${SOURCE}" RESULT_VARIABLE failed ERROR_VARIABLE log
                ECHO_ERROR_VARIABLE)
if(REFUSAL EQUAL 0)
  if(failed)
    message(FATAL_ERROR "With no block chosen, the file must compile.")
  endif()
  return()
endif()

file(READ "${SOURCE}" text)
if(NOT text MATCHES "if REFUSAL == ${REFUSAL} +// expect: ([^\n]+)")
  message(FATAL_ERROR "Block ${REFUSAL} has no `// expect:` comment.")
endif()
string(STRIP "${CMAKE_MATCH_1}" expected)

string(REGEX MATCHALL "[0-9]: (fatal )?error: " errors "${log}")
list(LENGTH errors count)
if(NOT failed OR count EQUAL 0)
  message(FATAL_ERROR "No compile error, but expected: ${expected}")
elseif(expected STREQUAL "any")
  return()
endif()

# Clang prints the failed condition before the message, on the same line.
string(REGEX MATCH " error: [^\n]*" first "${log}")
string(FIND "${first}" "${expected}" position)
if(position EQUAL -1)
  message(FATAL_ERROR "The first error lacks: ${expected}")
elseif(count GREATER 1)
  message(FATAL_ERROR "More than one error.")
endif()
