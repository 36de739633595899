// oneDNN's side of a benchmark, set up to run at its best on one thread.
#pragma once

#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <unordered_map>
#include <vector>

#include "support/session.hpp"

namespace bench::onednn {

using dims = dnnl::memory::dims;
using arguments = std::unordered_map<int, dnnl::memory>;

const dnnl::engine& engine();

/// Records oneDNN's version for the table's heading.
void describe(session& target);

struct layout {
  std::string name;
  dnnl::memory::format_tag tag;
};

/// Channels-first, channels-last, blocks of the vector width in use, and `any`, for a tensor of 2 to 5 dimensions.
std::vector<layout> layouts(std::size_t rank);

dnnl::memory::desc floats(const dims& sizes, dnnl::memory::format_tag layout_tag);

/// Floats in row-major order.
dnnl::memory::desc plain(const dims& sizes);

/// Pass these to every primitive descriptor, with `allow_empty`: `make_runner` then provides the scratchpad.
dnnl::primitive_attr attributes();

/// False if oneDNN has no implementation, or only a reference one, which can take minutes.
bool is_usable(const dnnl::primitive_desc_base& descriptor);

/// A memory of layout `to`, filled from `contents`, which lie as `from` says, or else in row-major order.
dnnl::memory make_memory(const dnnl::memory::desc& to, const values& contents);
dnnl::memory make_memory(const dnnl::memory::desc& to, const values& contents, const dnnl::memory::desc& from);

values to_values(dnnl::memory source);

/// Executes the primitive with everything prepared beforehand, without the C++ wrapper's allocation in each call.
std::function<void()> make_runner(const dnnl::primitive_desc_base& descriptor, arguments given);

}  // namespace bench::onednn
