// What batch normalization refuses at compile time.
#include <kiln/batch_norm.hpp>

using kiln::batch_norm;
using kiln::channels_first;
using kiln::spec;
using Src = spec<float, channels_first, 2, 3, 4>;
using Plain = batch_norm<Src>;
using Fused = batch_norm<Src, kiln::batch_norm_config{.activation = kiln::relu}>;

kiln::tensor<Src> x, dy, dx;
kiln::tensor<Plain::channel> m, v;

kiln::status without_workspace() {
  return Plain::backward(
      {.src = x, .mean = m, .variance = v, .scale = kiln::none, .diff_dst = dy, .diff_src = dx, .epsilon = 1e-5});
}

#if REFUSAL == 1  // expect: kiln: batch_norm's Src and Diff must each be a kiln::spec
batch_norm<float> op;
#endif
#if REFUSAL == 2  // expect: kiln: batch_norm's Src and Diff need floating-point elements
batch_norm<Src::with_element<std::int8_t>> op;
#endif
#if REFUSAL == 3  // expect: kiln: batch_norm's Diff must have the same dims
batch_norm<Src, kiln::batch_norm_config{}, spec<float, channels_first, 2, 3, 5>> op;
#endif
#if REFUSAL == 4  // expect: kiln: batch_norm's Diff must have the same dims
batch_norm<Src, kiln::batch_norm_config{}, spec<float, channels_first, 2, 3, 4, 1>> op;
#endif
#if REFUSAL == 5  // expect: kiln: batch_norm's spatial sizes must be at least 1
batch_norm<spec<float, channels_first, 2, 3, 0>> op;
#endif
#if REFUSAL == 6  // expect: kiln: batch_norm's .activation needs
batch_norm<Src, kiln::batch_norm_config{.activation = kiln::clamp(2, 1)}> op;
#endif
#if REFUSAL == 7  // expect: kiln: with an activation, batch_norm's backward passes need
auto s = Fused::backward(
    {.src = x, .mean = m, .variance = v, .scale = kiln::none, .diff_dst = dy, .diff_src = dx, .epsilon = 1e-5});
#endif
#if REFUSAL == 8  // expect: any
auto s = Plain::backward({.src = x, .mean = m, .variance = v, .scale = kiln::none, .diff_dst = dy, .diff_src = dx});
#endif
#if REFUSAL == 9  // expect: any
auto s = Plain::backward({.src = x, .mean = m, .variance = v, .diff_dst = dy, .diff_src = dx, .epsilon = 1e-5});
#endif
#if REFUSAL == 10  // expect: kiln: scratch_bytes names a pass
auto bytes = kiln::scratch_bytes<Plain, kiln::pass::forward>();
#endif
#if REFUSAL == 11  // expect: any
std::array<std::uint8_t, Fused::workspace::size()> bits;
auto s = Fused::forward_training({.src = x, .dst = x, .workspace = bits});
#endif
#if REFUSAL == 12  // expect: kiln: a spec's N and C must be at least 1
batch_norm<spec<float, channels_first, 2, 0, 4>> op;
#endif
#if REFUSAL == 13  // expect: kiln: batch_norm's .activation must be none, relu, leaky_relu or clamp
constexpr kiln::activation unknown{{.kind = static_cast<kiln::detail::activation_kind>(99)}};
auto s = batch_norm<Src, kiln::batch_norm_config{unknown}>::forward_training({.src = x, .dst = x});
#endif
