// Guarded, poisoned memory for a tensor, laid out by the documented formula and not by kiln's code.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <kiln/tensor.hpp>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <support/values.hpp>

namespace test {

/// Bytes of 0xff, which is NaN in every floating-point type, that touch an inaccessible page.
class guarded_bytes {
 public:
  enum class guard { after, before };

  explicit guarded_bytes(std::size_t size, guard side = guard::after) : size_(size) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t open = (size / page + 2) * page;
    mapped_ = open + 2 * page;
    base_ = static_cast<std::byte*>(mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (base_ == MAP_FAILED || mprotect(base_ + page, open, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    open_ = {base_ + page, open};
    data_ = side == guard::after ? open_.data() + open - size : open_.data();
    poison();
  }
  guarded_bytes(const guarded_bytes&) = delete;
  guarded_bytes& operator=(const guarded_bytes&) = delete;
  ~guarded_bytes() { munmap(base_, mapped_); }

  void poison() { std::memset(open_.data(), 0xff, open_.size()); }
  [[nodiscard]] std::span<std::byte> span() const { return {data_, size_}; }

  static bool is_poison(const std::byte* first, const std::byte* last) {
    return std::all_of(first, last, [](std::byte b) { return b == std::byte{0xff}; });
  }
  [[nodiscard]] bool margins_intact() const {
    return is_poison(open_.data(), data_) && is_poison(data_ + size_, open_.data() + open_.size());
  }
  [[nodiscard]] bool untouched() const { return is_poison(open_.data(), open_.data() + open_.size()); }

 private:
  std::size_t size_;
  std::size_t mapped_ = 0;
  std::byte* base_ = nullptr;
  std::byte* data_ = nullptr;
  std::span<std::byte> open_;
};

/// The part of buffer that does not depend on the spec, so that it is compiled once for each element type.
template <class T>
class element_buffer {
 public:
  element_buffer(const coordinates& dims, int axes, const kiln::strides& strides, guarded_bytes::guard side)
      : dims_(dims), axes_(axes), strides_(strides), bytes_(stored() * sizeof(T), side) {}

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(bytes_.span().data()); }
  [[nodiscard]] const coordinates& dims() const { return dims_; }
  [[nodiscard]] bool untouched() const { return bytes_.untouched(); }
  [[nodiscard]] std::vector<std::byte> bits() const { return {bytes_.span().begin(), bytes_.span().end()}; }
  void poison() { bytes_.poison(); }

  /// Leaves gaps and unused lanes poisoned.
  [[gnu::noinline]] void assign(const values& from) {
    for_each_index(dims_, [&](const coordinates& at) { data()[offset(at)] = static_cast<T>(from[at]); });
  }

  [[nodiscard, gnu::noinline]] values read() const {
    values result(dims_);
    for_each_index(dims_, [&](const coordinates& at) { result[at] = static_cast<double>(data()[offset(at)]); });
    return result;
  }

  /// Empty if this is a right output: every element within `allowed` of `wanted` (NaN and infinities must match),
  /// unused lanes zero, and all else still poison. Otherwise it names the first fault.
  [[nodiscard, gnu::noinline]] std::string fault(const values& wanted, double allowed) const {
    if (wanted.dims != dims_) return "the dims differ";
    std::ostringstream text;
    text.precision(17);
    std::vector<std::byte> rest = bits();
    for_each_index(whole_blocks(), [&](const coordinates& at) {
      const auto got = static_cast<double>(data()[offset(at)]);
      const bool used = at[1] < dims_[1];
      const double want = used ? wanted[at] : 0;
      const bool right =
          got == want || (std::isnan(got) && std::isnan(want)) || (used && std::abs(got - want) <= allowed);
      if (!right && text.tellp() == 0) {
        text << "at (" << at[0] << ", " << at[1] << ", " << at[2] << ", " << at[3] << ", " << at[4] << ") got " << got
             << ", wanted " << want << " within " << allowed;
      }
      std::memset(&rest[offset(at) * sizeof(T)], 0xff, sizeof(T));
    });
    if (!guarded_bytes::is_poison(rest.data(), rest.data() + rest.size())) text << " a gap was written";
    if (!bytes_.margins_intact()) text << " a byte outside the buffer was written";
    return text.str();
  }

  [[nodiscard]] std::size_t stored() const {
    const coordinates d = whole_blocks();
    if (d[0] * d[2] * d[3] * d[4] == 0) return 0;
    return std::max(static_cast<std::size_t>(d[0] * strides_.sample),
                    offset({d[0] - 1, d[1] - 1, d[2] - 1, d[3] - 1, d[4] - 1}) + 1);
  }

  [[nodiscard]] std::size_t offset(const coordinates& at) const {
    index_t result = strides_.origin + at[0] * strides_.sample;
    result += at[1] / strides_.block * strides_.channel + at[1] % strides_.block;
    for (int i = 0; i < axes_; ++i) result += at[5 - axes_ + i] * strides_.spatial[i];
    return static_cast<std::size_t>(result);
  }

 private:
  [[nodiscard]] coordinates whole_blocks() const {
    coordinates result = dims_;
    while (result[1] % strides_.block != 0) ++result[1];
    return result;
  }

  coordinates dims_;
  int axes_;
  kiln::strides strides_;
  guarded_bytes bytes_;
};

template <class Spec>
class buffer : public element_buffer<typename Spec::element> {
 public:
  /// Poisoned. `batch` counts only if the spec's N is dynamic.
  explicit buffer(index_t batch = 1, guarded_bytes::guard side = guarded_bytes::guard::after)
      : element_buffer<typename Spec::element>(dims_of<Spec>(batch), Spec::axes, strides(batch), side) {}

  explicit buffer(const values& contents, guarded_bytes::guard side = guarded_bytes::guard::after)
      : buffer(contents.dims[0], side) {
    this->assign(contents);
  }

  [[nodiscard]] kiln::view<Spec> view() const {
    if constexpr (Spec::dims[0] == kiln::dynamic) {
      return kiln::view<Spec>(this->data(), this->dims()[0]);
    } else {
      return kiln::view<Spec>(this->data());
    }
  }

 private:
  static kiln::strides strides(index_t batch) {
    kiln::shape s{dims_of<Spec>(batch)[0], Spec::dims[1], Spec::axes, {}};
    std::copy(Spec::dims.begin() + 2, Spec::dims.end(), s.spatial.begin());
    return Spec::layout::strides(s);
  }
};

}  // namespace test
