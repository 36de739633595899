// Groups: the processes or threads that each hold a part of one batch.
#pragma once

#include <concepts>
#include <kiln/core/status.hpp>
#include <span>

namespace kiln {

/// Every member calls `sum(values)` with as many values as the others. It leaves the same elementwise total with each.
template <class G>
concept group = requires(G& g, std::span<double> values) {
  { g.sum(values) } -> std::same_as<status>;
};

}  // namespace kiln
