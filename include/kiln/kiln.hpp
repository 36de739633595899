// All of kiln that needs no threads, streams or files.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/batch_norm.hpp>
#include <kiln/conv.hpp>
#include <kiln/deconv.hpp>
#include <kiln/elementwise.hpp>
#include <kiln/integer.hpp>
#include <kiln/mdspan.hpp>
#include <kiln/pixels.hpp>
#include <kiln/pool.hpp>
#include <kiln/rearrange.hpp>
#include <kiln/reduce.hpp>
#include <kiln/tensor.hpp>

#include <kiln/core/pop_macros.hpp>
