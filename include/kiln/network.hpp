// What an exported network needs beside its operators: an arena, delay lines and tiles. See docs/networks.md.
#pragma once

#include <kiln/core/push_macros.hpp>

#include <kiln/network/arena.hpp>
#include <kiln/network/delay_line.hpp>
#include <kiln/network/tiled.hpp>
#include <kiln/network/tiles.hpp>

#include <kiln/core/pop_macros.hpp>
