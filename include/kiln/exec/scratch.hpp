// Scratch: the temporary memory of a call, lent by the caller or allocated for the call's duration.
#pragma once

#include <cstddef>
#include <cstdint>
#include <kiln/core/integer.hpp>
#include <kiln/core/status.hpp>
#include <kiln/tensor/storage.hpp>
#include <kiln/tensor/validate.hpp>
#include <new>
#include <span>
#include <type_traits>

namespace kiln {

/// Names a function of an operator, for scratch_bytes.
enum class pass {
  forward,
  forward_packed,
  backward_data,
  backward_weights,
  forward_inference,
  forward_training,
  backward,
  backward_frozen,
  grad_grad,
};

namespace detail {

/// The bytes that a pass needs: one part for the whole call, and one for each thread. Each starts on a cache line.
struct scratch_need {
  index_t shared = 0;
  index_t per_thread = 0;

  [[nodiscard]] KILN_DETAIL_INLINE constexpr index_t start_of(index_t thread) const {
    return round_up(shared, cache_line) + thread * round_up(per_thread, cache_line);
  }

  /// With room to align a buffer that starts anywhere.
  [[nodiscard]] KILN_DETAIL_INLINE constexpr std::size_t bytes(int threads) const {
    return shared + per_thread == 0 ? 0 : static_cast<std::size_t>(start_of(max(threads, 1))) + cache_line - 1;
  }
};

/// What serves two steps in turn, on any number of threads. See scratch_space::reused_for().
constexpr scratch_need either(const scratch_need& a, const scratch_need& b) {
  const index_t per_thread = round_up(max(a.per_thread, b.per_thread), cache_line);
  return {max(a.start_of(1), b.start_of(1)) - per_thread, per_thread};
}

template <pass Pass>
using pass_tag = std::integral_constant<pass, Pass>;

/// An operator befriends this, and has a private `static constexpr scratch_need scratch_for(pass_tag<P>)` for each of
/// its passes.
struct operator_access {
  template <class Op, pass Pass>
  static constexpr auto need(int /*preferred*/) -> decltype(Op::scratch_for(pass_tag<Pass>{})) {
    return Op::scratch_for(pass_tag<Pass>{});
  }

  template <class Op, pass Pass>
  static constexpr scratch_need need(...) {
    static_assert(sizeof(Op) == 0, "kiln: scratch_bytes names a pass that this operator does not have");
    return {};
  }
};

}  // namespace detail

/// How much `.scratch` makes a pass run without allocating, on an executor of `threads` threads, whatever the batch.
template <class Op, pass Pass>
KILN_DETAIL_INLINE constexpr std::size_t scratch_bytes(int threads = 1) {
  constexpr detail::scratch_need need = detail::operator_access::need<Op, Pass>(0);
  return need.bytes(threads);
}

namespace detail::inline KILN_DETAIL_TARGET {

/// The scratch of one call. Make it, pass as_argument() to validate(), and then call acquire().
class scratch_space {
 public:
  KILN_DETAIL_INLINE scratch_space(std::span<std::byte> lent, scratch_need need, int threads)
      : lent_(lent), need_(need), threads_(threads) {}
  scratch_space(const scratch_space&) = delete;
  scratch_space& operator=(const scratch_space&) = delete;

#if !defined(KILN_NO_HEAP)
  KILN_DETAIL_INLINE ~scratch_space() {
    if (owned_ != nullptr) ::operator delete(owned_);
  }
#endif

  [[nodiscard]] KILN_DETAIL_INLINE argument<true> as_argument() const {
    if (threads_ < 1) return {"executor", errc::invalid_argument};
    if (lent_.data() == nullptr) return {"scratch", lent_.empty() ? errc::ok : errc::null_pointer};
    if (lent_.size() < need_.bytes(threads_)) {
      return {.name = "scratch",
              .fault = errc::scratch_too_small,
              .given = static_cast<index_t>(lent_.size()),
              .needed = needed()};
    }
    const auto begin = reinterpret_cast<std::uintptr_t>(lent_.data());
    return {.name = "scratch", .memory = lent_.empty() ? footprint{} : footprint{begin, begin + lent_.size()}};
  }

  KILN_DETAIL_INLINE status acquire() {
    if (need_.bytes(threads_) == 0) return {};
    std::byte* memory = lent_.data();
    if (memory == nullptr) {
#if defined(KILN_NO_HEAP)
      return {errc::scratch_too_small, "scratch", 0, needed()};
#else
      memory = owned_ = static_cast<std::byte*>(::operator new(need_.bytes(threads_), std::nothrow));
      if (memory == nullptr) return {errc::out_of_memory, "scratch"};
#endif
    }
    start_ = memory + (cache_line - reinterpret_cast<std::uintptr_t>(memory) % cache_line) % cache_line;
    return {};
  }

  /// The same acquired memory, laid out for one of the needs that either() joined.
  [[nodiscard]] KILN_DETAIL_INLINE scratch_space reused_for(scratch_need need) const {
    return {need, threads_, start_};
  }

  [[nodiscard]] KILN_DETAIL_INLINE int threads() const { return threads_; }

  template <class T>
  [[nodiscard]] KILN_DETAIL_INLINE T* shared() const {
    return reinterpret_cast<T*>(start_);
  }

  template <class T>
  [[nodiscard]] KILN_DETAIL_INLINE T* of_thread(int thread) const {
    return reinterpret_cast<T*>(start_ + need_.start_of(thread));
  }

 private:
  KILN_DETAIL_INLINE scratch_space(scratch_need need, int threads, std::byte* start)
      : need_(need), threads_(threads), start_(start) {}

  [[nodiscard]] KILN_DETAIL_INLINE index_t needed() const { return static_cast<index_t>(need_.bytes(threads_)); }

  std::span<std::byte> lent_;
  scratch_need need_;
  int threads_;
  std::byte* start_ = nullptr;
#if !defined(KILN_NO_HEAP)
  std::byte* owned_ = nullptr;
#endif
};

}  // namespace detail::inline KILN_DETAIL_TARGET
}  // namespace kiln
