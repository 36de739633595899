# The project that check.sh configures: it asks for one dependency, or downloads one archive.
cmake_minimum_required(VERSION 3.21)
project(dependencies LANGUAGES NONE)

include(../../../cmake/dependencies.cmake)
if(ARCHIVE)
  file(SHA256 "${ARCHIVE}" sha256)
  _kiln_download("file://${ARCHIVE}" ${sha256} "${KILN_DEPENDENCY_DIR}/unpacked")
else()
  kiln_require(${NAME})
endif()
