kiln_require(stb)

add_library(upscale_parts STATIC image_file.cpp orientation.cpp resample.cpp scene.cpp stb.cpp)
target_link_libraries(upscale_parts PUBLIC kiln_development stb::stb)
kiln_optimize(upscale_parts resample.cpp)

add_executable(upscale main.cpp)
target_link_libraries(upscale PRIVATE upscale_parts)

if(KILN_FULL_TESTS)
  add_executable(upscale_test upscale_test.cpp)
  target_link_libraries(upscale_test PRIVATE upscale_parts kiln_test_support)
  add_test(NAME example.upscale COMMAND upscale_test)
  if(NOT CMAKE_CROSSCOMPILING)
    add_test(NAME example.upscale.command COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/command_test.sh" $<TARGET_FILE:upscale>)
  endif()
endif()
