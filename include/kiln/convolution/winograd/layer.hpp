// The Winograd plans of a pass. Each is searched for only when it is asked for.
#pragma once

#include <kiln/convolution/winograd/search.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd {
/// `PackedBytes` is the size of a copy of the weights that scratch may hold.
template <class Tensors, job Job, index_t PackedBytes = 0>
struct candidates {
  using tensors = Tensors;
  static constexpr request asked{Tensors::problem, this_machine, Job, Tensors::accumulates, PackedBytes};
  static constexpr ranked_shapes shapes = rank_shapes(Tensors::problem, this_machine, Job);

  template <tile_shape Shape>
  static constexpr plan plan_for = planner(asked, Shape).best();
};

template <class Candidates, tile_shape Shape>
struct layer : Candidates::tensors {
  static constexpr winograd::plan plan = Candidates::template plan_for<Shape>;
};

/// A pass's shapes, cheapest first by the cost of their plans.
template <class Candidates>
class ranking {
  template <int Index>
  static constexpr tile_shape shape = Candidates::shapes.entries[Index];

  template <int Index = 0>
  static constexpr ranked_shapes rank(ranked_shapes result = {}) {
    if constexpr (Index < Candidates::shapes.count) {
      result.offer(shape<Index>, Candidates::template plan_for<shape<Index>>.score);
      return rank<Index + 1>(result);
    }
    return result;
  }

 public:
  static constexpr ranked_shapes ranked = rank();

  template <int Rank>
  static constexpr tile_shape shape_at = ranked.entries[Rank];
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET::winograd
