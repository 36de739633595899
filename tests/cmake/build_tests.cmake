# Tests of the build itself.

add_test(NAME build.consumer
         COMMAND "${CMAKE_CTEST_COMMAND}" --build-and-test "${CMAKE_CURRENT_LIST_DIR}/consumer"
                 "${CMAKE_CURRENT_BINARY_DIR}/consumer" --build-generator "${CMAKE_GENERATOR}"
                 --build-options -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS=-O0
                                 "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" "-DKILN_SOURCE=${PROJECT_SOURCE_DIR}"
                                 "-Dxsimd_DIR=${xsimd_DIR}" "-DKILN_DEPENDENCY_DIR=${KILN_DEPENDENCY_DIR}"
                                 "-DKILN_DEPENDENCY_SOURCES=installed;upstream" -DKILN_UPSTREAM_MIRROR=file:///nowhere
                 --test-command consumer)
add_test(NAME build.dependencies
         COMMAND bash "${CMAKE_CURRENT_LIST_DIR}/dependencies/check.sh" "${CMAKE_COMMAND}" "${CMAKE_GENERATOR}")
