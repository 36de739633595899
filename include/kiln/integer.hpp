// The operators between integer-only layers, with the results of TFLite Micro. See docs/integer_only.md.
//
// Tensors hold std::int8_t, in any layout. Scales are template arguments, so no floating point is left for run time.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/integer/add.hpp>
#include <kiln/integer/logistic.hpp>
#include <kiln/integer/mean.hpp>
#include <kiln/integer/resize.hpp>
#include <kiln/integer/softmax.hpp>

#include <kiln/core/pop_macros.hpp>
