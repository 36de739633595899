// Rows of the suites, from every family. Most have a batch of 1, which is the hardest to share out.
#include "layers.hpp"

namespace bench {
namespace {

template <kiln::index_t... Dims>
using first = kiln::spec<float, kiln::channels_first, Dims...>;
template <kiln::index_t... Dims>
using last = kiln::spec<float, kiln::channels_last, Dims...>;

using kiln::deconv_config, kiln::pool_config;

template <class Src, deconv_config Config>
constexpr auto deconv = &pass_list::add_deconv<kiln::deconv<Src, Config>>;
template <class Src>
constexpr auto norm = &pass_list::add_batch_norm<kiln::batch_norm<Src>>;
template <class Src, pool_config Config>
constexpr auto max_pool = &pass_list::add_max_pool<kiln::max_pool<Src, Config>>;
template <class Src, pool_config Config>
constexpr auto avg_pool = &pass_list::add_avg_pool<kiln::avg_pool<Src, Config>>;

constexpr int layer_count = 12;

template <int I>
layer numbered() {
  if constexpr (I == 0) {
    return {"deconv cyclegan_up1, last",
            deconv<last<1, 256, 64, 64>,
                   deconv_config{.out_channels = 128, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1}>};
  } else if constexpr (I == 1) {
    return {"deconv pix2pix_up3, last",
            deconv<last<1, 1024, 4, 4>, deconv_config{.out_channels = 512, .kernel = 4, .stride = 2, .padding = 1}>};
  } else if constexpr (I == 2) {
    return {"deconv fsrcnn_x3, first",
            deconv<first<1, 56, 180, 320>,
                   deconv_config{.out_channels = 1, .kernel = 9, .stride = 3, .padding = 4, .output_padding = 2}>};
  } else if constexpr (I == 3) {
    return {"deconv bigvgan_antialias_last, first",
            deconv<first<1, 32, 32778>, deconv_config{.out_channels = 32, .kernel = 12, .stride = 2, .groups = 32}>};
  } else if constexpr (I == 4) {
    return {"batch_norm resnet_stem, first", norm<first<8, 64, 112, 112>>};
  } else if constexpr (I == 5) {
    return {"batch_norm unet3d, last", norm<last<1, 32, 64, 64, 64>>};
  } else if constexpr (I == 6) {
    return {"max_pool unet3d, last", max_pool<last<1, 32, 64, 64, 64>, pool_config{.kernel = 2}>};
  } else if constexpr (I == 7) {
    return {"avg_pool resnet_stem, first",
            avg_pool<first<8, 64, 112, 112>, pool_config{.kernel = 3, .stride = 2, .padding = 1}>};
  } else if constexpr (I == 8) {
    return {
        "deconv dccrn_dec3_frame, last",
        deconv<
            last<1, 128, 16, 1>,
            deconv_config{
                .out_channels = 32, .kernel = {5, 2}, .stride = {2, 1}, .padding = {2, 0}, .output_padding = {1, 0}}>,
        true};
  } else if constexpr (I == 9) {
    return {"deconv mnist_ae_dec2, first",
            deconv<first<8, 16, 5, 5>, deconv_config{.out_channels = 8, .kernel = 5, .stride = 3, .padding = 1}>, true};
  } else if constexpr (I == 10) {
    return {"batch_norm mnist, last", norm<last<8, 16, 5, 5>>, true};
  } else {
    return {"max_pool mnist, last", max_pool<last<8, 16, 10, 10>, pool_config{.kernel = 2}>, true};
  }
}

}  // namespace

std::vector<layer> all_layers() {
  std::vector<layer> layers;
  test::for_share_of<layer_count>([&]<int I>() { layers.push_back(numbered<I>()); });
  return layers;
}

}  // namespace bench
