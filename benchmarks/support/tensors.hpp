// kiln's side of a benchmark: tensors and scratch that a candidate's functions can share.
#pragma once

#include <cstddef>
#include <kiln/core/isa.hpp>
#include <kiln/exec/scratch.hpp>
#include <kiln/tensor.hpp>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "support/session.hpp"

namespace bench {

template <class Spec>
constexpr std::size_t bytes_of = static_cast<std::size_t>(Spec::size()) * sizeof(typename Spec::element);

/// The label of kiln in a built-in layout.
template <class Layout>
label kiln_label(const std::string& pass) {
  if constexpr (std::is_same_v<Layout, kiln::channels_first>) {
    return {pass, "kiln", "channels_first"};
  } else if constexpr (std::is_same_v<Layout, kiln::channels_last>) {
    return {pass, "kiln", "channels_last"};
  } else {
    return {pass, "kiln", "blocked"};
  }
}

inline void describe_kiln(session& target) { target.describe("isa", std::string(kiln::isa)); }

/// Calls `f.template operator()<Layout>(name)` for each layout in the CMake option KILN_BENCHMARK_LAYOUTS.
template <class F>
void for_plain_layouts(F f) {
  if constexpr (KILN_BENCH_FIRST) f.template operator()<kiln::channels_first>("channels_first");
  if constexpr (KILN_BENCH_LAST) f.template operator()<kiln::channels_last>("channels_last");
}

/// Copies between the logical order and a buffer. It is compiled once for each element type, where kiln::reorder would
/// add to the compile time of every layer.
template <class Element>
void scatter(const values& from, Element* to, const kiln::shape& sizes, const kiln::strides& strides);
template <class Element>
values gather(const Element* from, const kiln::shape& sizes, const kiln::strides& strides);

template <class Spec>
constexpr kiln::shape shape_of() {
  kiln::shape result{Spec::dims[0], Spec::dims[1], Spec::axes, {1, 1, 1}};
  for (int i = 0; i < Spec::axes; ++i) result.spatial[i] = Spec::dims[i + 2];
  return result;
}

template <class Spec>
using shared_tensor = std::shared_ptr<kiln::tensor<Spec>>;

template <class Spec>
shared_tensor<Spec> make_tensor() {
  return std::make_shared<kiln::tensor<Spec>>();
}

template <class Spec>
shared_tensor<Spec> make_tensor(const values& contents) {
  auto result = make_tensor<Spec>();
  scatter(contents, result->data(), shape_of<Spec>(), Spec::layout::strides(shape_of<Spec>()));
  return result;
}

template <class Spec>
values to_values(const kiln::tensor<Spec>& source) {
  return gather(source.data(), shape_of<Spec>(), Spec::layout::strides(shape_of<Spec>()));
}

/// The `results` of a candidate that has one output.
template <class Spec>
std::function<std::vector<values>()> results_of(const shared_tensor<Spec>& output) {
  return [output] {
    std::vector<values> all;
    all.push_back(to_values(*output));
    return all;
  };
}

/// Never empty, since an empty span counts as no scratch.
template <class Op, kiln::pass Pass>
std::shared_ptr<std::vector<std::byte>> make_scratch() {
  return std::make_shared<std::vector<std::byte>>(kiln::scratch_bytes<Op, Pass>() + 1);
}

}  // namespace bench
