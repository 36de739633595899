list(GET xsimd_headers 0 xsimd_folder)
foreach(route archive bundle git)
  add_test(NAME packaging.${route}
           COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/check.sh" ${route} "${CMAKE_COMMAND}" "${PROJECT_VERSION}"
                   "${xsimd_folder}")
  set_tests_properties(packaging.${route} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
                                                     "CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endforeach()
