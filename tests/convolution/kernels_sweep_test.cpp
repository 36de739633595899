// Kernels that only some machines and shapes choose, forced here so that every build runs them.
#include <convolution/gradient_harness.hpp>
#include <string_view>
#include <support/layouts.hpp>
#include <tuple>

namespace {

using kiln::conv;
using kiln::conv_config;
using kiln::deconv;
using kiln::deconv_config;
using kiln::dynamic;
using kiln::spec;
using first = kiln::channels_first;
using last = kiln::channels_last;
namespace detail = kiln::detail;
using detail::conv_job;

/// Windows that abut. Their last variant is the blocked product, wherever it is not the first.
using products = std::tuple<
    deconv<spec<float, last, dynamic, 300, 5, 7>, deconv_config{.out_channels = 37, .kernel = 2, .stride = 2}>,
    deconv<spec<float, first, 2, 66, 3, 4, 9>,
           deconv_config{
               .out_channels = 34, .kernel = {2, 1, 3}, .stride = {2, 1, 3}, .padding = {1, 0, 1}, .groups = 2}>,
    deconv<spec<kiln::float16, test::halo, 1, 33, 50>,
           deconv_config{.out_channels = 16, .kernel = 1, .accumulate = true}>,
    deconv<spec<double, kiln::blocked<8>, 1, 35, 21>, deconv_config{.out_channels = 19, .kernel = 5, .stride = 5}>>;

/// Windows that overhang a channels-last diff_dst: on all sides, by whole rows, by more than a row is long, and with
/// more taps than a tile takes.
using overhanging = std::tuple<
    deconv<spec<float, last, 1, 4, 5, 19>, deconv_config{.out_channels = 32, .kernel = 3, .stride = 2, .padding = 1}>,
    deconv<spec<float, last, dynamic, 72, 9, 70>,
           deconv_config{.out_channels = 72, .kernel = 4, .stride = 2, .padding = 1, .groups = 72}>,
    deconv<spec<float, last, 2, 16, 11, 33>,
           deconv_config{.out_channels = 16, .kernel = 3, .padding = {10, 1}, .groups = 16, .dilation = {5, 1}}>,
    deconv<spec<double, last, 1, 16, 5, 40, 2>,
           deconv_config{.out_channels = 16, .kernel = 3, .stride = {2, 1, 1}, .padding = 1, .groups = 16}>,
    deconv<spec<float, last, 1, 256, 3, 21>, deconv_config{.out_channels = 256,
                                                           .kernel = {2, 11},
                                                           .stride = {1, 3},
                                                           .padding = {1, 9},
                                                           .groups = 256,
                                                           .dilation = {1, 2}}>>;

/// Small maps, whose items fill whole vectors on every target.
using small_maps = std::tuple<
    deconv<spec<float, first, 19, 32, 1, 1>, deconv_config{.out_channels = 35, .kernel = 4}>,
    deconv<spec<float, last, 2, 70, 3, 4>,
           deconv_config{.out_channels = 21, .kernel = 4, .stride = 2, .padding = 1, .activation = kiln::relu}>,
    deconv<spec<float, test::halo, 1, 133, 1>,
           deconv_config{.out_channels = 80, .kernel = 15, .stride = 8, .accumulate = true}, float, first>,
    deconv<spec<double, kiln::blocked<8>, 3, 37, 2, 1, 3>, deconv_config{.out_channels = 4,
                                                                         .kernel = {2, 2, 3},
                                                                         .stride = {3, 1, 2},
                                                                         .padding = {0, 0, 2},
                                                                         .output_padding = {2, 0, 1},
                                                                         .dilation = {1, 2, 2}}>,
    deconv<spec<float, last, 3, 45, 2>, deconv_config{.out_channels = 208, .kernel = 1}>>;

/// Rows whose taps overlap: in groups, with channels that fill no vector, without a stride, and with a partial last
/// block.
using long_taps = std::tuple<
    deconv<spec<float, last, 2, 32, 41>,
           deconv_config{.out_channels = 32, .kernel = 12, .stride = 2, .padding = 3, .groups = 32}>,
    deconv<spec<float, last, dynamic, 6, 3, 33>,
           deconv_config{.out_channels = 14, .kernel = {2, 5}, .stride = {1, 2}, .padding = {0, 2}, .groups = 2}>,
    deconv<spec<double, last, 1, 8, 9, 20>,
           deconv_config{.out_channels = 8, .kernel = 3, .padding = 1, .groups = 8, .dilation = {3, 1}}>,
    conv<spec<float, last, 1, 216, 4, 19>, conv_config{.out_channels = 216,
                                                       .kernel = 3,
                                                       .padding = 1,
                                                       .groups = 216,
                                                       .activation = kiln::prelu,
                                                       .residual = kiln::residual::after_activation}>>;

/// Sizes that half vectors cover better than whole ones, in eights and in fours: of outputs, of pixels, and of phases.
using half_vectors = std::tuple<
    deconv<spec<kiln::bfloat16, kiln::blocked<8>, 1, 40, 37>,
           deconv_config{.out_channels = 40, .kernel = 3, .groups = 2}>,
    deconv<spec<float, last, 2, 21, 6, 13>, deconv_config{.out_channels = 23, .kernel = 3, .padding = 1}>,
    deconv<spec<float, first, 1, 11, 5, 35>,
           deconv_config{.out_channels = 12, .kernel = 3, .padding = 1, .accumulate = true}>,
    deconv<spec<double, last, 1, 12, 4, 10>, deconv_config{.out_channels = 5, .kernel = 4, .stride = 2, .padding = 1}>>;

/// Strided convolutions with a whole epilogue, for each forward algorithm. The map is small enough for im2col.
template <kiln::residual Residual>
using strided = conv<
    spec<float, last, 1, 32, 11, 12>,
    conv_config{
        .out_channels = 36, .kernel = 4, .stride = 2, .padding = 1, .activation = kiln::prelu, .residual = Residual}>;
using strided_product = conv<spec<float, first, 2, 19, 10, 13>,
                             conv_config{.out_channels = 35, .kernel = 2, .stride = 2, .activation = kiln::sigmoid}>;

/// Kernels that Winograd takes in residues: long, dilated, both, and with a stride.
using spread = std::tuple<
    deconv<spec<float, last, dynamic, 19, 131>,
           deconv_config{.out_channels = 21, .kernel = 11, .padding = 9, .dilation = 3}>,
    conv<spec<float, first, 2, 3, 23, 38>, conv_config{.out_channels = 17, .kernel = 7, .stride = 2, .padding = 3}>,
    deconv<spec<double, test::halo, 1, 6, 17, 15>,
           deconv_config{.out_channels = 10, .kernel = 3, .padding = {6, 1}, .groups = 2, .dilation = {6, 2}}>,
    deconv<spec<float, first, 1, 9, 70>, deconv_config{.out_channels = 5, .kernel = 7, .padding = 4, .dilation = 5}>,
    deconv<spec<kiln::bfloat16, kiln::blocked<8>, 1, 12, 5, 9, 14>,
           deconv_config{.out_channels = 9, .kernel = {2, 5, 4}, .padding = 2, .dilation = {3, 1, 2}}>,
    deconv<spec<float, last, 1, 16, 7>, deconv_config{.out_channels = 16, .kernel = 24, .padding = 3}>,
    deconv<spec<float, last, 1, 8, 12, 41>,
           deconv_config{.out_channels = 32, .kernel = 5, .pre_padding = {11, 0}, .dilation = {2, 9}}>>;

/// Few outputs, whose runs are: long, ragged, one for each channel, single pixels, longer than their row, and shared by
/// phases.
using few_outputs = std::tuple<
    conv<spec<float, last, dynamic, 1, 1500>,
         conv_config{.out_channels = 1, .kernel = 128, .stride = 32, .padding = 64}>,
    conv<spec<float, last, 2, 3, 9, 75>, conv_config{.out_channels = 3,
                                                     .kernel = 5,
                                                     .stride = 2,
                                                     .padding = 2,
                                                     .activation = kiln::prelu,
                                                     .residual = kiln::residual::after_activation}>,
    conv<spec<double, first, 2, 6, 3, 4, 90>, conv_config{.out_channels = 6,
                                                          .kernel = {2, 3, 9},
                                                          .stride = {1, 2, 3},
                                                          .padding = {2, 1, 11},
                                                          .groups = 2,
                                                          .dilation = {2, 1, 1},
                                                          .accumulate = true}>,
    conv<spec<kiln::bfloat16, test::slice, 3, 70, 2, 19>,
         conv_config{.out_channels = 14, .kernel = 1, .padding = 1, .groups = 2}>,
    conv<spec<kiln::float16, test::halo, 1, 7, 5>, conv_config{.out_channels = 2, .kernel = 11, .padding = 6}, float,
         first>,
    conv<spec<float, first, 1, 1000, 1>, conv_config{.out_channels = 7, .kernel = 1}, float, test::halo>,
    deconv<spec<float, last, 1, 20, 6, 33>, deconv_config{.out_channels = 2, .kernel = 3, .padding = {0, 3}}>,
    deconv<spec<float, last, 2, 21, 3, 4, 35>, deconv_config{.out_channels = 2,
                                                             .kernel = {2, 3, 6},
                                                             .stride = {2, 1, 3},
                                                             .padding = {1, 1, 4},
                                                             .output_padding = {1, 0, 2},
                                                             .activation = kiln::prelu,
                                                             .residual = kiln::residual::before_activation}>,
    deconv<spec<double, first, 1, 4, 5, 16>,
           deconv_config{.out_channels = 2, .kernel = {4, 16}, .stride = 2, .padding = {3, 1}, .groups = 2}>>;

template <class Op>
constexpr detail::conv_problem problem_of = detail::front_access::of<Op>::problem;

template <detail::conv_problem Problem, conv_job Job>
constexpr detail::request asking{Problem, Job, 1 << 24};

/// This machine, if it multiplied as Zen 4 does.
constexpr detail::machine halving_machine = [] {
  detail::machine m = detail::this_machine;
  m.narrow_vector_cost = detail::zen4_machine.narrow_vector_cost;
  return m;
}();

template <class A, detail::request R>
constexpr auto halving_plan = A::plan(R, halving_machine, A::candidates(R, halving_machine).entries[0].choice);

/// An algorithm's plan, whether or not it would offer to serve.
template <class A, detail::request R>
constexpr auto forced_plan = [] {
  if constexpr (std::is_same_v<A, detail::im2col_algorithm>) {
    return detail::im2col::planner(R, detail::this_machine).best();
  } else if constexpr (std::is_same_v<A, detail::winograd_algorithm>) {
    return A::plan(R, detail::this_machine, detail::winograd::rank_shapes(R, detail::this_machine).entries[0].choice);
  } else if constexpr (std::is_same_v<A, detail::inner_product_algorithm>) {
    return detail::inner_product::best_plan(R.problem, detail::this_machine);
  } else {
    return detail::selection<A, R>::plan;
  }
}();

template <class A, auto Plan, conv_job Job>
struct pass_of {
  using kernel = typename A::template kernel<Plan, Job>;
  static constexpr detail::scratch_need need = Plan.scratch(Job);
};

template <class A, detail::conv_problem Problem, conv_job Job = conv_job::plain>
struct forced : pass_of<A, forced_plan<A, asking<Problem, Job>>, Job> {};

template <class A, detail::conv_problem Problem, conv_job Job = conv_job::plain>
struct halved : pass_of<A, halving_plan<A, asking<Problem, Job>>, Job> {};

/// The best tile of channels that works by rows, made to hold its taps.
template <class Op>
constexpr detail::direct_plan holding_plan = [] {
  constexpr auto& ranked = detail::candidates_of<detail::direct_algorithm, detail::request{problem_of<Op>}>;
  int rank = 0;
  while (!ranked.entries[rank].choice.by_rows || ranked.entries[rank].choice.pixel_lanes()) ++rank;
  detail::direct_plan result =
      detail::direct_algorithm::plan({problem_of<Op>}, detail::this_machine, ranked.entries[rank].choice);
  result.holds_taps = true;
  return result;
}();

template <class Op>
constexpr detail::gradient_plan clipping_plan = [] {
  detail::gradient_plan result =
      forced_plan<detail::direct_weights_algorithm, asking<problem_of<Op>, conv_job::gradient>>;
  result.stages_diff = false;
  result.clips = true;
  return result;
}();

/// Runs the pass `Weights` in place of the operator's own backward_weights, and `Data`, if given, for backward_data.
template <class Op, class Weights, class Data = void>
void check_passes(int seed) {
  using element = typename Op::src::element;
  const test::values x = test::random_values<element>(test::dims_of<typename Op::src>(3), seed);
  const test::values w = test::random_values<element>(test::dims_of<typename Op::weights>(), seed + 1);
  const test::values dy = test::random_values<element>(test::dims_of<typename Op::dst>(3), seed + 2);
  const test::gradients wanted = test::reference_gradients(x, w, dy, Op::config, Op::src::axes);

  for (const auto side : {test::guarded_bytes::guard::after, test::guarded_bytes::guard::before}) {
    test::buffer<typename Op::src> src(x, side);
    test::buffer<typename Op::dst> diff_dst(dy, side);
    test::buffer<typename Op::diff_weights> diff_weights(1, side);
    test::reversed_threads threads{2};
    diff_weights.poison();
    detail::scratch_space scratch({}, Weights::need, threads.threads());
    test::require_ok(scratch.acquire());
    Weights::kernel::run({src.view().data(), diff_dst.view().data(), diff_weights.view().data(), x.dims[0], false},
                         scratch, threads);
    test::require_no_fault(
        diff_weights.fault(wanted.weights, test::accuracy<typename Op::bias::element> * wanted.weights.largest()));

    if constexpr (!std::is_void_v<Data>) {
      test::buffer<typename Op::weights> weights(w, side);
      detail::scratch_space more({}, Data::need, threads.threads());
      test::require_ok(more.acquire());
      src.poison();
      Data::kernel::pack_and_run({diff_dst.view().data(), nullptr, src.view().data(), x.dims[0]}, weights.view().data(),
                                 more, threads);
      test::require_no_fault(src.fault(wanted.src, test::accuracy<element> * wanted.src.largest()));
    }
  }
}

/// Runs `Pass` in place of the operator's own forward with plain weights.
template <class Op, class Pass>
void check_forward(int seed) {
  using element = typename Op::src::element;
  const test::values x = test::random_values<element>(test::dims_of<typename Op::src>(3), seed);
  const test::values w = test::random_values<element>(test::dims_of<typename Op::weights>(), seed + 1);
  const test::values b = test::random_values<float>(test::dims_of<typename Op::bias>(), seed + 2);
  const auto e = test::expect_forward<Op>(x, w, &b, seed);

  for (const auto side : {test::guarded_bytes::guard::after, test::guarded_bytes::guard::before}) {
    test::buffer<typename Op::src> src(x, side);
    test::buffer<typename Op::weights> weights(w, side);
    test::buffer<typename Op::bias> bias(b, side);
    test::buffer<typename Op::dst> dst(x.dims[0], side);
    test::reversed_threads threads{2};
    dst.poison();
    if (Op::config.accumulate) dst.assign(e.old);
    detail::scratch_space scratch({}, Pass::need, threads.threads());
    test::require_ok(scratch.acquire());
    const test::buffer<typename Op::bias> alpha(test::alpha_of<Op>(), side);
    const test::buffer<typename Op::dst> residual(e.old, side);
    const auto apart = static_cast<kiln::index_t>(reinterpret_cast<std::uintptr_t>(residual.view().data()) -
                                                  reinterpret_cast<std::uintptr_t>(dst.view().data()));
    Pass::kernel::pack_and_run({src.view().data(), bias.view().data(), dst.view().data(), x.dims[0],
                                alpha.view().data(), apart / kiln::index_t{sizeof(element)}},
                               weights.view().data(), scratch, threads);
    test::require_no_fault(dst.fault(e.wanted, e.allowed));
  }
}

template <class Op>
constexpr bool runs_product() {
  constexpr const char* kernel = detail::front_access::of<Op>::choice::packed::plan.summary().kernel;
  return std::string_view(kernel) == "as one product";
}

}  // namespace

TEST_CASE("the blocked product and clipped windows match the reference") {
  constexpr int product_count = std::tuple_size_v<products>;
  test::for_share_of<product_count + std::tuple_size_v<overhanging>>([]<int I>() {
    INFO("layer " << I);
    if constexpr (I < product_count) {
      using Op = std::tuple_element_t<I, products>;
      using Product = typename Op::template with_variant<runs_product<Op>() ? 0 : Op::variants - 1>;
      static_assert(runs_product<Product>() || !detail::this_machine.has_vectors());
      test::check_against_reference<Product>(I);
      check_passes<Op, forced<detail::winograd_algorithm, problem_of<Op>, conv_job::gradient>,
                   forced<detail::winograd_algorithm, adjoint_of(problem_of<Op>)>>(I);
    } else {
      using Op = std::tuple_element_t<I - product_count, overhanging>;
      check_passes<Op, pass_of<detail::direct_weights_algorithm, clipping_plan<Op>, conv_job::gradient>>(I);
    }
  });
}

TEST_CASE("im2col and held taps match the reference") {
  constexpr int map_count = std::tuple_size_v<small_maps>;
  test::for_share_of<map_count + std::tuple_size_v<long_taps>>([]<int I>() {
    INFO("layer " << I);
    if constexpr (I < map_count) {
      using Op = std::tuple_element_t<I, small_maps>;
      check_forward<Op, forced<detail::im2col_algorithm, problem_of<Op>>>(I);
      check_passes<Op, forced<detail::im2col_algorithm, problem_of<Op>, conv_job::gradient>,
                   forced<detail::im2col_algorithm, adjoint_of(problem_of<Op>)>>(I);
    } else {
      using Op = std::tuple_element_t<I - map_count, long_taps>;
      check_forward<Op, pass_of<detail::direct_algorithm, holding_plan<Op>, conv_job::plain>>(I);
    }
  });
}

TEST_CASE("Winograd in residues matches the reference") {
  test::for_share_of<std::tuple_size_v<spread>>([]<int I>() {
    INFO("layer " << I);
    using Op = std::tuple_element_t<I, spread>;
    using A = detail::winograd_algorithm;
    check_forward<Op, forced<A, problem_of<Op>>>(I);
    if constexpr (I != 1) {  // The adjoint of a stride has phases, which cannot be split.
      check_passes<Op, forced<A, problem_of<Op>, conv_job::gradient>, forced<A, adjoint_of(problem_of<Op>)>>(I);
    }
  });
}

TEST_CASE("inner products match the reference") {
  test::for_share_of<std::tuple_size_v<few_outputs>>([]<int I>() {
    INFO("layer " << I);
    using Op = std::tuple_element_t<I, few_outputs>;
    static_assert(detail::inner_product::run_channels(problem_of<Op>) > 0);
    check_forward<Op, forced<detail::inner_product_algorithm, problem_of<Op>>>(I);
  });
}

TEST_CASE("plans of half vectors match the reference") {
  static_assert(detail::zen4_machine.lanes_to_multiply(23, 4) == 8 &&
                detail::zen4_machine.lanes_to_multiply(25, 4) == 16);
  test::for_share_of<2 * std::tuple_size_v<half_vectors>>([]<int I>() {
    INFO("case " << I);
    using Op = std::tuple_element_t<I / 2, half_vectors>;
    constexpr bool transforms = I % 2 == 1 && detail::this_machine.has_vectors();
    using Forward = std::conditional_t<transforms, detail::winograd_algorithm, detail::direct_algorithm>;
    using Weights = std::conditional_t<transforms, Forward, detail::direct_weights_algorithm>;
    check_forward<Op, halved<Forward, problem_of<Op>>>(I);
    check_passes<Op, halved<Weights, problem_of<Op>, conv_job::gradient>, halved<Forward, adjoint_of(problem_of<Op>)>>(
        I);
  });
}

TEST_CASE("every forward algorithm finishes a strided convolution") {
  test::for_share_of<7>([]<int I>() {
    INFO("case " << I);
    using algorithms = std::tuple<detail::direct_algorithm, detail::winograd_algorithm, detail::im2col_algorithm>;
    using A = std::tuple_element_t<I == 6 ? 1 : I % 3, algorithms>;
    using Op =
        std::conditional_t<I == 6, strided_product,
                           strided<(I < 3 ? kiln::residual::before_activation : kiln::residual::after_activation)>>;
    check_forward<Op, forced<A, problem_of<Op>>>(I);
  });
}
