# The round trip against NumPy. It is left out if no python3 has NumPy, unless KILN_REQUIRE_NUMPY is set.

find_program(KILN_NUMPY_PYTHON python3 DOC "A Python that has NumPy")
execute_process(COMMAND "${KILN_NUMPY_PYTHON}" -c "import numpy" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
if(failed AND KILN_REQUIRE_NUMPY)
  message(FATAL_ERROR "kiln: ${KILN_NUMPY_PYTHON} has no NumPy. Name another Python in KILN_NUMPY_PYTHON.")
endif()

add_executable(npy_copy copy.cpp)
target_link_libraries(npy_copy PRIVATE kiln_development)
target_include_directories(npy_copy PRIVATE ..)
if(failed)
  message(STATUS "kiln: NumPy was not found, so the test npy.numpy is left out")
else()
  add_test(NAME npy.numpy COMMAND "${KILN_NUMPY_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/numpy_test.py" $<TARGET_FILE:npy_copy>)
endif()

# fuzz.sh compiles this for itself. The target gives editors and linters its flags.
add_library(npy_fuzz OBJECT EXCLUDE_FROM_ALL fuzz.cpp)
target_link_libraries(npy_fuzz PRIVATE kiln_development)
