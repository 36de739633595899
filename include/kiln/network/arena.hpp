// kiln::arena: one piece of memory for all of a network's inner tensors and all of its layers' scratch.
//
//     step 1   | t1      | scratch...
//     step 2   | t1      | t2   | scratch...
//     step 3   | t3 |    | t2   | scratch...
//
// The exporter knows the tensors' sizes and lifetimes, and so places them. A layer's scratch depends on the instruction
// set and the threads, so the exporter only says where it may start, and the compiler works out the total.
#pragma once

#include <array>
#include <cstddef>
#include <kiln/exec/scratch.hpp>
#include <kiln/tensor/validate.hpp>
#include <kiln/tensor/view.hpp>
#include <span>

namespace kiln {

/// A layout given by its strides, in elements: a slice, a transpose or a part of a concatenation.
template <index_t Sample, index_t Channel, index_t... Spatial>
struct strided {
  KILN_DETAIL_INLINE static constexpr kiln::strides strides(shape /*unused*/) {
    return {.sample = Sample, .channel = Channel, .spatial = {Spatial...}};
  }
};

inline namespace KILN_DETAIL_TARGET {

/// Says that a pass of an operator takes the arena from byte `Start` on as its scratch.
template <index_t Start, class Op, pass Pass>
struct scratch_from {
  static constexpr detail::scratch_need need = detail::operator_access::need<Op, Pass>(0);
  static constexpr index_t end = Start + static_cast<index_t>(need.bytes(1));
};

/// The memory of one call: the caller's scratch, or else its own. Tensors lie in the first `TensorBytes`.
template <index_t TensorBytes, class... Scratches>
class arena {
  static constexpr detail::scratch_need need = [] {
    index_t end = TensorBytes;
    index_t per_thread = 0;
    for (const index_t each : std::array<index_t, sizeof...(Scratches)>{Scratches::end...})
      end = detail::max(end, each);
    for (const index_t each : std::array<index_t, sizeof...(Scratches)>{Scratches::need.per_thread...}) {
      per_thread = detail::max(per_thread, detail::round_up(each, detail::cache_line));
    }
    return detail::scratch_need{end - per_thread, per_thread};
  }();

 public:
  /// A base that gives a class its kiln::scratch_bytes.
  class user {
    friend detail::operator_access;
    static constexpr detail::scratch_need scratch_for(detail::pass_tag<pass::forward> /*unused*/) { return need; }
  };

  /// Memory for one thread, in an object whose calls must not allocate. Firmware always lends its own.
  class reserve {
   public:
    /// The caller's scratch if there is one, or if this is too small.
    std::span<std::byte> unless(std::span<std::byte> lent, int threads) {
      const bool needed = lent.data() == nullptr && lent.empty() && need.bytes(threads) <= bytes_.size();
      return needed ? std::span<std::byte>(bytes_) : lent;
    }

   private:
#if defined(KILN_NO_HEAP)
    std::array<std::byte, 0> bytes_{};
#else
    std::array<std::byte, need.bytes(1)> bytes_{};
#endif
  };

  arena(std::span<std::byte> scratch, int threads) : space_(scratch, need, threads) {}

  /// Name a call's tensors for open().
  template <class View>
  static auto input(const char* name, const View& v) {
    return detail::input(name, v);
  }
  template <class View>
  static auto output(const char* name, const View& v) {
    return detail::output(name, v);
  }

  /// Checks the tensors and the scratch as an operator does, and allocates if there is no scratch. It comes first.
  template <class... Arguments>
  status open(const Arguments&... arguments) {
    const status s = detail::validate(arguments..., space_.as_argument());
    return s.ok() ? space_.acquire() : s;
  }

  /// The tensor that starts at a byte.
  template <class Spec>
  [[nodiscard]] view<Spec> at(index_t start) const {
    return view<Spec>(reinterpret_cast<typename Spec::element*>(space_.shared<std::byte>() + start));
  }

  /// All from a byte on.
  [[nodiscard]] std::span<std::byte> from(index_t start) const {
    return {space_.shared<std::byte>() + start, static_cast<std::size_t>(need.start_of(space_.threads()) - start)};
  }

 private:
  detail::scratch_space space_;
};

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln
