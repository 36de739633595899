add_executable(max_pool_grad_grad main.cpp)
target_link_libraries(max_pool_grad_grad PRIVATE kiln_development)
kiln_optimize(max_pool_grad_grad)

if(KILN_FULL_TESTS)
  add_test(NAME example.max_pool_grad_grad COMMAND max_pool_grad_grad --small)
  add_test(NAME example.max_pool_grad_grad.usage COMMAND max_pool_grad_grad --large)
  set_tests_properties(example.max_pool_grad_grad.usage PROPERTIES PASS_REGULAR_EXPRESSION "^usage: ")
endif()
