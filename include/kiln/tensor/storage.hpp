// kiln::tensor and kiln::static_tensor: the tensors that own their elements.
#pragma once

#include <array>
#include <cstddef>
#include <kiln/core/status.hpp>
#include <kiln/tensor/access.hpp>
#include <new>

namespace kiln {
namespace detail {

inline constexpr std::size_t cache_line = 64;

/// A cache line where vector loads gain from it, and no padding for small tensors or small processors.
constexpr std::size_t inline_alignment(std::size_t bytes, std::size_t natural) {
  return sizeof(void*) >= 8 && bytes >= 4 * cache_line ? cache_line : natural;
}

}  // namespace detail

/// A zeroed tensor on the heap, aligned to 64 bytes. A tensor that was moved from is empty.
template <class Spec>
class tensor : public detail::element_access<tensor<Spec>, Spec> {
  using element = typename Spec::element;

 public:
  KILN_DETAIL_INLINE tensor() requires(!detail::is_dynamic<Spec>) : size_(Spec::size()), batch_(Spec::dims[0]) {
    allocate(nullptr);
  }

  /// Fails as kiln::check does if the batch is negative or too large.
  KILN_DETAIL_INLINE explicit tensor(index_t batch) requires(detail::is_dynamic<Spec>) : batch_(batch) {
    if (!detail::is_valid_batch<Spec>(batch)) detail::fail({errc::invalid_argument, "batch"});
    size_ = Spec::size(batch);
    allocate(nullptr);
  }

  KILN_DETAIL_INLINE tensor(const tensor& other) : size_(other.size_), batch_(other.batch_) { allocate(other.data_); }
  KILN_DETAIL_INLINE tensor(tensor&& other) noexcept { swap(other); }

  /// Keeps its buffer if the sizes are equal, so that views of it stay valid.
  KILN_DETAIL_INLINE tensor& operator=(const tensor& other) {
    if (this == &other) return *this;
    if (size_ != other.size_) return *this = tensor(other);
    batch_ = other.batch_;
    fill(other.data_);
    return *this;
  }

  KILN_DETAIL_INLINE tensor& operator=(tensor&& other) noexcept {
    tensor taken(static_cast<tensor&&>(other));
    swap(taken);
    return *this;
  }

  KILN_DETAIL_INLINE ~tensor() { ::operator delete(data_, alignment); }

  [[nodiscard]] KILN_DETAIL_INLINE element* data() { return data_; }
  [[nodiscard]] KILN_DETAIL_INLINE const element* data() const { return data_; }
  [[nodiscard]] KILN_DETAIL_INLINE index_t size() const { return size_; }
  [[nodiscard]] KILN_DETAIL_INLINE index_t batch() const { return batch_; }

 private:
  static constexpr std::align_val_t alignment{detail::cache_line};

  [[nodiscard]] KILN_DETAIL_INLINE std::size_t bytes() const {
    return static_cast<std::size_t>(size_) * sizeof(element);
  }

  KILN_DETAIL_INLINE void allocate(const element* from) {
    if (size_ > 0) data_ = static_cast<element*>(::operator new(bytes(), alignment));
    fill(from);
  }

  /// Copies `from`, or zeroes if it is null.
  KILN_DETAIL_INLINE void fill(const element* from) {
    if (size_ <= 0) return;
    if (from != nullptr) {
      __builtin_memcpy(static_cast<void*>(data_), from, bytes());
    } else {
      __builtin_memset(static_cast<void*>(data_), 0, bytes());
    }
  }

  template <class T>
  KILN_DETAIL_INLINE static void exchange(T& a, T& b) noexcept {
    const T kept = a;
    a = b;
    b = kept;
  }

  KILN_DETAIL_INLINE void swap(tensor& other) noexcept {
    exchange(data_, other.data_);
    exchange(size_, other.size_);
    exchange(batch_, other.batch_);
  }

  element* data_ = nullptr;
  index_t size_ = 0;
  index_t batch_ = 0;
};

/// A tensor that holds its elements inline, and so needs no heap and works in constant expressions.
template <class Spec>
class static_tensor : public detail::element_access<static_tensor<Spec>, Spec> {
  static_assert(!detail::is_dynamic<Spec>, "kiln: a static_tensor needs a fixed N");

  using element = typename Spec::element;
  static constexpr auto length = static_cast<std::size_t>(Spec::size(Spec::dims[0]));

 public:
  KILN_DETAIL_INLINE constexpr static_tensor() : elements_{} {}

  /// Takes the elements in storage order.
  KILN_DETAIL_INLINE constexpr static_tensor(const std::array<element, length>& elements) requires(
      !detail::opaque<Spec>)
      : elements_(elements) {}

  [[nodiscard]] KILN_DETAIL_INLINE constexpr element* data() { return elements_.data(); }
  [[nodiscard]] KILN_DETAIL_INLINE constexpr const element* data() const { return elements_.data(); }
  [[nodiscard]] KILN_DETAIL_INLINE static constexpr index_t size() { return static_cast<index_t>(length); }
  [[nodiscard]] KILN_DETAIL_INLINE static constexpr index_t batch() { return Spec::dims[0]; }

 private:
  alignas(detail::inline_alignment(length * sizeof(element), alignof(element))) std::array<element, length> elements_;
};

}  // namespace kiln
