# Installs the headers, a CMake package and a pkg-config file, which all work wherever the prefix is moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/kiln")
set(pkgconfig_dir "${CMAKE_INSTALL_DATADIR}/pkgconfig")

install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/kiln" TYPE INCLUDE FILES_MATCHING PATTERN "*.hpp")
install(TARGETS kiln EXPORT kiln INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT kiln NAMESPACE kiln:: FILE kiln-targets.cmake DESTINATION "${package_dir}")

# An xsimd that kiln had to fetch would vanish with the build folder, so it is installed too, in a folder of its own.
list(GET xsimd_headers 0 xsimd_folder)
cmake_path(IS_PREFIX KILN_DEPENDENCY_DIR "${xsimd_folder}" NORMALIZE bundles_xsimd)
if(bundles_xsimd)
  set(licence "${xsimd_folder}/../LICENSE")
  file(GLOB conda_record "${xsimd_folder}/../conda-meta/xsimd-*.json")
  if(conda_record)
    file(READ "${conda_record}" record)
    string(JSON package ERROR_VARIABLE ignored GET "${record}" extracted_package_dir)
    set(licence "${package}/info/licenses/LICENSE")
  endif()
  install(DIRECTORY "${xsimd_folder}/xsimd" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/kiln-xsimd")
  install(FILES "${licence}" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/kiln-xsimd" OPTIONAL)
  set(pc_requires "")
  set(pc_xsimd " -isystem \${includedir}/kiln-xsimd")
else()
  set(pc_requires "xsimd >= 8.1, xsimd < 15")
  set(pc_xsimd "")
endif()

configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/kiln-config.cmake.in" package/kiln-config.cmake
                              INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
# Before 1.0, a minor release may change the interface.
write_basic_package_version_file("${PROJECT_BINARY_DIR}/package/kiln-config-version.cmake"
                                 COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES "${PROJECT_BINARY_DIR}/package/kiln-config.cmake" "${PROJECT_BINARY_DIR}/package/kiln-config-version.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/add_model.cmake" "${CMAKE_CURRENT_LIST_DIR}/optimize.cmake"
        DESTINATION "${package_dir}")

file(RELATIVE_PATH pc_includedir "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/kiln.pc.in" package/kiln.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/package/kiln.pc" DESTINATION "${pkgconfig_dir}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "kiln-${PROJECT_VERSION}")
  set(CPACK_SOURCE_GENERATOR TGZ)
  string(REGEX REPLACE "[][+.*?^$()|]" "." root "${PROJECT_SOURCE_DIR}")
  set(CPACK_SOURCE_IGNORE_FILES "^${root}/build[^/]*/" "/[.]git/" "/[.][a-z_]*cache/" "/__pycache__/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
