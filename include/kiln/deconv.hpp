// Deconvolution, also called transposed convolution, in 1D, 2D and 3D.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/deconv/operator.hpp>
#include <kiln/deconv/stream.hpp>

#include <kiln/core/pop_macros.hpp>
