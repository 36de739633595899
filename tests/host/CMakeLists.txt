# kiln inside other people's programs: among their macros, and under their flags and floating-point modes.

add_executable(host_system system.cpp)
target_link_libraries(host_system PRIVATE kiln_development Threads::Threads)
add_test(NAME host.system COMMAND host_system)

add_executable(host_modes modes.cpp)
target_link_libraries(host_modes PRIVATE kiln_development)
add_test(NAME host.modes COMMAND host_modes)
foreach(flag fast-math no-fast-math)
  add_library(host_${flag} OBJECT operators.cpp)
  target_link_libraries(host_${flag} PRIVATE kiln_development)
  target_compile_options(host_${flag} PRIVATE -f${flag})
  target_link_libraries(host_modes PRIVATE host_${flag})
endforeach()

find_program(KILN_PYTHON python3)
if(KILN_PYTHON)
  list(TRANSFORM xsimd_headers PREPEND "-idirafter" OUTPUT_VARIABLE xsimd_flags)
  add_test(NAME host.headers COMMAND "${KILN_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/check.py" "${CMAKE_CXX_COMPILER}" ${xsimd_flags})
endif()
