// Specs, layouts, tensors, views, slices, reorder, quantization and statuses.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/core/isa.hpp>
#include <kiln/core/status.hpp>
#include <kiln/tensor/layout.hpp>
#include <kiln/tensor/optional.hpp>
#include <kiln/tensor/quantize.hpp>
#include <kiln/tensor/reorder.hpp>
#include <kiln/tensor/slice.hpp>
#include <kiln/tensor/spec.hpp>
#include <kiln/tensor/storage.hpp>
#include <kiln/tensor/view.hpp>

#include <kiln/core/pop_macros.hpp>
