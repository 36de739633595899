kiln_add_benchmark(SUITES norm norm_extra COLUMNS shape=sizes variant=word ONEDNN onednn.cpp)
