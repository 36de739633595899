// A cell that marks missing data spoils no output that it does not feed, in any pass.
#include <convolution/gradient_harness.hpp>
#include <limits>
#include <support/layouts.hpp>

namespace {

using kiln::conv, kiln::conv_config, kiln::deconv, kiln::deconv_config, kiln::spec, test::values;
using first = kiln::channels_first;
using last = kiln::channels_last;
constexpr auto winograd = kiln::algorithm::winograd;

using layers = std::tuple<
    deconv<spec<float, last, 1, 8, 10, 9>,
           deconv_config{.out_channels = 8, .kernel = 4, .stride = 2, .padding = 1, .algorithm = winograd}>,
    conv<spec<float, first, 2, 3, 9, 10>,
         conv_config{.out_channels = 10, .kernel = 3, .padding = 1, .algorithm = winograd}>,
    deconv<spec<float, last, kiln::dynamic, 8, 9, 8>,
           deconv_config{.out_channels = 3, .kernel = 3, .stride = 2, .padding = 1, .algorithm = winograd}>,
    conv<spec<double, kiln::blocked<4>, 1, 6, 70>,
         conv_config{.out_channels = 20, .kernel = 5, .stride = 2, .padding = 2, .groups = 2, .algorithm = winograd}>,
    deconv<spec<float, first, 1, 5, 9, 20>, deconv_config{.out_channels = 2, .kernel = 5, .stride = 2, .padding = 2}>,
    conv<spec<kiln::bfloat16, first, 2, 8, 6, 7>,
         conv_config{.out_channels = 8, .kernel = 3, .padding = 1, .groups = 8}>,
    deconv<spec<float, last, 1, 48, 3, 3>, deconv_config{.out_channels = 4, .kernel = 4, .stride = 2, .padding = 1}>,
    conv<spec<float, last, 1, 32, 160>, conv_config{.out_channels = 32, .kernel = 11, .padding = 15, .dilation = 3}>,
    deconv<spec<float, last, 1, 6, 7, 9>,
           deconv_config{.out_channels = 1, .kernel = 9, .stride = 3, .padding = 4, .algorithm = winograd}>>;

/// 1 where a pattern marks a cell: a pixel inside, one channel of a corner, the last pixel, or all but an island.
values marks(const test::coordinates& dims, int pattern) {
  values result(dims);
  test::for_each_index(dims, [&](const test::coordinates& at) {
    const std::array marked{at[3] == dims[3] / 2 && at[4] == dims[4] / 2, at[1] == 1 && at[3] == 0 && at[4] == 0,
                            at[3] == dims[3] - 1 && at[4] == dims[4] - 1, at[4] < dims[4] * 3 / 4};
    result[at] = at[0] == 0 && marked.at(pattern) ? 1 : 0;
  });
  return result;
}

values with_marks(values v, const values& where, double mark) {
  for (std::size_t i = 0; i < v.data.size(); ++i) v.data[i] = where.data[i] > 0 ? mark : v.data[i];
  return v;
}

/// Outputs that are not `fed` stay near the clean ones. The others are right too, and NaN where they should be.
void require_unspoiled(const values& got, const values& wanted, const values& clean, const values& fed,
                       double accuracy) {
  std::ostringstream fault;
  const double unfed_allowed = std::max(1e-3, accuracy) * clean.largest();
  const double fed_allowed = accuracy * std::max(wanted.largest(), clean.largest());
  for (std::size_t i = 0; i < got.data.size() && fault.tellp() == 0; ++i) {
    const bool right = std::isfinite(wanted.data[i])
                           ? std::abs(got.data[i] - wanted.data[i]) <= (fed.data[i] > 0 ? fed_allowed : unfed_allowed)
                           : !std::isfinite(got.data[i]);
    if (!right) fault << "element " << i << " is " << got.data[i] << ", not " << wanted.data[i];
  }
  test::require_no_fault(fault.str());
}

template <class Op>
void check_marks(int seed) {
  using element = typename Op::src::element;
  constexpr int rank = Op::src::axes;
  constexpr double accuracy = test::accuracy<element>;
  const values w = test::random_values<element>(test::dims_of<typename Op::weights>(), seed);
  const values ones(w.dims, 1);
  int round = 0;
  for (const double given :
       {-9999.0, 1e20, std::numeric_limits<double>::infinity(), std::numeric_limits<double>::quiet_NaN()}) {
    for (int pattern = 0; pattern < 4; ++pattern, ++round) {
      INFO("mark " << given << ", pattern " << pattern);
      const auto mark = static_cast<double>(static_cast<element>(given));
      const double spread = round % 3 == 0 ? 1e-3 : 1;
      const values x = test::random_values<element>(test::dims_of<typename Op::src>(2), seed + round, spread);
      const values dy = test::random_values<element>(test::dims_of<typename Op::dst>(2), seed + round + 50, spread);
      const values in_x = marks(x.dims, pattern);
      const values in_dy = marks(dy.dims, pattern);
      const values marked_x = with_marks(x, in_x, mark);

      const auto forward = [](const values& from, const values& by) {
        return test::reference_forward(from, by, nullptr, Op::config, rank);
      };
      test::forward_harness<Op> harness(marked_x, w, nullptr);
      harness.run([&] {
        require_unspoiled(harness.dst.read(), forward(marked_x, w), forward(x, w), forward(in_x, ones), accuracy);
      });

      const test::gradients clean = test::reference_gradients(x, w, dy, Op::config, rank);
      for (const bool marks_x : {true, false}) {
        INFO((marks_x ? "in src" : "in diff_dst"));
        const values a = marks_x ? marked_x : x;
        const values b = marks_x ? dy : with_marks(dy, in_dy, mark);
        const test::gradients wanted = test::reference_gradients(a, w, b, Op::config, rank);
        const test::gradients fed = test::reference_gradients(marks_x ? in_x : values(x.dims, 1), ones,
                                                              marks_x ? values(dy.dims, 1) : in_dy, Op::config, rank);
        test::gradient_harness<Op> backward(a, w, b);
        backward.run();
        require_unspoiled(backward.diff_src.read(), wanted.src, clean.src, fed.src, accuracy);
        require_unspoiled(backward.diff_weights.read(), wanted.weights, clean.weights, fed.weights, accuracy);
        backward.backward_weights(2, true);
        require_unspoiled(backward.diff_weights.read(), test::doubled(wanted.weights), test::doubled(clean.weights),
                          fed.weights, accuracy);
      }
    }
  }
}

}  // namespace

TEST_CASE("a marked cell spoils only what it feeds") {
  test::for_share_of<std::tuple_size_v<layers>>([]<int I>() {
    INFO("layer " << I);
    check_marks<std::tuple_element_t<I, layers>>(I);
  });
}
