// A unit for another instruction set, which makes and uses the pools of executors_test.cpp.
#if !defined(KILN_NO_SIMD)
#define KILN_NO_SIMD
#endif
#include <kiln/core/isa.hpp>
#include <string_view>

#include "other_isa.hpp"

static_assert(std::string_view(kiln::isa) == "scalar");

std::unique_ptr<kiln::thread_pool> test::make_pool_elsewhere(int threads) {
  return std::make_unique<kiln::thread_pool>(threads);
}

void test::run_elsewhere(kiln::thread_pool& pool, kiln::index_t tasks, const task_function& f) { pool.run(tasks, f); }
