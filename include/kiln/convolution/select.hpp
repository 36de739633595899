// Which algorithm runs each pass of an operator.
//
// The im2col form, and after it Winograd, runs a pass if its plan costs less than the direct one. Of the direct form,
// that reads only the `cost` of the best of `direct_tilings`, and the `cost_per_sample` of the gradient's plan.
#pragma once

#include <kiln/convolution/direct/run.hpp>
#include <kiln/convolution/direct_weights/run.hpp>
#include <kiln/convolution/im2col/backward.hpp>
#include <kiln/convolution/im2col/scatter.hpp>
#include <kiln/convolution/problem/layer.hpp>
#include <kiln/convolution/winograd/gradient.hpp>
#include <kiln/convolution/winograd/layer.hpp>
#include <kiln/convolution/winograd/run.hpp>
#include <type_traits>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

/// Whether a layer is one product of matrices that is large enough to repay blocking, and has no output that no tap
/// feeds.
constexpr bool suits_blocked_product(const conv_geometry& g) {
  for (const conv_axis& a : g.axes) {
    if (a.before < 0 || a.before + a.out > a.in * a.output_stride) return false;
  }
  return winograd::windows_abut(g) && g.in_channels >= 32 && g.out_channels >= 16;
}

/// The algorithms that an operator may use. A blocked product is direct arithmetic, on the code of Winograd's.
template <class Op>
constexpr algorithm allowed_algorithm() {
  constexpr conv_geometry g = deconv_access::geometry<Op>;
  // Without vectors, memory is often scarce and the packed weights must not grow. Few channels cannot repay the
  // transforms, and the error of a sum over very many would be too large.
  const bool suits = this_machine.has_vectors() && g.in_channels * g.out_channels >= 32 &&
                     saturating_volume(g.weights_extent()) / g.groups / min(g.in_channels, g.out_channels) <= 1 << 19;
  if (!floating_element<typename Op::src::element>) return algorithm::direct;
  if (Op::config.algorithm == algorithm::direct) return algorithm::direct;
  if (!allows_winograd(g)) return suits && suits_blocked_product(g) ? algorithm::automatic : algorithm::direct;
  return suits || Op::config.algorithm == algorithm::winograd ? Op::config.algorithm : algorithm::direct;
}

template <class Op>
inline constexpr algorithm allowed_for = allowed_algorithm<Op>();

/// The cost to pack plain weights for a tile. Those of unfolded lanes of channels are transposed, and others are
/// picked one by one.
template <class Tensors>
constexpr double packing_cost(const tiling& t) {
  const bool transposed = !t.pixel_lanes() && (Tensors::is_adjoint || (t.fold() == 1 && t.taps() >= 4));
  return real(saturating_volume(Tensors::forward.weights_extent())) * (transposed ? 1 : 5);
}

/// The direct variant that is fastest if its weights are packed on every call.
template <class Tensors>
constexpr int plain_rank() {
  constexpr const ranked_tilings& ranked = direct_tilings<Tensors>;
  const auto score = [&](int i) { return ranked.entries[i].score + packing_cost<Tensors>(ranked.entries[i].tile); };
  int best = 0;
  for (int i = 1; !Tensors::quantized && this_machine.has_vectors() && i < ranked.count; ++i)
    best = score(i) < score(best) ? i : best;
  return best;
}

template <class Tensors>
using plain_direct_pass = direct_pass<direct_layer<Tensors, plain_rank<Tensors>()>>;

/// The cost of the direct form of a pass, for the batch that plans are made for.
template <class Op, class Tensors, winograd::job Job>
constexpr double direct_cost() {
  constexpr conv_geometry g = Tensors::forward;
  if constexpr (Job == winograd::job::gradient) {
    return gradient_layer<Op>::plan.cost_per_sample * real(winograd::batch_to_plan_for(g));
  } else if constexpr (Job == winograd::job::plain) {
    const costed_tiling& chosen = direct_tilings<Tensors>.entries[plain_rank<Tensors>()];
    return chosen.cost + packing_cost<Tensors>(chosen.tile);
  } else {
    return direct_tilings<Tensors>.entries[0].cost;
  }
}

template <class Op, class Tensors, winograd::job Job, class Candidates>
constexpr bool winograd_wins() {
  if constexpr (allowed_for<Op> != algorithm::automatic) {
    return allowed_for<Op> == algorithm::winograd;
  } else {
    // The models are rough, and the direct form is more accurate, so it takes the close calls.
    constexpr double bound = (allows_winograd(Tensors::forward) ? 0.92 : 0.98) * direct_cost<Op, Tensors, Job>();
    if constexpr (Candidates::shapes.cost[0] < bound) return winograd::ranking<Candidates>::ranked.cost[0] < bound;
    return false;
  }
}

/// Whether the im2col form runs a pass that takes or gives plain weights.
template <class Op, template <class> class Pass, class Tensors, winograd::job Job>
constexpr bool im2col_wins() {
  using element = typename Op::src::element;
  if constexpr (std::is_floating_point_v<element> && Op::config.algorithm == algorithm::automatic &&
                im2col::suits_im2col(Tensors::forward, this_machine, sizeof(element))) {
    return Pass<Op>::cost < direct_cost<Op, Tensors, Job>();
  }
  return false;
}

template <class Candidates, int Rank = 0, class Shapes = Candidates>
using winograd_layer = winograd::layer<Candidates, winograd::ranking<Shapes>::template shape_at<Rank>>;

/// The variants are those of the algorithm that wins, and then those of the other.
template <class Op>
class forward_choice {
  using tensors = forward_tensors<Op>;
  using packed_candidates = winograd::candidates<tensors, winograd::job::packed>;

  static constexpr int count_direct() {
    if constexpr (allowed_for<Op> != algorithm::winograd) return direct_tilings<tensors>.count;
    return 0;
  }
  static constexpr int count_winograd() {
    if constexpr (allowed_for<Op> != algorithm::direct) return packed_candidates::shapes.count;
    return 0;
  }
  static constexpr int direct_count = count_direct();
  static constexpr int winograd_count = count_winograd();

 public:
  static constexpr int variants = direct_count + winograd_count;
  static constexpr int variant = interval{0, variants}.holds(Op::config.variant) ? Op::config.variant : 0;

 private:
  static constexpr bool winograd_first = winograd_wins<Op, tensors, winograd::job::packed, packed_candidates>();
  static constexpr int first_count = winograd_first ? winograd_count : direct_count;
  static constexpr bool uses_winograd = winograd_first == (variant < first_count);
  static constexpr int rank = variant < first_count ? variant : variant - first_count;

  static constexpr auto choose_packed() {
    if constexpr (uses_winograd) {
      return std::type_identity<winograd::convolution<winograd_layer<packed_candidates, rank>>>{};
    } else {
      return std::type_identity<direct_pass<direct_layer<tensors, rank>>>{};
    }
  }

 public:
  using packed = typename decltype(choose_packed())::type;

  /// Plans that transform plain weights on every call.
  template <class Tensors>
  using plain_candidates = winograd::candidates<Tensors, winograd::job::plain,
                                                packed::packed_size * index_t{sizeof(typename packed::packed_element)}>;

  /// Plain weights take the tile of a chosen variant, and by default whatever suits them best.
  static constexpr auto choose_plain() {
    if constexpr (variant == 0 && im2col_wins<Op, im2col::forward, tensors, winograd::job::plain>()) {
      return std::type_identity<im2col::forward<Op>>{};
    } else if constexpr (variant == 0 && Op::config.algorithm == algorithm::automatic && !uses_winograd) {
      return std::type_identity<plain_direct_pass<tensors>>{};
    } else if constexpr (packed::summary.algorithm == algorithm::direct) {
      return std::type_identity<packed>{};
    } else if constexpr (variant > 0) {
      using layer = winograd_layer<plain_candidates<tensors>, rank, packed_candidates>;
      return std::type_identity<winograd::convolution<layer>>{};
    } else if constexpr (winograd_wins<Op, tensors, winograd::job::plain, plain_candidates<tensors>>()) {
      return std::type_identity<winograd::convolution<winograd_layer<plain_candidates<tensors>>>>{};
    } else {
      return std::type_identity<plain_direct_pass<tensors>>{};
    }
  }

  /// A class, so that it is planned only if it is used.
  struct plain : decltype(choose_plain())::type {};
};

template <class Op>
constexpr auto choose_backward_data() {
  using tensors = adjoint_tensors<Op>;
  if constexpr (im2col_wins<Op, im2col::backward_data, tensors, winograd::job::plain>()) {
    return std::type_identity<im2col::backward_data<Op>>{};
  } else if constexpr (allowed_for<Op> == algorithm::direct) {
    return std::type_identity<plain_direct_pass<tensors>>{};
  } else {
    using candidates = typename forward_choice<Op>::template plain_candidates<tensors>;
    if constexpr (winograd_wins<Op, tensors, winograd::job::plain, candidates>()) {
      return std::type_identity<winograd::convolution<winograd_layer<candidates>>>{};
    } else {
      return std::type_identity<plain_direct_pass<tensors>>{};
    }
  }
}

template <class Op>
using backward_data_pass = typename decltype(choose_backward_data<Op>())::type;

template <class Op>
constexpr auto choose_backward_weights() {
  using candidates = winograd::candidates<forward_tensors<Op>, winograd::job::gradient>;
  if constexpr (im2col_wins<Op, im2col::backward_weights, forward_tensors<Op>, winograd::job::gradient>()) {
    return std::type_identity<im2col::backward_weights<Op>>{};
  } else if constexpr (winograd_wins<Op, forward_tensors<Op>, winograd::job::gradient, candidates>()) {
    return std::type_identity<winograd::gradient<winograd_layer<candidates>>>{};
  } else {
    return std::type_identity<weight_gradient<gradient_layer<Op>>>{};
  }
}

template <class Op>
using backward_weights_pass = typename decltype(choose_backward_weights<Op>())::type;

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
