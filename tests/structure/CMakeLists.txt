# check_spills.py compiles this for itself. The target gives editors and linters its flags.
add_library(spill_kernels OBJECT EXCLUDE_FROM_ALL kernels.cpp)
target_link_libraries(spill_kernels PRIVATE kiln_development)
