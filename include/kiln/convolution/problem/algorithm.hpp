// What the front of an operator asks of an algorithm.
//
// An algorithm for forward or backward_data is a class like direct_pass, with these static members:
//
//   packed_element, packed_size           its packed weights
//   packed_need, plain_need               its scratch with those, and with plain weights
//   pack<Weights>(weights, packed)        constexpr, from weights of any spec
//   run(arguments, packed, scratch, executor)
//   pack_and_run(arguments, weights, scratch, executor)
//   summary                               a variant_summary
//
// One that serves only plain weights has `plain_need` and pack_and_run(). One for backward_weights has `need` and
// run(arguments, scratch, executor).
#pragma once

#include <array>
#include <kiln/convolution/front/config.hpp>
#include <kiln/convolution/front/quantization.hpp>

namespace kiln::detail {

/// The arguments of forward or backward_data, known to be good. The batch is not empty.
template <class Src, class Dst, class Compute>
struct pass_arguments {
  const Src* src;
  const Compute* bias;  ///< May be null.
  Dst* dst;
  index_t batch;
};

/// The same for 8-bit inputs.
template <class Src, class Dst>
struct quantized_pass_arguments : pass_arguments<Src, Dst, float> {
  requantization quantization;
};

/// The arguments of backward_weights, known to be good. The batch may be empty.
template <class Src, class Dst, class Compute>
struct gradient_arguments {
  const Src* src;
  const Dst* diff_dst;
  Compute* diff_weights;
  index_t batch;
  bool accumulate;
};

/// What sets one of an operator's variants apart, for the tuner to print.
struct variant_summary {
  kiln::algorithm algorithm;
  const char* lanes;  ///< What a vector holds.
  index_t rows;       ///< The register tile, in vectors.
  index_t columns;
  index_t fold;                          ///< The phases that are computed at once.
  std::array<index_t, 3> winograd_tile;  ///< The positions that one transform yields along each axis.
  index_t task_positions;
  bool stages_src;
  bool stages_dst;
  const char* kernel = "";  ///< Empty for the usual one of its algorithm.
};

}  // namespace kiln::detail
