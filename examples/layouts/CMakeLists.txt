add_executable(layouts main.cpp)
target_link_libraries(layouts PRIVATE kiln_development)
kiln_optimize(layouts)

if(KILN_FULL_TESTS)
  add_test(NAME example.layouts COMMAND layouts)
endif()
