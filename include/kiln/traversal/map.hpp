// The fronts of every elementwise call and every copy.
#pragma once

#include <kiln/traversal/operand.hpp>
#include <kiln/traversal/traverse.hpp>
#include <utility>

namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal {

template <class Large, class... Small>
constexpr bool check_broadcasts() {
  constexpr bool shaped = (broadcasts_to<operand_spec<Small>, operand_spec<Large>>() && ...);
  static_assert(shaped,
                "kiln: an input's sizes must each be the output's or 1, with the output's spatial axes or none");
  return shaped;
}

/// out = f(in...), with broadcasts. `names` is as for check_call().
template <class Executor, class F, class Out, class... In>
status map(const char* const* names, Executor& executor, const F& f, Out&& out, const In&... in) {
  if constexpr (check_writable<Out>() && check_broadcasts<Out, In...>()) {
    if (const status s = check_call<pairing::elementwise>(names, executor, out, in...); !s.ok()) return s;
    if constexpr (placed<Out>.cells > 0) {
      using real = real_for<Out, In...>;
      if (stored(out).batch() == 0) return {};
      traverse<walk_over(placed<Out>.extent, placed<Out>, placed<In>...), real>(
          executor, f, stored(out).batch(), values_of(out), input_values<real, In>{in}.pointer()...);
      zero_unused_lanes_of(out);
    }
  }
  return {};
}

/// Checks a call, and copies along a walk over `to` and `from`.
template <auto Walk, pairing Pairing = pairing::moving, class Executor, class From, class To>
status copy_along(const char* const* names, Executor& executor, const From& from, To& to) {
  if (const status s = check_call<Pairing>(names, executor, to, from); !s.ok()) return s;
  if constexpr (placed<To>.cells > 0) {
    const index_t batch = stored(to).batch();
    if (batch == 0) return {};
    if constexpr (std::is_same_v<typename spec_of<From>::element, typename spec_of<To>::element>) {
      traverse<Walk, real_for<To>>(executor, copying{}, batch, to.data(), read_only(from.data()));
    } else {
      traverse<Walk, real_for<To, From>>(executor, copying{}, batch, values_of(to), read_only(values_of(from)));
    }
    zero_unused_lanes_of(to);
  }
  return {};
}

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::traversal
