// Loops that do nothing but arithmetic, or nothing but move memory: what no implementation can beat.
#pragma once

#include <cstddef>
#include <functional>

namespace bench {

/// Independent multiply-adds in registers, on the widest vectors that the compiler's flags allow.
void run_fma_burst();
double fma_burst_flops();

/// Reads one buffer and writes another, side by side. Their sizes decide which cache holds them.
std::function<void()> make_traffic(std::size_t bytes_read, std::size_t bytes_written);

std::function<void()> make_copy(std::size_t bytes);

}  // namespace bench
