// Pooling by its definition, in double: each window lists its inputs, and gradients are scattered through the lists.
#pragma once

#include <kiln/pool/config.hpp>
#include <support/values.hpp>
#include <vector>

namespace test {

class pool_reference {
 public:
  /// For an input of these dims, whose last `rank` spatial axes are its own.
  pool_reference(const kiln::pool_config& config, const coordinates& dims, int rank);

  [[nodiscard]] const coordinates& src_dims() const { return src_; }
  [[nodiscard]] const coordinates& dst_dims() const { return dst_; }

  /// For each output, the position in `values::data` of its winner. With `dst`, of the input that matches it, or -1.
  [[nodiscard]] std::vector<index_t> winners(const values& src, const values* dst = nullptr) const;

  /// `from` at each winner: the maxima, or grad_grad.
  [[nodiscard]] values pick(const std::vector<index_t>& winners, const values& from) const;
  [[nodiscard]] values scatter(const std::vector<index_t>& winners, const values& diff_dst) const;

  [[nodiscard]] values average(const values& src) const;
  [[nodiscard]] values spread(const values& diff_dst) const;

 private:
  struct window {
    std::vector<index_t> inputs;
    index_t divisor = 0;
  };

  static std::vector<window> list_windows(const kiln::pool_config& config, int axis, index_t size);

  /// Calls `body(output, inputs, divisor)` with positions in `values::data`.
  template <class F>
  void for_each_window(F body) const;

  coordinates src_;
  coordinates dst_;
  std::array<std::vector<window>, 3> windows_;
};

/// Few distinct values, so that maxima tie, with some negative infinities and NaNs.
values awkward_values(const coordinates& dims, std::uint64_t seed);

}  // namespace test
