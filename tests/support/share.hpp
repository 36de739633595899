// Spreading cases over builds: each build of the CI matrix compiles only its share of a sweep.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>

namespace test {

template <int I, class F>
void run_if_in_share(F& body) {
  if constexpr (I % KILN_TEST_SHARE_COUNT == KILN_TEST_SHARE_INDEX) body.template operator()<I>();
}

/// Calls `body.template operator()<I>()` for this build's share of the I below Count, and instantiates no other.
template <int Count, class F>
void for_share_of(F body) {
  static_assert(Count >= KILN_TEST_SHARE_COUNT, "every build must get a case");
  [&]<int... I>(std::integer_sequence<int, I...>) { (run_if_in_share<I>(body), ...); }
  (std::make_integer_sequence<int, Count>{});
}

/// Seeded random numbers (SplitMix64) that also work at compile time, for drawing shapes.
class dice {
 public:
  constexpr explicit dice(std::uint64_t seed) : state_(seed) {}

  constexpr std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31U);
  }

  constexpr std::ptrdiff_t below(std::ptrdiff_t bound) {
    return static_cast<std::ptrdiff_t>(next() % static_cast<std::uint64_t>(bound));
  }

  template <class T>
  constexpr T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<std::ptrdiff_t>(choices.size()))];
  }

  /// From -1 up to 1.
  constexpr double uniform() { return static_cast<double>(next() >> 11U) * 0x1p-52 - 1; }

 private:
  std::uint64_t state_;
};

}  // namespace test
