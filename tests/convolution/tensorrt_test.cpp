// The worked examples of the deconvolution layer in NVIDIA's TensorRT cookbook, recomputed in double.
#include <convolution/worked_example.hpp>

using kiln::deconv_config;
using kiln::padding_mode;
using test::check_example;

namespace {

const std::vector<double> digits{1, 2, 3, 4, 5, 6, 7, 8, 9};
const std::vector<double> powers{10000, 1000, 100, 10, 1, 0.1, 0.01, 0.001, 0.0001};

}  // namespace

TEST_CASE("TensorRT: simple") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 5, 5},
       .dst = {10000,  21000,    32100,     3200,       300,       40010,    54021, 65432.1, 6503.2,
               600.3,  70040.01, 87054.021, 98765.4321, 9806.5032, 900.6003, 70.04, 87.054,  98.7654,
               9.8065, 0.9006,   0.07,      0.087,      0.0987,    0.0098,   0.0009}});
}

TEST_CASE("TensorRT: stride_2x2") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .stride = {2, 2}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 7, 7},
       .dst = {10000,    1000,     20100,      2000,     30200,      3000,     300,      10, 1, 20.1, 2, 30.2, 3, 0.3,
               40000.01, 4000.001, 50400.0201, 5000.002, 60500.0302, 6000.003, 600.0003, 40, 4, 50.4, 5, 60.5, 6, 0.6,
               70000.04, 7000.004, 80700.0504, 8000.005, 90800.0605, 9000.006, 900.0006, 70, 7, 80.7, 8, 90.8, 9, 0.9,
               0.07,     0.007,    0.0807,     0.008,    0.0908,     0.009,    0.0009}});
}

TEST_CASE("TensorRT: stride_2x1") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .stride = {2, 1}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 7, 5},
       .dst = {10000, 21000,    32100,     3200,       300,        10,        21,       32.1,  3.2,
               0.3,   40000.01, 54000.021, 65400.0321, 6500.0032,  600.0003,  40,       54,    65.4,
               6.5,   0.6,      70000.04,  87000.054,  98700.0654, 9800.0065, 900.0006, 70,    87,
               98.7,  9.8,      0.9,       0.07,       0.087,      0.0987,    0.0098,   0.0009}});
}

TEST_CASE("TensorRT: stride_1x2") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .stride = {1, 2}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 5, 7},
       .dst = {10000,      1000,     20100,    2000,   30200, 3000,     300,      40010,      4001,
               50420.1,    5002,     60530.2,  6003,   600.3, 70040.01, 7004.001, 80750.4201, 8005.002,
               90860.5302, 9006.003, 900.6003, 70.04,  7.004, 80.7504,  8.005,    90.8605,    9.006,
               0.9006,     0.07,     0.007,    0.0807, 0.008, 0.0908,   0.009,    0.0009}});
}

TEST_CASE("TensorRT: padding_1x1") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .padding = {1, 1}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 3, 3},
       .dst = {54021, 65432.1, 6503.2, 87054.021, 98765.4321, 9806.5032, 87.054, 98.7654, 9.8065}});
}

TEST_CASE("TensorRT: padding_1x0") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .padding = {1, 0}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 3, 5},
       .dst = {40010, 54021, 65432.1, 6503.2, 600.3, 70040.01, 87054.021, 98765.4321, 9806.5032, 900.6003, 70.04,
               87.054, 98.7654, 9.8065, 0.9006}});
}

TEST_CASE("TensorRT: padding_0x1") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .padding = {0, 1}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 5, 3},
       .dst = {21000, 32100, 3200, 54021, 65432.1, 6503.2, 87054.021, 98765.4321, 9806.5032, 87.054, 98.7654, 9.8065,
               0.087, 0.0987, 0.0098}});
}

TEST_CASE("TensorRT: padding_2x2") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .padding = {2, 2}}, 1, 1, 3, 3>(
      {.src = digits, .weights = powers, .dst_dims = {1, 1, 1, 1}, .dst = {98765.4321}});
}

TEST_CASE("TensorRT: pre_padding_1x1") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .pre_padding = {1, 1}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 4, 4},
       .dst = {54021, 65432.1, 6503.2, 600.3, 87054.021, 98765.4321, 9806.5032, 900.6003, 87.054, 98.7654, 9.8065,
               0.9006, 0.087, 0.0987, 0.0098, 0.0009}});
}

TEST_CASE("TensorRT: pre_padding_1x0") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .pre_padding = {1, 0}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 4, 5},
       .dst = {40010, 54021,  65432.1, 6503.2, 600.3,  70040.01, 87054.021, 98765.4321, 9806.5032, 900.6003,
               70.04, 87.054, 98.7654, 9.8065, 0.9006, 0.07,     0.087,     0.0987,     0.0098,    0.0009}});
}

TEST_CASE("TensorRT: pre_padding_0x1") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .pre_padding = {0, 1}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 5, 4},
       .dst = {21000,     32100,    3200,   300,     54021,  65432.1, 6503.2, 600.3,  87054.021, 98765.4321,
               9806.5032, 900.6003, 87.054, 98.7654, 9.8065, 0.9006,  0.087,  0.0987, 0.0098,    0.0009}});
}

TEST_CASE("TensorRT: post_padding_1x1") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .post_padding = {1, 1}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 4, 4},
       .dst = {10000, 21000, 32100, 3200, 40010, 54021, 65432.1, 6503.2, 70040.01, 87054.021, 98765.4321, 9806.5032,
               70.04, 87.054, 98.7654, 9.8065}});
}

TEST_CASE("TensorRT: post_padding_1x0") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .post_padding = {1, 0}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 4, 5},
       .dst = {10000,    21000,     32100,      3200,      300,      40010, 54021,  65432.1, 6503.2, 600.3,
               70040.01, 87054.021, 98765.4321, 9806.5032, 900.6003, 70.04, 87.054, 98.7654, 9.8065, 0.9006}});
}

TEST_CASE("TensorRT: post_padding_0x1") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}, .post_padding = {0, 1}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 5, 4},
       .dst = {10000,      21000,     32100, 3200,   40010,   54021,  65432.1, 6503.2, 70040.01, 87054.021,
               98765.4321, 9806.5032, 70.04, 87.054, 98.7654, 9.8065, 0.07,    0.087,  0.0987,   0.0098}});
}

TEST_CASE("TensorRT: mode_same_upper") {
  check_example<deconv_config{
                    .out_channels = 1, .kernel = {3, 3}, .stride = {2, 2}, .padding_mode = padding_mode::same_upper},
                1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 6, 6},
       .dst = {10000,    1000,     20100,      2000,     30200,      3000,     10, 1, 20.1, 2, 30.2, 3,
               40000.01, 4000.001, 50400.0201, 5000.002, 60500.0302, 6000.003, 40, 4, 50.4, 5, 60.5, 6,
               70000.04, 7000.004, 80700.0504, 8000.005, 90800.0605, 9000.006, 70, 7, 80.7, 8, 90.8, 9}});
}

TEST_CASE("TensorRT: mode_same_lower") {
  check_example<deconv_config{
                    .out_channels = 1, .kernel = {3, 3}, .stride = {2, 2}, .padding_mode = padding_mode::same_lower},
                1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 6, 6},
       .dst = {1, 20.1, 2, 30.2, 3, 0.3, 4000.001, 50400.0201, 5000.002, 60500.0302, 6000.003, 600.0003,
               4, 50.4, 5, 60.5, 6, 0.6, 7000.004, 80700.0504, 8000.005, 90800.0605, 9000.006, 900.0006,
               7, 80.7, 8, 90.8, 9, 0.9, 0.007,    0.0807,     0.008,    0.0908,     0.009,    0.0009}});
}

TEST_CASE("TensorRT: mode_explicit_round_up") {
  check_example<
      deconv_config{
          .out_channels = 1, .kernel = {3, 3}, .stride = {2, 2}, .padding_mode = padding_mode::explicit_round_up},
      1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 7, 7},
       .dst = {10000,    1000,     20100,      2000,     30200,      3000,     300,      10, 1, 20.1, 2, 30.2, 3, 0.3,
               40000.01, 4000.001, 50400.0201, 5000.002, 60500.0302, 6000.003, 600.0003, 40, 4, 50.4, 5, 60.5, 6, 0.6,
               70000.04, 7000.004, 80700.0504, 8000.005, 90800.0605, 9000.006, 900.0006, 70, 7, 80.7, 8, 90.8, 9, 0.9,
               0.07,     0.007,    0.0807,     0.008,    0.0908,     0.009,    0.0009}});
}

TEST_CASE("TensorRT: mode_explicit_round_down") {
  check_example<
      deconv_config{
          .out_channels = 1, .kernel = {3, 3}, .stride = {2, 2}, .padding_mode = padding_mode::explicit_round_down},
      1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 7, 7},
       .dst = {10000,    1000,     20100,      2000,     30200,      3000,     300,      10, 1, 20.1, 2, 30.2, 3, 0.3,
               40000.01, 4000.001, 50400.0201, 5000.002, 60500.0302, 6000.003, 600.0003, 40, 4, 50.4, 5, 60.5, 6, 0.6,
               70000.04, 7000.004, 80700.0504, 8000.005, 90800.0605, 9000.006, 900.0006, 70, 7, 80.7, 8, 90.8, 9, 0.9,
               0.07,     0.007,    0.0807,     0.008,    0.0908,     0.009,    0.0009}});
}

TEST_CASE("TensorRT: mode_caffe_round_up") {
  check_example<
      deconv_config{
          .out_channels = 1, .kernel = {3, 3}, .stride = {2, 2}, .padding_mode = padding_mode::caffe_round_up},
      1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 7, 7},
       .dst = {10000,    1000,     20100,      2000,     30200,      3000,     300,      10, 1, 20.1, 2, 30.2, 3, 0.3,
               40000.01, 4000.001, 50400.0201, 5000.002, 60500.0302, 6000.003, 600.0003, 40, 4, 50.4, 5, 60.5, 6, 0.6,
               70000.04, 7000.004, 80700.0504, 8000.005, 90800.0605, 9000.006, 900.0006, 70, 7, 80.7, 8, 90.8, 9, 0.9,
               0.07,     0.007,    0.0807,     0.008,    0.0908,     0.009,    0.0009}});
}

TEST_CASE("TensorRT: mode_caffe_round_down") {
  check_example<
      deconv_config{
          .out_channels = 1, .kernel = {3, 3}, .stride = {2, 2}, .padding_mode = padding_mode::caffe_round_down},
      1, 1, 3, 3>(
      {.src = digits,
       .weights = powers,
       .dst_dims = {1, 1, 7, 7},
       .dst = {10000,    1000,     20100,      2000,     30200,      3000,     300,      10, 1, 20.1, 2, 30.2, 3, 0.3,
               40000.01, 4000.001, 50400.0201, 5000.002, 60500.0302, 6000.003, 600.0003, 40, 4, 50.4, 5, 60.5, 6, 0.6,
               70000.04, 7000.004, 80700.0504, 8000.005, 90800.0605, 9000.006, 900.0006, 70, 7, 80.7, 8, 90.8, 9, 0.9,
               0.07,     0.007,    0.0807,     0.008,    0.0908,     0.009,    0.0009}});
}

TEST_CASE("TensorRT: groups_2") {
  check_example<deconv_config{.out_channels = 2, .kernel = {3, 3}, .groups = 2}, 1, 2, 3, 3>(
      {.src = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9},
       .weights = {10000, 1000, 100, 10, 1, 0.1, 0.01, 0.001, 0.0001, -10000, -1000, -100, -10, -1, -0.1, -0.01, -0.001,
                   -0.0001},
       .dst_dims = {1, 2, 5, 5},
       .dst = {10000,      21000,       32100,      3200,       300,       40010,    54021,    65432.1, 6503.2,
               600.3,      70040.01,    87054.021,  98765.4321, 9806.5032, 900.6003, 70.04,    87.054,  98.7654,
               9.8065,     0.9006,      0.07,       0.087,      0.0987,    0.0098,   0.0009,   -10000,  -21000,
               -32100,     -3200,       -300,       -40010,     -54021,    -65432.1, -6503.2,  -600.3,  -70040.01,
               -87054.021, -98765.4321, -9806.5032, -900.6003,  -70.04,    -87.054,  -98.7654, -9.8065, -0.9006,
               -0.07,      -0.087,      -0.0987,    -0.0098,    -0.0009}});
}

TEST_CASE("TensorRT: deconv_3d") {
  check_example<deconv_config{.out_channels = 1, .kernel = {2, 3, 3}}, 1, 1, 2, 3, 3>(
      {.src = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9},
       .weights = {10000, 1000, 100, 10, 1, 0.1, 0.01, 0.001, 0.0001, -10000, -1000, -100, -10, -1, -0.1, -0.01, -0.001,
                   -0.0001},
       .dst_dims = {1, 1, 3, 5, 5},
       .dst = {10000,     21000,      32100,       3200,       300,       40010,  54021,   65432.1,  6503.2,  600.3,
               70040.01,  87054.021,  98765.4321,  9806.5032,  900.6003,  70.04,  87.054,  98.7654,  9.8065,  0.9006,
               0.07,      0.087,      0.0987,      0.0098,     0.0009,    0,      0,       0,        0,       0,
               0,         0,          0,           0,          0,         0,      0,       0,        0,       0,
               0,         0,          0,           0,          0,         0,      0,       0,        0,       0,
               -10000,    -21000,     -32100,      -3200,      -300,      -40010, -54021,  -65432.1, -6503.2, -600.3,
               -70040.01, -87054.021, -98765.4321, -9806.5032, -900.6003, -70.04, -87.054, -98.7654, -9.8065, -0.9006,
               -0.07,     -0.087,     -0.0987,     -0.0098,    -0.0009}});
}

TEST_CASE("TensorRT: int8_quantized_weights") {
  check_example<deconv_config{.out_channels = 1, .kernel = {3, 3}}, 1, 1, 3, 3>(
      {.src = digits,
       .weights = {127, 127, 100, 10, 1, 0, 0, 0, 0},
       .dst_dims = {1, 1, 5, 5},
       .dst = {127,  381, 735, 581, 300, 518, 1164, 1829, 1265, 600, 929, 1959, 2924,
               1949, 900, 70,  87,  98,  9,   0,    0,    0,    0,   0,   0}});
}
