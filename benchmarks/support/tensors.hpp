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
using logical = typename Spec::template with_layout<kiln::channels_first>::template with_element<float>;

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

template <class Spec>
std::shared_ptr<kiln::tensor<Spec>> make_tensor() {
  return std::make_shared<kiln::tensor<Spec>>();
}

template <class Spec>
std::shared_ptr<kiln::tensor<Spec>> make_tensor(const values& contents) {
  auto result = make_tensor<Spec>();
  kiln::check(kiln::reorder(kiln::const_view<logical<Spec>>(contents), *result));
  return result;
}

template <class Spec>
values to_values(const kiln::tensor<Spec>& source) {
  values result(static_cast<std::size_t>(logical<Spec>::size()));
  kiln::check(kiln::reorder(source, kiln::view<logical<Spec>>(result)));
  return result;
}

/// Never empty, since an empty span counts as no scratch.
template <class Op, kiln::pass Pass>
std::shared_ptr<std::vector<std::byte>> make_scratch() {
  return std::make_shared<std::vector<std::byte>>(kiln::scratch_bytes<Op, Pass>() + 1);
}

}  // namespace bench
