kiln_add_benchmark(
  SUITES conv conv_drawn_extra conv_hard_extra deconv deconv_drawn_extra deconv_extra deconv_hard_extra deconv_unseen_extra
  COLUMNS n=number c_in=number c_out=number groups=number
          input=sizes kernel=sizes stride=sizes padding=sizes output_padding=sizes dilation=sizes
  PASSES forward backward_data backward_weights
  OPTIONAL_PASSES forward_int8
  STUDIES layouts double half plain_weights fused
  SOURCES problem.cpp
  ONEDNN onednn.cpp)
