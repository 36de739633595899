// Each kind of processor, as data. A plan is a function of a problem and of one of these descriptions, so the tests can
// plan for any machine. Planners ask for properties, never for a name or a width that stands for one.
#pragma once

#include <kiln/core/config.hpp>
#include <kiln/core/integer.hpp>
#include <string_view>

namespace kiln::detail {

/// How a lane of inputs and a lane of weights are multiplied. All but the first are summed in 32-bit integers.
enum class product {
  real,
  bytes,           ///< As simd/bytes.hpp does it, on a machine whose vectors are too few or none.
  singles,         ///< One integer by another.
  pairs,           ///< The dot product of two 16-bit integers with two.
  unsigned_quads,  ///< That of four unsigned bytes with four signed ones.
  signed_quads,    ///< That of four signed bytes with four.
};

/// The products in one lane.
constexpr int depth_of(product p) { return p == product::pairs ? 2 : p > product::pairs ? 4 : 1; }

/// Costs are in the time of one vector multiply-add at full throughput.
struct machine {
  std::string_view name;  ///< As kiln::isa gives it, or that of one processor.
  int vector_bytes = 0;   ///< 0 without SIMD.
  int registers = 16;
  bool fused = false;                   ///< Whether a multiply and an add are one instruction.
  product integers = product::singles;  ///< Its fastest exact product of 8-bit values.
  index_t level2_bytes = 512 * 1024;    ///< A core's second cache, the smaller of current sizes. 0 without one.
  /// Whether a prefetch can stop at the second cache. Where it cannot, as on AMD's processors before AVX-512, it takes
  /// the buffers that loads need, and costs more than it saves.
  bool prefetches_to_level2 = false;
  bool prefetches_runs = false;   ///< Whether that speeds up even one long run of lines, which the processor follows.
  bool fast_level2 = false;       ///< Whether that cache keeps up with a large tile whose lines crowd the first.
  bool widens_on_load = false;    ///< Whether 16-bit floats load cheaply, as part of a vector too.
  bool fuses_broadcasts = false;  ///< Whether a multiply-add can broadcast a factor from memory.
  int hoisted_loads = 0;          ///< The registers that compilers fill with loads of later steps.
  double masked_load_cost = 2;
  double streamed_vector_cost = 0;  ///< Lost on each vector from the second cache. Tiles of 32 registers hide it.
  double narrow_vector_cost = 1;    ///< Of a multiply-add on less than the whole width.
  double overhead_cost = 1;         ///< Scales the cost of work that is not bound by multiply-adds, such as transforms.
  /// The bytes of vectors that are too few for other work, but of which eight hold a tile of floats.
  int tile_vector_bytes = 0;

  /// The machine that such a tile is planned for.
  [[nodiscard]] constexpr machine for_float_tiles() const {
    machine m = *this;
    if (tile_vector_bytes > 0) m.vector_bytes = tile_vector_bytes, m.registers = 8;
    return m;
  }

  [[nodiscard]] constexpr bool has_vectors() const { return vector_bytes > 0; }
  /// How much stays near the core. Without a cache, all memory is equally near.
  [[nodiscard]] constexpr index_t near_bytes() const { return level2_bytes > 0 ? level2_bytes : index_t{1} << 28; }
  [[nodiscard]] constexpr int lanes(int element_bytes) const {
    return has_vectors() ? vector_bytes / element_bytes : 1;
  }

  /// The fewest lanes, in a register of 16 bytes or more, that hold `count` elements; at most lanes().
  [[nodiscard]] constexpr int lanes_for(index_t count, int element_bytes) const {
    int result = lanes(element_bytes);
    while (result * element_bytes > 16 && result / 2 >= count) result /= 2;
    return result;
  }

  /// Of a multiply-add on so many lanes.
  [[nodiscard]] constexpr double width_cost(int used, int element_bytes) const {
    return used < lanes(element_bytes) ? narrow_vector_cost : 1;
  }

  /// The lanes that multiply `count` elements soonest. Half vectors can win by leaving fewer lanes empty.
  [[nodiscard]] constexpr int lanes_to_multiply(index_t count, int element_bytes) const {
    const int whole = lanes_for(count, element_bytes);
    if (whole * element_bytes <= 16 || whole < lanes(element_bytes)) return whole;
    const auto vectors = [&](int of) { return static_cast<double>(ceil_div(count, of)); };
    return vectors(whole / 2) * narrow_vector_cost < 0.9 * vectors(whole) ? whole / 2 : whole;
  }

  /// The registers that a tile may fill. One more passes the factors through, and another takes an unfused product.
  [[nodiscard]] constexpr int tile_registers(product multiply = product::real) const {
    return registers - (fused && multiply != product::pairs ? 1 : 2);
  }
};

inline constexpr machine avx512_machine{.name = "avx512",
                                        .vector_bytes = 64,
                                        .registers = 32,
                                        .fused = true,
                                        .integers = product::pairs,
                                        .level2_bytes = 1024 * 1024,
                                        .prefetches_to_level2 = true,
                                        .prefetches_runs = true,
                                        .fast_level2 = true,
                                        .widens_on_load = true,
                                        .fuses_broadcasts = true,
                                        .masked_load_cost = 0.2};

/// AMD's Zen 4 multiplies a wide vector a half at a time, and adds on other units meanwhile.
inline constexpr machine zen4_machine = [] {
  machine m = avx512_machine;
  m.name = "zen4";
  m.prefetches_runs = false;
  m.narrow_vector_cost = 0.5;
  m.overhead_cost = 0.6;
  return m;
}();

inline constexpr machine machines[] = {
    avx512_machine,
    {.name = "avx2", .vector_bytes = 32, .fused = true, .integers = product::pairs, .streamed_vector_cost = 0.8},
    {.name = "sse2", .vector_bytes = 16, .integers = product::pairs},
    {.name = "neon", .vector_bytes = 16, .registers = 32, .fused = true, .hoisted_loads = 7},
    {.name = "scalar", .integers = product::bytes, .level2_bytes = 0},
    zen4_machine,
};

inline namespace KILN_DETAIL_TARGET {

/// The description of this unit's instruction set, with the extensions that its flags add or lack.
inline constexpr machine this_machine = [] {
  machine m = machines[0];  // Generic vectors run the plans of the widest.
  for (const machine& known : machines) m = known.name == KILN_DETAIL_ISA ? known : m;
#if KILN_DETAIL_VECTOR_BYTES == 64 && defined(__SSE4A__) && !defined(__AVXVNNI__)  // Only AMD has the first.
  m = zen4_machine;
#endif
  m.vector_bytes = KILN_DETAIL_VECTOR_BYTES;
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  m.fused = true;
#elif KILN_DETAIL_VECTOR_BYTES < 64
  m.fused = false;
#endif
#if defined(KILN_DETAIL_PORTABLE_BYTES) || \
    (defined(KILN_DETAIL_X86) && (KILN_DETAIL_VECTOR_BYTES == 64 ? defined(__AVX512VNNI__) : defined(__AVXVNNI__)))
  m.integers = product::unsigned_quads;
#elif defined(KILN_DETAIL_NEON) && defined(__ARM_FEATURE_DOTPROD)
  m.integers = product::signed_quads;
#endif
#if defined(KILN_DETAIL_HELIUM) && (__ARM_FEATURE_MVE & 2) != 0
  m.tile_vector_bytes = 16;
#endif
  return m;
}();

/// The lanes of the widest vector of `T`.
template <class T>
inline constexpr int native_lanes = this_machine.lanes(sizeof(T));

}  // namespace KILN_DETAIL_TARGET
}  // namespace kiln::detail
