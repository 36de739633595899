# check.py compiles this for itself. The target gives editors and linters its flags.
add_library(stack_layers OBJECT EXCLUDE_FROM_ALL layers.cpp)
target_link_libraries(stack_layers PRIVATE kiln_development)
