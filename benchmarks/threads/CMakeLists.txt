add_executable(bench_threads EXCLUDE_FROM_ALL layers.cpp measure.cpp)
target_link_libraries(bench_threads PRIVATE kiln_development Threads::Threads $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
target_include_directories(bench_threads PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_compile_definitions(bench_threads PRIVATE KILN_TEST_SHARE_INDEX=0 KILN_TEST_SHARE_COUNT=1)
