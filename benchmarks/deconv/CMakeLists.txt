kiln_add_benchmark(
  SUITES deconv deconv_extra
  COLUMNS n=number c_in=number c_out=number groups=number
          input=sizes kernel=sizes stride=sizes padding=sizes output_padding=sizes dilation=sizes
  ONEDNN onednn.cpp)
