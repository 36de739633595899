// The compact algorithm: 8-bit layers on microcontrollers, and wherever else there are no wide vectors.
//
// Such a processor has no cache to block for, little memory, and about 14 registers. Its time goes into the loads
// around each product, and into rescaling. So a tile of eight sums stays in registers, over inputs that were gathered
// into the order of their use, and all that is known of the shape is folded into the code. plan.hpp has the layout, and
// simd/bytes.hpp the instructions.
//
// It costs about two instructions for each product in plain registers, one with the DSP extension, and a fifth with
// Helium. A layer takes 2 to 4 KiB of code, and at most 2 KiB of scratch.
#pragma once

#include <kiln/convolution/compact/integer_output.hpp>
#include <kiln/convolution/compact/kernel.hpp>
#include <kiln/convolution/compact/real_output.hpp>
#include <kiln/exec/executor.hpp>
#include <kiln/tensor/copy_box.hpp>

namespace kiln::detail::inline KILN_DETAIL_TARGET {

template <class Layer>
class compact_pass {
  static constexpr const compact::plan& plan = Layer::plan;
  using integer_output = compact_integer_output<Layer>;
  using output = std::conditional_t<Layer::integer_only, integer_output, compact_real_output<Layer>>;

  /// A prepared layer is its header, the table of its output, and then the panels.
  static constexpr index_t panels_at = Layer::integer_only ? integer_constants::words + integer_output::table_words : 0;

 public:
  using arguments = typename Layer::arguments;
  using packed_element = std::int32_t;
  static constexpr index_t prepared_size = panels_at + plan.packed_size();

  template <weight_map Map>
  static constexpr void pack(const std::int8_t* weights, std::int32_t* packed) {
    compact_packer<Layer, Map>::pack(weights, packed, [](index_t /*channel*/, auto fill) { return fill(); });
  }

  /// The input's zero point goes into the bias. Padding is then staged as that value, and cancels it.
  template <weight_map Map>
  static constexpr void prepare(const std::int8_t* weights, const integer_parameters& given, std::int32_t* to) {
    integer_output::write_table(given, to + integer_constants::words);
    const std::int32_t zero_point = plan.multiplied_value(given.constants.src_zero_point);
    compact_packer<Layer, Map>::pack(weights, to + panels_at, [&](index_t channel, auto fill) {
      const auto own = integer_output::rescaling_of(given, channel);
      return own.muted ? own.bias : static_cast<std::int32_t>(own.bias - std::int64_t{zero_point} * fill());
    });
  }

  template <class Executor>
  KILN_DETAIL_INLINE static void run(const arguments& a, const std::int32_t* packed, const scratch_space& scratch,
                                     Executor& executor) {
    index_t wanted = 0;
    if constexpr (Layer::problem.stream.axis >= 0) wanted = a.wanted;
    constexpr bool alone = std::is_same_v<const Executor, const serial>;
    constexpr index_t parts = alone ? 1 : 16;
    const auto run_part = [&](index_t part, int thread) KILN_DETAIL_LAMBDA_INLINE {
      compact_kernel<Layer, output> kernel(output(a, packed), packed + panels_at, a.quantization.src.zero_point,
                                           scratch.of_thread<std::byte>(thread));
      kernel.template run<parts>(a.src, a.dst, a.batch, wanted, part);
    };
    if constexpr (alone) {
      run_part(0, 0);
    } else {
      run_tasks(executor, parts, plan.cost * real(a.batch), run_part);
    }
    constexpr point extent = Layer::problem.shape.dst_extent();
    zero_unused_lanes<Layer::dst_strides, extent.c>(a.dst, {}, {a.batch, extent.c, extent.x});
  }

  template <class Executor>
  KILN_DETAIL_INLINE static void pack_and_run(const arguments& a, const std::int8_t* weights,
                                              const scratch_space& scratch, Executor& executor) {
    pack<Layer::problem.plain_weights()>(weights, scratch.shared<std::int32_t>());
    run(a, scratch.shared<std::int32_t>(), scratch, executor);
  }
};

struct compact_algorithm {
  static constexpr bool estimates = false;
  static constexpr double margin(const request& /*r*/) { return 1; }

  struct only_choice {};

  static constexpr ranking<only_choice, 1> candidates(const request& r, const machine& /*target*/) {
    ranking<only_choice, 1> result;
    if (r.problem.multiply == product::bytes) result.offer({{}, 1, 1});
    return result;
  }

  static constexpr compact::plan plan(const request& r, const machine& /*target*/, only_choice /*chosen*/) {
    return compact::make_plan(r.problem, byte_unit::machine);
  }

  template <compact::plan Plan, conv_job Job>
  using kernel = compact_pass<layer_for<Plan, Job>>;
};

}  // namespace kiln::detail::inline KILN_DETAIL_TARGET
