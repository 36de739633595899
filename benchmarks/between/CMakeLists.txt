# A module that compare.py loads, so that kiln and its peers take turns on the same data.
add_library(bench_between MODULE EXCLUDE_FROM_ALL cases.cpp)
target_link_libraries(bench_between PRIVATE kiln_development)
