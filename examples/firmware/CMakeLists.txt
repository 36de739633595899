# The firmware's program on the host. run.sh builds it for the board, and compares the two.
add_executable(firmware_on_host host.cpp model.cpp program.cpp)
target_link_libraries(firmware_on_host PRIVATE kiln_development)
target_compile_definitions(firmware_on_host PRIVATE KILN_NO_HEAP)
target_compile_options(firmware_on_host PRIVATE -fno-exceptions -fno-rtti)

if(KILN_FULL_TESTS)
  add_test(NAME example.firmware_on_host COMMAND firmware_on_host)
endif()
