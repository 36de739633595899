// The checks that every call makes on its buffers before it writes anything.
#pragma once

#include <array>
#include <cstdint>
#include <kiln/core/status.hpp>
#include <kiln/tensor/optional.hpp>
#include <kiln/tensor/view.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// The bytes that one sample touches, and the step to the next. Strides are in bytes.
struct byte_pattern {
  index_t element_bytes;
  index_t sample;
  std::array<memory_axis, 5> axes;
};

template <class Spec>
inline constexpr byte_pattern byte_pattern_of = [] {
  constexpr placement p = placement_of<Spec>;
  constexpr index_t bytes = sizeof(typename Spec::element);
  byte_pattern result{bytes, p.strides.sample * bytes, sample_axes(p.strides, p.extent)};
  for (memory_axis& axis : result.axes) axis.stride = saturating_mul(axis.stride, bytes);
  return result;
}();

/// The memory of one argument: everything from `begin` to `end` if there is no pattern.
struct footprint {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  const byte_pattern* pattern = nullptr;
  index_t batch = 0;
};

/// The length of the interval that holds all of a footprint's addresses, modulo `period`.
inline index_t reach_modulo(const footprint& f, index_t period) {
  if (f.pattern == nullptr) return static_cast<index_t>(f.end - f.begin);
  index_t reach = f.pattern->element_bytes + f.pattern->sample % period * (f.batch - 1);
  for (const memory_axis& axis : f.pattern->axes) reach += axis.stride % period * (axis.count - 1);
  return reach;
}

/// Whether two footprints whose ranges cross keep to different parts of every pixel, row or sample, as disjoint slices
/// of one buffer do. A false answer proves nothing.
[[gnu::cold]] inline bool interleave_cleanly(const footprint& a, const footprint& b) {
  const auto apart = [&](index_t period) {
    if (period <= 0) return false;
    const auto p = static_cast<std::uintptr_t>(period);
    const auto gap = static_cast<index_t>((b.begin % p + p - a.begin % p) % p);
    return reach_modulo(a, period) <= gap && reach_modulo(b, period) <= period - gap;
  };
  for (const byte_pattern* pattern : {a.pattern, b.pattern}) {
    if (pattern == nullptr) continue;
    if (apart(pattern->sample)) return true;
    for (const memory_axis& axis : pattern->axes) {
      if (apart(axis.stride)) return true;
    }
  }
  return false;
}

/// One argument of a call. `InPlaceWith` is the position of an earlier argument that may be the very same tensor.
template <bool Written, int InPlaceWith = -1>
struct argument {
  static constexpr bool written = Written;
  static constexpr int in_place_with = InPlaceWith;

  const char* name;
  errc fault = errc::ok;
  index_t batch = dynamic;  ///< Stays `dynamic` if it need not agree with the others.
  footprint memory{};
  index_t given = 0;  ///< As in a status.
  index_t needed = 0;
};

/// What is wrong with a view on its own.
template <class View>
KILN_DETAIL_INLINE constexpr errc fault_of(const View& v) {
  using spec = spec_of<View>;
  if (is_dynamic<spec> && !is_valid_batch<spec>(v.batch())) return errc::invalid_argument;
  if (v.size() != spec::size(v.batch())) return errc::size_mismatch;
  // GCC cannot compare the address of a temporary with null at compile time.
  if (std::is_constant_evaluated() && !__builtin_constant_p(v.data() == nullptr)) return errc::ok;
  return v.data() == nullptr && v.size() > 0 ? errc::null_pointer : errc::ok;
}

/// The same as a status. A range of the wrong length needs that of the nearest whole batch.
template <class View>
KILN_DETAIL_INLINE constexpr status status_of(const char* name, const View& v) {
  using spec = spec_of<View>;
  const errc fault = fault_of(v);
  if (fault != errc::size_mismatch) return {fault, name};
  const index_t below = spec::size(v.batch());
  const index_t above = is_dynamic<spec> ? spec::size(v.batch() + 1) : below;
  return {fault, name, v.size(), below > 0 && v.size() - below < above - v.size() ? below : above};
}

template <class Argument, tensor_like View>
KILN_DETAIL_INLINE Argument describe(const char* name, const View& v) {
  using spec = spec_of<View>;
  constexpr placement p = placement_of<spec>;
  constexpr std::uintptr_t bytes = sizeof(typename spec::element);
  const status s = status_of(name, v);
  Argument result{name, s.code, is_dynamic<spec> ? v.batch() : dynamic, {}, s.given, s.needed};
  if (result.fault == errc::ok && v.size() > 0) {
    const std::uintptr_t begin = reinterpret_cast<std::uintptr_t>(v.data()) + std::uintptr_t{p.strides.origin} * bytes;
    const auto length = static_cast<std::uintptr_t>((v.batch() - 1) * p.strides.sample + p.reach);
    result.memory = {begin, begin + length * bytes, &byte_pattern_of<spec>, v.batch()};
  }
  return result;
}

template <class Argument, class View>
KILN_DETAIL_INLINE Argument describe(const char* name, const optional_view<View>& v) {
  return v.given() ? describe<Argument>(name, v.view()) : Argument{name};
}

/// A view, or an optional one, that the call reads.
template <class View>
KILN_DETAIL_INLINE auto input(const char* name, const View& v) {
  return describe<argument<false>>(name, v);
}

/// A view, or an optional one, that the call writes.
template <int InPlaceWith = -1, class View>
KILN_DETAIL_INLINE auto output(const char* name, const View& v) {
  return describe<argument<true, InPlaceWith>>(name, v);
}

KILN_DETAIL_INLINE bool ranges_cross(const footprint& a, const footprint& b) {
  return (static_cast<int>(a.begin < b.end) & static_cast<int>(b.begin < a.end)) != 0;
}

/// Whether the range of any output crosses that of another argument, other than in place. `first` is at `Position`.
/// It has no branches, since a call with ten arguments has over forty pairs.
template <int Position, class First, class... Rest>
KILN_DETAIL_INLINE bool any_ranges_cross([[maybe_unused]] const First& first, const Rest&... rest) {
  if constexpr (sizeof...(Rest) > 0) {
    return (static_cast<int>((First::written || Rest::written) && ranges_cross(first.memory, rest.memory) &&
                             (Rest::in_place_with != Position || first.memory.begin != rest.memory.begin)) |
            ... | static_cast<int>(any_ranges_cross<Position + 1>(rest...))) != 0;
  }
  return false;
}

struct listed_argument {
  const char* name;
  footprint memory;
  bool written;
  int in_place_with;
};

/// The name of the first output that overlaps another argument, or null.
[[gnu::cold]] KILN_DETAIL_NOINLINE inline const char* find_overlap(const listed_argument* all, int count) {
  for (int i = 0; i < count; ++i) {
    for (int j = i + 1; j < count; ++j) {
      const listed_argument& a = all[i];
      const listed_argument& b = all[j];
      const bool in_place = b.in_place_with == i && a.memory.begin == b.memory.begin;
      if (!(a.written || b.written) || in_place || !ranges_cross(a.memory, b.memory)) continue;
      if (!interleave_cleanly(a.memory, b.memory)) return b.written ? b.name : a.name;
    }
  }
  return nullptr;
}

/// Checks each argument, that all dynamic batches agree, and that no output overlaps another argument.
template <class... Arguments>
KILN_DETAIL_INLINE status validate(const Arguments&... arguments) {
  status result;
  index_t batch = dynamic;
  const auto passes = [&](const auto& a) KILN_DETAIL_LAMBDA_INLINE {
    if (batch == dynamic) batch = a.batch;
    if (a.fault != errc::ok) {
      result = {a.fault, a.name, a.given, a.needed};
    } else if (a.batch != dynamic && a.batch != batch) {
      result = {errc::size_mismatch, a.name, a.batch, batch};
    }
    return result.ok();
  };
  if (!(passes(arguments) && ...)) return result;
  if (any_ranges_cross<0>(arguments...)) [[unlikely]] {
    const listed_argument all[] = {{arguments.name, arguments.memory, Arguments::written, Arguments::in_place_with}...};
    if (const char* name = find_overlap(all, sizeof...(Arguments))) return {errc::overlap, name};
  }
  return {};
}

template <class Rules>
void instantiate() {
  static_assert(sizeof(Rules) > 0);
}

/// Checks a class of assertions from a constexpr function. That stays valid if one fails, so no second error follows.
template <class Rules>
KILN_DETAIL_INLINE constexpr void enforce() {
  static_cast<void>(&instantiate<Rules>);
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
