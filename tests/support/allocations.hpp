// Replaces operator new, to count allocations and make them fail. Include it in one file of an executable.
#pragma once

#include <atomic>
#include <cstdlib>
#include <new>

namespace test {

inline std::atomic<long> allocations{0};
inline std::atomic<long> releases{0};
inline std::atomic<bool> heap_is_full{false};

inline void* counted_allocation(std::size_t bytes, std::size_t alignment) noexcept {
  if (heap_is_full) return nullptr;
  ++allocations;
  return std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
}

inline void counted_release(void* memory) noexcept {
  releases += memory != nullptr ? 1 : 0;
  std::free(memory);
}

inline void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace test

// NOLINTBEGIN(misc-definitions-in-headers,readability-inconsistent-declaration-parameter-name)
[[gnu::noinline]] void* operator new(std::size_t bytes) { return test::or_throw(test::counted_allocation(bytes, 16)); }
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*unused*/) noexcept {
  return test::counted_allocation(bytes, 16);
}
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return test::or_throw(test::counted_allocation(bytes, static_cast<std::size_t>(alignment)));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { test::counted_release(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*unused*/) noexcept { test::counted_release(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t /*unused*/) noexcept {
  test::counted_release(memory);
}
// NOLINTEND(misc-definitions-in-headers,readability-inconsistent-declaration-parameter-name)
