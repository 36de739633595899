kiln_add_benchmark(
  SUITES pool pool_extra
  COLUMNS op=word shape=sizes kernel=number stride=number padding=number
  ONEDNN onednn.cpp)
