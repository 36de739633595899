# A user's project, which takes kiln from the git URL in REPOSITORY, or else finds the installed version WANTED.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY "${REPOSITORY}" GIT_TAG release)
  FetchContent_MakeAvailable(kiln)
else()
  find_package(kiln ${WANTED} REQUIRED)
  find_package(kiln REQUIRED) # A second search must do no harm.
endif()

add_executable(user main.cpp layer.cpp)
target_compile_options(user PRIVATE -O0)
kiln_optimize(user layer.cpp)
target_link_libraries(user PRIVATE kiln::kiln)
install(TARGETS user)
