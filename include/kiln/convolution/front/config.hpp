// The settings of conv and deconv. They are the same types for every instruction set.
#pragma once

#include <kiln/convolution/problem/settings.hpp>
#include <kiln/core/activation.hpp>
#include <kiln/core/window.hpp>

namespace kiln {

struct deconv_config {
  index_t out_channels = 0;  ///< Required.
  axes kernel = {};          ///< Required.
  axes stride = 1;
  axes padding = 0;
  axes pre_padding = {};   ///< If given, replaces `padding` at the start of each axis.
  axes post_padding = {};  ///< If given, replaces `padding` at the end.
  axes output_padding = 0;
  index_t groups = 1;
  axes dilation = 1;
  kiln::padding_mode padding_mode = kiln::padding_mode::explicit_round_down;
  bool accumulate = false;  ///< Whether forward adds to what dst holds, before the activation.
  kiln::activation activation = {};
  kiln::residual residual = kiln::residual::none;  ///< Whether forward adds a `.residual`, and where.
  kiln::algorithm algorithm = kiln::algorithm::automatic;
  int variant = -1;            ///< Which of the operator's `variants` runs forward. One out of range is ignored.
  index_t scratch_budget = 0;  ///< If above 0, the most that kiln::scratch_bytes may be, for one thread.
};

/// The same, less `output_padding`.
struct conv_config {
  index_t out_channels = 0;
  axes kernel = {};
  axes stride = 1;
  axes padding = 0;
  axes pre_padding = {};
  axes post_padding = {};
  index_t groups = 1;
  axes dilation = 1;
  kiln::padding_mode padding_mode = kiln::padding_mode::explicit_round_down;
  bool accumulate = false;
  kiln::activation activation = {};
  kiln::residual residual = kiln::residual::none;
  kiln::algorithm algorithm = kiln::algorithm::automatic;
  int variant = -1;
  index_t scratch_budget = 0;
};

}  // namespace kiln
