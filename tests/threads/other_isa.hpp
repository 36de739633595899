// What other_isa_test.cpp defines. These link only if a pool is the same type in both units.
#pragma once

#include <functional>
#include <kiln/thread_pool.hpp>
#include <memory>

namespace test {

using task_function = std::function<void(kiln::index_t, int)>;

std::unique_ptr<kiln::thread_pool> make_pool_elsewhere(int threads);
void run_elsewhere(kiln::thread_pool& pool, kiln::index_t tasks, const task_function& f);

}  // namespace test
