// Every pass against the reference, on layers chosen to reach each kind of plan.
#include <batch_norm/check.hpp>
#include <support/layouts.hpp>
#include <support/share.hpp>

namespace {

using kiln::bfloat16, kiln::blocked, kiln::dynamic, kiln::float16, kiln::spec;
using test::halo, test::scattered, test::slice;
using test::norm::check_layer;
using first = kiln::channels_first;
using last = kiln::channels_last;

constexpr kiln::activation plain{};
constexpr kiln::activation leaky = kiln::leaky_relu(0.25);
constexpr kiln::activation clamped = kiln::clamp(0.5, 1.5);  // Without 0, which unused lanes must hold all the same.

template <class Src, kiln::activation Activation, class Layout, class Element = typename Src::element>
void check_crossed(int seed, kiln::index_t batch = 3) {
  check_layer<Src, Activation, typename Src::template with_layout<Layout>::template with_element<Element>>(seed, batch);
}

}  // namespace

TEST_CASE("batch norm is right in every layout") {
  test::for_share_of<16>([]<int I>() {
    // Planes: short with a tail, long enough for several spans and slots, under a vector, and with gaps.
    if constexpr (I == 0) check_layer<spec<float, first, 19, 37, 7, 7>, kiln::relu>(I, 19, 1e4);
    if constexpr (I == 1) check_layer<spec<float, first, 1, 2, 90001>, leaky>(I);
    if constexpr (I == 2) check_layer<spec<float, first, dynamic, 347, 3>, clamped>(I, 41);
    if constexpr (I == 3) check_layer<spec<double, halo, dynamic, 3, 3, 5, 19>, kiln::relu>(I, 5, 50);
    if constexpr (I == 4) check_layer<spec<float, scattered, 2, 3, 5, 9>, leaky>(I);
    // Adjacent channels: periods in registers and in tables, rows with a tail, and more channels than a group holds.
    if constexpr (I == 5) {
      for (const int batch : {1, 5, 1000}) check_layer<spec<float, last, dynamic, 3, 7>, kiln::relu>(I, batch);
    }
    if constexpr (I == 6) check_layer<spec<float, last, 2, 21, 67, 67>, clamped>(I, 2, 1e4);
    if constexpr (I == 7) check_layer<spec<double, slice, 3, 67, 47>, leaky>(I);
    if constexpr (I == 8) {
      for (const int batch : {1, 70}) check_layer<spec<float, first, dynamic, 2501>, kiln::relu>(I, batch);
    }
    // Blocks with unused lanes.
    if constexpr (I == 9) check_layer<spec<float, blocked<4>, 3, 7, 5, 7>, clamped>(I);
    if constexpr (I == 10) check_layer<spec<double, kiln::ndc1hwc0, 2, 19, 3, 2, 5>, kiln::relu>(I);
    if constexpr (I == 11) check_layer<spec<float, blocked<16>, dynamic, 83>, clamped>(I, 9);
    // 16-bit elements.
    if constexpr (I == 12) check_layer<spec<float16, first, 3, 5, 101>, kiln::relu>(I);
    if constexpr (I == 13) check_layer<spec<bfloat16, last, dynamic, 33, 5>, leaky>(I, 40);
    // One value a channel, and one channel.
    if constexpr (I == 14) check_layer<spec<double, last, 1, 5>>(I);
    if constexpr (I == 15) check_layer<spec<float, first, dynamic, 1>, kiln::relu>(I, 77);
  });
}

TEST_CASE("batch norm takes gradients in another layout and type") {
  test::for_share_of<15>([]<int I>() {
    if constexpr (I == 0) check_crossed<spec<float, first, 2, 70, 1201>, kiln::relu, last>(I);
    if constexpr (I == 1) check_crossed<spec<float, last, dynamic, 19, 31, 31>, leaky, first>(I);
    if constexpr (I == 2) check_crossed<spec<double, slice, 3, 5, 3, 4>, plain, halo>(I);
    if constexpr (I == 3) check_crossed<spec<float, blocked<8>, 2, 75, 9>, clamped, blocked<16>>(I);
    if constexpr (I == 4) check_crossed<spec<float, halo, 2, 6, 4, 17>, kiln::relu, blocked<4>>(I);
    if constexpr (I == 5) check_crossed<spec<float, first, 2, 3, 4, 21>, plain, halo>(I);
    if constexpr (I == 6) check_crossed<spec<float, last, 2, 16, 9>, plain, slice, float16>(I);
    if constexpr (I == 7) check_crossed<spec<double, first, 2, 3, 37>, plain, first, float>(I);
    if constexpr (I == 8) check_crossed<spec<bfloat16, last, 2, 4, 37>, plain, first, double>(I);
    if constexpr (I == 9) check_crossed<spec<float, last, dynamic, 1100>, plain, blocked<8>>(I, 20);
    if constexpr (I == 10) check_crossed<spec<float, kiln::hwoi, 18, 3, 2, 2>, kiln::relu, first>(I);
    if constexpr (I == 11) check_crossed<spec<float, scattered, 2, 3, 4, 5>, plain, last>(I);
    // A layout for each of the two.
    using image = spec<float, first, dynamic, 19, 5, 23>;
    if constexpr (I == 12) check_layer<image, kiln::relu, image, last>(I);
    if constexpr (I == 13) check_layer<image::with_layout<last>, plain, image::with_layout<blocked<8>>, halo>(I);
    if constexpr (I == 14) check_layer<image::with_layout<slice>, leaky, image::with_layout<last>, blocked<4>>(I);
  });
}
