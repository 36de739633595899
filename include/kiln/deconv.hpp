// Deconvolution, also called transposed convolution, in 1D, 2D and 3D.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/convolution/front/operator.hpp>
#include <kiln/convolution/stream/operator.hpp>

#include <kiln/core/pop_macros.hpp>
